//! The worker's bookkeeping for one object. A handle is the address of a slot.

use core::cell::Cell;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicU16, AtomicU32, AtomicUsize, Ordering::*};

use crate::aim::Plan;
use crate::sys::{self, MICROSECOND};
use crate::watch::Watch;
use crate::world::{Function, Object, Primitive, Storage};

/// Canary bytes on each side of an object.
pub const MARGIN: usize = 64;

/// The values of `Slot::life`.
pub mod life {
    pub const LIVE: u64 = 0;
    /// Destroy has returned, and the memory is being overwritten or taken away.
    pub const RETIRING: u64 = 1;
    pub const RETIRED: u64 = 2;
}

/// The creator fills in the cells before it shares the handle. After that only whoever retires or ends
/// the object changes `memory`, and `trap` and `straddled` change under `lock`.
///
/// Moving cache lines between threads is most of a round's cost. So what a releasing thread reads, what
/// it writes, and what it has no need of each have a line.
#[repr(C, align(128))]
pub struct Slot {
    address: AtomicUsize,
    pub plan: Cell<Plan>,
    /// Where its calls are counted, if not in `own_calls`.
    lent_calls: Option<&'static ReleasingCalls>,
    own_calls: OwnLine<ReleasingCalls>,
    pub life: Watch,
    pub gate: Watch,
    /// The role that last approached the object, or else made it.
    pub rival: AtomicU32,
    pub in_use: AtomicBool,
    locked: AtomicBool,
    pub straddled: Cell<bool>,
    pub memory: Cell<Memory>,
    pub origin: Cell<Option<Origin>>,
    /// This slot's own two pages, once it has needed them.
    pub pages: Cell<usize>,
    pub trap: Cell<Option<Trap>>,
    /// The role that trapped last.
    pub trapped_role: Cell<u32>,
}

#[repr(align(64))]
struct OwnLine<T>(T);

/// Written by the releasing threads.
pub struct ReleasingCalls {
    pub entered: AtomicU32,
    pub left: Watch,
    /// The function of the last one to enter.
    pub function: Cell<Option<Function>>,
}

impl ReleasingCalls {
    pub const fn new() -> Self {
        Self { entered: AtomicU32::new(0), left: Watch::new(), function: Cell::new(None) }
    }
}

/// Where an object is, and what should be around it.
#[derive(Clone, Copy)]
pub struct Memory {
    pub primitive: Primitive,
    pub storage: Storage,
    pub size: usize,
    /// A power of two.
    pub alignment: usize,
    /// The bytes of the block after the second margin.
    pub padding: usize,
    pub canary: u16,
    pub sentinel: u16,
    /// The heap block to free at the end.
    pub block: usize,
    /// The allocator kept the object's block, so its contents are no longer ours to judge.
    pub lost: bool,
}

/// All that decides the place and the patterns of an object on the stack, while nothing is aimed at it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Origin {
    pub batch: u64,
    pub frame: usize,
    pub primitive: Primitive,
}

/// A late access that a guard page caught.
#[derive(Clone, Copy)]
pub struct Trap {
    pub function: Function,
    pub instruction: u64,
    pub address: usize,
    pub wrote: bool,
}

impl Slot {
    pub const fn new(lent_calls: Option<&'static ReleasingCalls>) -> Self {
        Self {
            address: AtomicUsize::new(0),
            plan: Cell::new(Plan::NONE),
            lent_calls,
            own_calls: OwnLine(ReleasingCalls::new()),
            life: Watch::new(),
            gate: Watch::new(),
            rival: AtomicU32::new(0),
            in_use: AtomicBool::new(false),
            locked: AtomicBool::new(false),
            straddled: Cell::new(false),
            memory: Cell::new(Memory {
                primitive: Primitive::Plain,
                storage: Storage::Stack,
                size: 0,
                alignment: 1,
                padding: 0,
                canary: 0,
                sentinel: 0,
                block: 0,
                lost: false,
            }),
            origin: Cell::new(None),
            pages: Cell::new(0),
            trap: Cell::new(None),
            trapped_role: Cell::new(0),
        }
    }

    /// Makes an unused slot describe another place.
    pub fn place(&self, address: usize, memory: Memory, plan: Plan) {
        // Left unwritten, this line stays in the other thread's cache from round to round.
        if (self.address(), self.plan.get()) != (address, plan) {
            self.address.store(address, Relaxed);
            self.plan.set(plan);
        }
        self.memory.set(memory);
    }

    /// Begins an object's life.
    #[inline(always)]
    pub fn reset(&self, creator: u32) {
        self.calls().function.set(None);
        self.trap.set(None);
        self.calls().entered.store(0, Relaxed);
        self.rival.store(creator, Relaxed);
        [&self.calls().left, &self.life, &self.gate].iter().for_each(|watch| watch.value.store(0, Relaxed));
    }

    pub fn of(object: Object) -> &'static Self {
        // SAFETY: workloads get handles only from `handle`, and slots are never freed.
        unsafe { &*(object.0 as *const Self) }
    }

    pub fn handle(&self) -> Object {
        Object(core::ptr::from_ref(self) as u64)
    }

    pub fn calls(&self) -> &ReleasingCalls {
        self.lent_calls.unwrap_or(&self.own_calls.0)
    }

    pub fn address(&self) -> usize {
        self.address.load(Relaxed)
    }

    pub fn object(&self) -> Range<usize> {
        let address = self.address();
        address..address + self.memory.get().size
    }

    /// The object and its margins.
    pub fn area(&self) -> Range<usize> {
        Self::area_around(&self.object())
    }

    pub fn area_around(object: &Range<usize>) -> Range<usize> {
        object.start - MARGIN..object.start + (object.end - object.start).next_multiple_of(8) + MARGIN
    }

    pub fn is_live(&self) -> bool {
        self.life.load() == life::LIVE
    }

    pub fn has_releasing_call_inside(&self) -> bool {
        self.calls().left.load() != self.calls().entered.load(SeqCst).into()
    }

    pub fn lane(&self, offset: u32) -> &AtomicU16 {
        assert!(offset.is_multiple_of(2) && (offset as usize) < self.memory.get().size);
        // SAFETY: the lane is aligned and inside the object, which workloads peek at only while it lives.
        unsafe { AtomicU16::from_ptr((self.address() + offset as usize) as *mut u16) }
    }

    /// Runs `action` while nobody else changes the protection of the object's memory.
    pub fn with_lock<R>(&self, action: impl FnOnce() -> R) -> R {
        for attempt in 0_u32.. {
            match self.locked.swap(true, Acquire) {
                false => break,
                true if attempt < 1000 => core::hint::spin_loop(),
                true => sys::nap(10 * MICROSECOND),
            }
        }
        let result = action();
        self.locked.store(false, Release);
        result
    }
}
