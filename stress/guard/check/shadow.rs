//! One byte for each 16 of the program's memory: which object was last used there, or that it is freed.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};

use crate::evidence::Primitive;
use crate::hash::slot_of;
use crate::object::Object;
use crate::{counts, system};

/// No two blocks of an allocator share so many aligned bytes.
pub const GRANULE: usize = 16;
const REGION_BITS: u32 = 22;
const REGION: usize = 1 << REGION_BITS;
/// These cover 2 GiB, with at most 128 MiB.
const MOST_REGIONS: usize = 512;
const TABLE_BITS: u32 = 11;

/// The low three bits are one more than the `Primitive`, and the next two its offset in words of four.
const PRIVATE: u8 = 0x20;
const FREED: u8 = 0x80;

/// The spare word lets a read of eight bytes start at the last.
type Bytes = [AtomicU8; REGION / GRANULE + 8];

struct Region {
    /// Its last address; 0 if the entry is vacant.
    end: AtomicUsize,
    bytes: AtomicPtr<Bytes>,
}

// SAFETY: all zeroes is a vacant entry.
static REGIONS: [Region; 1 << TABLE_BITS] = unsafe { core::mem::zeroed() };
static REGION_COUNT: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
fn end_of_region(address: usize) -> usize {
    address | (REGION - 1)
}

/// Where the search for an address's entry begins.
#[inline(always)]
fn home(address: usize) -> usize {
    slot_of(address >> REGION_BITS, TABLE_BITS)
}

#[inline(always)]
fn bytes_at(slot: usize, address: usize) -> Option<&'static Bytes> {
    let region = &REGIONS[slot];
    if region.end.load(Relaxed) != end_of_region(address) {
        return None;
    }
    // SAFETY: it is null, or mapped for good.
    unsafe { region.bytes.load(Acquire).as_ref() }
}

/// The slot of the region that holds `address`, or else the vacant one where it belongs.
#[inline(always)]
fn slot(address: usize) -> usize {
    let mut slot = home(address);
    while ![end_of_region(address), 0].contains(&REGIONS[slot].end.load(Relaxed)) {
        slot = (slot + 1) % REGIONS.len();
    }
    slot
}

#[inline(always)]
fn find(address: usize) -> Option<&'static Bytes> {
    bytes_at(slot(address), address)
}

/// It never waits for another thread, so a signal handler may call it.
#[cold]
fn find_or_add(address: usize, most_regions: usize) -> Option<&'static Bytes> {
    let region = loop {
        let region = &REGIONS[slot(address)];
        if region.end.load(Relaxed) == end_of_region(address) {
            break region;
        }
        REGION_COUNT
            .fetch_update(Relaxed, Relaxed, |count| (count < most_regions).then_some(count + 1))
            .ok()?;
        let _ = region.end.compare_exchange(0, end_of_region(address), Relaxed, Relaxed);
    };
    if region.bytes.load(Acquire).is_null() {
        let _ = region.bytes.compare_exchange(core::ptr::null_mut(), system::allocate()?, Release, Relaxed);
    }
    find(address)
}

#[inline(always)]
fn index(address: usize) -> usize {
    address % REGION / GRANULE
}

#[inline(always)]
fn byte(address: usize) -> Option<&'static AtomicU8> {
    Some(&find(address)?[index(address)])
}

#[inline(always)]
fn code(object: Object) -> u8 {
    (object.primitive as u8 + 1) | ((object.address % GRANULE / 4) as u8) << 3
}

/// Whether one of its type has been entered in its granule. It may miss one.
#[inline(always)]
pub fn knows(object: Object) -> bool {
    let byte = bytes_at(home(object.address), object.address).map(|bytes| &bytes[index(object.address)]);
    byte.is_some_and(|byte| byte.load(Relaxed) & 7 == code(object) & 7)
}

/// Notes that an object is in use. False if its memory is freed.
#[inline(always)]
pub fn enter(object: Object) -> bool {
    byte(object.address).is_some_and(|byte| byte.load(Relaxed) & !PRIVATE == code(object))
        || enter_anew(object)
}

#[cold]
#[inline(never)]
fn enter_anew(object: Object) -> bool {
    let Some(bytes) = find_or_add(object.address, MOST_REGIONS) else {
        counts::forget();
        return true;
    };
    let byte = &bytes[index(object.address)];
    let is_allocated = byte.load(Acquire) != FREED;
    if is_allocated {
        byte.store(code(object), Relaxed);
    }
    is_allocated
}

pub fn set_private(object: Object, is_private: bool) {
    if let Some(byte) = byte(object.address) {
        byte.store(code(object) | if is_private { PRIVATE } else { 0 }, Relaxed);
    }
}

/// Whether it was initialised for this process alone.
pub fn is_private(object: Object) -> bool {
    byte(object.address).is_some_and(|byte| byte.load(Relaxed) == code(object) | PRIVATE)
}

pub fn is_freed(address: usize) -> bool {
    byte(address).is_some_and(|byte| byte.load(Relaxed) == FREED)
}

/// Here and below, a range is of whole granules.
#[inline(always)]
fn by_region(mut range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    core::iter::from_fn(move || {
        let end = (!range.is_empty()).then(|| range.end.min(end_of_region(range.start) + 1))?;
        Some(core::mem::replace(&mut range.start, end)..end)
    })
}

/// A number of leading bytes that are all 0. Few large blocks hold an object, so it takes long strides.
#[inline(always)]
fn blank_start(bytes: &[AtomicU8]) -> usize {
    const STRIDE: usize = 64;
    // SAFETY: a chunk has that many bytes, and a legal program changes none of a block that is being freed.
    let read = |chunk: &[AtomicU8]| unsafe { chunk.as_ptr().cast::<[u64; STRIDE / 8]>().read_unaligned() };
    let is_blank = |chunk: &&[AtomicU8]| read(chunk).iter().fold(0, |all, word| all | word) == 0;
    bytes.chunks_exact(STRIDE).take_while(is_blank).count() * STRIDE
}

/// Visits each byte that is not 0, with its address, until `visit` returns true.
#[inline(always)]
fn any(range: Range<usize>, mut visit: impl FnMut(usize, &AtomicU8) -> bool) -> bool {
    for part in by_region(range) {
        let Some(bytes) = find(part.start) else { continue };
        let blank = blank_start(&bytes[index(part.start)..][..part.len() / GRANULE]) * GRANULE;
        for at in (part.start + blank..part.end).step_by(8 * GRANULE) {
            let (eight, count) = (&bytes[index(at)..][..8], 8.min((part.end - at) / GRANULE));
            // SAFETY: there are eight. Those of another block may be changing, and are shifted out.
            let word = unsafe { eight.as_ptr().cast::<u64>().read_unaligned() } << (64 - 8 * count);
            let mut set = eight[..count].iter().enumerate().filter(|(_, byte)| byte.load(Relaxed) != 0);
            if word != 0 && set.any(|(offset, byte)| visit(at + offset * GRANULE, byte)) {
                return true;
            }
        }
    }
    false
}

#[inline(always)]
pub fn is_blank(range: Range<usize>) -> bool {
    !any(range, |_, _| true)
}

/// The memory of any of them may since have been put to another use.
pub fn for_each_object(range: Range<usize>, mut visit: impl FnMut(Object)) {
    any(range, |granule, byte| {
        let byte = byte.load(Relaxed);
        if let Some(primitive) = Primitive::from_number(u64::from(byte & 7).wrapping_sub(1)) {
            visit(Object { primitive, address: granule + usize::from(byte >> 3 & 3) * 4 });
        }
        false
    });
}

/// Half of the regions are kept for objects.
pub fn mark_all_freed(range: Range<usize>) {
    for part in by_region(range) {
        if let Some(bytes) = find(part.start).or_else(|| find_or_add(part.start, MOST_REGIONS / 2)) {
            bytes[index(part.start)..][..part.len() / GRANULE]
                .iter()
                .for_each(|byte| byte.store(FREED, Release));
        }
    }
}

pub fn mark_objects_freed(range: Range<usize>) {
    fill(range, FREED);
}

pub fn clear(range: Range<usize>) {
    fill(range, 0);
}

fn fill(range: Range<usize>, value: u8) {
    any(range, |_, byte| {
        byte.store(value, Release);
        false
    });
}
