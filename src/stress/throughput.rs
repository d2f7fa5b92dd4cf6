//! One sample of a lock's throughput, from a worker of its own.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::modules::Modules;
use super::orders::Assignment;
use super::shared::Mapping;
use super::worker::Worker;
use crate::host::Host;
use crate::plan::Cell;
use crate::shared_page::Phase;
use crate::support::clock::{self, Stopwatch};

/// About how long a sample takes, with its worker's start.
pub const SAMPLE_TIME: Duration = Duration::from_millis(20);
/// Longer than a sample, so that the harness sleeps through it and takes no CPU from the threads.
const NAP: Duration = Duration::from_millis(50);

/// The acquisitions a second of one thread, and of all the cell's threads. `None` if the worker did not get
/// through within `patience`.
pub fn sample(cell: &Cell, host: &Host, patience: Duration) -> Option<(u64, u64)> {
    let assignment = Assignment::new(cell, host).ok()?;
    let page = Mapping::new(|orders| {
        assignment.write(orders, 0, Some(1), false);
        orders.times_lock = true;
    })
    .ok()?;
    let modules = Modules::open(cell).ok()?;
    let (mut worker, waited) = (Worker::start(cell, &modules, &page.file).ok()?, Stopwatch::start());
    while let phase @ (Phase::Starting | Phase::Running) = page.phase() {
        if worker.exit_status().is_some() || waited.elapsed() > patience || clock::interrupted() {
            break;
        }
        page.wait_while(phase, NAP);
    }
    let rates = (page.turns_alone.load(Relaxed), page.turns_contended.load(Relaxed));
    (page.phase() == Phase::Finished && rates.0 > 0 && rates.1 > 0).then_some(rates)
}
