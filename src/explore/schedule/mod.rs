//! Who decides what happens next.
//!
//! Left alone, a thread runs until it blocks, the next ready thread follows, and every other choice
//! is its first option. A schedule is the list of its deviations from that.

mod dice;
mod footprint;
mod priorities;
mod random;
mod script;
mod systematic;
mod visited;

pub use footprint::Footprint;
pub use priorities::{Census, Priorities};
pub use random::Random;
pub use script::Script;
pub use systematic::{Coverage, Systematic};

use serde::{Deserialize, Serialize};

use crate::emulator::kernel::{ThreadId, ThreadSet};

/// Names a decision by a thread's own count of them, so that the name outlasts changes to the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub thread: ThreadId,
    pub step: u32,
}

/// After this many steps a thread lets the others have a turn, in case it is polling for them.
pub const TIME_SLICE: u32 = 4096;

impl Moment {
    #[inline(always)]
    pub fn ends_time_slice(self) -> bool {
        self.step % TIME_SLICE == TIME_SLICE - 1
    }

    /// Set in the `step` of a decision on whether an access is weak. Those are counted apart, so that all others
    /// have the same names with and without weak memory.
    pub const WEAK: u32 = 1 << 31;

    pub fn is_weak(self) -> bool {
        self.step & Self::WEAK != 0
    }
}

/// A decision that is not the default. In replay files it is `[thread, step, choice]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(u8, u32, u32)", into = "(u8, u32, u32)")]
pub struct Deviation {
    pub at: Moment,
    /// A thread, or the number of an option.
    pub choice: u32,
}

impl From<(u8, u32, u32)> for Deviation {
    fn from((thread, step, choice): (u8, u32, u32)) -> Self {
        Self { at: Moment { thread: thread.into(), step }, choice }
    }
}

impl From<Deviation> for (u8, u32, u32) {
    fn from(Deviation { at, choice }: Deviation) -> Self {
        (at.thread as u8, at.step, choice)
    }
}

/// The question of which thread takes the next step.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    /// Its thread is the one that ran last.
    pub at: Moment,
    pub ready: ThreadSet,
    /// Threads that are yielding, spinning or in a wait that can time out. By default they run only
    /// when none is ready.
    pub yielding: ThreadSet,
    /// Threads whose wait can end spuriously.
    pub asleep: ThreadSet,
    pub default: ThreadId,
    /// Whether the last thread could go on, so that any other choice preempts it.
    pub is_preemption: bool,
    /// Its next access, if the scheduler's `Watch` has brought the turn about.
    pub watched: Option<Watched>,
}

impl Turn {
    pub fn options(&self) -> ThreadSet {
        self.ready | self.yielding | self.asleep
    }

    /// The options that do not count as a preemption.
    pub fn free(&self) -> ThreadSet {
        1 << self.default | if self.is_preemption { 0 } else { self.ready }
    }
}

/// The accesses before which a scheduler wants a turn, however far off its horizon is.
#[derive(Clone, Copy, Debug)]
pub struct Watch {
    /// Each plain store to the address that its thread has just loaded from.
    updates: bool,
    /// Each access to these eight aligned bytes.
    word: u64,
    /// Each step that the subject says is at a `Site`.
    pub sites: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watched {
    Update { address: u64 },
    Word,
    Site(Site),
}

/// A place in a program where the order of threads may matter, and what one is about to do there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// The same in every schedule, and for every thread that comes there.
    pub id: u64,
    /// The same for sites that contend for one variable.
    pub variable: u64,
    pub address: u64,
    pub kind: SiteKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SiteKind {
    /// A call of the program's that synchronises, or enters the kernel.
    Call,
    /// One that starts a thread.
    Creation,
    /// An access of the program's that has been seen to race, or has not been seen before.
    Access,
    /// Any of these inside the C library.
    Library,
}

impl Watch {
    /// No word is at an odd address.
    pub const NOTHING: Self = Self { updates: false, word: 1, sites: false };
    pub const SITES: Self = Self { sites: true, ..Self::NOTHING };
    pub const UPDATES: Self = Self { updates: true, ..Self::NOTHING };

    pub fn word_at(address: u64) -> Self {
        Self { word: address & !7, ..Self::NOTHING }
    }

    #[inline(always)]
    pub fn catches(self, address: u64, is_update: bool) -> Option<Watched> {
        if address & !7 == self.word {
            Some(Watched::Word)
        } else {
            (is_update && self.updates).then_some(Watched::Update { address })
        }
    }
}

/// What a search that reduces needs to know at a turn.
#[derive(Clone, Copy, Debug, Default)]
pub struct State {
    /// Of all that the rest of the schedule depends on, in the guest and the subject.
    pub hash: u64,
    /// Of what decides which later accesses can be weak.
    pub views: u64,
    /// Of the steps since the scheduler's last turn.
    pub steps: Footprint,
    /// Of whatever decides if the waiting threads can go on.
    pub awaited: Footprint,
    /// Whether the thread that ran last is between a load-reserved and its store, which a switch makes fail.
    pub has_reservation: bool,
}

/// Any other question.
#[derive(Clone, Copy, Debug)]
pub struct Question {
    pub at: Moment,
    pub options: u32,
    /// Whether each option but the first is a disturbance, which counts as a preemption. If `at` is weak, each
    /// counts as a weak access instead, and those that do not disturb are a fault in themselves.
    pub disturbs: bool,
}

pub trait Scheduler {
    /// The thread to run, or `None` if nothing new can come of going on. Only a scheduler that
    /// `is_reducing` may ask for the `state`.
    fn turn(&mut self, turn: &Turn, state: &dyn Fn() -> State) -> Option<ThreadId>;

    fn answer(&mut self, question: Question) -> u32;

    /// The first step from `now` on at which it might preempt that thread. It is not asked before.
    fn horizon(&mut self, now: Moment) -> u32;

    /// It is asked whenever the horizon is.
    fn watch(&self) -> Watch {
        Watch::NOTHING
    }

    fn is_reducing(&self) -> bool {
        false
    }

    /// Whether anything new can come of going on, from a point that is no turn. Only `turn.default` can run.
    fn is_new(&mut self, _turn: &Turn, _state: &dyn Fn() -> State) -> bool {
        true
    }
}
