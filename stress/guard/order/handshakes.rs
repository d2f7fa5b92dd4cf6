//! The order that a lock gives when it carries a message, and that a once control gives.
//!
//! A thread that finds its condition already true makes no wait, and only the mutex shows that it has heard. A
//! creator may also keep its child back by holding a lock. Either order counts from the hearer's unlock on,
//! since a cycle through that very lock is still one.

use core::ffi::c_int;
use core::ptr::{self, null_mut};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use crate::caller::Intercepted;
use crate::evidence::Primitive;
use crate::functions::c11;
use crate::hash::slot_of;
use crate::held::Flag;
use crate::thread_log::ThreadLog;

const BITS: u32 = 14;

/// Whether a mutex with this hash has gone with a signal.
static SIGNALLED: [AtomicBool; 1 << BITS] = [const { AtomicBool::new(false) }; 1 << BITS];

intercept! {
    pthread_once: ONCE => once;
    call_once: CALL_ONCE => c11(once);
}

/// Each address is 0 if there is none.
pub struct Handshakes {
    last_released: AtomicUsize,
    /// The control of the once routine that the thread may be in.
    once: AtomicUsize,
    /// The outermost lock that its creator held for itself when it created the thread.
    creators_lock: AtomicUsize,
    creator: AtomicPtr<ThreadLog>,
}

/// A lock that keeps others out on a thread's behalf. All zeroes is none.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct CreatorsLock {
    pub address: usize,
    pub holder: i32,
}

pub fn begin(log: &ThreadLog, creator: Option<&'static ThreadLog>) {
    let held = creator.and_then(|creator| {
        let mut holdings = creator.held.positions().map(|position| &creator.held[position]);
        holdings.find(|holding| !holding.is(Flag::Shared))
    });
    held.into_iter().for_each(|holding| holding.set(Flag::OverCreation, true));
    let own = &log.notes.handshakes;
    own.creators_lock.store(held.map_or(0, |holding| holding.object().address), Relaxed);
    own.creator.store(creator.map_or(null_mut(), |creator| ptr::from_ref(creator).cast_mut()), Relaxed);
    own.once.store(0, Relaxed);
    own.last_released.store(0, Relaxed);
}

/// The one that the thread's creator has held ever since. The creator may well be waiting to join it.
#[inline(always)]
pub fn creators_lock(log: &ThreadLog) -> CreatorsLock {
    let own = &log.notes.handshakes;
    let address = own.creators_lock.load(Relaxed);
    // SAFETY: it is null or a log, and logs are never freed.
    let creator = unsafe { own.creator.load(Relaxed).as_ref() }.filter(|_| address != 0);
    let has_it = |creator: &&ThreadLog| {
        let mut holdings = creator.held.positions().map(|position| &creator.held[position]);
        holdings.any(|holding| holding.is(Flag::OverCreation) && holding.object().address == address)
    };
    creator
        .filter(has_it)
        .map_or_else(CreatorsLock::default, |it| CreatorsLock { address, holder: it.thread() })
}

/// The condition's mutex is among those that the thread holds, or else is the last that it released.
pub fn signal(log: &ThreadLog) {
    let held = log.held.positions().map(|position| log.held[position].object());
    let mutexes = held.filter(|lock| lock.primitive == Primitive::Mutex).map(|lock| lock.address);
    let released = Some(log.notes.handshakes.last_released.load(Relaxed)).filter(|lock| *lock != 0);
    for mutex in mutexes.chain(released) {
        let is_signalled = &SIGNALLED[slot_of(mutex, BITS)];
        if !is_signalled.load(Relaxed) {
            is_signalled.store(true, Relaxed);
        }
        log.notes.time.publish(mutex);
    }
}

/// Before the unlock of what the thread lists at `position`.
#[inline(always)]
pub fn release(log: &ThreadLog, position: usize, lock: usize) {
    let own = &log.notes.handshakes;
    own.last_released.store(lock, Relaxed);
    let has_heard = SIGNALLED[slot_of(lock, BITS)].load(Relaxed) || own.creators_lock.load(Relaxed) == lock;
    let tells = log.held[position].is(Flag::OverCreation);
    if has_heard || tells {
        exchange(log, lock, has_heard, tells);
    }
}

#[cold]
#[inline(never)]
fn exchange(log: &ThreadLog, lock: usize, has_heard: bool, tells: bool) {
    if has_heard {
        log.notes.time.follow(lock);
    }
    if tells {
        log.notes.time.publish(lock);
    }
}

/// An allocator may call it while the guard is starting, so it starts nothing.
fn once(call: Intercepted) -> c_int {
    let Some(log) = crate::functions::has_started().then(ThreadLog::mine).flatten() else {
        return call.pass_on();
    };
    let (inside, control) = (&log.notes.handshakes.once, call.arguments[0]);
    let outer = inside.load(Relaxed);
    inside.store(control, Relaxed);
    let result = call.pass_on();
    inside.store(outer, Relaxed);
    log.notes.time.follow(control);
    after_dependency(log);
    result
}

/// Other callers may return as soon as the routine has, so each of its dependencies is published at once.
pub fn after_dependency(log: &ThreadLog) {
    match log.notes.handshakes.once.load(Relaxed) {
        0 => {}
        control => log.notes.time.publish(control),
    }
}
