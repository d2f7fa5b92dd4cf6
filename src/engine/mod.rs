//! What every engine is given besides its cell.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::support::clock::{self, Stopwatch};

/// The fewest rounds in the race behind a workload's pass.
pub const FLOOR: u64 = 100;

/// When a cell ends. Every bound that is set is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limits {
    pub duration: Option<Duration>,
    /// How much longer than `duration` a cell may go on while it is below the floor.
    pub overtime: Duration,
    pub rounds: Option<u64>,
    /// Count hits instead of stopping at the first.
    pub keep_going: bool,
    /// Say which of the library's code was reached.
    pub coverage: bool,
    /// It is one of a bisect's many short runs, whose confidence comes from their number and not from the floor.
    pub is_sample: bool,
}

/// How far a cell has got.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub rounds: u64,
    pub reached: u64,
    pub hits: u64,
}

/// One run of one cell.
#[derive(Clone)]
pub struct Job<'a> {
    pub seed: u64,
    pub limits: Limits,
    /// How many CPUs an engine that can spread its work may use.
    pub jobs: usize,
    /// To be called now and then; it may draw on the terminal.
    pub progress: &'a (dyn Fn(Progress) + Sync),
    pub stopwatch: Stopwatch,
    /// Set by `is_over`.
    pub took_overtime: Arc<AtomicBool>,
}

impl Job<'_> {
    /// A job that starts now, on one CPU, with nobody watching.
    pub fn new(seed: u64, limits: Limits) -> Self {
        Self {
            seed,
            limits,
            jobs: 1,
            progress: &|_| {},
            stopwatch: Stopwatch::start(),
            took_overtime: Arc::default(),
        }
    }

    /// Whether the cell must stop, because its time is up or the user has interrupted the run.
    pub fn is_over(&self, has_met_floor: bool) -> bool {
        let beyond = self.beyond_duration();
        let goes_on = !beyond.is_zero() && !has_met_floor && beyond < self.limits.overtime;
        if goes_on {
            self.took_overtime.store(true, Relaxed);
        }
        clock::interrupted() || !(beyond.is_zero() || goes_on)
    }

    /// How long the cell has gone on beyond its duration to reach the floor, if it has.
    pub fn overtime(&self) -> Option<Duration> {
        self.took_overtime.load(Relaxed).then(|| self.beyond_duration())
    }

    fn beyond_duration(&self) -> Duration {
        self.limits
            .duration
            .map_or(Duration::ZERO, |duration| self.stopwatch.elapsed().saturating_sub(duration))
    }
}
