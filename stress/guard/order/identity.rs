//! Tells a lock from earlier ones at the same address.
//!
//! A static initialiser makes a new lock without any call. So a lock gets a serial number, in a word that
//! the library does not use and every initialiser clears.

use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;

use crate::evidence::Primitive;
use crate::hash::slot_of;
use crate::interpose::is_glibc;
use crate::object::Object;

const BITS: u32 = 12;

static LAST_SERIAL: AtomicI32 = AtomicI32::new(0);
/// For locks with no spare word, which all need a call to initialise them. A collision only makes one lock
/// look like two.
static SERIALS: [AtomicI32; 1 << BITS] = [const { AtomicI32::new(0) }; 1 << BITS];

#[inline(always)]
fn serial_place(lock: Object) -> &'static AtomicI32 {
    match lock.primitive {
        Primitive::Mutex if !is_glibc() => lock.cell(4),
        Primitive::Mutex if !lock.is_robust() => lock.cell(6),
        Primitive::Rwlock => lock.cell(10),
        _ => &SERIALS[slot_of(lock.address, BITS)],
    }
}

#[inline(always)]
pub fn of(lock: Object) -> u64 {
    let place = serial_place(lock);
    let serial = match place.load(Relaxed) {
        0 => assign(place),
        serial => serial,
    };
    u64::from(serial as u32).wrapping_mul(0xbf58_476d_1ce4_e5b9).wrapping_add(lock.address as u64)
}

#[cold]
fn assign(place: &AtomicI32) -> i32 {
    let serial = LAST_SERIAL.fetch_add(1, Relaxed).wrapping_add(1) | i32::MIN;
    place.compare_exchange(0, serial, Relaxed, Relaxed).err().unwrap_or(serial)
}

/// For a lock that has just been initialised.
pub fn renew(lock: Object) {
    serial_place(lock).store(0, Relaxed);
}
