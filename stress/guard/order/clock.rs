//! Vector clocks, which say whether one dependency must come before another.
//!
//! Creating, joining and waking order threads. Locks do so only in `handshakes`, as they could have been taken
//! in another order. Where something is merged to save room, more is ordered, which can only acquit.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use crate::counts;
use crate::evidence::LONGEST_CYCLE;
use crate::hash::slot_of;

const KEY_BITS: u32 = 11;
/// So many lanes fill a cache line.
const GROUP: usize = 16;

/// For each lane, the latest epoch that is known to be over. A lane belongs to one thread at a time, from
/// its first dependency on.
pub struct Clock([AtomicU32; LONGEST_CYCLE]);

/// How many lanes have ever been used.
static WIDTH: AtomicUsize = AtomicUsize::new(0);
/// Each lane's latest epoch, and whether its thread has ended.
static LATEST: Clock = Clock::new();
static IS_VACANT: [AtomicBool; LONGEST_CYCLE] = [const { AtomicBool::new(false) }; LONGEST_CYCLE];
/// A clock for each hash of the address of an object or a thread. Each group of lanes lies apart, so that
/// a program with few threads touches few pages.
// SAFETY: all zeroes is a valid number.
static PUBLISHED: [[[AtomicU32; GROUP]; 1 << KEY_BITS]; LONGEST_CYCLE / GROUP] =
    unsafe { core::mem::zeroed() };

/// Returns whether that changed it.
fn raise(epoch: &AtomicU32, to: u32) -> bool {
    epoch.load(Relaxed) < to && epoch.fetch_max(to, Relaxed) < to
}

impl Clock {
    const fn new() -> Self {
        Self([const { AtomicU32::new(0) }; LONGEST_CYCLE])
    }

    pub fn epochs(&self) -> impl ExactSizeIterator<Item = u32> {
        self.0.iter().take(WIDTH.load(Acquire)).map(|epoch| epoch.load(Relaxed))
    }

    /// Each of its epochs, and the published one of the same lane.
    fn beside_published(&self, key: usize) -> impl Iterator<Item = (&AtomicU32, &AtomicU32)> {
        let lanes = self.0.iter().take(WIDTH.load(Acquire)).enumerate();
        lanes.map(move |(lane, own)| (own, &PUBLISHED[lane / GROUP][slot_of(key, KEY_BITS)][lane % GROUP]))
    }
}

pub struct ThreadTime {
    /// One more than its lane; 0 while it has none.
    lane: AtomicUsize,
    /// Whether another thread may know its present epoch, so that its next dependency needs a new one.
    is_published: AtomicBool,
    /// Goes up whenever the clock changes.
    pub version: AtomicU32,
    pub clock: Clock,
}

impl ThreadTime {
    /// Starts after all that `creator` has done, or with none, after all that anybody has.
    pub fn begin(&self, creator: Option<&Self>) {
        creator.into_iter().for_each(|creator| creator.is_published.store(true, Relaxed));
        let epochs = creator.map_or(&LATEST, |creator| &creator.clock).epochs();
        self.clock.0.iter().zip(epochs).for_each(|(own, epoch)| own.store(epoch, Relaxed));
        self.changed();
    }

    pub fn end(&self) {
        if let Some(lane) = self.lane.swap(0, Relaxed).checked_sub(1) {
            IS_VACANT[lane].store(true, Release);
        }
    }

    fn changed(&self) {
        self.version.store(self.version.load(Relaxed).wrapping_add(1), Relaxed);
    }

    /// All that this thread has done comes before what follows a later `follow` of the same key.
    pub fn publish(&self, key: usize) {
        self.is_published.store(true, Relaxed);
        self.clock.beside_published(key).for_each(|(own, published)| _ = raise(published, own.load(Relaxed)));
    }

    pub fn follow(&self, key: usize) {
        if self
            .clock
            .beside_published(key)
            .filter(|(own, published)| raise(own, published.load(Relaxed)))
            .count()
            > 0
        {
            self.changed();
        }
    }

    /// The lane and epoch of a dependency that is made now, unless that would start a new epoch.
    #[inline(always)]
    pub fn present(&self) -> Option<(usize, u32)> {
        let lane = self.lane.load(Relaxed).checked_sub(1).filter(|_| !self.is_published.load(Relaxed))?;
        Some((lane, self.clock.0.get(lane)?.load(Relaxed)))
    }

    /// As `present`, but starts one. `None` if there is no lane. Only one thread at a time may call this.
    pub fn advance(&self) -> Option<(usize, u32)> {
        self.present().or_else(|| {
            let lane = self.lane.load(Relaxed).checked_sub(1).or_else(|| self.claim_lane())?;
            let epoch = LATEST.0[lane].load(Relaxed).checked_add(1)?;
            LATEST.0[lane].store(epoch, Relaxed);
            self.clock.0[lane].store(epoch, Relaxed);
            self.is_published.store(false, Relaxed);
            self.changed();
            Some((lane, epoch))
        })
    }

    /// Nothing is lost by taking over from a thread that is known to be over.
    fn claim_lane(&self) -> Option<usize> {
        let width = WIDTH.load(Relaxed);
        let vacant = || (0..width).filter(|&lane| IS_VACANT[lane].load(Acquire));
        let is_over = |&lane: &usize| self.clock.0[lane].load(Relaxed) == LATEST.0[lane].load(Relaxed);
        let lane = (vacant().find(is_over).or((width < LONGEST_CYCLE).then_some(width)))
            .or_else(|| vacant().next().inspect(|_| counts::forget()))?;
        IS_VACANT[lane].store(false, Relaxed);
        WIDTH.fetch_max(lane + 1, Release);
        self.lane.store(lane + 1, Relaxed);
        Some(lane)
    }
}
