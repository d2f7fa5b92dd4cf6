//! Drops from a failing schedule whatever the fault does not need.

use crate::explore::roles::{RoleFault, RoleSimulation, RoundEnd, Scenario};
use crate::explore::schedule::{Deviation, Script};
use crate::explore::simulation::{Control, ScheduleEnd};

/// How much emulation minimising may take: about half a second. It is not a time, so that the result
/// is the same on every host.
const INSTRUCTIONS: u64 = 40_000_000;

/// What starting a schedule counts as, and each deviation that it is given.
const SCHEDULE_COST: u64 = 500;
const DEVIATION_COST: u64 = 64;

/// How many deviations are enough for nearly any fault.
const AMPLE: usize = 256;

/// A schedule and the parameters that it is for.
#[derive(Clone, Debug)]
pub struct Case {
    pub scenario: Scenario,
    pub deviations: Vec<Deviation>,
}

impl Case {
    pub fn run(&self, simulation: &mut RoleSimulation) -> RoundEnd {
        let scheduler = &mut Script::new(&self.deviations);
        simulation
            .run(self.scenario, &mut Control { scheduler, must_stop: &crate::support::clock::interrupted })
    }
}

struct Minimiser<'a> {
    simulation: &'a mut RoleSimulation,
    fault: &'a RoleFault,
    best: Case,
    spent: u64,
}

/// `plainest` has the first value of each parameter.
pub fn minimise(simulation: &mut RoleSimulation, case: Case, fault: &RoleFault, plainest: Scenario) -> Case {
    let mut minimiser = Minimiser { simulation, fault, best: case, spent: 0 };
    minimiser.drop_tail();
    loop {
        let before = minimiser.best.deviations.len();
        minimiser.simplify_parameters(plainest);
        minimiser.drop_runs();
        minimiser.merge_neighbours();
        minimiser.drop_pairs();
        if minimiser.best.deviations.len() == before {
            return minimiser.best;
        }
    }
}

impl Minimiser<'_> {
    /// Keeps an edit of the best case if it shows the same fault.
    fn attempt(&mut self, edit: impl FnOnce(&mut Case)) -> bool {
        if self.spent > INSTRUCTIONS {
            return false;
        }
        let mut case = self.best.clone();
        edit(&mut case);
        let fails = matches!(case.run(self.simulation), ScheduleEnd::Fault(found) if found.signature() == self.fault.signature());
        self.spent += self.simulation.stats.instructions
            + SCHEDULE_COST
            + DEVIATION_COST * case.deviations.len() as u64;
        if fails {
            // Only the deviations that were really made are kept, in the order of their making.
            self.best = Case { deviations: self.simulation.deviations.clone(), ..case };
        }
        fails
    }

    /// Most of a very long schedule is threads taking turns at spinning, after the fault.
    fn drop_tail(&mut self) {
        if self.best.deviations.len() > 4 * AMPLE {
            self.attempt(|case| case.deviations.truncate(AMPLE));
        }
    }

    fn simplify_parameters(&mut self, plainest: Scenario) {
        if self.best.scenario.rounds > 1 {
            self.attempt(|case| case.scenario.rounds = 1);
        }
        for (index, value) in plainest.parameters.into_iter().enumerate() {
            if self.best.scenario.parameters[index] != value {
                self.attempt(|case| case.scenario.parameters[index] = value);
            }
        }
    }

    fn drop_runs(&mut self) {
        let lengths = std::iter::successors(Some(self.best.deviations.len()), |length| {
            Some(if *length > 4 { length / 2 } else { length.checked_sub(1)? })
        });
        for length in lengths.take_while(|&length| length > 0) {
            let mut start = 0;
            while start + length <= self.best.deviations.len() {
                if !self.attempt(|case| drop(case.deviations.drain(start..start + length))) {
                    start += length.div_ceil(4);
                }
            }
        }
    }

    /// Where one switch leads to a thread that soon hands over to another, tries going there at once.
    fn merge_neighbours(&mut self) {
        let mut index = 1;
        while index < self.best.deviations.len() {
            let merged = self.attempt(|Case { deviations, .. }| {
                deviations[index - 1].choice = deviations.remove(index).choice
            });
            index += usize::from(!merged);
        }
    }

    fn drop_pairs(&mut self) {
        for distance in 2..8 {
            let mut first = 0;
            while first + distance < self.best.deviations.len() {
                let dropped = self.attempt(|Case { deviations, .. }| {
                    deviations.remove(first + distance);
                    deviations.remove(first);
                });
                first += usize::from(!dropped);
            }
        }
    }
}
