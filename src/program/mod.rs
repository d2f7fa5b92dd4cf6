//! The program engine: a user's own program as the workload.
//!
//! Each run is a process tree under a supervisor, which leaves nothing of it behind. Where ptrace is allowed,
//! the tree is traced: every `exec` is steered onto the chosen libc and preloads, and every death is seen.

mod attempt;
mod executable;
pub mod guard;
mod injection;
mod judge;
mod loader;
mod output;
mod round_robin;
mod sample;
mod setup;
mod startup;
mod stuck;
mod supervisor;
mod totals;
mod trace;
mod watch;

use std::time::Duration;

use crate::engine::Job;
use crate::host::Host;
use crate::plan::Cell;
use crate::verdict::{Observed, Obstacle};
use setup::Setup;

/// Runs program cells round-robin, so that drift in the host touches all alike. Each comes with its seed,
/// and `job.limits` holds for each. Returns what each cell showed, and the time that it took.
/// Meanwhile `on_failure` gets the same, now and then, for a cell that has failed, with its position.
pub fn run(
    cells: &[(&Cell, u64)],
    job: &Job,
    host: &Host,
    on_failure: &(dyn Fn(usize, (Observed, Duration)) + Sync),
) -> Vec<(Observed, Duration)> {
    let setups: Vec<_> = cells.iter().map(|&(cell, seed)| Setup::new(cell, seed, host)).collect();
    let ready: Vec<&Setup> = setups.iter().flatten().collect();
    let positions: Vec<usize> = (0..setups.len()).filter(|&position| setups[position].is_ok()).collect();
    let so_far =
        |index: usize, totals: totals::RunTotals| on_failure(positions[index], totals.conclude(ready[index]));
    let mut all_totals = round_robin::take(&ready, job, &so_far).into_iter();
    let conclude = |setup: &Result<Setup, Obstacle>| match setup {
        Ok(setup) => all_totals.next().expect("each setup has its totals").conclude(setup),
        Err(obstacle) => (obstacle.clone().into(), Duration::ZERO),
    };
    setups.iter().map(conclude).collect()
}
