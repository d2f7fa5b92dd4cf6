//! How a cell's work is cut into numbered units, and which combination each is for.
//!
//! A pass states the bound that every combination has completed, so systematic units go to those that
//! are behind. A unit is laid out when one far before it is added up, and those are added in order. So
//! the layout does not depend on how many workers there are.
//!
//! Where each schedule draws its own scenario, none is systematic. Some units then go back to a scenario
//! that was the first to reach some code, since the code that is still unreached lies next to that. Each
//! worker takes those units in order, so the first to reach an instruction always says so.

use std::collections::VecDeque;
use std::ops::Range;

use crate::explore::schedule::Coverage;

/// Schedule number `n` belongs to unit `n / UNIT`.
pub const UNIT: u64 = 32;

/// How many units may be under way or waiting to be added up. More of them keep workers busy behind a
/// slow unit, and fewer let a short cell react sooner. In between, it is 1/32 of those added.
const LEAST_AHEAD: u64 = 128;
const MOST_AHEAD: u64 = 4096;

/// A combination's systematic units must run one after another. They are at least this far apart, which
/// leaves work for many cores.
const SPACING: u64 = 8;
/// The same for one that is short of `GOAL`, up to the end of `HURRIED`. A few have most of the schedules.
const HURRIED_SPACING: u64 = 2;

/// Where half of the units are systematic, seven in eight of these are, while only the last bound is left
/// before `GOAL`. Random schedules come first, since they find most faults sooner.
const HURRIED: Range<u64> = 1024..32768;
const GOAL: Coverage = Coverage::Bounded(2);
const NEAR_GOAL: Coverage = Coverage::Bounded(1);

/// One unit in so many may go back to a scenario, and each scenario gets so many such units.
const REVISIT_EVERY: u64 = 4;
const REVISITS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unit {
    pub number: u64,
    pub combination: usize,
    pub is_systematic: bool,
    /// The earlier schedule whose scenario all of its own have.
    pub revisits: Option<u64>,
}

pub struct Layout {
    /// Every unit whose number this divides is systematic.
    period: u64,
    /// For each combination, what its search has finished, and the first unit that it may have again.
    searches: Vec<(Coverage, u64)>,
    /// The units that are laid out and not yet taken. The next to be laid out is `end`.
    waiting: VecDeque<Unit>,
    end: u64,
    /// The combination of the next random unit.
    next_random: usize,
    is_drawn: bool,
    /// The combination and the schedule for each unit that is to go back. The newest, and so rarest, come first.
    revisits: Vec<(usize, u64)>,
}

impl Layout {
    pub fn new(combinations: usize, is_drawn: bool) -> Self {
        let mut layout = Self {
            period: (2 * SPACING / combinations as u64).clamp(2, SPACING),
            searches: vec![(Coverage::Nothing, 0); combinations],
            waiting: VecDeque::new(),
            end: 0,
            next_random: combinations / 2,
            is_drawn,
            revisits: Vec::new(),
        };
        layout.extend(0);
        layout
    }

    /// The number of the first unit that has not been taken.
    pub fn frontier(&self) -> u64 {
        self.end - self.waiting.len() as u64
    }

    pub fn take(&mut self) -> Option<Unit> {
        self.waiting.pop_front()
    }

    /// A unit has been added up, and its combination has now covered this much.
    pub fn note(&mut self, unit: Unit, coverage: Coverage) {
        self.searches[unit.combination].0 = coverage;
        self.extend(unit.number + 1);
    }

    /// A schedule of this unit, which is being added up, has reached code that no earlier one did.
    pub fn follow_up(&mut self, unit: Unit, schedule: u64) {
        if self.is_drawn {
            self.revisits.extend([(unit.combination, unit.revisits.unwrap_or(schedule)); REVISITS]);
        }
    }

    fn extend(&mut self, added: u64) {
        while self.end < added + (added / 32).clamp(LEAST_AHEAD, MOST_AHEAD) {
            let (number, is_systematic) = (self.end, self.is_systematic(self.end));
            let revisit = self.revisits.pop_if(|_| number.is_multiple_of(REVISIT_EVERY));
            let combination = if let Some((combination, _)) = revisit {
                combination
            } else if is_systematic {
                self.furthest_behind(number)
            } else {
                let following = (self.next_random + 1) % self.searches.len();
                std::mem::replace(&mut self.next_random, following)
            };
            self.waiting.push_back(Unit {
                number,
                combination,
                is_systematic,
                revisits: revisit.map(|it| it.1),
            });
            self.end += 1;
        }
    }

    fn is_systematic(&self, unit: u64) -> bool {
        let is_near_goal = || self.searches.iter().map(|(coverage, _)| *coverage).min() == Some(NEAR_GOAL);
        let is_hurried = || self.period == 2 && unit % 8 != 7 && HURRIED.contains(&unit) && is_near_goal();
        !self.is_drawn && (unit.is_multiple_of(self.period) || is_hurried())
    }

    /// Among equals, it is the one that has waited longest.
    fn furthest_behind(&mut self, unit: u64) -> usize {
        let searches = self.searches.iter_mut().enumerate();
        let (combination, (coverage, due)) = searches
            .min_by_key(|(_, (coverage, due))| (*due > unit, *coverage, *due))
            .expect("a search has a combination");
        let is_hurried = unit < HURRIED.end && *coverage < GOAL;
        *due = unit + if is_hurried { HURRIED_SPACING } else { SPACING };
        combination
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many systematic and random units each of 32 combinations gets, of the 1024 from `first` on.
    fn shares(first: u64, coverage: impl Fn(usize) -> Coverage) -> [[u32; 32]; 2] {
        let (mut layout, mut shares) = (Layout::new(32, false), [[0; 32]; 2]);
        for number in 0..first + 1024 {
            let unit = layout.take().unwrap();
            assert_eq!(unit.number, number);
            shares[usize::from(!unit.is_systematic)][unit.combination] += u32::from(number >= first);
            layout.note(unit, coverage(unit.combination));
        }
        shares
    }

    #[test]
    fn systematic_units_go_to_the_combinations_that_are_behind() {
        assert_eq!(shares(2048, |_| GOAL), [[16; 32]; 2]);
        let [systematic, random] =
            shares(2048, |combination| Coverage::Bounded(2 + u8::from(combination % 8 != 3)));
        assert_eq!(systematic, std::array::from_fn(|combination| if combination % 8 == 3 { 128 } else { 0 }));
        assert_eq!(random, [16; 32]);
    }

    #[test]
    fn random_schedules_give_way_only_for_a_while() {
        let near_goal = [0, 2048, HURRIED.end].map(|first| shares(first, |_| NEAR_GOAL)[1]);
        assert_eq!(near_goal, [[16; 32], [4; 32], [16; 32]]);
        assert_eq!(shares(2048, |_| Coverage::Bounded(0))[1], [16; 32]);
    }

    #[test]
    fn one_combination_gets_half_of_the_units_up_to_the_goal_and_then_an_eighth() {
        let share =
            |bound| shares(2048, |combination| Coverage::Bounded(bound + u8::from(combination != 5)))[0][5];
        assert_eq!([share(1), share(2)], [1024 / 2, 1024 / 8]);
    }

    #[test]
    fn only_a_drawn_scenario_that_reached_new_code_is_revisited() {
        let revisits = |is_drawn| {
            let mut layout = Layout::new(3, is_drawn);
            let mut next = || {
                let unit = layout.take().unwrap();
                if unit.number == 5 {
                    layout.follow_up(unit, 170);
                }
                layout.note(unit, Coverage::Nothing);
                unit
            };
            let units: Vec<Unit> = (0..500).map(|_| next()).collect();
            let is_same =
                |unit: &&Unit| (unit.combination, unit.revisits) == (units[5].combination, Some(170));
            [units.iter().filter(is_same).count(), units.iter().filter_map(|unit| unit.revisits).count()]
        };
        assert_eq!([revisits(true), revisits(false)], [[REVISITS; 2], [0; 2]]);
    }
}
