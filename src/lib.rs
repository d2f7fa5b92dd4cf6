//! Finds races in the synchronisation primitives of a C library, as compiled and shipped.

#[macro_use]
#[path = "../stress/numbered.rs"]
mod numbered;
#[path = "../stress/board.rs"]
mod board;
#[path = "../stress/tuning.rs"]
pub mod tuning;
#[path = "../stress/workloads/mod.rs"]
pub mod workloads;
#[path = "../stress/world/mod.rs"]
pub mod world;

mod arch;
pub mod bisect;
mod catalogue;
pub mod cli;
pub mod clock;
pub mod diagnose;
pub mod elf;
pub mod engine;
pub mod explore;
pub mod generated;
pub mod host;
pub mod instruction;
pub mod layout;
pub mod libc;
pub mod plan;
pub mod process;
pub mod program;
pub mod record;
pub mod report;
pub mod results;
pub mod run;
pub mod shell;
pub mod stress;
pub mod suggest;
