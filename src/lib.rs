//! Finds races in the synchronisation primitives of a C library, as compiled and shipped.
//!
//! This library is the inside of the `lockrattle` command, and **has no stable API**. The modules that are
//! public are so only for the project's own tests and benchmarks, and may change in any release.
//!
//! What is stable is the command line, its exit statuses, and the files that carry a `format` number.
//! To use lockrattle from another program, run it with `--json`.

#[macro_use]
#[path = "../stress/numbered.rs"]
mod numbered;
#[cfg(test)]
#[path = "../tests/parsers/fuzz.rs"]
mod fuzz;
#[path = "../stress/shared_page.rs"]
mod shared_page;
// Some of it is only for the worker.
#[allow(dead_code)]
#[path = "../stress/tuning.rs"]
mod tuning;
#[path = "../stress/workloads/mod.rs"]
#[doc(hidden)]
pub mod workloads;
#[path = "../stress/world/mod.rs"]
#[doc(hidden)]
pub mod world;

#[doc(hidden)]
pub mod arch;
#[doc(hidden)]
pub mod bisect;
mod catalogue;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod coverage;
#[doc(hidden)]
pub mod diagnose;
#[doc(hidden)]
pub mod emulator;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod evidence;
#[doc(hidden)]
pub mod explore;
mod export;
#[doc(hidden)]
pub mod generated;
#[doc(hidden)]
pub mod host;
#[doc(hidden)]
pub mod libc;
#[doc(hidden)]
pub mod plan;
#[doc(hidden)]
pub mod process;
#[doc(hidden)]
pub mod program;
#[doc(hidden)]
pub mod record;
#[doc(hidden)]
pub mod report;
#[doc(hidden)]
pub mod results;
#[doc(hidden)]
pub mod run;
#[doc(hidden)]
pub mod sleigh;
#[doc(hidden)]
pub mod stress;
mod support;
#[doc(hidden)]
pub mod symbols;
#[doc(hidden)]
pub mod verdict;
