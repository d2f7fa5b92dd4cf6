//! Counts the calls that were watched, and the locks that had to be forgotten.
//!
//! The counts are in a file that every process of a cell maps, so they outlast an `exec` or a kill.

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU64};

use crate::evidence::{COUNTS_ENDING, Counts, Primitive};
use crate::system::{self, DlInfo};

/// A thread hands on this many calls one by one, and later ones in batches of this size.
const BATCH: u64 = 256;
const LONGEST_PATH: usize = 4096;

/// Serves until the file is mapped, and when there is none.
static OWN: Counts<AtomicU64> = Counts {
    calls: [const { AtomicU64::new(0) }; Primitive::ALL.len()],
    forgotten: AtomicU64::new(0),
    unwatched_heaps: AtomicU64::new(0),
};
static CURRENT: AtomicPtr<Counts<AtomicU64>> = AtomicPtr::new((&raw const OWN).cast_mut());

fn current() -> &'static Counts<AtomicU64> {
    // SAFETY: it points to `OWN` or to a mapping that stays.
    unsafe { &*CURRENT.load(Relaxed) }
}

pub fn share() -> Option<()> {
    let (place, mut path) = (DlInfo::own()?, [0; LONGEST_PATH]);
    let name = place.names()[0]?.to_bytes().iter().chain(COUNTS_ENDING.as_bytes());
    path.iter_mut().zip(name).for_each(|(to, from)| *to = *from);
    CURRENT.store(system::map_file(CStr::from_bytes_until_nul(&path).ok()?)?, Relaxed);
    let shared = current().calls.iter().chain([&current().forgotten]);
    for (shared, own) in shared.zip(OWN.calls.iter().chain([&OWN.forgotten])) {
        shared.fetch_add(own.load(Relaxed), Relaxed);
    }
    Some(())
}

#[cold]
pub fn forget() {
    current().forgotten.fetch_add(1, Relaxed);
}

#[allow(dead_code, reason = "only `check` needs it")]
pub fn leave_heap_unwatched() {
    current().unwatched_heaps.fetch_add(1, Relaxed);
}

pub fn add(primitive: Primitive, calls: u64) {
    current().calls[primitive as usize].fetch_add(calls, Relaxed);
}

/// One thread's calls.
pub struct Tally {
    made: [AtomicU64; Primitive::ALL.len()],
    handed_on: [AtomicU64; Primitive::ALL.len()],
}

impl Tally {
    /// Whether the next call can stay with the thread.
    #[inline(always)]
    pub fn is_within_batch(&self, primitive: Primitive) -> bool {
        let made = self.made[primitive as usize].load(Relaxed);
        !made.is_multiple_of(BATCH) && made > BATCH
    }

    #[inline(always)]
    pub fn count_within_batch(&self, primitive: Primitive) {
        self.made[primitive as usize].store(self.made[primitive as usize].load(Relaxed) + 1, Relaxed);
    }

    #[inline(always)]
    pub fn count(&self, primitive: Primitive) {
        let is_due = !self.is_within_batch(primitive);
        self.count_within_batch(primitive);
        if is_due {
            self.hand_on(primitive);
        }
    }

    #[cold]
    fn hand_on(&self, primitive: Primitive) {
        let made = self.made[primitive as usize].load(Relaxed);
        add(primitive, made.saturating_sub(self.handed_on[primitive as usize].fetch_max(made, Relaxed)));
    }

    pub fn hand_on_all(&self) {
        Primitive::ALL.iter().for_each(|&primitive| self.hand_on(primitive));
    }

    pub fn clear(&self) {
        self.made.iter().chain(&self.handed_on).for_each(|count| count.store(0, Relaxed));
    }
}
