//! What each call means for the order of locks.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use super::graph::{self, Claim};
use super::{handshakes, identity};
use crate::evidence::Primitive;
use crate::functions::{Patience, Standard, Use, Wake, has_acquired};
use crate::hash::slot_of;
use crate::held::{Access, Flag};
use crate::object::{Object, is_private_barrier};
use crate::thread_log::{self, ThreadLog};

const BARRIER_BITS: u32 = 8;

/// The barrier that was last initialised among those that share this place.
struct Barrier {
    address: AtomicUsize,
    size: AtomicU64,
    arrivals: AtomicU64,
}

// SAFETY: all zeroes is no barrier.
static BARRIERS: [Barrier; 1 << BARRIER_BITS] = unsafe { core::mem::zeroed() };

/// `None`, and nothing done, unless the thread holds no other lock.
#[inline(always)]
pub fn lock_quickly(Use { object, log, call }: Use, access: Access) -> Option<c_int> {
    if !log.held.is_empty() || object.address == 0 {
        return None;
    }
    log.notes.identities[0].store(identity::of(object), Relaxed);
    log.tally.count_within_batch(object.primitive);
    let result = call.pass_on();
    if has_acquired(result) {
        log.held.add_at(0, object, access);
    }
    Some(result)
}

#[inline(always)]
pub fn unlock_quickly(Use { object, log, call }: Use) -> Option<c_int> {
    let position = if log.held.is_only(object) { 0 } else { log.held.position(object)? };
    handshakes::release(log, position, object.address);
    log.held.release_at(position);
    log.tally.count_within_batch(object.primitive);
    Some(call.pass_on())
}

/// A try or a timed lock gives up, so it closes no cycle. What it has taken is held like any other lock.
#[inline(always)]
pub fn lock(it: Use, access: Access, patience: Patience) -> c_int {
    let Use { object, log, call } = it;
    let identity = identity::of(object);
    if !prune(log, object, identity) && patience == Patience::Endless {
        graph::add(log, Claim { lock: object, identity, access }, call.caller);
    }
    let result = call.pass_on();
    if has_acquired(result)
        && let Some(position) = log.held.add_again(object, access)
    {
        log.notes.identities[position].store(identity, Relaxed);
    }
    result
}

/// Drops what the thread no longer holds. Returns whether it does hold `object`.
#[inline(always)]
fn prune(log: &ThreadLog, object: Object, identity: u64) -> bool {
    let mut is_listed = false;
    for position in log.held.positions() {
        let is_here = log.held[position].object().address == object.address;
        let is_replaced = is_here && log.notes.identities[position].load(Relaxed) != identity;
        // Only a lock with a serial number of its own keeps it for sure.
        if log.held[position].is(Flag::Lent) || is_replaced && !object.is_robust() {
            log.held.remove_at(position);
        } else {
            is_listed |= is_here;
        }
    }
    is_listed
}

#[inline(always)]
pub fn unlock(it: Use, _: Standard) -> c_int {
    if let Some(position) = it.log.held.position(it.object) {
        handshakes::release(it.log, position, it.object.address);
    }
    if !it.log.held.release(it.object) {
        release_for_another(it.object);
    }
    it.call.pass_on()
}

/// That is `check`'s business. Here it must not leave the holder with the lock for ever.
#[cold]
fn release_for_another(object: Object) {
    if !object.knows_its_owner() && !object.is_robust() {
        thread_log::listing(object)
            .take(1)
            .for_each(|(log, position)| log.held[position].set(Flag::Lent, true));
    }
}

pub fn init(Use { object, log, call }: Use) -> c_int {
    let result = call.pass_on();
    log.held.remove(object);
    match object.primitive {
        _ if result != 0 => {}
        Primitive::Mutex | Primitive::Rwlock | Primitive::Spin => identity::renew(object),
        Primitive::Barrier => {
            let barrier = &BARRIERS[slot_of(object.address, BARRIER_BITS)];
            let is_private = is_private_barrier(call.arguments[1]);
            barrier.address.store(if is_private { object.address } else { 0 }, Relaxed);
            barrier.size.store((call.arguments[2] as u32).into(), Relaxed);
            barrier.arrivals.store(0, Relaxed);
        }
        Primitive::Cond | Primitive::Sem => {}
    }
    result
}

pub fn destroy(it: Use, _: Standard) -> c_int {
    it.log.held.remove(it.object);
    it.call.pass_on()
}

pub fn read(it: Use) -> c_int {
    it.call.pass_on()
}

/// The wait takes its mutex again, with no deadline, while the thread holds its other locks.
pub fn cond_wait(Use { object, log, call }: Use, _deadline: usize, _: Standard) -> c_int {
    let lock = Object { primitive: Primitive::Mutex, address: call.arguments[1] };
    let identity = identity::of(lock);
    if prune(log, lock, identity) {
        graph::add(log, Claim { lock, identity, access: Access::Exclusive }, call.caller);
    }
    follow_on_success(object, log, call.pass_on())
}

pub fn sem_wait(Use { object, log, call }: Use, _deadline: Option<usize>) -> c_int {
    follow_on_success(object, log, call.pass_on())
}

fn follow_on_success(object: Object, log: &ThreadLog, result: c_int) -> c_int {
    if result == 0 {
        log.notes.time.follow(object.address);
    }
    result
}

pub fn wake(object: Object, log: Option<&ThreadLog>, _: Wake) {
    let Some(log) = log else { return };
    log.notes.time.publish(object.address);
    if object.primitive == Primitive::Cond {
        handshakes::signal(log);
    }
}

/// Odd and even rounds are kept apart, or a thread that is slow to leave one would follow the arrivals of
/// the next. A barrier whose rounds are unknown stands for both.
pub fn barrier_wait(Use { object, log, call }: Use) -> c_int {
    let barrier = &BARRIERS[slot_of(object.address, BARRIER_BITS)];
    let round = (barrier.address.load(Relaxed) == object.address)
        .then(|| barrier.arrivals.fetch_add(1, Relaxed).checked_div(barrier.size.load(Relaxed)))
        .flatten();
    let parities = (0..2).filter(|&parity| round.is_none_or(|round| round % 2 == parity));
    let keys = parities.map(|parity| object.address + 4 * parity as usize);
    keys.clone().for_each(|key| log.notes.time.publish(key));
    let result = call.pass_on();
    keys.for_each(|key| log.notes.time.follow(key));
    result
}
