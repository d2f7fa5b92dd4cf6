//! Lets cells take turns. Each job gives every cell its whole time, one run after another.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::attempt;
use super::stage::Stage;
use super::tally::Tally;
use super::trace::Caches;
use super::watch::Terms;
use crate::engine::{Job, Progress};
use crate::support::clock::{self, Stopwatch};

struct Turns<'a> {
    stages: &'a [&'a Stage<'a>],
    job: &'a Job<'a>,
    tallies: Mutex<Vec<Tally>>,
}

/// Runs every stage to its limits, and returns their tallies in the same order.
pub fn take(stages: &[&Stage], job: &Job) -> Vec<Tally> {
    let turns = Turns { stages, job, tallies: Mutex::new(stages.iter().map(|_| Tally::default()).collect()) };
    let most_runs = turns.rounds().map_or(u64::MAX, |rounds| rounds.saturating_mul(stages.len() as u64));
    // A tracer waits for any child of its thread, so even a single job gets a thread of its own.
    std::thread::scope(|scope| {
        (0..most_runs.min(job.jobs as u64)).for_each(|_| _ = scope.spawn(|| turns.work()))
    });
    turns.tallies.into_inner().unwrap_or_else(PoisonError::into_inner)
}

impl Turns<'_> {
    fn tallies(&self) -> MutexGuard<'_, Vec<Tally>> {
        self.tallies.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// With no bound at all, a program runs once.
    fn rounds(&self) -> Option<u64> {
        self.job.limits.rounds.or(self.job.limits.duration.is_none().then_some(1))
    }

    fn is_decided(&self, tally: &Tally) -> bool {
        tally.error.is_some() || tally.failures > 0 && !self.job.limits.keep_going
    }

    fn work(&self) {
        let (mut caches, mut spent) = (Caches::default(), vec![Duration::ZERO; self.stages.len()]);
        while let Some((index, number)) = self.next(&spent) {
            let tick = || !self.is_decided(&self.report_progress()[index]);
            let allowance = self.job.limits.duration.map(|duration| duration.saturating_sub(spent[index]));
            let stopwatch = Stopwatch::start();
            let attempt =
                attempt::run(self.stages[index], number, &Terms { allowance, tick: &tick }, &mut caches);
            spent[index] += stopwatch.elapsed();
            let tally = &mut self.tallies()[index];
            tally.time = tally.time.max(spent[index]);
            match attempt {
                Ok(attempt) => tally.add(attempt),
                Err(error) => _ = tally.error.get_or_insert(format!("{error:#}")),
            }
        }
    }

    /// The cell that is furthest behind, and the number of its next run.
    fn next(&self, spent: &[Duration]) -> Option<(usize, u64)> {
        let mut tallies = self.report_progress();
        let is_open = |&index: &usize| {
            !self.is_decided(&tallies[index])
                && self.rounds().is_none_or(|rounds| tallies[index].started < rounds)
                && self.job.limits.duration.is_none_or(|duration| spent[index] < duration)
        };
        // Ties are broken differently in each round, so that no cell always follows the same other one.
        let lag = |&index: &usize| {
            let started = tallies[index].started;
            let time = if self.rounds().is_some() { Duration::ZERO } else { spent[index] };
            (time, started, (index as u64 + started / 2) % tallies.len() as u64)
        };
        let index = (0..tallies.len()).filter(is_open).min_by_key(lag).filter(|_| !clock::interrupted())?;
        tallies[index].started += 1;
        Some((index, tallies[index].started - 1))
    }

    fn report_progress(&self) -> MutexGuard<'_, Vec<Tally>> {
        let tallies = self.tallies();
        let (rounds, hits) =
            tallies.iter().fold((0, 0), |sum, tally| (sum.0 + tally.runs, sum.1 + tally.failures));
        (self.job.progress)(Progress { rounds, reached: rounds, hits });
        tallies
    }
}
