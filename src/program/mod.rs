//! The program engine: a user's own program as the workload.

use std::time::Duration;

use crate::engine::Job;
use crate::host::Host;
use crate::plan::Cell;
use crate::record::Outcome;

/// Runs program cells in turns, so that drift in the host touches all alike. Each comes with its seed,
/// and `job.limits` holds for each. Returns each cell's outcome and the time that it took.
pub fn run(cells: &[(&Cell, u64)], _job: &Job, _host: &Host) -> Vec<(Outcome, Duration)> {
    cells.iter().map(|_| (Outcome::skip("this build has no program engine"), Duration::ZERO)).collect()
}
