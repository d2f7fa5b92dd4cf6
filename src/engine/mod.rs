//! What every engine is given besides its cell.

use std::time::Duration;

use crate::support::clock::{self, Stopwatch};

/// When a cell ends. Every bound that is set is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limits {
    pub duration: Option<Duration>,
    /// How much longer than `duration` a cell may go on while it has not reached its race.
    pub overtime: Duration,
    pub rounds: Option<u64>,
    /// Count hits instead of stopping at the first.
    pub keep_going: bool,
}

/// How far a cell has got.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub rounds: u64,
    pub reached: u64,
    pub hits: u64,
}

/// One run of one cell.
pub struct Job<'a> {
    pub seed: u64,
    pub limits: Limits,
    /// How many CPUs an engine that can spread its work may use.
    pub jobs: usize,
    /// To be called now and then; it may draw on the terminal.
    pub progress: &'a (dyn Fn(Progress) + Sync),
    pub stopwatch: Stopwatch,
}

impl Job<'_> {
    /// A job that starts now, on one CPU, with nobody watching.
    pub fn new(seed: u64, limits: Limits) -> Self {
        Self { seed, limits, jobs: 1, progress: &|_| {}, stopwatch: Stopwatch::start() }
    }

    /// Whether the cell must stop, because its time is up or the user has interrupted the run.
    pub fn is_over(&self, reached_race: bool) -> bool {
        let overtime = if reached_race { Duration::ZERO } else { self.limits.overtime };
        clock::interrupted()
            || self
                .limits
                .duration
                .is_some_and(|duration| self.stopwatch.elapsed() >= duration.saturating_add(overtime))
    }
}
