//! One sample of a lock's throughput, from a worker of its own.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::modules::Modules;
use super::orders::Assignment;
use super::shared::SharedBoard;
use super::worker::Worker;
use crate::board::Phase;
use crate::clock::{self, Stopwatch};
use crate::host::Host;
use crate::plan::Cell;

/// About how long a sample takes, with its worker's start.
pub const SAMPLE_TIME: Duration = Duration::from_millis(20);
/// Longer than a sample, so that the harness sleeps through it and takes no CPU from the threads.
const NAP: Duration = Duration::from_millis(50);

/// The turns a second of one thread, and of all the cell's threads. `None` if the worker did not get
/// through within `patience`.
pub fn sample(cell: &Cell, host: &Host, patience: Duration) -> Option<(u64, u64)> {
    let assignment = Assignment::new(cell, host).ok()?;
    let board = SharedBoard::new(|orders| {
        assignment.write(orders, 0, Some(1), false);
        orders.times_lock = true;
    })
    .ok()?;
    let modules = Modules::open(cell).ok()?;
    let (mut worker, waited) = (Worker::start(cell, &modules, &board.file).ok()?, Stopwatch::start());
    while let phase @ (Phase::Starting | Phase::Running) = board.phase() {
        if worker.exit_status().is_some() || waited.elapsed() > patience || clock::interrupted() {
            break;
        }
        board.wait_while(phase, NAP);
    }
    let rates = (board.turns_alone.load(Relaxed), board.turns_contended.load(Relaxed));
    (board.phase() == Phase::Finished && rates.0 > 0 && rates.1 > 0).then_some(rates)
}
