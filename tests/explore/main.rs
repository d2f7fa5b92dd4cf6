//! The explore engine and `replay`.

#[path = "../common/mod.rs"]
mod common;

mod bad_input;
mod cache;
mod compiled;
mod coverage;
mod export;
mod faults;
mod kernel;
mod litmus;
mod mutation;
mod program;
mod real;
mod reduction;
mod replay;
mod reservations;
mod stored;
mod weak;

/// Counts rather than times bound these runs, so a busy machine changes nothing.
const RUN: &str = "run --engine explore --seed 1 --json";

/// The models and fixtures change glibc's own lock words, which elision would bypass.
const RUN_PLAIN: &str = "run --engine explore --seed 1 --json --elision off";
