//! Hands out units, and adds up their results in the order of their numbers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::counts::Counts;
use super::layout::{Layout, UNIT, Unit};
use super::searches::{Covered, Searches};
use super::space::Space;
use crate::engine::{FLOOR, Limits, Progress};
use crate::record::Tally;

/// How many states all of a cell's systematic searches may remember together, at 16 bytes each.
const REMEMBERED_STATES: usize = 4 << 20;

/// A unit that a worker is to run.
pub struct Claim {
    pub unit: Unit,
    pub schedules: Range<u64>,
    /// The combination's search, if the unit is systematic.
    pub systematic: Option<Box<Searches>>,
}

/// A unit that has been run.
pub struct Report<P: Space> {
    pub unit: Unit,
    pub systematic: Option<Box<Searches>>,
    pub counts: Counts<P>,
}

/// A whole search.
pub struct Summary<P: Space> {
    pub counts: Counts<P>,
    /// The addresses of the instructions that have run.
    pub reached_code: FxHashSet<u64>,
    pub combinations: Vec<(Tally, Covered)>,
}

pub struct Dispatcher<'a, P: Space> {
    space: &'a P,
    layout: Layout,
    limits: Limits,
    /// Each combination's search, unless a worker has it.
    searches: Vec<Option<Box<Searches>>>,
    /// Systematic units that were passed over because their combination's search was in use.
    deferred: VecDeque<Unit>,
    /// No unit from this one on is needed.
    end: u64,
    /// Units that have ended before an earlier one has, with the coverage after them.
    early: BTreeMap<u64, (Unit, Option<Covered>, Counts<P>)>,
    /// Every unit before this one is in the summary.
    added: u64,
    exhausted_combinations: usize,
    summary: Summary<P>,
    /// Each parameter with a value that has had no schedule yet.
    untried: BTreeSet<(usize, u64)>,
    /// How many workers are waiting for a unit.
    pub waiting: usize,
}

impl<'a, P: Space> Dispatcher<'a, P> {
    pub fn new(space: &'a P, limits: Limits) -> Self {
        let combinations = space.combinations();
        let capacity = (REMEMBERED_STATES / combinations.next_power_of_two()).max(1);
        Self {
            space,
            layout: Layout::new(combinations, space.systematic_scenario(0, false).is_none()),
            limits,
            searches: (0..combinations)
                .map(|_| Some(Box::new(Searches::new(capacity, space.has_weak_memory()))))
                .collect(),
            deferred: VecDeque::new(),
            end: limits.rounds.map_or(u64::MAX, |rounds| rounds.div_ceil(UNIT)),
            early: BTreeMap::new(),
            added: 0,
            exhausted_combinations: 0,
            summary: Summary {
                counts: Counts::new(),
                reached_code: FxHashSet::default(),
                combinations: vec![Default::default(); combinations],
            },
            untried: (0..combinations)
                .flat_map(|combination| space.values(combination).iter().copied().enumerate())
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
        self.deferred.front().map_or(self.layout.frontier(), |unit| unit.number) < self.end
    }

    /// The lowest unit that can start now.
    pub fn claim(&mut self) -> Option<Claim> {
        let is_free = |unit: &Unit| !unit.is_systematic || self.searches[unit.combination].is_some();
        let mut unit = self
            .deferred
            .iter()
            .position(|unit| unit.number < self.end && is_free(unit))
            .and_then(|index| self.deferred.remove(index));
        while unit.is_none() && self.layout.frontier() < self.end {
            match self.layout.take()? {
                next if is_free(&next) => unit = Some(next),
                next => self.deferred.push_back(next),
            }
        }
        let (unit, last) = (unit?, self.limits.rounds.unwrap_or(u64::MAX));
        let systematic = self.searches[unit.combination].take_if(|_| unit.is_systematic);
        Some(Claim { unit, schedules: unit.number * UNIT..last.min((unit.number + 1) * UNIT), systematic })
    }

    pub fn accept(&mut self, Report { unit, systematic, counts }: Report<P>) {
        let coverage = systematic.as_ref().map(|search| search.covered());
        if systematic.is_some() {
            self.searches[unit.combination] = systematic;
        }
        if counts.error.is_some() || (counts.hits > 0 && !self.limits.keep_going) {
            self.end = self.end.min(unit.number + 1);
        }
        self.early.insert(unit.number, (unit, coverage, counts));
        while let Some(next) =
            self.early.first_entry().filter(|first| *first.key() == self.added && self.added < self.end)
        {
            let next = next.remove();
            self.add(next);
            self.added += 1;
            // With every schedule seen there is nothing left to find, unless a count was asked for.
            let is_exhausted = self.exhausted_combinations == self.searches.len()
                && self.summary.counts.rounds >= self.space.least_schedules();
            if is_exhausted && self.limits.rounds.is_none() {
                self.end = self.added;
            }
        }
    }

    fn add(&mut self, (unit, coverage, counts): (Unit, Option<Covered>, Counts<P>)) {
        let (tally, covered) = &mut self.summary.combinations[unit.combination];
        if counts.rounds > 0 {
            let values = self.space.values(unit.combination);
            self.untried.retain(|&(parameter, value)| values[parameter] != value);
        }
        tally.rounds += counts.rounds;
        tally.reached += counts.reached;
        if let Some(coverage) = coverage.filter(|coverage| coverage != covered) {
            self.exhausted_combinations += usize::from(coverage == Covered::EVERYTHING);
            *covered = coverage;
        }
        for (schedule, addresses) in &counts.first_runs {
            let known = self.summary.reached_code.len();
            self.summary.reached_code.extend(addresses);
            if self.summary.reached_code.len() > known {
                self.layout.follow_up(unit, *schedule);
            }
        }
        self.layout.note(unit, covered.behind());
        self.summary.counts.add(self.space, counts);
    }

    /// Also adds what ran beyond a unit for which there was no time.
    pub fn close(mut self) -> Summary<P> {
        let end = self.end;
        std::mem::take(&mut self.early)
            .into_iter()
            .filter(|(unit, _)| *unit < end)
            .for_each(|(_, rest)| self.add(rest));
        self.summary
    }
}
