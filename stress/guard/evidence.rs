//! What the `check` guard leaves in memory before it aborts, for the harness to read from the process
//! or from its core file.

/// The name under which the guard exports its `Evidence`.
#[allow(dead_code)]
pub const SYMBOL: &str = "lockrattle_misuse_v1";

/// Starts every report that the guard prints.
pub const PREFIX: &str = "lockrattle guard: ";

/// The most of a caller's stack that is kept.
pub const STACK_BYTES: usize = 1024;

numbered! {
    /// A use of a mutex that POSIX leaves undefined.
    pub enum Misuse {
        DoubleUnlock = "double unlock",
        ForeignUnlock = "unlock by a non-owner",
        DestroyLocked = "destroying a locked mutex",
        UseAfterDestroy = "use after destroy",
    }
}

impl Misuse {
    pub const fn explanation(self) -> &'static str {
        match self {
            Self::DoubleUnlock => "the program unlocked a mutex that was not locked",
            Self::ForeignUnlock => "the program unlocked a mutex that another thread holds",
            Self::DestroyLocked => "the program destroyed a mutex that was still locked",
            Self::UseAfterDestroy => "the program used a mutex that it had already destroyed",
        }
    }

    /// What the earlier call did to the mutex.
    pub const fn earlier_verb(self) -> &'static str {
        match self {
            Self::DoubleUnlock => "unlocked",
            Self::ForeignUnlock | Self::DestroyLocked => "locked",
            Self::UseAfterDestroy => "destroyed",
        }
    }
}

/// One call on a mutex. Unwinding at every call would cost microseconds, so the top of the caller's
/// stack is copied instead, and unwound only if it is ever needed.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Call {
    pub mutex: u64,
    /// The return address, and the caller's stack and frame pointers. `pc` is 0 if they are unknown.
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
    pub thread: u64,
    /// How much of `stack`, which starts at `sp`, is filled.
    pub length: u64,
    pub stack: [u8; STACK_BYTES],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Evidence {
    /// One more than the number of the `Misuse`; 0 while there is none.
    pub misuse: u64,
    pub mutex: u64,
    /// The call that made this one wrong.
    pub earlier: Call,
}
