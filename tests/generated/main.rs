//! The workload `generated`.

#[path = "../common/mod.rs"]
mod common;

mod findings;
mod legality;
mod oracles;
mod posix;
mod real;
mod world;

/// Counts rather than times bound these runs, so a busy machine changes nothing.
const EXPLORE: &str = "run generated --engine explore --elision off --seed 1 --json";
const STRESS: &str = "run generated --engine stress --elision off --seed 1 --json";
