//! What an engine saw go wrong, as typed facts. `verdict` puts them into words, and `catalogue` matches them.

use crate::world::{Function, Kind, Primitive, Violation};

/// One fault of a library.
#[derive(Clone, Debug)]
pub enum Evidence {
    Access(Access),
    Promise(BrokenPromise),
    Death(Death),
    Hang(Hang),
}

/// A read or write of memory that was not the library's to touch.
#[derive(Clone, Debug)]
pub struct Access {
    pub kind: Kind,
    pub function: Option<Function>,
    /// Whether the call was on the object, and began before it was destroyed.
    pub is_late: bool,
    pub primitive: Primitive,
    /// From the start of the object.
    pub offset: i64,
    pub size: Option<u32>,
    /// The bytes, in memory order, as far as they are known.
    pub before: Vec<u8>,
    pub after: Vec<u8>,
}

/// A `Violation` that owns its text, which may have come from another process.
#[derive(Clone, Debug)]
pub struct BrokenPromise {
    pub kind: Kind,
    pub function: Function,
    pub complaint: String,
    pub expected: i64,
    pub observed: i64,
}

impl From<Violation> for BrokenPromise {
    fn from(Violation { kind, function, complaint, expected, observed }: Violation) -> Self {
        Self { kind, function, complaint: complaint.into(), expected, observed }
    }
}

/// An access of the library's that lacks an ordering.
#[derive(Clone, Copy, Debug)]
pub struct Unordered {
    pub lacks_acquire: bool,
    pub lacks_release: bool,
    pub lacks_full_barrier: bool,
    /// Whether it is no part of an atomic update.
    pub is_plain: bool,
    /// The object that it is in and its offset there, and that object's first 32-bit words at the end.
    pub word: Option<(Primitive, i64)>,
    pub object: [u32; 16],
}

/// The library ended the process.
#[derive(Clone, Debug)]
pub struct Death {
    pub kind: Kind,
    /// `None` in a thread of the library's own.
    pub function: Option<Function>,
    pub cause: Cause,
    /// The last that it printed.
    pub output: String,
}

#[derive(Clone, Debug)]
pub enum Cause {
    Signal {
        number: i32,
        address: Option<u64>,
    },
    Exit(i64),
    /// It used this, which the emulator lacks.
    Unsupported(String),
}

/// A round that does not finish.
#[derive(Clone, Debug)]
pub struct Hang {
    pub kind: Kind,
    /// The call to blame.
    pub function: Function,
    /// Whether a signal got a real thread moving again, which proves that only the wake-up was missing.
    pub freed_by_signal: bool,
    pub missing: Missing,
    /// How long real threads were watched.
    pub seconds: f64,
    /// Each thread's name and state.
    pub threads: Vec<(String, State)>,
}

/// What a sleeper of a hang is seen to lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Missing {
    Unknown,
    /// A futex wake: its word has changed since it fell asleep, or a signal frees it.
    Wake,
    /// The same, and a wake went to a thread that had fallen asleep after the change.
    StolenWake,
}

/// What one thread of a hang is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Asleep(Function, Option<Futex>),
    Spinning(Function, Option<Loop>),
    /// Computing, or in a timed sleep.
    Busy(Function),
    /// Between failed attempts.
    Retrying(Function),
    /// Held inside the call by a signal handler.
    Suspended(Function),
    /// Not in the library.
    Outside,
}

/// The word that a thread sleeps on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Futex {
    pub word: Word,
    pub holds: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Word {
    /// At this offset in one of the workload's objects.
    InObject(Primitive, i64),
    /// At this place in the library's own memory.
    InLibrary(String),
}

/// The loop that a thread spins in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loop {
    pub place: String,
    /// Whether it reads any shared memory. If not, nothing can end it.
    pub is_watching: bool,
}

impl State {
    /// The call that the thread is in, or keeps making.
    pub fn function(&self) -> Option<Function> {
        match *self {
            Self::Asleep(function, _)
            | Self::Spinning(function, _)
            | Self::Busy(function)
            | Self::Retrying(function)
            | Self::Suspended(function) => Some(function),
            Self::Outside => None,
        }
    }
}

impl Evidence {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Access(Access { kind, .. })
            | Self::Promise(BrokenPromise { kind, .. })
            | Self::Death(Death { kind, .. })
            | Self::Hang(Hang { kind, .. }) => *kind,
        }
    }

    /// The call to blame.
    pub fn function(&self) -> Option<Function> {
        match self {
            Self::Access(Access { function, .. }) | Self::Death(Death { function, .. }) => *function,
            Self::Promise(BrokenPromise { function, .. }) | Self::Hang(Hang { function, .. }) => {
                Some(*function)
            }
        }
    }

    /// What each thread of a hang is doing. Other evidence has none.
    pub fn states(&self) -> impl Iterator<Item = &State> {
        let threads = if let Self::Hang(hang) = self { &hang.threads[..] } else { &[] };
        threads.iter().map(|(_, state)| state)
    }
}
