//! Each thread's recent calls, for the earlier stack of a report.
//!
//! Others read them just before they abort, when a torn `Call` can at worst spoil a backtrace.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::waiters::Wait;
use crate::caller::Caller;
use crate::evidence::{Action, Call, STACK_BYTES};
use crate::functions::Use;
use crate::hash::slot_of;
use crate::held::MOST_HELD;
use crate::object::Object;
use crate::stack_copy::{SHALLOW_BYTES, allows_shallow_copy, copy_stack};
use crate::thread_log::{self, ThreadLog};

const UNLOCK_BITS: u32 = 4;
const DESTROY_BITS: u32 = 6;

/// A deep copy of a stack is paid off by this many shallow ones, not counting those that are taken quickly.
const DEEP_PRICE: u32 = 128;
/// A thread may owe for this many deep copies. The second half is kept for calls from a new place.
const CREDIT: u32 = 2048 * DEEP_PRICE;

/// Keeps a hot loop from copying much of its stack.
pub struct Budget(AtomicU32);

impl Budget {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    pub fn refill(&self) {
        self.0.store(0, Relaxed);
    }

    #[inline(always)]
    pub fn affords_deep_copy(&self, is_new_place: bool) -> bool {
        let (debt, is_spent) = (self.0.load(Relaxed), self.is_spent(|| is_new_place));
        self.0.store(if is_spent { debt.saturating_sub(1) } else { debt + DEEP_PRICE }, Relaxed);
        !is_spent
    }

    #[inline(always)]
    fn is_spent(&self, is_new_place: impl Fn() -> bool) -> bool {
        let debt = self.0.load(Relaxed);
        debt >= CREDIT / 2 && (!is_new_place() || debt >= CREDIT)
    }
}

/// Only one thread at a time writes it.
pub struct Note(UnsafeCell<Call>);

// SAFETY: any bytes are a valid `Call`.
unsafe impl Sync for Note {}

impl Note {
    #[inline(always)]
    pub fn write(&self, address: usize, action: Action, thread: i32, caller: Caller, is_deep: bool) {
        // SAFETY: no other thread is writing it.
        let call = unsafe { &mut *self.0.get() };
        let Caller { sp, fp, pc } = caller;
        (call.object, call.pc, call.sp, call.fp) = (address as u64, pc as u64, sp as u64, fp as u64);
        (call.thread, call.action) = (thread, action as u16);
        call.length = match is_deep {
            true => copy_stack(sp, &mut call.stack[..STACK_BYTES]),
            false => copy_stack(sp, &mut call.stack[..SHALLOW_BYTES]),
        } as u64;
    }

    #[inline(always)]
    fn is_elsewhere(&self, caller: Caller) -> bool {
        // SAFETY: no other thread is writing it.
        unsafe { (*self.0.get()).pc != caller.pc as u64 }
    }

    #[inline(always)]
    pub fn take(&self, Use { object, log, call }: Use, action: Action) {
        let is_deep = log.notes.budget.affords_deep_copy(self.is_elsewhere(call.caller));
        self.write(object.address, action, log.thread(), call.caller, is_deep);
    }

    /// As `take`, and counts the call. `None`, and nothing done, unless a shallow copy will do.
    #[inline(always)]
    pub fn take_quickly(&self, Use { object, log, call }: Use, action: Action) -> Option<()> {
        let is_shallow = allows_shallow_copy(call.caller.sp)
            && log.notes.budget.is_spent(|| self.is_elsewhere(call.caller));
        if !is_shallow {
            return None;
        }
        log.tally.count_within_batch(object.primitive);
        self.write(object.address, action, log.thread(), call.caller, false);
        Some(())
    }

    pub fn read(&self) -> Call {
        // SAFETY: any bytes are a valid `Call`.
        unsafe { self.0.get().read() }
    }

    pub fn thread(&self) -> i32 {
        // SAFETY: any bytes are a valid number.
        unsafe { (&raw const (*self.0.get()).thread).read_volatile() }
    }

    fn about(&self, object: Object) -> Option<Call> {
        Some(self.read()).filter(|call| call.object == object.address as u64)
    }
}

#[repr(C)]
pub struct Notes {
    pub budget: Budget,
    pub wait: Wait,
    pub fork: Note,
    unlocks: [Note; 1 << UNLOCK_BITS],
    /// By their positions in the thread's list.
    pub locks: [Note; MOST_HELD],
    destroys: [Note; 1 << DESTROY_BITS],
}

impl Notes {
    #[inline(always)]
    pub fn unlock(&self, object: Object) -> &Note {
        &self.unlocks[slot_of(object.address, UNLOCK_BITS)]
    }

    pub fn destroy(&self, object: Object) -> &Note {
        &self.destroys[slot_of(object.address, DESTROY_BITS)]
    }
}

/// A call on `object` that some thread still has in its notes, by preference this one.
#[cold]
pub fn recall(object: Object, note: fn(&Notes, Object) -> &Note) -> Option<Call> {
    ThreadLog::existing()
        .into_iter()
        .chain(thread_log::all())
        .find_map(|log| note(&log.notes, object).about(object))
}
