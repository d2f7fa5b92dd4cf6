//! What happened in a schedule, kept only for the one that is to be shown.

use crate::emulator::cpu::Abort;
use crate::emulator::kernel::ThreadId;

/// `Place` and `Own` are the subject's `Place` and `Event`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event<Place, Own> {
    pub thread: ThreadId,
    pub pc: u64,
    pub what: EventKind<Place, Own>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind<Place, Own> {
    Subject(Own),
    /// A read or write of memory that the subject watches.
    Accessed {
        spot: Place,
        size: u8,
        before: u64,
        after: Option<u64>,
    },
    /// A weak access, which `found` an older value than the `latest`.
    Overtook {
        spot: Option<Place>,
        size: u8,
        found: u64,
        latest: u64,
        after: Option<u64>,
    },
    /// Only with `traces_details`. It may have passed over the longest waiter.
    FutexCall {
        is_out_of_order: bool,
    },
    Slept(Option<Place>),
    /// A futex wake, and how many threads it woke.
    Notified(Option<Place>, u32),
    TimedOut,
    WokeSpuriously,
    Spun,
    Preempted,
    /// The thread has been created.
    Started,
    Exited,
    /// It sent a signal to this thread, or to an ID that none has.
    Signalled(Option<ThreadId>),
    /// It removed so many bytes of mappings.
    Unmapped(u64),
    BeganTransaction,
    CommittedTransaction,
    AbortedTransaction(Abort),
}
