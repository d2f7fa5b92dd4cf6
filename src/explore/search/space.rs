//! What a search needs to know of its subject, besides how to run it.

use crate::arch::MemoryModel;
use crate::explore::schedule::Scheduler;
use crate::explore::simulation::{End, Simulation, Subject};

pub type ScenarioOf<P> = <<P as Space>::Subject as Subject>::Scenario;
pub type FaultOf<P> = <<P as Space>::Subject as Subject>::Fault;

/// The scenarios of one cell. They come in numbered combinations, each with a systematic search of its own.
pub trait Space: Sync {
    type Subject: Subject<Scenario: Send, Fault: Send>;
    /// What it keeps of some schedules, besides the counts that every search has.
    type Notes: Default + Send;

    /// There is at least one.
    fn combinations(&self) -> usize;

    /// The value of each parameter. The floor asks for a schedule with every value.
    fn values(&self, combination: usize) -> &[u64];

    /// Whether some of its schedules have weak memory.
    fn has_weak_memory(&self) -> bool;

    /// What one of the combination's systematic searches runs, if it is one scenario and not many.
    fn systematic_scenario(&self, combination: usize, is_weak: bool) -> Option<ScenarioOf<Self>>;

    /// What the random schedule with this seed runs. One that goes back to an earlier one's scenario has
    /// that one's `seed`, and its `own_seed` decides the rest.
    fn random_scenario(&self, combination: usize, seed: u64, own_seed: u64) -> ScenarioOf<Self>;

    /// Who decides the random schedule with this seed, if not `Random`.
    fn scheduler(&self, _seed: u64) -> Option<Box<dyn Scheduler + '_>> {
        None
    }

    /// How many schedules must run even if the systematic searches have seen them all.
    fn least_schedules(&self) -> u64;

    /// What makes a simulation like this one on another worker.
    fn copy<'a>(
        &'a self,
        simulation: &mut Simulation<Self::Subject>,
    ) -> Box<dyn FnOnce() -> Simulation<Self::Subject> + Send + 'a>;

    /// Whether a fault adds nothing to one that is known.
    fn repeats(&self, fault: &FaultOf<Self>, known: &FaultOf<Self>) -> bool;

    /// Takes note of the schedule that the simulation has just run.
    fn note(notes: &mut Self::Notes, simulation: &Simulation<Self::Subject>, ending: &End<Self::Subject>);

    /// Adds the notes of later schedules. Units are added in the order of their numbers.
    fn add_notes(notes: &mut Self::Notes, later: Self::Notes);
}

/// Whether the random schedule with this seed has weak memory. The others are quicker to find any other fault, and TSO
/// allows little more than they do.
pub fn draws_weak(model: Option<MemoryModel>, seed: u64) -> bool {
    let eighths = match model {
        None => 0,
        Some(MemoryModel::Tso) => 1,
        Some(MemoryModel::Armv8 | MemoryModel::Power | MemoryModel::Rvwmo) => 3,
    };
    seed % 8 < eighths
}
