//! Drops from a failing schedule whatever the fault does not need.

use crate::explore::schedule::{Deviation, Script};
use crate::explore::simulation::{Control, End, ScheduleEnd, Simulation, Subject};

/// What starting a schedule counts as, and each deviation that it is given.
const SCHEDULE_COST: u64 = 500;
const DEVIATION_COST: u64 = 64;

/// How many deviations are enough for nearly any fault.
const AMPLE: usize = 256;

/// What the minimiser needs to know of a subject, besides how to run it.
pub trait Minimisable: Subject {
    /// How many instructions minimising may take: about half a second's worth. It is not a time, so that the result
    /// is the same on every host.
    const EFFORT: u64 = 40_000_000;

    fn is_same_fault(one: &Self::Fault, other: &Self::Fault) -> bool;

    /// Goes from a scenario towards the plainest. `keeps_fault` says whether a simpler one will do.
    fn simplify(
        scenario: Self::Scenario,
        plainest: Self::Scenario,
        keeps_fault: impl FnMut(Self::Scenario) -> bool,
    );
}

/// A schedule and the parameters that it is for.
#[derive(Clone, Debug)]
pub struct Case<Scenario> {
    pub scenario: Scenario,
    pub deviations: Vec<Deviation>,
}

impl<Scenario: Copy> Case<Scenario> {
    pub fn run<S: Subject<Scenario = Scenario>>(&self, simulation: &mut Simulation<S>) -> End<S> {
        let scheduler = &mut Script::new(&self.deviations);
        simulation
            .run(self.scenario, &mut Control { scheduler, must_stop: &crate::support::clock::interrupted })
    }
}

struct Minimiser<'a, S: Subject> {
    simulation: &'a mut Simulation<S>,
    fault: &'a S::Fault,
    best: Case<S::Scenario>,
    spent: u64,
}

/// `plainest` has the first value of each parameter.
pub fn minimise<S: Minimisable>(
    simulation: &mut Simulation<S>,
    case: Case<S::Scenario>,
    fault: &S::Fault,
    plainest: S::Scenario,
) -> Case<S::Scenario> {
    let mut minimiser = Minimiser { simulation, fault, best: case, spent: 0 };
    minimiser.drop_tail();
    loop {
        let before = minimiser.best.deviations.len();
        S::simplify(minimiser.best.scenario, plainest, |simpler| {
            minimiser.attempt(|case| case.scenario = simpler)
        });
        minimiser.drop_runs();
        minimiser.merge_neighbours();
        minimiser.drop_pairs();
        if minimiser.best.deviations.len() == before {
            return minimiser.best;
        }
    }
}

impl<S: Minimisable> Minimiser<'_, S> {
    /// Keeps an edit of the best case if it shows the same fault.
    fn attempt(&mut self, edit: impl FnOnce(&mut Case<S::Scenario>)) -> bool {
        if self.spent > S::EFFORT {
            return false;
        }
        let mut case = self.best.clone();
        edit(&mut case);
        let fails = matches!(case.run(self.simulation), ScheduleEnd::Fault(found) if S::is_same_fault(&found, self.fault));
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
