//! What the `check` and `order` guards tell the harness: the counts that they keep in a file, and what they
//! leave in memory before they abort, to be read from the process or from its core file.

// The guards write this and the harness reads it.
#![allow(dead_code)]

use core::fmt;

/// The name under which a guard exports its `Evidence`.
pub const SYMBOL: &str = "lockrattle_misuse_v1";

/// Starts every report that a guard prints.
pub const PREFIX: &str = "lockrattle guard: ";

/// A guard adds to the `Counts` in the file whose name is its own with this ending, if there is one.
pub const COUNTS_ENDING: &str = ".counts";

/// The most of a caller's stack that is kept.
pub const STACK_BYTES: usize = 1024;

/// The most threads that a cycle of lock orders can have.
pub const LONGEST_CYCLE: usize = 1024;

numbered! {
    /// What a guard watches.
    pub enum Primitive {
        Mutex = "mutex",
        Cond = "condition variable",
        Rwlock = "rwlock",
        Spin = "spinlock",
        Sem = "semaphore",
        Barrier = "barrier",
    }
}

#[repr(C)]
pub struct Counts<Number> {
    pub calls: [Number; Primitive::ALL.len()],
    pub forgotten: Number,
    /// The processes in which `check` could not see all that was freed.
    pub unwatched_heaps: Number,
}

numbered! {
    /// A use that POSIX leaves undefined, or that cannot return. Core files hold these numbers.
    pub enum Misuse {
        DoubleUnlock = "double unlock",
        ForeignUnlock = "unlock by a non-owner",
        DestroyLocked = "destroying a locked mutex",
        UseAfterDestroy = "use after destroy",
        DestroyHeld = "destroyed while held",
        DestroyAwaited = "destroyed during a wait",
        UseAfterFree = "use in freed memory",
        FreeHeld = "freed while held",
        FreeAwaited = "freed during a wait",
        WaitUnlocked = "wait without the mutex",
        TwoMutexes = "waits with two mutexes",
        Relock = "relock by its holder",
        HeldAcrossFork = "held across a fork",
        LockOrder = "lock order",
    }
}

impl Misuse {
    pub fn explanation(self, primitive: Primitive) -> impl fmt::Display {
        let (deed, circumstance) = match self {
            Self::DoubleUnlock => ("the program unlocked", "that was not locked"),
            Self::ForeignUnlock => ("the program unlocked", "that another thread holds"),
            Self::DestroyLocked | Self::DestroyHeld => ("the program destroyed", "that was still locked"),
            Self::UseAfterDestroy => ("the program used", "that it had already destroyed"),
            Self::DestroyAwaited => ("the program destroyed", "that a waiting thread was still using"),
            Self::UseAfterFree => ("the program used", "in memory that it had already freed"),
            Self::FreeHeld => ("the program freed", "that was still locked"),
            Self::FreeAwaited => ("the program freed", "that a waiting thread was still using"),
            Self::WaitUnlocked => ("a thread began a condition wait with", "that it did not hold"),
            Self::TwoMutexes => ("two threads waited at once on", "with different mutexes"),
            Self::Relock => ("a thread waits for", "that it holds itself"),
            Self::HeldAcrossFork => {
                ("the child of a fork waits for", "whose holder is a thread of its parent")
            }
            Self::LockOrder => {
                ("threads could deadlock, as one asked for", "against the order of the others")
            }
        };
        fmt::from_fn(move |f| write!(f, "{deed} a {primitive} {circumstance}"))
    }
}

numbered! {
    /// What an earlier call did.
    pub enum Action {
        Used = "used it",
        Locked = "locked it",
        Unlocked = "unlocked it",
        Destroyed = "destroyed it",
        Freed = "freed it",
        Waited = "started to wait",
        Forked = "forked",
    }
}

/// One call. Unwinding at every call would cost microseconds, so the top of the caller's stack is copied
/// instead, and unwound only if it is ever needed.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Call {
    pub object: u64,
    /// The return address, and the caller's stack and frame pointers. `pc` is 0 if they are unknown.
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
    pub thread: i32,
    pub action: u16,
    pub primitive: u16,
    /// How much of `stack`, which starts at `sp`, is filled.
    pub length: u64,
    pub stack: [u8; STACK_BYTES],
}

impl Call {
    pub fn action(&self) -> Action {
        Action::from_number(self.action.into()).unwrap_or(Action::Used)
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Charge {
    /// One more than the number of the `Misuse`; 0 while there is none.
    pub misuse: u16,
    pub primitive: u16,
    /// How many calls there are after the first.
    pub further_calls: u32,
    pub object: u64,
}

impl Charge {
    pub fn new(misuse: Misuse, primitive: Primitive, object: u64, calls: usize) -> Self {
        let further_calls = calls.saturating_sub(1) as u32;
        Self { misuse: misuse as u16 + 1, primitive: primitive as u16, further_calls, object }
    }
}

#[repr(C)]
pub struct Evidence<const MOST_CALLS: usize> {
    pub charge: Charge,
    /// The calls that made this one wrong. In a cycle, the first is this one, and the thread of each holds
    /// what the one before it asked for.
    pub calls: [Call; MOST_CALLS],
}
