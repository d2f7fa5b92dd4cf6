//! Spreads a cell's schedules over the cores, so that the result does not depend on how many there are.

mod dispatcher;
pub mod plan;

pub use dispatcher::{Hit, Summary};

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::roles::{Driver, RoleSimulation, Scenario};
use super::schedule::{Coverage, Random, Scheduler, Systematic};
use super::simulation::{Control, ScheduleEnd};
use crate::emulator::hash::mix;
use crate::engine::{Job, Progress};
use crate::plan::Cell;
use dispatcher::{Claim, Dispatcher, Report};
use plan::UNIT;

const PROGRESS_EVERY: Duration = Duration::from_millis(100);

/// A preload may count its calls and misbehave only now and then, which a fresh snapshot never shows.
/// So with one, a few random schedules run many rounds in a row.
pub const LONG_ROUNDS: u32 = 128;
const ONE_LONG_IN: u64 = 256;
/// How many of those a combination can expect, however soon its systematic search has seen everything.
const LEAST_LONG: u64 = 16;

struct Search<'a> {
    has_preloads: bool,
    /// While a parameter is drawn, no two schedules are of one round, so none is systematic.
    undrawn: Option<usize>,
    combinations: &'a [Scenario],
    job: &'a Job<'a>,
    dispatcher: Mutex<Dispatcher>,
    /// Signalled when a unit ends, for workers that have found none to start.
    unit_ended: Condvar,
}

/// Searches until the job's limits, or the lowest-numbered finding.
pub fn search(
    cell: &Cell,
    simulation: &mut RoleSimulation,
    combinations: &[Scenario],
    job: &Job<'_>,
) -> Summary {
    let (driver, has_preloads) =
        (Driver::of(cell.workload_position(), cell.threads), !cell.libraries().is_empty());
    let least_rounds = if has_preloads { LEAST_LONG * ONE_LONG_IN * combinations.len() as u64 } else { 0 };
    let search = Search {
        has_preloads,
        undrawn: plan::undrawn(cell),
        combinations,
        job,
        dispatcher: Mutex::new(Dispatcher::new(combinations, job.limits, least_rounds)),
        unit_ended: Condvar::new(),
    };
    let units = job.limits.rounds.map_or(u64::MAX, |rounds| rounds.div_ceil(UNIT));
    // A new thread starts on its parent's CPU, and a short cell is over before the kernel has spread them.
    // With CPUs to spare, it knows better which of them are free.
    let cpus = core_affinity::get_core_ids().filter(|cpus| cpus.len() == job.jobs).unwrap_or_default();
    crossbeam::scope(|scope| {
        for worker in 1..units.min(job.jobs as u64) as usize {
            let (guest, search, cpu) = (simulation.guest(), &search, cpus.get(worker).copied());
            // If no more threads can be had, those that there are do all the work.
            let _ = scope.builder().spawn(move |_| {
                cpu.map(core_affinity::set_for_current);
                search.work(&mut driver.simulate(guest), false);
            });
        }
        search.work(simulation, true);
    })
    .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    search.dispatcher.into_inner().unwrap_or_else(PoisonError::into_inner).close()
}

impl Search<'_> {
    fn dispatcher(&self) -> MutexGuard<'_, Dispatcher> {
        self.dispatcher.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self, simulation: &mut RoleSimulation, shows_progress: bool) {
        let mut shown = Instant::now();
        let mut finished = None;
        loop {
            let Some((claim, progress, has_met_floor)) = self.exchange(finished.take()) else { return };
            if shows_progress && shown.elapsed() >= PROGRESS_EVERY {
                (self.job.progress)(progress);
                shown = Instant::now();
            }
            finished = Some(self.run_unit(simulation, claim, has_met_floor));
        }
    }

    /// Hands in a unit, and waits for another to be free. With it come the counts, and whether they meet the floor.
    fn exchange(&self, finished: Option<Report>) -> Option<(Claim, Progress, bool)> {
        let mut dispatcher = self.dispatcher();
        if let Some(report) = finished {
            dispatcher.accept(report);
            if dispatcher.waiting > 0 {
                self.unit_ended.notify_all();
            }
        }
        while dispatcher.has_work() && !self.job.is_over(dispatcher.has_met_floor()) {
            if let Some(claim) = dispatcher.claim() {
                return Some((claim, dispatcher.progress(), dispatcher.has_met_floor()));
            }
            dispatcher.waiting += 1;
            dispatcher = self
                .unit_ended
                .wait_timeout(dispatcher, PROGRESS_EVERY)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
            dispatcher.waiting -= 1;
        }
        None
    }

    fn run_unit(&self, simulation: &mut RoleSimulation, claim: Claim, has_met_floor: bool) -> Report {
        let Claim { unit, combination, schedules, systematic } = claim;
        let mut report = Report::new(unit, combination, systematic);
        let must_stop = || self.job.is_over(has_met_floor);
        for number in schedules {
            let seed = mix(self.job.seed, number);
            let mut random = Random::new(seed);
            let mut systematic = report
                .systematic
                .as_deref_mut()
                .filter(|search| self.undrawn.is_none() && search.coverage() != Coverage::Everything);
            let is_systematic = systematic.is_some();
            let scheduler: &mut dyn Scheduler = match &mut systematic {
                Some(search) => *search,
                None => &mut random,
            };
            let is_long = self.has_preloads && !is_systematic && seed.is_multiple_of(ONE_LONG_IN);
            let scenario =
                Scenario { rounds: if is_long { LONG_ROUNDS } else { 1 }, ..self.combinations[combination] };
            let scenario = plan::drawing(self.undrawn, scenario, seed);
            let ending = simulation.run(scenario, &mut Control { scheduler, must_stop: &must_stop });
            if matches!(ending, ScheduleEnd::Stopped) {
                break;
            }
            systematic.map(Systematic::advance);
            let is_final = matches!(ending, ScheduleEnd::Error(_))
                || (matches!(ending, ScheduleEnd::Fault(_)) && !self.job.limits.keep_going);
            let was_long = simulation.stats.instructions > 10_000;
            report.add(number, scenario, is_systematic, self.undrawn.is_some(), ending, simulation);
            if is_final || (was_long && must_stop()) {
                break;
            }
        }
        report
    }
}
