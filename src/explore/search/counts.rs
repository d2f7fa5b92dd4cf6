//! What some schedules have come to.

use super::space::{FaultOf, ScenarioOf, Space};
use crate::explore::schedule::Deviation;
use crate::explore::simulation::{End, ScheduleEnd, Simulation};

/// A schedule that showed a fault.
pub struct Hit<P: Space> {
    pub number: u64,
    pub scenario: ScenarioOf<P>,
    pub is_systematic: bool,
    pub fault: FaultOf<P>,
    pub deviations: Vec<Deviation>,
}

pub struct Counts<P: Space> {
    pub rounds: u64,
    pub reached: u64,
    pub hits: u64,
    pub too_long: u64,
    /// The schedules with a weak access, and those among them that ended as `Forbidden`.
    pub weak: u64,
    pub forbidden: u64,
    pub began_transaction: bool,
    pub notes: P::Notes,
    /// The first hit of each fault.
    pub first_hits: Vec<Hit<P>>,
    pub error: Option<String>,
    /// Each schedule in which its worker first ran some instructions, and their addresses.
    pub(super) first_runs: Vec<(u64, Vec<u64>)>,
}

impl<P: Space> Counts<P> {
    pub(super) fn new() -> Self {
        Self {
            rounds: 0,
            reached: 0,
            hits: 0,
            too_long: 0,
            weak: 0,
            forbidden: 0,
            began_transaction: false,
            notes: P::Notes::default(),
            first_hits: Vec::new(),
            error: None,
            first_runs: Vec::new(),
        }
    }

    /// Counts the schedule that the simulation has just run.
    pub(super) fn add_schedule(
        &mut self,
        space: &P,
        number: u64,
        scenario: ScenarioOf<P>,
        is_systematic: bool,
        ending: End<P::Subject>,
        simulation: &mut Simulation<P::Subject>,
    ) {
        let addresses = simulation.machine.code.take_reached();
        self.first_runs.extend((!addresses.is_empty()).then_some((number, addresses)));
        self.rounds += 1;
        self.weak += u64::from(simulation.stats.weak_accesses > 0);
        self.reached += u64::from(simulation.stats.reached || matches!(ending, ScheduleEnd::Fault(_)));
        self.began_transaction |= simulation.stats.began_transaction;
        P::note(&mut self.notes, simulation, &ending);
        match ending {
            ScheduleEnd::Fault(fault) => {
                self.hits += 1;
                let deviations = simulation.deviations.clone();
                self.add_hit(space, Hit { number, scenario, is_systematic, fault, deviations });
            }
            ScheduleEnd::TooLong => self.too_long += 1,
            ScheduleEnd::Forbidden => self.forbidden += 1,
            ScheduleEnd::Error(reason) => self.error = Some(reason),
            ScheduleEnd::Clean
            | ScheduleEnd::Pruned
            | ScheduleEnd::Declined(_)
            | ScheduleEnd::Stopped
            | ScheduleEnd::Aborted(_) => {}
        }
    }

    fn add_hit(&mut self, space: &P, hit: Hit<P>) {
        if !self.first_hits.iter().any(|known| space.repeats(&hit.fault, &known.fault)) {
            self.first_hits.push(hit);
        }
    }

    pub(super) fn add(&mut self, space: &P, later: Self) {
        self.rounds += later.rounds;
        self.reached += later.reached;
        self.hits += later.hits;
        self.too_long += later.too_long;
        self.weak += later.weak;
        self.forbidden += later.forbidden;
        self.began_transaction |= later.began_transaction;
        P::add_notes(&mut self.notes, later.notes);
        later.first_hits.into_iter().for_each(|hit| self.add_hit(space, hit));
        self.error = self.error.take().or(later.error);
    }
}
