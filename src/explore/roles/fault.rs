//! What a schedule of a workload can show.

use crate::emulator::kernel::{Fatal, SIGABRT, SIGILL, ThreadId};
use crate::evidence::Missing;
use crate::record::Signature;
use crate::world::{Function, Kind, Primitive, Violation};

/// A place in or next to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spot {
    pub object: u64,
    pub primitive: Primitive,
    pub offset: i64,
}

/// A fault, in terms of the guest as the schedule left it.
#[derive(Clone, Debug)]
pub enum RoleFault {
    Damage(Damage),
    Violation(Violation),
    /// Data were not seen that a call promises to show.
    Unordered(Violation),
    Fatal {
        thread: ThreadId,
        function: Option<Function>,
        fatal: Fatal,
    },
    Stuck {
        kind: Kind,
        function: Function,
        missing: Missing,
        threads: Vec<(ThreadId, StuckState)>,
    },
}

/// An access to memory that was not the library's to touch.
#[derive(Clone, Copy, Debug)]
pub struct Damage {
    pub kind: Kind,
    /// Whether the call was on the object, and began before it was destroyed.
    pub is_late: bool,
    pub function: Option<Function>,
    pub spot: Spot,
    pub size: u8,
    pub before: u64,
    pub after: Option<u64>,
    /// The address of the instruction, which is the system call if the kernel made the access.
    pub pc: u64,
}

/// What a thread is doing when none can go on.
#[derive(Clone, Copy, Debug)]
pub enum StuckState {
    /// On the futex word at `address`, if on any, which `holds` this.
    Asleep { function: Function, address: Option<u64>, on: Option<Spot>, holds: u64 },
    /// In a loop at `pc`, which `is_watching` some shared memory or else none.
    Spinning { function: Function, pc: u64, is_watching: bool },
    /// Backing off after each failure of the function.
    Retrying(Function),
    /// Inside this call, by `World::suspend`.
    Suspended(Function),
    /// Waiting for other roles.
    Outside,
}

impl StuckState {
    pub fn function(&self) -> Option<Function> {
        match *self {
            Self::Asleep { function, .. } | Self::Spinning { function, .. } | Self::Retrying(function) => {
                Some(function)
            }
            Self::Suspended(_) | Self::Outside => None,
        }
    }
}

impl RoleFault {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Damage(Damage { kind, .. })
            | Self::Violation(Violation { kind, .. })
            | Self::Unordered(Violation { kind, .. })
            | Self::Stuck { kind, .. } => *kind,
            Self::Fatal { fatal: Fatal::Signal(SIGABRT), .. } => Kind::Abort,
            Self::Fatal { fatal: Fatal::Signal(SIGILL), .. } => Kind::IllegalInstruction,
            Self::Fatal { fatal: Fatal::Exit(_), .. } => Kind::ExitStatus,
            Self::Fatal { .. } => Kind::Crash,
        }
    }

    pub fn function(&self) -> Option<Function> {
        match self {
            Self::Damage(Damage { function, .. }) | Self::Fatal { function, .. } => *function,
            Self::Violation(Violation { function, .. })
            | Self::Unordered(Violation { function, .. })
            | Self::Stuck { function, .. } => Some(*function),
        }
    }

    pub fn signature(&self) -> Signature<'static> {
        let offset = if let Self::Damage(damage) = self { Some(damage.spot.offset) } else { None };
        Signature::new(self.kind(), self.function().map(Function::name), offset)
    }
}
