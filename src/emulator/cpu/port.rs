//! A running thread's way to memory. Interpreted and compiled code both use it, so they check alike.

use super::op::{AccessKind, Fence, Op, Opcode, Order};
use crate::emulator::memory::{Memory, Owner, Reach, Shared};

/// A load or a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub address: u64,
    pub size: u8,
    pub kind: AccessKind,
    pub order: Order,
    /// What is to be written, if it is a store.
    pub stored: Option<u64>,
}

impl Access {
    #[inline(always)]
    pub const fn plain(address: u64, size: u8, stored: Option<u64>) -> Self {
        Self { address, size, kind: AccessKind::Plain, order: Order::Relaxed, stored }
    }

    /// That of an operation whose two slots hold `base` and `value`.
    #[inline(always)]
    pub(super) fn by(op: &Op, base: u64, value: u64) -> Self {
        use Opcode::*;
        let is_store = matches!(op.opcode, Store1 | Store2 | Store4 | Store8 | StoreSpecial);
        let (size, kind, order) = op.access();
        Self { address: base.wrapping_add(op.imm), size, kind, order, stored: is_store.then_some(value) }
    }
}

/// May allow a shared access on the spot, which saves stopping for it.
pub trait Bus {
    /// Takes note of a load and returns true, or declines it. `pc` is the address of the instruction.
    fn load(&mut self, pc: u64, access: Access, value: u64) -> bool;

    /// The same for a store, to memory that holds `before`.
    fn store(&mut self, pc: u64, access: Access, before: u64) -> bool;

    fn fence(&mut self, _: Fence) {}

    /// Whether it is to be told of the next two, which only the interpreter does.
    fn follows_instructions(&self) -> bool {
        false
    }

    /// An access has been made without stopping, by the instruction at `pc` among those of `trace`.
    fn accessed(&mut self, _trace: &[u64], _pc: u64, _: Access) {}

    /// The thread leaves a trace, having run so many of its instructions.
    fn left(&mut self, _trace: &[u64], _instructions: u16) {}
}

/// Has the thread stop at every shared access.
pub struct NoBus;

impl Bus for NoBus {
    fn load(&mut self, _: u64, _: Access, _: u64) -> bool {
        false
    }

    fn store(&mut self, _: u64, _: Access, _: u64) -> bool {
        false
    }
}

pub const PLAIN: (AccessKind, Order) = (AccessKind::Plain, Order::Relaxed);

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
            Reach::Shared(place) => self.load_shared(place, pc, address, PLAIN),
            Reach::Unknown => self.load_unshared::<SIZE>(pc, address, PLAIN),
        }
    }

    #[inline(always)]
    pub fn store<const SIZE: usize>(&mut self, pc: u64, address: u64, value: u64) -> bool {
        match self.memory.reach_to_store::<SIZE>(self.owner, address, value) {
            Reach::Private(()) => true,
            Reach::Shared(place) => self.store_shared(place, pc, address, PLAIN, value),
            Reach::Unknown => self.store_unshared::<SIZE>(pc, address, PLAIN, value),
        }
    }

    /// A plain access that only has an order may still be private.
    #[inline(always)]
    pub fn load_special<const SIZE: usize>(
        &mut self,
        pc: u64,
        address: u64,
        (kind, order): (AccessKind, Order),
    ) -> Option<u64> {
        let Some(place) = self.memory.shared::<SIZE>(address) else {
            return self.load_unshared::<SIZE>(pc, address, (kind, order));
        };
        let value = self.load_shared(place, pc, address, (kind, order))?;
        if kind == AccessKind::Reserve {
            *self.reservation = Some(address);
        }
        Some(value)
    }

    /// A conditional store is made here only if it succeeds.
    #[inline(always)]
    pub fn store_special<const SIZE: usize>(
        &mut self,
        pc: u64,
        address: u64,
        (kind, order): (AccessKind, Order),
        value: u64,
    ) -> bool {
        let Some(place) = self.memory.shared::<SIZE>(address) else {
            return self.store_unshared::<SIZE>(pc, address, (kind, order), value);
        };
        let is_conditional = kind == AccessKind::Conditional;
        let is_done = (!is_conditional || *self.reservation == Some(address))
            && self.store_shared(place, pc, address, (kind, order), value);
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
        (kind, order): (AccessKind, Order),
    ) -> Option<u64> {
        let value = self.memory.get(place);
        let access = Access { address, size: SIZE as u8, kind, order, stored: None };
        self.bus.load(pc, access, value).then_some(value)
    }

    #[inline(always)]
    pub fn store_shared<const SIZE: usize>(
        &mut self,
        place: Shared<SIZE>,
        pc: u64,
        address: u64,
        (kind, order): (AccessKind, Order),
        value: u64,
    ) -> bool {
        let access = Access { address, size: SIZE as u8, kind, order, stored: Some(value) };
        let is_allowed = self.bus.store(pc, access, self.memory.get(place));
        if is_allowed {
            self.memory.set(place, self.owner, address, value);
        }
        is_allowed
    }

    /// For an access that has not been found on a shared line, if only because its page is untouched.
    #[cold]
    pub fn load_unshared<const SIZE: usize>(
        &mut self,
        pc: u64,
        address: u64,
        manner: (AccessKind, Order),
    ) -> Option<u64> {
        if manner.0 != AccessKind::Plain {
            return None;
        }
        let private = self.memory.load_private(self.owner, address, SIZE as u8);
        private.or_else(|| self.load_shared(self.memory.shared::<SIZE>(address)?, pc, address, manner))
    }

    #[inline(never)]
    pub fn store_unshared<const SIZE: usize>(
        &mut self,
        pc: u64,
        address: u64,
        manner: (AccessKind, Order),
        value: u64,
    ) -> bool {
        manner.0 == AccessKind::Plain
            && (self.memory.store_private::<SIZE>(self.owner, address, value)
                || (self.memory.shared::<SIZE>(address))
                    .is_some_and(|place| self.store_shared(place, pc, address, manner, value)))
    }
}
