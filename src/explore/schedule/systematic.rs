//! Depth-first search of every schedule within a preemption bound that rises.
//!
//! The one reduction is to stop at a state that was seen before with at least as many preemptions
//! left. All that can follow it within the bound can follow that earlier visit too, so this is sound
//! under a bound, which sleep sets and DPOR are not. Forgetting a state only costs time.

use super::{Deviation, Moment, Question, Scheduler, Turn};
use crate::emulator::kernel::ThreadId;

/// How many untried decisions a search keeps. Only a schedule that all but never ends has more.
const MAX_BRANCHES: usize = 8192;

/// What a search has finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coverage {
    #[default]
    Nothing,
    /// Every schedule with up to this many preemptions.
    Bounded(u8),
    /// The bound has stopped excluding any.
    Everything,
}

/// The options of one decision that are still to be tried.
#[derive(Clone, Copy)]
struct Branch {
    at: Moment,
    /// How many deviations lead to it.
    depth: usize,
    /// The preemptions left on reaching it.
    budget: u8,
    options: Options,
}

#[derive(Clone, Copy)]
enum Options {
    Threads {
        left: u64,
        free: u64,
    },
    /// The numbers from 1 to `last`.
    Numbers {
        last: u32,
        disturbs: bool,
    },
}

pub struct Systematic {
    bound: u8,
    coverage: Coverage,
    /// Whether the bound has excluded a schedule since it last rose.
    has_excluded: bool,
    branches: Vec<Branch>,
    /// Whether a branch has been dropped for lack of room, so that no further bound can be claimed.
    has_gap: bool,
    /// The deviations of the present schedule, of which `followed` have been made.
    path: Vec<Deviation>,
    followed: usize,
    budget: u8,
    /// A direct-mapped table of states, each with one more than its budget in its lowest byte.
    seen: Vec<u64>,
    capacity: usize,
}

impl Systematic {
    /// `capacity` is how many states it may remember: a power of two, or zero not to prune at all.
    pub fn new(capacity: usize) -> Self {
        let mut search = Self {
            bound: 0,
            coverage: Coverage::Nothing,
            has_excluded: false,
            branches: Vec::new(),
            has_gap: false,
            path: Vec::new(),
            followed: 0,
            budget: 0,
            seen: Vec::new(),
            capacity,
        };
        search.start(0);
        search
    }

    pub fn coverage(&self) -> Coverage {
        self.coverage
    }

    fn start(&mut self, bound: u8) {
        (self.bound, self.budget, self.has_excluded) = (bound, bound, false);
        self.path.clear();
        self.seen.clear();
        self.seen.resize(self.capacity.min(1024 << (3 * bound.min(8))), 0);
    }

    /// Moves on from the schedule that has just run. Nothing is left once it has covered everything.
    pub fn advance(&mut self) {
        self.followed = 0;
        let Some(branch) = self.branches.last_mut() else {
            self.coverage = match (self.has_gap, self.has_excluded) {
                (true, _) => self.coverage,
                (false, true) => Coverage::Bounded(self.bound),
                (false, false) => Coverage::Everything,
            };
            return self.start((self.bound + 1).min(u8::MAX - 1));
        };
        let (choice, costs, is_last) = match &mut branch.options {
            Options::Threads { left, free } => {
                let thread = left.trailing_zeros();
                *left &= *left - 1;
                (thread, *free >> thread & 1 == 0, *left == 0)
            }
            Options::Numbers { last, disturbs } => {
                *last -= 1;
                (*last + 1, *disturbs, *last == 0)
            }
        };
        self.path.truncate(branch.depth);
        self.path.push(Deviation { at: branch.at, choice });
        self.budget = branch.budget - u8::from(costs);
        if is_last {
            self.branches.pop();
        }
    }

    /// What the path says about a decision, unless the path has ended.
    fn follow(&mut self, at: Moment) -> Option<Option<u32>> {
        let next = self.path.get(self.followed)?;
        self.followed += usize::from(next.at == at);
        Some((next.at == at).then_some(next.choice))
    }

    fn branch(&mut self, at: Moment, options: Options) {
        if self.branches.len() == MAX_BRANCHES {
            self.has_gap = true;
            return;
        }
        self.branches.push(Branch { at, depth: self.path.len(), budget: self.budget, options });
    }

    /// Remembers a state, and says whether this visit can reach anything that an earlier one could not.
    fn is_new(&mut self, state: u64) -> bool {
        let entry = state << 8 | (u64::from(self.budget) + 1);
        let index = (state >> 32) as usize & (self.seen.len() - 1);
        let known = &mut self.seen[index];
        let is_new = *known >> 8 != entry >> 8 || *known < entry;
        if is_new {
            *known = entry;
        }
        is_new
    }
}

impl Scheduler for Systematic {
    fn turn(&mut self, turn: &Turn, state: &dyn Fn() -> u64) -> Option<ThreadId> {
        if let Some(choice) = self.follow(turn.at) {
            return Some(choice.map_or(turn.default, |thread| thread as ThreadId));
        } else if self.capacity != 0 && !self.is_new(state()) {
            return None;
        }
        let (options, free) = (turn.options(), turn.free());
        let affordable = if self.budget == 0 { free } else { options };
        self.has_excluded |= affordable != options;
        let left = affordable & !(1 << turn.default);
        if left != 0 {
            self.branch(turn.at, Options::Threads { left, free });
        }
        Some(turn.default)
    }

    fn answer(&mut self, Question { at, options, disturbs }: Question) -> u32 {
        if let Some(choice) = self.follow(at) {
            return choice.unwrap_or(0);
        } else if disturbs && self.budget == 0 {
            self.has_excluded = true;
        } else {
            self.branch(at, Options::Numbers { last: options - 1, disturbs });
        }
        0
    }

    fn horizon(&mut self, now: Moment) -> u32 {
        match self.path.get(self.followed) {
            Some(next) if next.at.thread == now.thread => next.at.step,
            None if self.budget > 0 || !self.has_excluded => now.step,
            _ => u32::MAX,
        }
    }
}
