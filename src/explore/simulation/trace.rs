//! What happened in a schedule, kept only for the one that is to be shown.

use super::{Simulation, Spot};
use crate::emulator::cpu::Abort;
use crate::emulator::kernel::ThreadId;
use crate::world::{Function, Primitive};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub thread: ThreadId,
    pub what: EventKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Called(Function),
    Returned(i32),
    /// A read or write in or next to an object.
    Accessed {
        spot: Spot,
        size: u8,
        before: u64,
        after: Option<u64>,
    },
    Slept(Option<Spot>),
    /// A futex wake, and how many threads it woke.
    Notified(Option<Spot>, u32),
    TimedOut,
    WokeSpuriously,
    Spun,
    Preempted,
    Suspended,
    RanRoutine,
    /// The thread has been created.
    Started,
    Exited,
    /// It sent a signal to this thread, or to an ID that none has.
    Signalled(Option<ThreadId>),
    /// It removed so many bytes of mappings.
    Unmapped(u64),
    Retired(Primitive),
    BeganTransaction,
    CommittedTransaction,
    AbortedTransaction(Abort),
}

impl Simulation {
    #[inline]
    pub(super) fn note(&mut self, thread: ThreadId, what: EventKind) {
        if let Some(trace) = &mut self.trace {
            trace.push(Event { thread, what });
        }
    }
}
