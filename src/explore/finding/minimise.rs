//! Drops from a failing schedule whatever the fault does not need.

use crate::explore::schedule::{Departure, LongScript, Scheduler, Script};
use crate::explore::simulation::{Control, Ending, Evidence, Simulation, Terms};

/// How much emulation minimising may take: about half a second. It is not a time, so that the result
/// is the same on every host.
const INSTRUCTIONS: u64 = 40_000_000;

/// What starting a schedule counts as.
const SCHEDULE_COST: u64 = 500;

/// A schedule and the parameters that it is for.
#[derive(Clone, Debug)]
pub struct Case {
    pub terms: Terms,
    pub departures: Vec<Departure>,
}

impl Case {
    pub fn run(&self, simulation: &mut Simulation) -> Ending {
        let must_stop = &crate::clock::interrupted;
        let scheduler: &mut dyn Scheduler = match self.departures.len() {
            ..LongScript::FROM => &mut Script(&self.departures),
            _ => &mut LongScript::new(&self.departures),
        };
        simulation.run(self.terms, &mut Control { scheduler, must_stop })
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
    /// Keeps a case if it shows the same fault.
    fn attempt(&mut self, case: Case) -> bool {
        if self.spent > INSTRUCTIONS {
            return false;
        }
        let fails = matches!(case.run(self.simulation), Ending::Fault(found) if found.is_like(self.evidence));
        // A short script looks through all its departures at each decision.
        let lookups = (case.departures.len() * case.departures.len().min(LongScript::FROM) / 4) as u64;
        self.spent += self.simulation.tally.instructions + SCHEDULE_COST + lookups;
        if fails {
            // Only the departures that were really made are kept, in the order of their making.
            self.best = Case { departures: self.simulation.departures.clone(), ..case };
        }
        fails
    }

    fn attempt_edit(&mut self, edit: impl FnOnce(&mut Vec<Departure>)) -> bool {
        // Even the copies add up, if there are many departures to try.
        if self.spent > INSTRUCTIONS {
            return false;
        }
        let mut case = self.best.clone();
        edit(&mut case.departures);
        self.attempt(case)
    }

    /// Most of a very long schedule is threads taking turns at spinning, after the fault.
    fn drop_tail(&mut self) {
        if self.best.departures.len() > 4 * LongScript::FROM {
            self.attempt_edit(|departures| departures.truncate(LongScript::FROM));
        }
    }

    fn simplify_parameters(&mut self, plainest: Terms) {
        if self.best.terms.rounds > 1 {
            self.attempt(Case { terms: Terms { rounds: 1, ..self.best.terms }, ..self.best.clone() });
        }
        for (index, value) in plainest.parameters.into_iter().enumerate() {
            let mut case = self.best.clone();
            if std::mem::replace(&mut case.terms.parameters[index], value) != value {
                self.attempt(case);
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
                if !self.attempt_edit(|departures| drop(departures.drain(start..start + length))) {
                    start += length.div_ceil(4);
                }
            }
        }
    }

    /// Where one switch leads to a thread that soon hands over to another, tries going there at once.
    fn merge_neighbours(&mut self) {
        let mut index = 1;
        while index < self.best.departures.len() {
            let merged = self
                .attempt_edit(|departures| departures[index - 1].choice = departures.remove(index).choice);
            index += usize::from(!merged);
        }
    }

    fn drop_pairs(&mut self) {
        for distance in 2..8 {
            let mut first = 0;
            while first + distance < self.best.departures.len() {
                let dropped = self.attempt_edit(|departures| {
                    departures.remove(first + distance);
                    departures.remove(first);
                });
                first += usize::from(!dropped);
            }
        }
    }
}
