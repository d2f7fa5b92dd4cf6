//! Lets cells take turns. Each job gives every cell its whole time, one run after another.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::attempt;
use super::setup::Setup;
use super::totals::RunTotals;
use super::trace::Caches;
use super::watch::RunLimits;
use crate::engine::{Job, Progress};
use crate::support::clock::{self, Stopwatch};

struct Turns<'a> {
    setups: &'a [&'a Setup<'a>],
    job: &'a Job<'a>,
    all_totals: Mutex<Vec<RunTotals>>,
    on_failure: &'a (dyn Fn(usize, RunTotals) + Sync),
}

/// Runs every cell to its limits, and returns their totals in the same order.
pub fn take(setups: &[&Setup], job: &Job, on_failure: &(dyn Fn(usize, RunTotals) + Sync)) -> Vec<RunTotals> {
    let turns = Turns {
        setups,
        job,
        on_failure,
        all_totals: Mutex::new(setups.iter().map(|_| RunTotals::default()).collect()),
    };
    let most_runs = turns.rounds().map_or(u64::MAX, |rounds| rounds.saturating_mul(setups.len() as u64));
    // A tracer waits for any child of its thread, so even a single job gets a thread of its own.
    std::thread::scope(|scope| {
        (0..most_runs.min(job.jobs as u64)).for_each(|_| _ = scope.spawn(|| turns.work()))
    });
    turns.all_totals.into_inner().unwrap_or_else(PoisonError::into_inner)
}

impl Turns<'_> {
    fn all_totals(&self) -> MutexGuard<'_, Vec<RunTotals>> {
        self.all_totals.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// With no bound at all, a program runs once.
    fn rounds(&self) -> Option<u64> {
        self.job.limits.rounds.or(self.job.limits.duration.is_none().then_some(1))
    }

    fn is_decided(&self, totals: &RunTotals) -> bool {
        totals.error.is_some() || totals.failures > 0 && !self.job.limits.keep_going
    }

    fn work(&self) {
        let (mut caches, mut spent) = (Caches::default(), vec![Duration::ZERO; self.setups.len()]);
        while let Some((index, number)) = self.next(&spent) {
            let tick = || !self.is_decided(&self.report_progress()[index]);
            let allowance = self.job.limits.duration.map(|duration| duration.saturating_sub(spent[index]));
            let stopwatch = Stopwatch::start();
            let attempt =
                attempt::run(self.setups[index], number, &RunLimits { allowance, tick: &tick }, &mut caches);
            spent[index] += stopwatch.elapsed();
            let totals = &mut self.all_totals()[index];
            totals.time = totals.time.max(spent[index]);
            match attempt {
                Ok(attempt) => totals.add(attempt),
                Err(error) => _ = totals.error.get_or_insert(format!("{error:#}")),
            }
            // A lone cell that has just been decided is about to have its record.
            if (self.setups.len() > 1 || !self.is_decided(totals)) && totals.is_due_for_saving() {
                (self.on_failure)(index, totals.clone());
            }
        }
    }

    /// The cell that is furthest behind, and the number of its next run.
    fn next(&self, spent: &[Duration]) -> Option<(usize, u64)> {
        let mut all_totals = self.report_progress();
        let is_open = |&index: &usize| {
            !self.is_decided(&all_totals[index])
                && self.rounds().is_none_or(|rounds| all_totals[index].started < rounds)
                && self.job.limits.duration.is_none_or(|duration| spent[index] < duration)
        };
        // Ties are broken differently in each round, so that no cell always follows the same other one.
        let lag = |&index: &usize| {
            let started = all_totals[index].started;
            let time = if self.rounds().is_some() { Duration::ZERO } else { spent[index] };
            (time, started, (index as u64 + started / 2) % all_totals.len() as u64)
        };
        let index =
            (0..all_totals.len()).filter(is_open).min_by_key(lag).filter(|_| !clock::interrupted())?;
        all_totals[index].started += 1;
        Some((index, all_totals[index].started - 1))
    }

    fn report_progress(&self) -> MutexGuard<'_, Vec<RunTotals>> {
        let all_totals = self.all_totals();
        let (rounds, hits) =
            all_totals.iter().fold((0, 0), |sum, totals| (sum.0 + totals.runs, sum.1 + totals.failures));
        (self.job.progress)(Progress { rounds, reached: rounds, hits });
        all_totals
    }
}
