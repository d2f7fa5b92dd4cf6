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
    /// A bit for each CPU that is not in its affinity mask.
    pub(super) excluded_cpus: u8,
}

/// The signals that a thread or a process has been sent, and has not yet taken.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pending {
    pub(super) set: u64,
    /// How many of each real-time signal wait behind the first. The other signals merge.
    queued: [u8; 65 - FIRST_REAL_TIME as usize],
}

impl Default for Pending {
    fn default() -> Self {
        Self { set: 0, queued: [0; _] }
    }
}

pub(super) fn bit(signal: u8) -> u64 {
    1 << (signal - 1)
}

impl Pending {
    fn queued(&mut self, signal: u8) -> Option<&mut u8> {
        self.queued.get_mut(usize::from(signal.checked_sub(FIRST_REAL_TIME)?))
    }

    pub(super) fn add(&mut self, signal: u8) {
        let is_pending = self.set & bit(signal) != 0;
        if let Some(queued) = self.queued(signal) {
            *queued = queued.saturating_add(is_pending.into());
        }
        self.set |= bit(signal);
    }

    /// The lowest one of a set.
    pub(super) fn first(&self, among: u64) -> Option<u8> {
        (self.set & among != 0).then(|| (self.set & among).trailing_zeros() as u8 + 1)
    }

    pub(super) fn take(&mut self, among: u64) -> Option<u8> {
        let signal = self.first(among)?;
        match self.queued(signal) {
            Some(queued @ 1..) => *queued -= 1,
            _ => self.set &= !bit(signal),
        }
        Some(signal)
    }
}

/// There is none while its size is zero.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct AlternateStack {
    pub(super) start: u64,
    pub(super) size: u64,
}
