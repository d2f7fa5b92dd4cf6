//! The program engine: a user's own program as the workload.
//!
//! Each run is a process tree under a keeper, which leaves nothing of it behind. Where ptrace is allowed,
//! the tree is traced: every `exec` is steered onto the chosen libc and preloads, and every death is seen.

mod attempt;
mod executable;
pub mod guard;
mod judge;
mod keeper;
mod loader;
mod output;
mod reach;
mod recipe;
mod stage;
mod startup;
mod tally;
mod trace;
mod turns;
mod watch;

pub use recipe::recalled;

use std::time::Duration;

use crate::engine::Job;
use crate::host::Host;
use crate::plan::Cell;
use crate::record::Outcome;
use stage::Stage;

/// Runs program cells in turns, so that drift in the host touches all alike. Each comes with its seed,
/// and `job.limits` holds for each. Returns each cell's outcome and the time that it took.
pub fn run(cells: &[(&Cell, u64)], job: &Job, host: &Host) -> Vec<(Outcome, Duration)> {
    let stages: Vec<_> = cells.iter().map(|&(cell, seed)| Stage::new(cell, seed, host)).collect();
    let ready: Vec<&Stage> = stages.iter().flatten().collect();
    let mut tallies = turns::take(&ready, job).into_iter();
    let conclude = |stage: &Result<Stage, Box<Outcome>>| match stage {
        Ok(stage) => tallies.next().expect("each stage has a tally").conclude(stage),
        Err(obstacle) => ((**obstacle).clone(), Duration::ZERO),
    };
    stages.iter().map(conclude).collect()
}
