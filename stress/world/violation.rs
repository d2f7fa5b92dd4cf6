//! The ways in which a round can end other than cleanly.

use super::{Errno, Function};

numbered! {
    /// The class of a finding, named as in the records.
    pub enum Kind {
        WriteAfterDestroy = "write-after-destroy",
        ReadAfterDestroy = "read-after-destroy",
        LostWakeup = "lost-wakeup",
        Exclusion = "exclusion",
        Deadlock = "deadlock",
        SlowProgress = "slow-progress",
        HeapCorruption = "heap-corruption",
        WrongResult = "wrong-result",
        Misuse = "misuse",
        Crash = "crash",
        IllegalInstruction = "illegal-instruction",
        UndefinedSymbol = "undefined-symbol",
        StackSmash = "stack-smash",
        Abort = "abort",
        Hang = "hang",
        ExitStatus = "exit-status",
        LockOrder = "lock-order",
        UseAfterFree = "use-after-free",
    }
}

impl Kind {
    /// A hang that is proved. Which of the two it is can depend on the bystanders.
    pub const STUCK: &[Self] = &[Self::LostWakeup, Self::Deadlock];
}

/// A promise of POSIX that a workload saw broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Violation {
    pub kind: Kind,
    /// The call to blame.
    pub function: Function,
    /// What went wrong, as the rest of a sentence that starts with the function's name.
    pub complaint: &'static str,
    /// The same as `observed` where no numbers say more than the complaint.
    pub expected: i64,
    pub observed: i64,
}

impl Violation {
    pub const STARTED_TWICE: Self =
        Self::wrong(Function::ThreadCreate, "ran a start routine twice, or with the wrong argument");
    pub const STRAY_HANDLER: Self =
        Self::wrong(Function::ThreadExit, "ran a destructor or an exit handler on a thread that had none");
    /// Every supported ABI has the stack aligned to 16 bytes at a call. The number is for the catalogue.
    pub const MISALIGNED_HANDLER: Self = Self {
        expected: 16,
        observed: 16,
        ..Self::wrong(
            Function::ThreadExit,
            "ran a handler on a misaligned stack, where ordinary code can crash",
        )
    };

    /// A wrong result that numbers say no more about.
    pub const fn wrong(function: Function, complaint: &'static str) -> Self {
        Self { kind: Kind::WrongResult, function, complaint, expected: 0, observed: 0 }
    }

    pub const fn returned(function: Function) -> Self {
        Self::wrong(function, "returned to its caller")
    }
}

/// The library declined an optional feature, so this choice of parameters cannot be tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unsupported {
    pub function: Function,
    pub error: Errno,
}
