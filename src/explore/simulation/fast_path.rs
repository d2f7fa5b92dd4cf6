//! Takes a thread's unremarkable steps without stopping its guest code.
//!
//! Each must leave the thread exactly as `Simulation::access` would have. Anything out of the
//! ordinary is declined, and goes that way instead.

use super::{Subject, ThreadState};
use crate::emulator::cpu::{AccessKind, Bus};
use crate::explore::schedule::{Footprint, Watch};

pub struct FastPath<'a, S: Subject> {
    pub state: &'a mut ThreadState<S::Step, S::Thread>,
    pub subject: &'a S,
    /// The first step that may not be taken here.
    pub limit: u32,
    pub watch: Watch,
    pub is_reducing: bool,
}

impl<S: Subject> FastPath<'_, S> {
    /// Whether there is room for the access, and how many steps it counts as.
    #[inline(always)]
    fn admits(&self, kind: AccessKind) -> Option<u32> {
        (self.state.steps < self.limit).then_some(u32::from(kind != AccessKind::Joined))
    }

    #[inline(always)]
    fn touch(&mut self, address: u64, size: u8, is_change: bool) {
        if self.is_reducing {
            self.state.footprint |= Footprint::memory(address, size, is_change);
        }
    }
}

impl<S: Subject> Bus for FastPath<'_, S> {
    #[inline(always)]
    fn load(&mut self, pc: u64, address: u64, size: u8, kind: AccessKind, value: u64) -> bool {
        let Some(steps) = self.admits(kind) else { return false };
        if self.watch.catches(address, false).is_some()
            || !self.state.spin.read_unless_stutter(pc, address, size, value)
        {
            return false;
        }
        self.state.steps += steps;
        self.state.loaded(address, value);
        self.touch(address, size, false);
        true
    }

    #[inline(always)]
    fn store(&mut self, address: u64, size: u8, kind: AccessKind, is_change: bool) -> bool {
        let Some(steps) = self.admits(kind) else { return false };
        let is_watched = self.watch.catches(address, self.state.would_update(address, kind)).is_some();
        if is_watched || !self.subject.allows_store(address, size) {
            return false;
        }
        self.state.steps += steps;
        self.state.stored(is_change);
        self.touch(address, size, is_change);
        true
    }
}
