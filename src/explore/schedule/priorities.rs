//! Random schedules that switch only at sites, and always run the ready thread of the highest priority.
//!
//! A program takes thousands of steps between two that matter, and a hundred like threads can hide the one order
//! that fails. So each schedule looks at only some of the sites, and has one of several ways to give priorities.
//! Two of those go by where a thread is and not by which it is, so that like threads move as one.

use std::collections::BTreeMap;

use super::dice::Dice;
use super::random::WEAK;
use super::{Moment, Question, Scheduler, Site, SiteKind, State, Turn, Watch, Watched};
use crate::emulator::hash::mix;
use crate::emulator::kernel::{MAX_THREADS, ThreadId, members};

/// Every priority that is drawn is at least this, and a thread that gives way gets one below it.
const DRAWN: u64 = 1 << 32;

/// Of the turns, how many let a thread run that sleeps, yields or spins. Zero is none.
const WAKE: [u32; 4] = [0, 0, 6, 40];

/// How many time slices end before a thread gives way. It may be polling, but another's delay may have to be long.
const SLICES: [u32; 4] = [1, 16, 16, 256];

/// The sites that schedules have come to.
#[derive(Clone, Default)]
pub struct Census {
    /// By ID, each with the most visits that it has had in one schedule.
    sites: BTreeMap<u64, (Site, u32)>,
    /// Those of the program itself, and all of them.
    lists: [Vec<(Site, u32)>; 2],
}

impl Census {
    /// Takes in the sites of a schedule that was `counting`, and drops all that are no longer wanted.
    pub fn add(&mut self, schedule: Visits, is_wanted: impl Fn(&Site) -> bool) {
        for (id, (site, visits)) in schedule {
            let known = self.sites.entry(id).or_insert((site, 0));
            *known = (site, known.1.max(visits));
        }
        self.sites.retain(|_, (site, _)| is_wanted(site));
        let all: Vec<_> = self.sites.values().copied().collect();
        self.lists = [all.iter().copied().filter(|(site, _)| site.kind != SiteKind::Library).collect(), all];
    }
}

pub type Visits = BTreeMap<u64, (Site, u32)>;

/// What a thread's priority depends on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ranking {
    /// The site that it is at.
    Site,
    /// All the sites that it has passed.
    Path,
    /// Chance, at each site and whenever another thread touches the same address: partial-order sampling.
    Step,
    /// The thread itself, until it comes to a delay, as in PCT. Every site is as likely to have one, however rare.
    Thread,
}

const RANKINGS: [Ranking; 8] = {
    use Ranking::*;
    [Site, Site, Path, Step, Step, Thread, Thread, Thread]
};

/// The sites that a schedule looks at.
#[derive(Clone, Copy)]
enum Focus {
    Program,
    Calls,
    Variable { variable: u64, with_calls: bool },
    Everything,
}

/// Puts a thread behind all others at a site: at each visit, or at just one.
struct Delay {
    site: u64,
    visits_before: Option<u32>,
}

pub struct Priorities {
    dice: Dice,
    seed: u64,
    ranking: Ranking,
    focus: Focus,
    delays: Vec<Delay>,
    /// Whether threads are created without a pause, as they mostly are on real CPUs.
    creates_first: bool,
    wake: u32,
    weak: u32,
    slices: u32,
    slices_ended: u32,
    /// Zero until a thread has been seen.
    priorities: [u64; MAX_THREADS],
    paths: [u64; MAX_THREADS],
    /// What each thread is about to touch.
    addresses: [u64; MAX_THREADS],
    lowest: u64,
    pub visits: Option<Visits>,
}

impl Priorities {
    pub fn new(seed: u64, census: &Census) -> Self {
        let mut dice = Dice::new(seed);
        let has_library = dice.one_in(4) || census.lists[0].is_empty();
        let sites = &census.lists[usize::from(has_library)];
        let ranking = RANKINGS[dice.below(RANKINGS.len() as u32) as usize];
        let chosen = dice.pick(sites);
        let focus = match (dice.below(4), chosen) {
            (0 | 1, Some((Site { variable, .. }, _))) if ranking != Ranking::Thread => {
                Focus::Variable { variable, with_calls: dice.one_in(2) }
            }
            _ if has_library => Focus::Everything,
            (2, _) if dice.one_in(2) && ranking != Ranking::Thread => Focus::Calls,
            _ => Focus::Program,
        };
        let mut delays = Vec::new();
        if let Some(first) = chosen.filter(|_| ranking == Ranking::Thread) {
            let rivals: Vec<_> =
                sites.iter().copied().filter(|it| it.0.variable == first.0.variable).collect();
            let mut next = first;
            for _ in 0..=dice.below(3) {
                let visits_before = match dice.below(4) {
                    0 => None,
                    1 => Some(dice.below(next.1.min(3))),
                    _ => Some(dice.below(next.1)),
                };
                delays.push(Delay { site: next.0.id, visits_before });
                let among = if dice.one_in(2) { &rivals } else { sites };
                next = dice.pick(among).unwrap_or(first);
            }
        }
        Self {
            seed,
            ranking,
            focus,
            delays,
            creates_first: !dice.one_in(3),
            wake: WAKE[dice.below(WAKE.len() as u32) as usize],
            weak: WEAK[dice.below(WEAK.len() as u32) as usize],
            slices: SLICES[dice.below(SLICES.len() as u32) as usize],
            slices_ended: 0,
            dice,
            priorities: [0; _],
            paths: [0; _],
            addresses: [0; _],
            lowest: DRAWN,
            visits: None,
        }
    }

    /// The same, and it keeps its `visits`.
    pub fn counting(self) -> Self {
        Self { visits: Some(Visits::new()), ..self }
    }

    fn looks_at(&self, site: &Site) -> bool {
        let is_call = matches!(site.kind, SiteKind::Call | SiteKind::Creation);
        match self.focus {
            Focus::Program => site.kind != SiteKind::Library,
            Focus::Calls => is_call,
            Focus::Variable { variable, with_calls } => site.variable == variable || (with_calls && is_call),
            Focus::Everything => true,
        }
    }

    /// The priority that goes with a key. Among like threads, chance decides.
    fn rank(&mut self, key: u64) -> u64 {
        mix(self.seed, key) << 16 | DRAWN | u64::from(self.dice.below(1 << 16))
    }

    fn draw(&mut self) -> u64 {
        let key = self.dice.any().into();
        self.rank(key)
    }

    fn give_way(&mut self) -> u64 {
        self.lowest -= 1;
        self.lowest
    }

    fn arrive(&mut self, thread: ThreadId, site: Site) {
        (self.paths[thread], self.addresses[thread]) = (mix(self.paths[thread], site.id), site.address);
        let mut is_delayed = false;
        for delay in self.delays.iter_mut().filter(|delay| delay.site == site.id) {
            is_delayed |= delay.visits_before.is_none_or(|visits| visits == 0);
            delay.visits_before = delay.visits_before.map(|visits| visits.wrapping_sub(1));
        }
        self.priorities[thread] = match self.ranking {
            _ if is_delayed => self.give_way(),
            Ranking::Thread => self.priorities[thread],
            _ if self.creates_first && site.kind == SiteKind::Creation => u64::MAX,
            Ranking::Site => self.rank(site.id),
            Ranking::Path => self.rank(self.paths[thread]),
            Ranking::Step => self.draw(),
        };
    }

    fn highest(&mut self, turn: &Turn) -> Option<ThreadId> {
        for thread in members(turn.ready) {
            if self.priorities[thread] == 0 {
                self.priorities[thread] = match self.ranking {
                    Ranking::Thread if self.creates_first && thread == 0 => u64::MAX,
                    // Until it has come to a site, nothing tells it from the others.
                    Ranking::Site | Ranking::Path if self.seed & 1 == 0 => u64::MAX - 1,
                    _ => self.draw(),
                };
            }
        }
        members(turn.ready).max_by_key(|&thread| self.priorities[thread])
    }
}

impl Scheduler for Priorities {
    fn turn(&mut self, turn: &Turn, _: &dyn Fn() -> State) -> Option<ThreadId> {
        let last = turn.at.thread;
        if let Some(Watched::Site(site)) = turn.watched {
            self.visits.iter_mut().for_each(|visits| visits.entry(site.id).or_insert((site, 0)).1 += 1);
            if !self.looks_at(&site) {
                return Some(last);
            }
            self.arrive(last, site);
        } else if turn.yielding >> last & 1 != 0 {
            if turn.at.ends_time_slice() {
                self.slices_ended += 1;
                if !self.slices_ended.is_multiple_of(self.slices) {
                    return Some(last);
                }
            }
            self.priorities[last] = self.give_way();
        } else if self.priorities[last] == u64::MAX {
            // It has created all that it can for now.
            self.priorities[last] = self.draw();
        }
        let waiting = if self.dice.one_in(8) { turn.yielding | turn.asleep } else { turn.yielding };
        if waiting != 0 && self.dice.one_in(self.wake) {
            let thread = self.dice.any_of(waiting)?;
            self.priorities[thread] = self.draw();
            return Some(thread);
        }
        let thread = self.highest(turn).unwrap_or(turn.default);
        if let (Ranking::Step, address @ 1..) = (self.ranking, std::mem::take(&mut self.addresses[thread])) {
            for rival in members(turn.ready) {
                if self.addresses[rival] == address {
                    self.priorities[rival] = self.draw();
                }
            }
        }
        Some(thread)
    }

    fn answer(&mut self, question: Question) -> u32 {
        let rarity = match (question.at.is_weak(), question.disturbs) {
            (false, false) => return self.dice.below(question.options),
            (false, true) => 2,
            (true, _) => self.weak,
        };
        if self.dice.one_in(rarity) { 1 + self.dice.below(question.options - 1) } else { 0 }
    }

    fn horizon(&mut self, _: Moment) -> u32 {
        u32::MAX
    }

    fn watch(&self) -> Watch {
        Watch::SITES
    }
}
