//! Hands out units, and adds up their results in the order of their numbers.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::plan::{Layout, UNIT};
use crate::engine::{FLOOR, Limits, Progress};
use crate::explore::roles::{MAX_PARAMETERS, RoleFault, RoleSimulation, RoundEnd, Scenario};
use crate::explore::schedule::{Coverage, Deviation, Systematic};
use crate::explore::simulation::ScheduleEnd;
use crate::record::Tally;
use crate::world::Function;

/// How many states all of a cell's systematic searches together remember, at eight bytes each.
const REMEMBERED_STATES: usize = 4 << 20;

/// How many units may be under way or waiting to be added up.
const WINDOW: u64 = 4096;

/// A schedule that showed a fault.
#[derive(Clone, Debug)]
pub struct Hit {
    pub number: u64,
    pub scenario: Scenario,
    pub is_systematic: bool,
    /// Whether its round was one of many that were drawn.
    is_drawn: bool,
    pub fault: RoleFault,
    pub deviations: Vec<Deviation>,
}

impl Hit {
    fn repeats(&self, known: &Self) -> bool {
        let (own, known) = (self.fault.signature(), known.fault.signature());
        if self.is_drawn { own == known } else { own.in_any_call().matches(&known.in_any_call()) }
    }
}

/// What some schedules have come to.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub rounds: u64,
    pub reached: u64,
    pub hits: u64,
    pub too_long: u64,
    /// The calls that were under way, and where, when the first of those was given up.
    pub whereabouts: Option<Vec<(Function, String)>>,
    pub began_transaction: bool,
    pub observations: BTreeMap<usize, u64>,
    /// The first hit of each fault.
    pub first_hits: Vec<Hit>,
    pub error: Option<String>,
}

impl Counts {
    fn add_hit(&mut self, hit: Hit) {
        if !self.first_hits.iter().any(|known| hit.repeats(known)) {
            self.first_hits.push(hit);
        }
    }

    fn add(&mut self, later: Self) {
        self.rounds += later.rounds;
        self.reached += later.reached;
        self.hits += later.hits;
        self.too_long += later.too_long;
        self.whereabouts = self.whereabouts.take().or(later.whereabouts);
        self.began_transaction |= later.began_transaction;
        later
            .observations
            .into_iter()
            .for_each(|(index, count)| *self.observations.entry(index).or_default() += count);
        later.first_hits.into_iter().for_each(|hit| self.add_hit(hit));
        self.error = self.error.take().or(later.error);
    }
}

/// A unit that a worker is to run.
pub struct Claim {
    pub unit: u64,
    pub combination: usize,
    pub schedules: Range<u64>,
    /// The combination's search, if the unit is systematic.
    pub systematic: Option<Box<Systematic>>,
}

/// A unit that has been run.
pub struct Report {
    unit: u64,
    combination: usize,
    pub systematic: Option<Box<Systematic>>,
    counts: Counts,
}

impl Report {
    pub fn new(unit: u64, combination: usize, systematic: Option<Box<Systematic>>) -> Self {
        Self { unit, combination, systematic, counts: Counts::default() }
    }

    /// Counts the schedule that the simulation has just run.
    pub fn add(
        &mut self,
        number: u64,
        scenario: Scenario,
        is_systematic: bool,
        is_drawn: bool,
        ending: RoundEnd,
        simulation: &RoleSimulation,
    ) {
        let (counts, stats) = (&mut self.counts, &simulation.stats);
        counts.rounds += 1;
        counts.reached += u64::from(stats.reached || matches!(ending, ScheduleEnd::Fault(_)));
        counts.began_transaction |= stats.began_transaction;
        simulation
            .subject
            .observations
            .iter()
            .for_each(|&index| *counts.observations.entry(index).or_default() += 1);
        match ending {
            ScheduleEnd::Fault(fault) => {
                counts.hits += 1;
                counts.add_hit(Hit {
                    number,
                    scenario,
                    is_systematic,
                    is_drawn,
                    fault,
                    deviations: simulation.deviations.clone(),
                });
            }
            ScheduleEnd::TooLong => {
                counts.too_long += 1;
                counts.whereabouts.get_or_insert_with(|| simulation.whereabouts());
            }
            ScheduleEnd::Error(reason) => counts.error = Some(reason),
            ScheduleEnd::Clean
            | ScheduleEnd::Pruned
            | ScheduleEnd::Declined(_)
            | ScheduleEnd::Stopped
            | ScheduleEnd::Aborted(_) => {}
        }
    }
}

/// A whole search.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub counts: Counts,
    pub combinations: Vec<(Tally, Coverage)>,
}

pub struct Dispatcher {
    layout: Layout,
    limits: Limits,
    /// Each combination's search, unless a worker has it.
    searches: Vec<Option<Box<Systematic>>>,
    /// The first unit that nobody has looked at.
    frontier: u64,
    /// Systematic units that were passed over because their combination's search was in use.
    deferred: VecDeque<u64>,
    /// No unit from this one on is needed.
    end: u64,
    /// Units that have ended before an earlier one has, with their combinations and the coverage after them.
    early: BTreeMap<u64, (usize, Option<Coverage>, Counts)>,
    /// Every unit before this one is in the summary.
    added: u64,
    exhausted_combinations: usize,
    /// How many schedules must run even if the systematic searches have seen them all.
    least_rounds: u64,
    summary: Summary,
    /// The values of each combination, and each parameter with a value that has had no schedule yet.
    values: Vec<[u64; MAX_PARAMETERS]>,
    untried: Vec<(usize, u64)>,
    /// How many workers are waiting for a unit.
    pub waiting: usize,
}

impl Dispatcher {
    pub fn new(scenarios: &[Scenario], limits: Limits, least_rounds: u64) -> Self {
        let combinations = scenarios.len();
        let capacity = (REMEMBERED_STATES / combinations.next_power_of_two()).max(1);
        Self {
            layout: Layout::new(combinations),
            limits,
            searches: (0..combinations).map(|_| Some(Box::new(Systematic::new(capacity)))).collect(),
            frontier: 0,
            deferred: VecDeque::new(),
            end: limits.rounds.map_or(u64::MAX, |rounds| rounds.div_ceil(UNIT)),
            early: BTreeMap::new(),
            added: 0,
            exhausted_combinations: 0,
            least_rounds,
            summary: Summary {
                counts: Counts::default(),
                combinations: vec![Default::default(); combinations],
            },
            values: scenarios.iter().map(|scenario| scenario.parameters).collect(),
            untried: scenarios
                .iter()
                .flat_map(|scenario| scenario.parameters.into_iter().enumerate())
                .collect(),
            waiting: 0,
        }
    }

    pub fn progress(&self) -> Progress {
        let Counts { rounds, reached, hits, .. } = self.summary.counts;
        Progress { rounds, reached, hits }
    }

    pub fn has_met_floor(&self) -> bool {
        self.summary.counts.reached >= FLOOR && self.untried.is_empty()
    }

    /// Whether any unit that is needed has yet to be claimed.
    pub fn has_work(&self) -> bool {
        self.deferred.front().copied().unwrap_or(self.frontier) < self.end
    }

    /// The lowest unit that can start now.
    pub fn claim(&mut self) -> Option<Claim> {
        let is_free = |dispatcher: &Self, unit| {
            !dispatcher.layout.is_systematic(unit)
                || dispatcher.searches[dispatcher.layout.combination(unit)].is_some()
        };
        let mut unit = self
            .deferred
            .iter()
            .position(|&unit| unit < self.end && is_free(self, unit))
            .and_then(|index| self.deferred.remove(index));
        while unit.is_none() && self.frontier < self.end.min(self.added + WINDOW) {
            if is_free(self, self.frontier) {
                unit = Some(self.frontier);
            } else {
                self.deferred.push_back(self.frontier);
            }
            self.frontier += 1;
        }
        let (unit, last) = (unit?, self.limits.rounds.unwrap_or(u64::MAX));
        let combination = self.layout.combination(unit);
        let systematic = self.searches[combination].take_if(|_| self.layout.is_systematic(unit));
        Some(Claim { unit, combination, schedules: unit * UNIT..last.min((unit + 1) * UNIT), systematic })
    }

    pub fn accept(&mut self, Report { unit, combination, systematic, counts }: Report) {
        let coverage = systematic.as_ref().map(|search| search.coverage());
        if systematic.is_some() {
            self.searches[combination] = systematic;
        }
        if counts.error.is_some() || (counts.hits > 0 && !self.limits.keep_going) {
            self.end = self.end.min(unit + 1);
        }
        self.early.insert(unit, (combination, coverage, counts));
        while let Some(next) =
            self.early.first_entry().filter(|first| *first.key() == self.added && self.added < self.end)
        {
            let next = next.remove();
            self.add(next);
            self.added += 1;
            // With every schedule seen there is nothing left to find, unless a count was asked for.
            let is_exhausted = self.exhausted_combinations == self.searches.len();
            if is_exhausted && self.summary.counts.rounds >= self.least_rounds && self.limits.rounds.is_none()
            {
                self.end = self.added;
            }
        }
    }

    fn add(&mut self, (combination, coverage, counts): (usize, Option<Coverage>, Counts)) {
        let (tally, covered) = &mut self.summary.combinations[combination];
        if counts.rounds > 0 {
            self.untried.retain(|&(parameter, value)| self.values[combination][parameter] != value);
        }
        tally.rounds += counts.rounds;
        tally.reached += counts.reached;
        if let Some(coverage) = coverage.filter(|coverage| coverage > covered) {
            self.exhausted_combinations += usize::from(coverage == Coverage::Everything);
            *covered = coverage;
        }
        self.summary.counts.add(counts);
    }

    /// Also adds what ran beyond a unit for which there was no time.
    pub fn close(mut self) -> Summary {
        let end = self.end;
        std::mem::take(&mut self.early)
            .into_iter()
            .filter(|(unit, _)| *unit < end)
            .for_each(|(_, rest)| self.add(rest));
        self.summary
    }
}
