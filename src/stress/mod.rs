//! The stress engine: real threads in a worker process, on the real library under its own loader.

use crate::engine::Job;
use crate::host::Host;
use crate::plan::Cell;
use crate::record::Outcome;

/// Runs one cell.
pub fn run(_cell: &Cell, _job: &Job, _host: &Host) -> Outcome {
    Outcome::skip("this build has no stress worker")
}
