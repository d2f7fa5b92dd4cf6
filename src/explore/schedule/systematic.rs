//! Depth-first search of every schedule within a preemption bound that rises.
//!
//! Sleep sets and DPOR put a schedule in the place of an equivalent one that may have more preemptions, so
//! under a bound they miss some. Neither reduction here ever does that:
//!
//! - A schedule stops at a state that was seen before with at least as many preemptions left. All that can
//!   follow it within the bound can follow that earlier visit too.
//! - A thread is preempted after a step before it is preempted before it. If nothing that the others then did,
//!   in any schedule, until that thread ran again, conflicts with the step, the earlier preemption is left
//!   out. It would have them do the same, and lead to the same states at no lower cost.
//!
//! Weak accesses have a bound of their own, which rises with the other. Once none is left, the rest of a schedule is
//! sequentially consistent, and the threads' views are no part of its state.

use super::visited::{Meanwhile, UNKNOWN, Visited};
use super::{Deviation, Footprint, Moment, Question, Scheduler, State, Turn};
use crate::emulator::hash::mix;
use crate::emulator::kernel::{ThreadId, ThreadSet, members};

/// How many decisions of a schedule a search keeps. Only one that all but never ends has more with
/// options to try.
const MAX_DECISIONS: usize = 8192;

/// From this many on, it keeps only those with options to try.
const AMPLE_DECISIONS: usize = 1024;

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

/// A decision of the present schedule.
struct Decision {
    at: Moment,
    /// How many deviations lead to it.
    depth: usize,
    /// The preemptions left on reaching it.
    budget: u8,
    weak_budget: u8,
    /// The options that are still to be tried.
    options: Options,
}

#[derive(Clone, Copy)]
enum Options {
    /// Its visit is the last one in `Systematic::visits`.
    Threads { left: ThreadSet, free: ThreadSet },
    /// The numbers from 1 to `last`.
    Numbers { last: u32, disturbs: bool },
}

/// A turn of the present schedule, and what has been learnt of all that can follow it.
struct Visit {
    turn: Turn,
    state: State,
    chosen: ThreadId,
    meanwhile: Meanwhile,
    /// Whether a preemption here does nothing that one at the next step has not done.
    is_redundant: bool,
}

impl Visit {
    fn new(turn: &Turn, state: State, meanwhile: Meanwhile) -> Self {
        Self { turn: *turn, state, chosen: turn.default, meanwhile, is_redundant: false }
    }

    /// All that the others can do from here until the thread runs.
    fn meanwhile(&self, thread: ThreadId) -> Footprint {
        let position = members(self.turn.ready).position(|ready| ready == thread);
        position.and_then(|position| self.meanwhile.get(position).copied()).unwrap_or(Footprint::EVERYTHING)
    }

    /// Adds to what happens before each thread runs, other than the chosen one.
    fn add(&mut self, before: impl Fn(ThreadId) -> Footprint) {
        let threads = members(self.turn.ready).zip(&mut self.meanwhile);
        threads
            .filter(|(thread, _)| *thread != self.chosen)
            .for_each(|(thread, known)| *known |= before(thread));
    }

    /// Learns from the turn after this one, all of whose schedules are done.
    fn absorb(&mut self, next: &Self) {
        self.add(|thread| next.state.steps | next.meanwhile(thread));
        let thread = self.turn.at.thread;
        if self.is_one_step_before(next) && !next.state.steps.conflicts_with(next.meanwhile(thread)) {
            self.is_redundant = true;
            let mut threads = members(self.turn.ready).zip(&mut self.meanwhile);
            if let Some((_, known)) = threads.find(|(ready, _)| *ready == thread) {
                *known |= next.meanwhile(thread);
            }
        }
    }

    /// Whether its thread has only taken a step, and a preemption means the same before it as after.
    fn is_one_step_before(&self, next: &Self) -> bool {
        let (turn, later) = (&self.turn, &next.turn);
        let is_plain = |visit: &Self| visit.turn.is_preemption && !visit.state.has_reservation;
        is_plain(self)
            && is_plain(next)
            && self.chosen == turn.at.thread
            && later.at == Moment { step: turn.at.step + 1, ..turn.at }
            && (turn.ready, turn.yielding, turn.asleep) == (later.ready, later.yielding, later.asleep)
    }
}

pub struct Systematic {
    bound: u8,
    coverage: Coverage,
    /// Whether the bound has excluded a schedule since it last rose.
    has_excluded: bool,
    decisions: Vec<Decision>,
    visits: Vec<Visit>,
    /// Whether options have been dropped for lack of room, so that no further bound can be claimed.
    has_gap: bool,
    /// The deviations of the present schedule, of which `followed` have been made.
    path: Vec<Deviation>,
    followed: usize,
    budget: u8,
    /// How many more of its accesses may be weak.
    weak_budget: u8,
    /// Whether the present schedule has stopped at a known state.
    is_pruned: bool,
    visited: Option<Visited>,
}

impl Systematic {
    /// `capacity` is how many states it may remember: a power of two, or zero for no reduction at all.
    pub fn new(capacity: usize) -> Self {
        Self {
            bound: 0,
            coverage: Coverage::Nothing,
            has_excluded: false,
            decisions: Vec::new(),
            visits: Vec::new(),
            has_gap: false,
            path: Vec::new(),
            followed: 0,
            budget: 0,
            weak_budget: Self::weak_bound(0),
            is_pruned: false,
            visited: (capacity != 0).then(|| Visited::new(capacity)),
        }
    }

    /// How many weak accesses go with a preemption bound, in a scenario that can have any.
    pub fn weak_bound(bound: u8) -> u8 {
        bound.max(2) - 1
    }

    /// The schedule that has just run was forbidden. Others may come to the same states by ways that are not.
    pub fn forget_states(&mut self) {
        self.visited.iter_mut().for_each(Visited::clear);
    }

    pub fn coverage(&self) -> Coverage {
        self.coverage
    }

    /// Moves on from the schedule that has just run. Nothing is left once it has covered everything.
    pub fn advance(&mut self) {
        self.followed = 0;
        // A thread that the end overtakes would have been seen elsewhere after an earlier preemption.
        if !std::mem::take(&mut self.is_pruned) {
            self.lose_track();
        }
        while let Some(decision) = self.decisions.last_mut() {
            let (choice, costs) = match (&mut decision.options, self.visits.last_mut()) {
                (Options::Threads { left, free }, Some(visit)) if *left != 0 && !visit.is_redundant => {
                    visit.chosen = left.trailing_zeros() as ThreadId;
                    *left &= *left - 1;
                    (visit.chosen as u32, *free >> visit.chosen & 1 == 0)
                }
                (Options::Numbers { last, disturbs }, _) if *last != 0 => {
                    *last -= 1;
                    (*last + 1, *disturbs)
                }
                _ => {
                    self.finish_decision();
                    continue;
                }
            };
            self.path.truncate(decision.depth);
            self.path.push(Deviation { at: decision.at, choice });
            self.budget = decision.budget - u8::from(costs && !decision.at.is_weak());
            self.weak_budget = decision.weak_budget - u8::from(decision.at.is_weak());
            return;
        }
        self.raise_bound();
    }

    /// Nothing is known of what follows the last visit.
    fn lose_track(&mut self) {
        if let Some(visit) = self.visits.last_mut() {
            visit.add(|_| Footprint::EVERYTHING);
        }
    }

    fn finish_decision(&mut self) {
        if let Some(Decision { budget, options: Options::Threads { .. }, .. }) = self.decisions.pop()
            && let Some(visit) = self.visits.pop()
            && let Some(visited) = &mut self.visited
        {
            visited.finish(visit.state.hash, budget, &visit.meanwhile);
            self.visits.last_mut().into_iter().for_each(|earlier| earlier.absorb(&visit));
        }
    }

    fn raise_bound(&mut self) {
        self.coverage = match (self.has_gap, self.has_excluded) {
            (true, _) => self.coverage,
            (false, true) => Coverage::Bounded(self.bound),
            (false, false) => Coverage::Everything,
        };
        self.bound = (self.bound + 1).min(u8::MAX - 1);
        (self.budget, self.weak_budget, self.has_excluded) =
            (self.bound, Self::weak_bound(self.bound), false);
        self.path.clear();
        self.forget_states();
    }

    /// What the path says about a decision, unless the path has ended.
    fn follow(&mut self, at: Moment) -> Option<Option<u32>> {
        let next = self.path.get(self.followed)?;
        self.followed += usize::from(next.at == at);
        Some((next.at == at).then_some(next.choice))
    }

    /// Says whether the state is new. If so, the threads in `left` are tried there after the default.
    fn visit(&mut self, turn: &Turn, mut state: State, left: ThreadSet) -> bool {
        if self.weak_budget > 0 && state.views != 0 {
            state.hash = mix(state.hash, state.views.wrapping_add(self.weak_budget.into()));
        }
        if let Some(known) = self.visited.as_mut().and_then(|visited| visited.visit(state.hash, self.budget))
        {
            self.visits
                .last_mut()
                .into_iter()
                .for_each(|earlier| earlier.absorb(&Visit::new(turn, state, known)));
            self.is_pruned = true;
        } else if self.keep(turn.at, Options::Threads { left, free: turn.free() }) {
            // Switching away for one step and back ends a reservation, even if that step conflicts with nothing.
            let meanwhile =
                if state.has_reservation && self.budget >= 2 { UNKNOWN } else { [state.awaited; _] };
            self.visits.push(Visit::new(turn, state, meanwhile));
        }
        !self.is_pruned
    }

    /// Says whether there is room for it.
    fn keep(&mut self, at: Moment, options: Options) -> bool {
        let has_options = !matches!(options, Options::Threads { left: 0, .. });
        let has_room = self.decisions.len() < if has_options { MAX_DECISIONS } else { AMPLE_DECISIONS };
        if has_room {
            let Self { budget, weak_budget, .. } = *self;
            self.decisions.push(Decision { at, depth: self.path.len(), budget, weak_budget, options });
        } else {
            self.has_gap |= has_options;
            self.lose_track();
        }
        has_room
    }
}

impl Scheduler for Systematic {
    fn turn(&mut self, turn: &Turn, state: &dyn Fn() -> State) -> Option<ThreadId> {
        if let Some(choice) = self.follow(turn.at) {
            return Some(choice.map_or(turn.default, |thread| thread as ThreadId));
        }
        let (options, free) = (turn.options(), turn.free());
        let affordable = if self.budget == 0 { free } else { options };
        let state = if self.is_reducing() { state() } else { State::default() };
        if !self.visit(turn, state, affordable & !(1 << turn.default)) {
            return None;
        }
        self.has_excluded |= affordable != options;
        Some(turn.default)
    }

    fn is_new(&mut self, turn: &Turn, state: &dyn Fn() -> State) -> bool {
        self.followed < self.path.len() || self.visit(turn, state(), 0)
    }

    fn answer(&mut self, Question { at, options, disturbs }: Question) -> u32 {
        let is_spent = if at.is_weak() { self.weak_budget == 0 } else { disturbs && self.budget == 0 };
        if let Some(choice) = self.follow(at) {
            return choice.unwrap_or(0);
        } else if is_spent {
            self.has_excluded = true;
        } else {
            self.keep(at, Options::Numbers { last: options - 1, disturbs });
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

    fn is_reducing(&self) -> bool {
        self.visited.is_some()
    }
}
