//! Drops from a failing schedule whatever the fault does not need.

use crate::explore::schedule::{Departure, Script};
use crate::explore::simulation::{Control, Ending, Evidence, Simulation, Terms};

/// How much emulation minimising may take: about half a second. It is not a time, so that the result
/// is the same on every host.
const INSTRUCTIONS: u64 = 40_000_000;

/// What starting a schedule counts as, and each departure that it is given.
const SCHEDULE_COST: u64 = 500;
const DEPARTURE_COST: u64 = 64;

/// How many departures are enough for nearly any fault.
const AMPLE: usize = 256;

/// A schedule and the parameters that it is for.
#[derive(Clone, Debug)]
pub struct Case {
    pub terms: Terms,
    pub departures: Vec<Departure>,
}

impl Case {
    pub fn run(&self, simulation: &mut Simulation) -> Ending {
        let scheduler = &mut Script::new(&self.departures);
        simulation.run(self.terms, &mut Control { scheduler, must_stop: &crate::support::clock::interrupted })
    }
}

struct Minimiser<'a> {
    simulation: &'a mut Simulation,
    evidence: &'a Evidence,
    best: Case,
    spent: u64,
}

/// `plainest` has the first value of each parameter.
pub fn minimise(simulation: &mut Simulation, case: Case, evidence: &Evidence, plainest: Terms) -> Case {
    let mut minimiser = Minimiser { simulation, evidence, best: case, spent: 0 };
    minimiser.drop_tail();
    loop {
        let before = minimiser.best.departures.len();
        minimiser.simplify_parameters(plainest);
        minimiser.drop_runs();
        minimiser.merge_neighbours();
        minimiser.drop_pairs();
        if minimiser.best.departures.len() == before {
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
        let fails = matches!(case.run(self.simulation), Ending::Fault(found) if found.is_like(self.evidence));
        self.spent += self.simulation.tally.instructions
            + SCHEDULE_COST
            + DEPARTURE_COST * case.departures.len() as u64;
        if fails {
            // Only the departures that were really made are kept, in the order of their making.
            self.best = Case { departures: self.simulation.departures.clone(), ..case };
        }
        fails
    }

    /// Most of a very long schedule is threads taking turns at spinning, after the fault.
    fn drop_tail(&mut self) {
        if self.best.departures.len() > 4 * AMPLE {
            self.attempt(|case| case.departures.truncate(AMPLE));
        }
    }

    fn simplify_parameters(&mut self, plainest: Terms) {
        if self.best.terms.rounds > 1 {
            self.attempt(|case| case.terms.rounds = 1);
        }
        for (index, value) in plainest.parameters.into_iter().enumerate() {
            if self.best.terms.parameters[index] != value {
                self.attempt(|case| case.terms.parameters[index] = value);
            }
        }
    }

    fn drop_runs(&mut self) {
        let lengths = std::iter::successors(Some(self.best.departures.len()), |length| {
            Some(if *length > 4 { length / 2 } else { length.checked_sub(1)? })
        });
        for length in lengths.take_while(|&length| length > 0) {
            let mut start = 0;
            while start + length <= self.best.departures.len() {
                if !self.attempt(|case| drop(case.departures.drain(start..start + length))) {
                    start += length.div_ceil(4);
                }
            }
        }
    }

    /// Where one switch leads to a thread that soon hands over to another, tries going there at once.
    fn merge_neighbours(&mut self) {
        let mut index = 1;
        while index < self.best.departures.len() {
            let merged = self.attempt(|Case { departures, .. }| {
                departures[index - 1].choice = departures.remove(index).choice
            });
            index += usize::from(!merged);
        }
    }

    fn drop_pairs(&mut self) {
        for distance in 2..8 {
            let mut first = 0;
            while first + distance < self.best.departures.len() {
                let dropped = self.attempt(|Case { departures, .. }| {
                    departures.remove(first + distance);
                    departures.remove(first);
                });
                first += usize::from(!dropped);
            }
        }
    }
}
