//! Spreads a cell's schedules over the cores, so that the result does not depend on how many there are.

mod counts;
mod dispatcher;
mod layout;
pub mod plan;
mod searches;
mod space;
mod workload;

pub use counts::Hit;
pub use dispatcher::Summary;
pub use space::{Space, draws_weak};
pub use workload::{LONG_ROUNDS, WorkloadSpace};

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::schedule::{Random, Scheduler};
use super::simulation::{Control, ScheduleEnd, Simulation};
use crate::emulator::hash::mix;
use crate::engine::{Job, Progress};
use counts::Counts;
use dispatcher::{Claim, Dispatcher, Report};
use layout::UNIT;

const PROGRESS_EVERY: Duration = Duration::from_millis(100);

struct Search<'a, P: Space> {
    space: &'a P,
    job: &'a Job<'a>,
    dispatcher: Mutex<Dispatcher<'a, P>>,
    /// Signalled when a unit ends, for workers that have found none to start.
    unit_ended: Condvar,
}

/// Searches until the job's limits, or the lowest-numbered finding.
pub fn search<P: Space>(space: &P, simulation: &mut Simulation<P::Subject>, job: &Job<'_>) -> Summary<P> {
    let dispatcher = Mutex::new(Dispatcher::new(space, job.limits));
    let search = Search { space, job, dispatcher, unit_ended: Condvar::new() };
    let units = job.limits.rounds.map_or(u64::MAX, |rounds| rounds.div_ceil(UNIT));
    // A new thread starts on its parent's CPU, and a short cell is over before the kernel has spread them.
    // With CPUs to spare, it knows better which of them are free.
    let cpus = core_affinity::get_core_ids().filter(|cpus| cpus.len() == job.jobs).unwrap_or_default();
    crossbeam::scope(|scope| {
        for worker in 1..units.min(job.jobs as u64) as usize {
            let (copy, search, cpu) = (space.copy(simulation), &search, cpus.get(worker).copied());
            // If no more threads can be had, those that there are do all the work.
            let _ = scope.builder().spawn(move |_| {
                cpu.map(core_affinity::set_for_current);
                search.work(&mut copy(), false);
            });
        }
        search.work(simulation, true);
    })
    .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    search.dispatcher.into_inner().unwrap_or_else(PoisonError::into_inner).close()
}

impl<'a, P: Space> Search<'a, P> {
    fn dispatcher(&self) -> MutexGuard<'_, Dispatcher<'a, P>> {
        self.dispatcher.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self, simulation: &mut Simulation<P::Subject>, shows_progress: bool) {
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
    fn exchange(&self, finished: Option<Report<P>>) -> Option<(Claim, Progress, bool)> {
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

    fn run_unit(
        &self,
        simulation: &mut Simulation<P::Subject>,
        claim: Claim,
        has_met_floor: bool,
    ) -> Report<P> {
        let Claim { unit, schedules, mut systematic } = claim;
        let mut counts = Counts::new();
        let must_stop = || self.job.is_over(has_met_floor);
        for number in schedules {
            let next = systematic.as_deref_mut().and_then(|searches| searches.next());
            let mut search = next.and_then(|(search, is_weak)| {
                Some((search, self.space.systematic_scenario(unit.combination, is_weak)?))
            });
            let (mut random, mut other);
            let (scheduler, scenario): (&mut dyn Scheduler, _) = match &mut search {
                Some((search, scenario)) => (*search, *scenario),
                None => {
                    other = self.space.scheduler(mix(self.job.seed, number));
                    let seed = mix(self.job.seed, unit.revisits.unwrap_or(number));
                    let own_seed = mix(!self.job.seed, number);
                    let scenario = self.space.random_scenario(unit.combination, seed, own_seed);
                    match &mut other {
                        Some(other) => (other.as_mut(), scenario),
                        None => {
                            random = Random::new(mix(self.job.seed, number));
                            (&mut random, scenario)
                        }
                    }
                }
            };
            let ending = simulation.run(scenario, &mut Control { scheduler, must_stop: &must_stop });
            if matches!(ending, ScheduleEnd::Stopped) {
                break;
            }
            let is_systematic = search.is_some();
            if let Some((search, _)) = search {
                if matches!(ending, ScheduleEnd::Forbidden) {
                    search.forget_states();
                }
                search.advance();
            }
            let is_final = matches!(ending, ScheduleEnd::Error(_))
                || (matches!(ending, ScheduleEnd::Fault(_)) && !self.job.limits.keep_going);
            let was_long = simulation.stats.instructions > 10_000;
            counts.add_schedule(self.space, number, scenario, is_systematic, ending, simulation);
            if is_final || (was_long && must_stop()) {
                break;
            }
        }
        Report { unit, systematic, counts }
    }
}
