//! Locks in memory that the program frees. C++ never destroys a `std::mutex`, so `free` is its only end.

use core::ffi::c_void;
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::lifetime::require_idle;
use super::notes::Budget;
use super::quarantine::{self, Reason};
use super::shadow::{self, GRANULE};
use crate::caller::{Caller, Intercepted, invoke};
use crate::evidence::Misuse;
use crate::functions::is_ready;
use crate::hash::slot_of;
use crate::interpose::Next;
use crate::object::Object;
use crate::thread_log::ThreadLog;
use crate::{counts, system};

/// A mutex fits in these, and to mark more would take too long.
const SAMPLED_SIZES: Range<usize> = 40..quarantine::MARKED_WHOLE + 1;
const LARGEST: usize = 256 << 20;
const BUDGET_BITS: u32 = 6;

/// How a block's size is found: by one of these, or by the function at this address.
static SIZES: AtomicUsize = AtomicUsize::new(UNKNOWN);
const UNKNOWN: usize = 0;
/// glibc's `malloc_usable_size` can crash on a damaged block of which `free` would complain.
const GLIBC_HEADER: usize = 1;

#[repr(align(64))]
struct Padded(Budget);

/// By thread pointer, since a thread frees memory after its log has gone.
static BUDGETS: [Padded; 1 << BUDGET_BITS] = [const { Padded(Budget::new()) }; 1 << BUDGET_BITS];

intercept! {
    -> usize;
    free: FREE => on_free;
    realloc: REALLOC => on_realloc;
}

pub fn start() {
    REPLACED.iter().for_each(|next| _ = next.address());
}

/// A sanitizer has a quarantine of its own, which must see each `free` at once.
pub fn watch() {
    let beside_free = |name| {
        Next::new(name).look_up().filter(|&found| system::are_neighbours([Some(found), FREE.look_up()]))
    };
    let is_sanitized = beside_free(c"__sanitizer_get_allocated_size").is_some();
    let sizes = match beside_free(c"gnu_get_libc_version") {
        _ if is_sanitized || beside_free(c"realloc").is_none() => UNKNOWN,
        Some(_) => GLIBC_HEADER,
        None => beside_free(c"malloc_usable_size").map_or(UNKNOWN, |function| function as usize),
    };
    // An allocator's own `operator delete` does not call `free`.
    if sizes == UNKNOWN || beside_free(c"_ZdlPv").is_some() {
        counts::leave_heap_unwatched();
    }
    SIZES.store(sizes, Relaxed);
}

#[derive(Clone, Copy)]
pub struct Block {
    pub start: usize,
    pub size: usize,
}

impl Block {
    #[inline(always)]
    fn at(start: usize) -> Option<Self> {
        if start == 0 || !start.is_multiple_of(GRANULE) {
            return None;
        }
        // SAFETY: the program has said that this is a block, and the allocator is about to do the same.
        let size = unsafe {
            match SIZES.load(Relaxed) {
                UNKNOWN => return None,
                GLIBC_HEADER => {
                    let header = *((start - 8) as *const usize);
                    let overhead = if header & 2 == 0 { 8 } else { 16 };
                    (header & !7).checked_sub(overhead).filter(|_| header & 8 == 0)?
                }
                function => {
                    core::mem::transmute::<usize, extern "C" fn(*mut c_void) -> usize>(function)(start as _)
                }
            }
        };
        (GRANULE..=LARGEST).contains(&size).then_some(Self { start, size })
    }

    /// Those that lie wholly inside it.
    #[inline(always)]
    pub fn granules(self) -> Range<usize> {
        self.start..self.start + self.size / GRANULE * GRANULE
    }

    pub fn really_free(self) {
        shadow::clear(self.granules());
        invoke(&FREE, [self.start, 0, 0, 0]);
    }
}

#[inline(always)]
fn affords_deep_copy() -> bool {
    BUDGETS[slot_of(system::thread_pointer(), BUDGET_BITS)].0.affords_deep_copy(false)
}

/// A block may also hold a lock that has not been used yet, so some are kept on the chance.
#[inline(always)]
fn on_free(call: Intercepted) -> usize {
    // What `dlsym` frees while it looks for the real `free` is left.
    if !is_ready() {
        return 0;
    }
    match Block::at(call.arguments[0]) {
        Some(block) if !shadow::is_blank(block.granules()) => free_with_objects(block, call.caller),
        Some(block) if SAMPLED_SIZES.contains(&block.size) && affords_deep_copy() => {
            quarantine::admit(block, Reason::Chance, call.caller, true)
        }
        _ => return invoke(call.next, call.arguments),
    }
    0
}

#[inline(never)]
fn free_with_objects(block: Block, caller: Caller) {
    // The allocator gets both halves of a double free, to say so itself.
    if shadow::is_freed(block.start) {
        quarantine::release(block.start);
        invoke(&FREE, [block.start, 0, 0, 0]);
        return;
    }
    let me = ThreadLog::existing();
    shadow::for_each_object(block.granules(), |object| {
        if fits(object, block) {
            require_idle(object, me, [Misuse::FreeHeld, Misuse::FreeAwaited]);
        }
    });
    quarantine::admit(block, Reason::Objects, caller, affords_deep_copy());
}

/// One that does not fit is left over from an earlier use of the memory.
fn fits(object: Object, block: Block) -> bool {
    const LEAST_SIZES: [usize; 6] = [40, 48, 56, 4, 32, 32];
    object.address + LEAST_SIZES[object.primitive as usize] <= block.start + block.size
}

/// A block with objects always moves when it grows, so that a use of the old place is seen. One that is
/// held meanwhile is let be: programs unlock the copy, and it works.
fn on_realloc(call: Intercepted) -> usize {
    is_ready();
    let [start, size, ..] = call.arguments;
    match Block::at(start).filter(|block| !shadow::is_blank(block.granules())) {
        Some(_) if shadow::is_freed(start) => quarantine::release(start),
        Some(block) if size > block.size => {
            let moved = invoke(&REALLOC, [0, size, 0, 0]);
            if moved != 0 {
                // SAFETY: they are two live blocks, and the new one is the larger.
                unsafe { core::ptr::copy_nonoverlapping(start as *const u8, moved as *mut u8, block.size) };
                quarantine::admit(block, Reason::Objects, call.caller, affords_deep_copy());
            }
            return moved;
        }
        _ => {}
    }
    invoke(call.next, call.arguments)
}
