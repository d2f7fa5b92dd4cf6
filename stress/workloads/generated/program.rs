//! What a generated program is made of.

use super::list::List;
use crate::workloads::calls::LockMode;
pub use crate::workloads::setup::{MutexType, RwlockType, Sharing};
pub use crate::workloads::timing::Timing;
use crate::world::{Deadline, Function, Storage};

pub const THREADS: usize = 4;
pub const OBJECTS: usize = 4;
/// The most pieces in a sketch.
pub const PIECES: usize = 32;

/// No piece gives more than five steps, with the post that it may be owed; nor does an object's ending.
const STEPS: usize = 5 * PIECES + 5 * OBJECTS;

/// The thread that never waits for a post or a signal without a deadline, and ends by sending those
/// that the others still need.
pub const OWNER: u8 = 0;

#[derive(Clone, Copy, Debug)]
pub struct Program {
    /// `None` for one that no step uses.
    pub objects: [Option<Declaration>; OBJECTS],
    /// Each thread takes its own in this order.
    pub steps: List<Step, STEPS>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Declaration {
    pub variety: Variety,
    pub storage: Storage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variety {
    Mutex(MutexType),
    Rwlock(RwlockType),
    Spin(Sharing),
    Sem {
        sharing: Sharing,
        tokens: u8,
    },
    Cond {
        mutex: u8,
        is_monotonic: bool,
    },
    /// With a bit for each thread that meets there.
    Barrier {
        members: u8,
    },
    Once,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub thread: u8,
    pub object: u8,
    pub op: Op,
    /// How its deadline is given, if it has one.
    pub timing: Timing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Lock(Mode, Patience),
    /// Does nothing if the lock was refused.
    Unlock(Mode),
    /// Asks for a mutex that knows its holder, and leaves it held as it was. Does nothing if that was refused.
    Reenter(Patience),
    /// Creates a thread that takes a robust mutex and exits, and joins it.
    Abandon,
    SetCeiling,
    /// Asks for the owner's priority, which changes as it takes a mutex with a ceiling.
    Enquire,
    Take(Patience),
    Post,
    /// Under the mutex, waits this often, or until the condition variable is closed if that is sooner.
    Wait(Patience, Times),
    /// Under the mutex, unless the condition variable is closed.
    Notify(Reach),
    /// Without the mutex. Only the owner does this, since only it knows that the object still exists.
    NotifyBare(Reach),
    /// Under the mutex, decides on the thread's next `NotifyLate`, unless the condition variable is closed.
    Decide(Reach),
    NotifyLate(Reach),
    /// Under the mutex, forbids further use, broadcasts and destroys.
    Close,
    Meet,
    Once,
    /// Waits until a signal would have a waiter to itself, or there is no waiter at all.
    Pace,
    /// Waits until every call on the object that the model says must return has returned. A lost
    /// wake-up then shows as a hang, where a later call might have made up for it.
    Settle,
    /// The owner lets every other thread run until it blocks. It names no object.
    Lull,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Mutex,
    Read,
    Write,
    Spin,
}

/// How long a call is prepared to wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    Block,
    Try,
    Until(Deadline),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Times {
    Exactly(u8),
    UntilClosed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    One,
    All,
}

impl Program {
    pub fn steps_of(&self, thread: u8) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(move |step| step.thread == thread)
    }

    /// The threads that have anything to do.
    pub fn threads(&self) -> impl Iterator<Item = u8> {
        (0..THREADS as u8).filter(|thread| self.steps_of(*thread).next().is_some())
    }

    /// Those of them besides the owner.
    pub fn others(&self) -> impl Iterator<Item = u8> {
        self.threads().filter(|thread| *thread != OWNER)
    }

    pub fn variety(&self, object: u8) -> Option<Variety> {
        self.objects[usize::from(object)].map(|declaration| declaration.variety)
    }

    /// How many steps use the object.
    pub fn uses(&self, object: u8) -> u64 {
        self.steps.iter().filter(|step| step.uses(object)).count() as u64
    }
}

impl Variety {
    pub fn has_ceiling(self) -> bool {
        matches!(self, Self::Mutex(mutex_type) if mutex_type.has_ceiling())
    }

    /// The same, with no attributes.
    pub fn plain(self) -> Self {
        match self {
            Self::Mutex(_) => Self::Mutex(MutexType::Default),
            Self::Rwlock(_) => Self::Rwlock(RwlockType::Default),
            Self::Sem { tokens, .. } => Self::Sem { sharing: Sharing::Private, tokens },
            Self::Spin(_) => Self::Spin(Sharing::Private),
            Self::Cond { mutex, .. } => Self::Cond { mutex, is_monotonic: false },
            other => other,
        }
    }
}

impl Step {
    pub(super) const FILLER: Self = Self { thread: 0, object: 0, op: Op::Lull, timing: Timing::Timed };

    /// The function that it is there to call.
    pub fn function(&self) -> Option<Function> {
        self.op.function().map(|function| self.timing.function(function))
    }

    /// Whether this is a use of the object. A lock and its unlock are one.
    pub fn uses(&self, object: u8) -> bool {
        self.object == object
            && !matches!(
                self.op,
                Op::Unlock(_) | Op::Reenter(_) | Op::Enquire | Op::Pace | Op::Settle | Op::Lull
            )
    }
}

impl Op {
    fn function(self) -> Option<Function> {
        Some(match self {
            Self::Lock(mode, patience) => patience.function(mode.hold()),
            Self::Unlock(mode) => mode.hold().release,
            Self::Reenter(patience) => patience.function(LockMode::MUTEX),
            Self::Abandon => Function::MutexLock,
            Self::SetCeiling => Function::MutexSetprioceiling,
            Self::Enquire => Function::ThreadGetschedparam,
            Self::Take(patience) => patience.function(LockMode::TOKEN),
            Self::Post => Function::SemPost,
            Self::Wait(Patience::Until(_), _) => Function::CondTimedwait,
            Self::Wait(..) => Function::CondWait,
            Self::Notify(reach) | Self::NotifyBare(reach) | Self::NotifyLate(reach) => reach.function(),
            Self::Close => Function::CondBroadcast,
            Self::Meet => Function::BarrierWait,
            Self::Once => Function::Once,
            Self::Decide(_) | Self::Pace | Self::Settle | Self::Lull => return None,
        })
    }
}

impl Mode {
    pub(super) fn hold(self) -> LockMode {
        match self {
            Self::Mutex => LockMode::MUTEX,
            Self::Read => LockMode::READ,
            Self::Write => LockMode::WRITE,
            Self::Spin => LockMode::SPIN,
        }
    }
}

impl Reach {
    pub(super) fn function(self) -> Function {
        if self == Self::All { Function::CondBroadcast } else { Function::CondSignal }
    }
}

impl Patience {
    pub const BRIEF: Self = Self::Until(Deadline::Imminent);
    pub const LONG: Self = Self::Until(Deadline::Distant);

    /// Whether the call returns even if nobody helps it.
    pub fn gives_up(self) -> bool {
        matches!(self, Self::Try | Self::BRIEF)
    }

    pub(super) fn function(self, hold: LockMode) -> Function {
        match self {
            Self::Block => hold.block,
            Self::Try => hold.attempt,
            Self::Until(_) => hold.timed.unwrap_or(hold.attempt),
        }
    }
}
