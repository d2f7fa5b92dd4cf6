//! Shrinks a generated program. A smaller one needs a schedule of its own, so each gets a short search.

use super::finding::Case;
use super::roles::{RoleFault, RoleSimulation};
use super::schedule::{Random, Scheduler, Script};
use super::simulation::{Control, ScheduleEnd};
use crate::emulator::hash::mix;
use crate::generated;
use crate::workloads::generated::Genome;

/// How much emulation shrinking may take: about two seconds. It is not a time, so that the result is the
/// same on every host.
const INSTRUCTIONS: u64 = 100_000_000;

/// What starting a schedule counts as.
const SCHEDULE_COST: u64 = 3000;

/// How many random schedules a candidate gets in each pass. The first passes are cheap, and leave the
/// later ones few candidates.
const EFFORTS: [u64; 5] = [0, 64, 256, 1024, 4096];

struct Shrinker<'a> {
    simulation: &'a mut RoleSimulation,
    best: Case,
    fault: RoleFault,
    schedules: u64,
    spent: u64,
}

/// The case of a smaller program, its fault, and a sentence on how much smaller it is.
pub fn shrink(simulation: &mut RoleSimulation, case: Case, fault: RoleFault) -> (Case, RoleFault, String) {
    let original = Genome::read(|index| case.scenario.parameters[index]);
    let mut shrinker = Shrinker { simulation, best: case, fault, schedules: 0, spent: 0 };
    let mut shrunk = original;
    for effort in EFFORTS {
        shrunk = generated::shrink(shrunk, |candidate| shrinker.attempt(candidate, effort));
        // A fault that shows this readily would have shown in a candidate that had it.
        if shrinker.search(shrunk, effort / 4) {
            break;
        }
    }
    (shrinker.best, shrinker.fault, generated::summary(original, shrunk))
}

impl Shrinker<'_> {
    fn attempt(&mut self, genome: Genome, effort: u64) -> bool {
        self.fails(genome, &mut Script::new(&self.best.deviations)) || self.search(genome, effort)
    }

    fn search(&mut self, genome: Genome, schedules: u64) -> bool {
        (0..schedules).any(|_| self.fails(genome, &mut Random::new(mix(genome.number, self.schedules))))
    }

    /// Runs one schedule, and keeps it if it shows the same fault.
    fn fails(&mut self, genome: Genome, scheduler: &mut dyn Scheduler) -> bool {
        if self.spent > INSTRUCTIONS || crate::support::clock::interrupted() {
            return false;
        }
        let mut scenario = self.best.scenario;
        scenario.parameters.iter_mut().zip(genome.values()).for_each(|(parameter, value)| *parameter = value);
        let ending = self
            .simulation
            .run(scenario, &mut Control { scheduler, must_stop: &crate::support::clock::interrupted });
        self.schedules += 1;
        self.spent += self.simulation.stats.instructions + SCHEDULE_COST;
        match ending {
            ScheduleEnd::Fault(found) if is_same_fault(&found, &self.fault) => {
                (self.best, self.fault) =
                    (Case { scenario, deviations: self.simulation.deviations.clone() }, found);
                true
            }
            _ => false,
        }
    }
}

/// The call that gets the blame for a hang may be a bystander, and a plainer program calls the plain
/// sibling of a timed function.
fn is_same_fault(one: &RoleFault, other: &RoleFault) -> bool {
    match (one, other) {
        (RoleFault::Stuck { .. }, RoleFault::Stuck { .. }) => true,
        (RoleFault::Violation(one), RoleFault::Violation(other))
        | (RoleFault::Unordered(one), RoleFault::Unordered(other)) => one.complaint == other.complaint,
        _ => one.signature() == other.signature(),
    }
}
