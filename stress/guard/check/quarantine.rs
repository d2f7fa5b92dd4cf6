//! Freed blocks that are kept from reuse for a while. Nothing legal can touch one, whatever it holds.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::heap::Block;
use super::notes::Note;
use super::shadow::{self, GRANULE};
use crate::caller::Caller;
use crate::evidence::{Action, Call};
use crate::system;
use crate::thread_log::ThreadLog;

/// Of a larger block only the known objects are marked.
pub const MARKED_WHOLE: usize = 4096;
/// Older blocks go when a queue has more than this, so only one huge block ever stays.
const MOST_BYTES: usize = 16 << 20;

/// A place's `start` while a thread is changing it.
const BUSY: usize = 1;

/// Why a block is kept. Each has its own queue, so that the one kind does not push out the other.
#[derive(Clone, Copy)]
pub enum Reason {
    Objects,
    Chance,
}

struct Entry {
    /// 0 if it is vacant.
    start: AtomicUsize,
    size: AtomicUsize,
    free: Note,
}

struct Queue<Places: ?Sized = [Entry]> {
    admitted: AtomicUsize,
    /// How many of those have been turned out early, or by later ones.
    retired: AtomicUsize,
    bytes: AtomicUsize,
    places: Places,
}

// SAFETY: all zeroes is an empty queue.
static WITH_OBJECTS: Queue<[Entry; 1024]> = unsafe { core::mem::zeroed() };
// SAFETY: as above.
static BY_CHANCE: Queue<[Entry; 256]> = unsafe { core::mem::zeroed() };
static QUEUES: [&Queue; 2] = [&WITH_OBJECTS, &BY_CHANCE];

impl Queue {
    /// Frees what is at `place`, and leaves it `BUSY`. False if another thread has it.
    fn seize(&self, place: &Entry) -> bool {
        let start = place.start.swap(BUSY, Acquire);
        if start > BUSY {
            let size = place.size.load(Relaxed);
            self.bytes.fetch_sub(size, Relaxed);
            Block { start, size }.really_free();
        }
        start != BUSY
    }

    fn vacate(&self, place: &Entry) {
        if self.seize(place) {
            place.start.store(0, Release);
        }
    }

    fn place(&self, number: usize) -> &Entry {
        &self.places[number % self.places.len()]
    }
}

#[inline(never)]
pub fn admit(block: Block, reason: Reason, caller: Caller, is_deep: bool) {
    let queue = QUEUES[reason as usize];
    let number = queue.admitted.fetch_add(1, Relaxed);
    let place = queue.place(number);
    if !queue.seize(place) {
        return block.really_free();
    }
    let thread = ThreadLog::existing().map_or_else(system::thread_id, ThreadLog::thread);
    place.free.write(block.start, Action::Freed, thread, caller, is_deep);
    place.size.store(block.size, Relaxed);
    queue.bytes.fetch_add(block.size, Relaxed);
    if block.size <= MARKED_WHOLE {
        shadow::mark_all_freed(block.granules());
    } else {
        shadow::mark_all_freed(block.start..block.start + GRANULE);
        shadow::mark_objects_freed(block.granules());
    }
    place.start.store(block.start, Release);

    if queue.bytes.load(Relaxed) > MOST_BYTES {
        let oldest = queue.retired.load(Relaxed).max((number + 1).saturating_sub(queue.places.len()));
        for older in (oldest..number).take_while(|_| queue.bytes.load(Relaxed) > MOST_BYTES) {
            queue.vacate(queue.place(older));
            queue.retired.store(older + 1, Relaxed);
        }
    }
}

fn holding(address: usize) -> Option<(&'static Queue, &'static Entry)> {
    let mut places = QUEUES.iter().flat_map(|&queue| queue.places.iter().map(move |place| (queue, place)));
    places.find(|(_, place)| {
        let start = place.start.load(Acquire);
        start > BUSY && address.wrapping_sub(start) < place.size.load(Relaxed)
    })
}

/// Hands the block with this address to the allocator at once.
#[cold]
pub fn release(address: usize) {
    holding(address).into_iter().for_each(|(queue, place)| queue.vacate(place));
}

/// The call that freed `address`. Its thread may be about to put the block in its place.
pub fn free_of(address: usize) -> Option<Call> {
    let find = |attempt: u64| {
        system::sleep(1000 * attempt);
        holding(address)
    };
    (0..20).find_map(find).map(|(_, place)| place.free.read())
}
