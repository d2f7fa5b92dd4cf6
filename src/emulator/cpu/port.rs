//! A running thread's way to memory. Interpreted and compiled code both use it, so they check alike.

use super::op::AccessKind;
use crate::emulator::memory::{Memory, Owner, Reach, Shared};

/// May allow a shared access on the spot, which saves stopping for it.
pub trait Bus {
    /// Takes note of a load and returns true, or declines it. `pc` is the address of the instruction.
    fn load(&mut self, pc: u64, address: u64, size: u8, kind: AccessKind, value: u64) -> bool;

    /// Takes note of a store, which may or may not change memory, and returns true, or declines it.
    fn store(&mut self, address: u64, size: u8, kind: AccessKind, is_change: bool) -> bool;
}

/// Has the thread stop at every shared access.
pub struct NoBus;

impl Bus for NoBus {
    fn load(&mut self, _: u64, _: u64, _: u8, _: AccessKind, _: u64) -> bool {
        false
    }

    fn store(&mut self, _: u64, _: u8, _: AccessKind, _: bool) -> bool {
        false
    }
}

/// Each method returns `None` or false, and has no effect, if the thread has to stop for the access.
pub struct Port<'a, B> {
    pub memory: &'a mut Memory,
    pub bus: &'a mut B,
    pub owner: Owner,
    pub reservation: &'a mut Option<u64>,
}

impl<B: Bus> Port<'_, B> {
    #[inline(always)]
    pub fn load<const SIZE: usize>(&mut self, pc: u64, address: u64) -> Option<u64> {
        match self.memory.reach_to_load::<SIZE>(self.owner, address) {
            Reach::Private(value) => Some(value),
            Reach::Shared(place) => self.load_shared(place, pc, address, AccessKind::Plain),
            Reach::Unknown => self.load_slowly::<SIZE>(pc, address),
        }
    }

    #[inline(always)]
    pub fn store<const SIZE: usize>(&mut self, address: u64, value: u64) -> bool {
        match self.memory.reach_to_store::<SIZE>(self.owner, address, value) {
            Reach::Private(()) => true,
            Reach::Shared(place) => self.store_shared(place, address, AccessKind::Plain, value),
            Reach::Unknown => self.store_slowly::<SIZE>(address, value),
        }
    }

    #[inline(always)]
    pub fn load_special<const SIZE: usize>(
        &mut self,
        pc: u64,
        address: u64,
        kind: AccessKind,
    ) -> Option<u64> {
        let value = self.load_shared(self.memory.shared::<SIZE>(address)?, pc, address, kind)?;
        if kind == AccessKind::Reserve {
            *self.reservation = Some(address);
        }
        Some(value)
    }

    /// A conditional store is made here only if it succeeds.
    #[inline(always)]
    pub fn store_special<const SIZE: usize>(&mut self, address: u64, kind: AccessKind, value: u64) -> bool {
        let is_conditional = kind == AccessKind::Conditional;
        let is_done = (!is_conditional || *self.reservation == Some(address))
            && self
                .memory
                .shared::<SIZE>(address)
                .is_some_and(|place| self.store_shared(place, address, kind, value));
        if is_done && is_conditional {
            *self.reservation = None;
        }
        is_done
    }

    #[inline(always)]
    pub fn load_shared<const SIZE: usize>(
        &mut self,
        place: Shared<SIZE>,
        pc: u64,
        address: u64,
        kind: AccessKind,
    ) -> Option<u64> {
        let value = self.memory.get(place);
        self.bus.load(pc, address, SIZE as u8, kind, value).then_some(value)
    }

    #[inline(always)]
    pub fn store_shared<const SIZE: usize>(
        &mut self,
        place: Shared<SIZE>,
        address: u64,
        kind: AccessKind,
        value: u64,
    ) -> bool {
        let is_allowed = self.bus.store(address, SIZE as u8, kind, self.memory.get(place) != value);
        if is_allowed {
            self.memory.set(place, self.owner, address, value);
        }
        is_allowed
    }

    #[cold]
    pub fn load_slowly<const SIZE: usize>(&mut self, pc: u64, address: u64) -> Option<u64> {
        self.memory
            .load_private(self.owner, address, SIZE as u8)
            .or_else(|| self.load_special::<SIZE>(pc, address, AccessKind::Plain))
    }

    #[inline(never)]
    pub fn store_slowly<const SIZE: usize>(&mut self, address: u64, value: u64) -> bool {
        self.memory.store_private::<SIZE>(self.owner, address, value)
            || self.store_special::<SIZE>(address, AccessKind::Plain, value)
    }
}
