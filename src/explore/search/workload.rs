//! A workload's cell as the space of a search.

use std::collections::BTreeMap;

use super::draws_weak;
use super::{Space, plan};
use crate::arch::MemoryModel;
use crate::explore::roles::{Driver, RoleFault, RoleSimulation, Roles, RoundEnd, Scenario};
use crate::explore::simulation::ScheduleEnd;
use crate::plan::Cell;
use crate::world::Function;

/// A preload may count its calls and misbehave only now and then, which a fresh snapshot never shows.
/// So with one, a few random schedules run many rounds in a row.
pub const LONG_ROUNDS: u32 = 128;
const ONE_LONG_IN: u64 = 256;
/// How many of those a combination can expect, however soon its systematic search has seen everything.
const LEAST_LONG: u64 = 16;

pub struct WorkloadSpace {
    driver: Driver,
    has_preloads: bool,
    model: Option<MemoryModel>,
    /// While a parameter is drawn, no two schedules are of one round, so none is systematic.
    undrawn: Option<usize>,
    combinations: Vec<Scenario>,
}

#[derive(Default)]
pub struct WorkloadNotes {
    pub observations: BTreeMap<usize, u64>,
    /// The calls that were under way, and where, when a schedule was first given up as too long.
    pub whereabouts: Option<Vec<(Function, String)>>,
}

impl WorkloadSpace {
    pub fn new(cell: &Cell, combinations: &[Scenario]) -> Self {
        Self {
            driver: Driver::of(cell.workload_position(), cell.threads),
            has_preloads: !cell.libraries().is_empty(),
            model: cell.memory_model(),
            undrawn: plan::undrawn(cell),
            combinations: combinations.to_vec(),
        }
    }
}

impl Space for WorkloadSpace {
    type Subject = Roles;
    type Notes = WorkloadNotes;

    fn combinations(&self) -> usize {
        self.combinations.len()
    }

    fn values(&self, combination: usize) -> &[u64] {
        &self.combinations[combination].parameters
    }

    fn has_weak_memory(&self) -> bool {
        self.model.is_some()
    }

    fn systematic_scenario(&self, combination: usize, is_weak: bool) -> Option<Scenario> {
        self.undrawn.is_none().then_some(Scenario { is_weak, ..self.combinations[combination] })
    }

    fn random_scenario(&self, combination: usize, seed: u64, own_seed: u64) -> Scenario {
        let rounds = if self.has_preloads && seed.is_multiple_of(ONE_LONG_IN) { LONG_ROUNDS } else { 1 };
        let is_weak = draws_weak(self.model, own_seed);
        let has_lse = self.model == Some(MemoryModel::Armv8) && own_seed & 8 != 0;
        plan::drawing(
            self.undrawn,
            Scenario { rounds, is_weak, has_lse, ..self.combinations[combination] },
            seed,
        )
    }

    fn least_schedules(&self) -> u64 {
        if self.has_preloads { LEAST_LONG * ONE_LONG_IN * self.combinations.len() as u64 } else { 0 }
    }

    fn copy<'a>(
        &'a self,
        simulation: &mut RoleSimulation,
    ) -> Box<dyn FnOnce() -> RoleSimulation + Send + 'a> {
        let guest = simulation.guest();
        Box::new(|| self.driver.simulate(guest))
    }

    fn repeats(&self, fault: &RoleFault, known: &RoleFault) -> bool {
        let (own, known) = (fault.signature(), known.signature());
        if self.undrawn.is_some() { own == known } else { own.in_any_call().matches(&known.in_any_call()) }
    }

    fn note(notes: &mut WorkloadNotes, simulation: &RoleSimulation, ending: &RoundEnd) {
        for &index in &simulation.subject.observations {
            *notes.observations.entry(index).or_default() += 1;
        }
        if matches!(ending, ScheduleEnd::TooLong) {
            notes.whereabouts.get_or_insert_with(|| simulation.whereabouts());
        }
    }

    fn add_notes(notes: &mut WorkloadNotes, later: WorkloadNotes) {
        for (index, count) in later.observations {
            *notes.observations.entry(index).or_default() += count;
        }
        notes.whereabouts = notes.whereabouts.take().or(later.whereabouts);
    }
}
