//! What compiled code calls on for memory and for helpers.
//!
//! The common case of each is kept free of calls, so that it needs no stack frame.

use super::Reason;
use crate::emulator::cpu::op::{AccessKind, Fence, Order, SLOTS};
use crate::emulator::cpu::port::{Bus, PLAIN, Port};
use crate::emulator::cpu::program::Program;
use crate::emulator::memory::{Reach, Shared};

pub struct Frame<'a, B> {
    pub port: Port<'a, B>,
    pub origins: &'a [u64],
    pub program: &'a Program,
    pub slots: *mut u64,
}

impl<B> Frame<'_, B> {
    #[inline(always)]
    fn origin(&self, op: u32) -> u64 {
        debug_assert!((op as usize) < self.origins.len());
        // SAFETY: compiled code passes the numbers of operations in the program, each of which has an origin.
        unsafe { *self.origins.get_unchecked(op as usize) }
    }
}

#[repr(C)]
pub struct Reply {
    value: u64,
    /// Zero, or what the code is to return with.
    exit: u64,
}

impl Reply {
    #[inline(always)]
    fn new(op: u32, value: Option<u64>) -> Self {
        value.map_or(Self { value: 0, exit: Reason::Before.at(op) }, |value| Self { value, exit: 0 })
    }
}

/// Takes an address, the operation's number, and what is to be stored.
type Service<B> = extern "sysv64" fn(&mut Frame<B>, u64, u32, u64) -> Reply;

/// As a `Service`, and also takes the kind and the order of the access.
type Special<B> = extern "sysv64" fn(&mut Frame<B>, u64, u32, u64, AccessKind, Order) -> Reply;

/// The arrays go by the logarithm of the size.
#[repr(C)]
pub struct Services<B> {
    pub loads: [Service<B>; 4],
    pub stores: [Service<B>; 4],
    pub special_loads: [Special<B>; 4],
    pub special_stores: [Special<B>; 4],
    pub help: Service<B>,
    pub fence: extern "sysv64" fn(&mut Frame<B>, Fence),
}

macro_rules! by_size {
    ($service:ident) => {
        [$service::<B, 1>, $service::<B, 2>, $service::<B, 4>, $service::<B, 8>]
    };
}

impl<B: Bus> Services<B> {
    pub const ALL: Self = Self {
        loads: by_size!(load),
        stores: by_size!(store),
        special_loads: by_size!(load_special),
        special_stores: by_size!(store_special),
        help,
        fence,
    };
}

extern "sysv64" fn load<B: Bus, const SIZE: usize>(
    frame: &mut Frame<B>,
    address: u64,
    op: u32,
    _: u64,
) -> Reply {
    match frame.port.memory.reach_to_load::<SIZE>(frame.port.owner, address) {
        Reach::Private(value) => Reply::new(op, Some(value)),
        Reach::Shared(place) => load_shared::<B, SIZE>(frame, address, op, place),
        Reach::Unknown => load_slowly::<B, SIZE>(frame, address, op),
    }
}

#[inline(never)]
extern "sysv64" fn load_shared<B: Bus, const SIZE: usize>(
    frame: &mut Frame<B>,
    address: u64,
    op: u32,
    place: Shared<SIZE>,
) -> Reply {
    Reply::new(op, frame.port.load_shared(place, frame.origin(op), address, PLAIN))
}

#[inline(never)]
extern "sysv64" fn load_slowly<B: Bus, const SIZE: usize>(
    frame: &mut Frame<B>,
    address: u64,
    op: u32,
) -> Reply {
    Reply::new(op, frame.port.load_unshared::<SIZE>(frame.origin(op), address, PLAIN))
}

extern "sysv64" fn store<B: Bus, const SIZE: usize>(
    frame: &mut Frame<B>,
    address: u64,
    op: u32,
    value: u64,
) -> Reply {
    match frame.port.memory.reach_to_store::<SIZE>(frame.port.owner, address, value) {
        Reach::Private(()) => Reply::new(op, Some(0)),
        Reach::Shared(place) => store_shared::<B, SIZE>(frame, address, op, value, place),
        Reach::Unknown => store_slowly::<B, SIZE>(frame, address, op, value),
    }
}

#[inline(never)]
extern "sysv64" fn store_shared<B: Bus, const SIZE: usize>(
    frame: &mut Frame<B>,
    address: u64,
    op: u32,
    value: u64,
    place: Shared<SIZE>,
) -> Reply {
    Reply::new(op, frame.port.store_shared(place, frame.origin(op), address, PLAIN, value).then_some(0))
}

#[inline(never)]
extern "sysv64" fn store_slowly<B: Bus, const SIZE: usize>(
    frame: &mut Frame<B>,
    address: u64,
    op: u32,
    value: u64,
) -> Reply {
    Reply::new(op, frame.port.store_unshared::<SIZE>(frame.origin(op), address, PLAIN, value).then_some(0))
}

extern "sysv64" fn load_special<B: Bus, const SIZE: usize>(
    frame: &mut Frame<B>,
    address: u64,
    op: u32,
    _: u64,
    kind: AccessKind,
    order: Order,
) -> Reply {
    Reply::new(op, frame.port.load_special::<SIZE>(frame.origin(op), address, (kind, order)))
}

/// Its value is that of a conditional store which has succeeded.
extern "sysv64" fn store_special<B: Bus, const SIZE: usize>(
    frame: &mut Frame<B>,
    address: u64,
    op: u32,
    value: u64,
    kind: AccessKind,
    order: Order,
) -> Reply {
    Reply::new(
        op,
        frame.port.store_special::<SIZE>(frame.origin(op), address, (kind, order), value).then_some(1),
    )
}

extern "sysv64" fn help<B: Bus>(frame: &mut Frame<B>, _: u64, op: u32, _: u64) -> Reply {
    // SAFETY: these are the slots that `Native::run` was lent, and the code is waiting for this call.
    let slots = unsafe { &*frame.slots.cast::<[u64; SLOTS]>() };
    Reply::new(op, Some(frame.program.help(&frame.program.ops[op as usize], slots)))
}

extern "sysv64" fn fence<B: Bus>(frame: &mut Frame<B>, fence: Fence) {
    frame.port.bus.fence(fence);
}
