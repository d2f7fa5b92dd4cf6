//! What the kernel keeps for each thread: its process, its scheduling and its signals' state.

use crate::emulator::memory::SpaceId;

pub(super) const PID: u32 = 1000;
const FIRST_REAL_TIME: u8 = 32;

/// The process that a thread belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    pub space: SpaceId,
    /// The number of its alias of `Memory::ALIASED`.
    pub alias: u8,
}

impl Default for Process {
    fn default() -> Self {
        Self { pid: PID, space: 0, alias: 0 }
    }
}

/// What a thread's caller expects of its next `fork`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Forking {
    /// The library would be forking for reasons of its own.
    #[default]
    Unexpected,
    /// The child only exits, so it need not run.
    Pretended,
    Real,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Scheduling {
    pub(super) policy: u32,
    pub(super) priority: u32,
}

/// How many of each real-time signal wait behind the pending one. The other signals merge.
#[derive(Clone, Copy, Debug)]
pub(super) struct Queued([u8; 65 - FIRST_REAL_TIME as usize]);

impl Default for Queued {
    fn default() -> Self {
        Self([0; _])
    }
}

impl Queued {
    pub(super) fn of(&mut self, signal: u8) -> Option<&mut u8> {
        self.0.get_mut(usize::from(signal.checked_sub(FIRST_REAL_TIME)?))
    }
}

/// There is none while its size is zero.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct AlternateStack {
    pub(super) start: u64,
    pub(super) size: u64,
}
