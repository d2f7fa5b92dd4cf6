//! A program's cell as the space of a search.

use std::sync::Arc;

use super::failure::ProgramFault;
use super::{Ending, ProgramSimulation, Refusal, UserProgram};
use crate::arch::MemoryModel;
use crate::explore::schedule::{Census, Priorities, Scheduler};
use crate::explore::search::{Space, draws_weak};
use crate::explore::simulation::ScheduleEnd;

/// Of the random schedules, one in so many may switch at any shared access, in case a site is not known to be one.
const ANYWHERE: u64 = 8;

pub struct ProgramSpace {
    pub census: Census,
    pub model: Option<MemoryModel>,
}

/// The first three are the most that one schedule had.
#[derive(Default)]
pub struct ProgramNotes {
    pub threads: u32,
    pub steps: u32,
    pub allocations: u64,
    pub has_overflowed: bool,
    pub refusals: Vec<Refusal>,
    pub has_ended_cleanly: bool,
    pub ignored: u64,
    /// How many schedules did not end, and where the first of them was.
    pub too_long: u64,
    pub whereabouts: Option<String>,
}

impl ProgramNotes {
    pub fn add_schedule(&mut self, simulation: &ProgramSimulation, ending: &Ending) {
        let (UserProgram { calls, threads, .. }, is_too_long) =
            (&simulation.subject, matches!(ending, ScheduleEnd::TooLong));
        self.add(Self {
            threads: *threads,
            steps: simulation.stats.steps,
            allocations: calls.heap.allocations,
            has_overflowed: calls.heap.has_overflowed,
            refusals: calls.refusals.clone(),
            has_ended_cleanly: matches!(ending, ScheduleEnd::Clean),
            ignored: matches!(ending, ScheduleEnd::Declined(())).into(),
            too_long: is_too_long.into(),
            whereabouts: (is_too_long && self.whereabouts.is_none()).then(|| simulation.whereabouts()),
        });
    }

    pub fn add(&mut self, mut later: Self) {
        (self.threads, self.steps) = (self.threads.max(later.threads), self.steps.max(later.steps));
        self.allocations = self.allocations.max(later.allocations);
        self.has_overflowed |= later.has_overflowed;
        self.has_ended_cleanly |= later.has_ended_cleanly;
        later.refusals.retain(|it| !self.refusals.contains(it));
        self.refusals.extend(later.refusals);
        (self.ignored, self.too_long) = (self.ignored + later.ignored, self.too_long + later.too_long);
        self.whereabouts = self.whereabouts.take().or(later.whereabouts);
    }
}

impl Space for ProgramSpace {
    type Subject = UserProgram;
    type Notes = ProgramNotes;

    fn combinations(&self) -> usize {
        1
    }

    fn values(&self, _: usize) -> &[u64] {
        &[]
    }

    fn has_weak_memory(&self) -> bool {
        self.model.is_some()
    }

    fn systematic_scenario(&self, _: usize, is_weak: bool) -> Option<bool> {
        Some(is_weak)
    }

    fn random_scenario(&self, _: usize, _: u64, own_seed: u64) -> bool {
        draws_weak(self.model, own_seed)
    }

    fn scheduler(&self, seed: u64) -> Option<Box<dyn Scheduler + '_>> {
        (!(seed >> 32).is_multiple_of(ANYWHERE)).then(|| Box::new(Priorities::new(seed, &self.census)) as _)
    }

    fn least_schedules(&self) -> u64 {
        0
    }

    fn copy<'a>(
        &'a self,
        simulation: &mut ProgramSimulation,
    ) -> Box<dyn FnOnce() -> ProgramSimulation + Send + 'a> {
        let machine = simulation.copy_machine();
        let UserProgram { image, sites, harmless, .. } = &simulation.subject;
        let (image, sites, harmless) = (Arc::clone(image), Arc::clone(sites), harmless.clone());
        Box::new(|| {
            let mut copy = UserProgram::simulate(image, machine);
            (copy.subject.sites, copy.subject.harmless) = (sites, harmless);
            copy
        })
    }

    fn repeats(&self, fault: &ProgramFault, known: &ProgramFault) -> bool {
        fault.signature == known.signature
    }

    fn note(notes: &mut ProgramNotes, simulation: &ProgramSimulation, ending: &Ending) {
        notes.add_schedule(simulation, ending);
    }

    fn add_notes(notes: &mut ProgramNotes, later: ProgramNotes) {
        notes.add(later);
    }
}
