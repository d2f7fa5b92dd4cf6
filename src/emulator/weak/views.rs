//! Which recent stores each thread is sure to see.
//!
//! Guest memory always holds the last store to each byte in coherence order. The latest `WINDOW` stores, or at least
//! half as many, are also kept here with what they replaced. A *view* is a set of those. An access may *overtake* the
//! stores to its bytes that its thread's view lacks: a load then returns what they replaced, and a store lands
//! before them.

use std::ops::Range;

use crate::arch::MemoryModel;
use crate::emulator::cpu::{Access, AccessKind, Fence, Order};
use crate::emulator::hash::absorb;
use crate::emulator::kernel::{MAX_THREADS, ThreadId};

type View = u128;

const WINDOW: usize = View::BITS as usize;
const HALF: usize = WINDOW / 2;
const BUCKETS: usize = 64;
/// The end of a list of stores.
const NONE: u8 = u8::MAX;

#[derive(Clone, Copy, Default)]
struct Store {
    /// What a thread gains by acquiring it.
    view: View,
    /// The aligned address, and the bits there that it wrote.
    word: u64,
    mask: u64,
    before: u64,
    /// A hash that is the same in all schedules that lead to it alike.
    name: u64,
    /// Its position in the log, if one is kept.
    entry: u32,
    /// The next in its bucket's list, which is in coherence order from the last.
    earlier: u8,
    thread: u8,
    label: u8,
    /// Whether it belongs to an atomic update, so that nothing can land just before it.
    is_update: bool,
}

#[derive(Clone, Copy, Default)]
struct Thread {
    current: View,
    /// What its loads have brought, for its next acquire fence.
    loaded: View,
    /// What its plain stores carry, since its last release fence.
    released: View,
    own: View,
    /// Its view at a store-release that no load-acquire has followed yet.
    pending: View,
    /// A hash of all that has changed these.
    history: u64,
    label: u8,
}

/// A store that an access could overtake.
#[derive(Clone, Copy, Debug)]
pub struct Overtaken {
    pub thread: ThreadId,
    pub address: u64,
    pub size: u8,
    /// See `Views::label`.
    pub label: u8,
    pub entry: u32,
}

/// Addresses are as in `Memory::identity`.
pub struct Views {
    pub model: MemoryModel,
    stores: Box<[Store; WINDOW]>,
    count: usize,
    latest: [u8; BUCKETS],
    threads: Box<[Thread; MAX_THREADS]>,
    /// How many of those have been used.
    used: usize,
    /// What full fences have passed on, and a hash of how that came about.
    fenced: View,
    fence_history: u64,
    /// Every thread sees these.
    settled: View,
}

/// The word and the mask of an access, unless it straddles two words.
#[inline(always)]
fn locate(access: Access) -> Option<(u64, u64)> {
    let start = (access.address % 8) as u8;
    (start + access.size <= 8)
        .then(|| (access.address & !7, u64::MAX >> (64 - 8 * access.size) << (8 * start)))
}

#[inline(always)]
fn bucket(word: u64) -> usize {
    (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BUCKETS.ilog2())) as usize
}

impl Views {
    pub fn new(model: MemoryModel) -> Self {
        Self {
            model,
            stores: Box::new([Store::default(); WINDOW]),
            count: 0,
            latest: [NONE; BUCKETS],
            threads: Box::new([Thread::default(); MAX_THREADS]),
            used: 0,
            fenced: 0,
            fence_history: 0,
            settled: 0,
        }
    }

    pub fn clear(&mut self) {
        self.threads[..self.used].fill(Thread::default());
        (self.count, self.latest, self.used) = (0, [NONE; BUCKETS], 0);
        (self.fenced, self.fence_history, self.settled) = (0, 0, 0);
    }

    /// The same for schedules that differ only in the order of steps that do not affect one another.
    pub fn hash(&self) -> u64 {
        self.threads[..self.used].iter().fold(self.fence_history, |hash, thread| absorb(hash, thread.history))
    }

    /// Marks the thread's stores from now on, for the caller's own use.
    pub fn label(&mut self, thread: ThreadId, label: u8) {
        self.thread(thread).label = label;
    }

    #[inline(always)]
    fn thread(&mut self, thread: ThreadId) -> &mut Thread {
        self.used = self.used.max(thread + 1);
        &mut self.threads[thread % MAX_THREADS]
    }

    /// The positions of the stores to any of these bits, from the last.
    #[inline(always)]
    fn stores_to(&self, (word, mask): (u64, u64)) -> impl Iterator<Item = (usize, &Store)> {
        let at = |index: u8| self.stores.get(usize::from(index)).map(|store| (usize::from(index), store));
        std::iter::successors(at(self.latest[bucket(word)]), move |(_, store)| at(store.earlier))
            .filter(move |(_, store)| store.word == word && store.mask & mask != 0)
    }

    /// The stores that the access could overtake, from the last. An update never overtakes.
    #[inline(always)]
    fn unseen(&self, thread: ThreadId, access: Access) -> impl Iterator<Item = (usize, &Store)> {
        let state = &self.threads[thread % MAX_THREADS];
        let may_overtake = match (access.kind, access.stored) {
            (AccessKind::Plain | AccessKind::Reserve, None) => true,
            (AccessKind::Plain, Some(_)) => self.model != MemoryModel::Tso,
            _ => false,
        };
        let follows_release = access.order == Order::Acquire && state.pending != 0;
        let seen = state.current | self.settled | if follows_release { self.fenced } else { 0 };
        let (word, mask) = locate(access).filter(|_| may_overtake).unwrap_or_default();
        self.stores_to((word, mask)).take_while(move |(index, store)| {
            seen >> index & 1 == 0 && (access.stored.is_none() || store.mask == mask)
        })
    }

    /// For each way in which the access could be weak, how many stores it overtakes.
    #[inline(always)]
    pub fn depths(&self, thread: ThreadId, access: Access) -> impl Iterator<Item = usize> {
        let unseen = (1..).zip(self.unseen(thread, access));
        unseen.filter(move |(_, (_, store))| access.stored.is_none() || !store.is_update).map(|it| it.0)
    }

    pub fn overtaken(&self, thread: ThreadId, access: Access, depth: usize) -> Vec<Overtaken> {
        self.unseen(thread, access).take(depth).map(|(_, store)| store.describe()).collect()
    }

    /// The stores in a range that are not in the thread's view.
    pub fn unseen_in(&self, thread: ThreadId, range: Range<u64>) -> impl Iterator<Item = Overtaken> {
        let seen = self.threads[thread].current | self.settled;
        let unseen = (0..self.count).filter(move |index| seen >> index & 1 == 0);
        unseen.map(|index| self.stores[index].describe()).filter(move |it| range.contains(&it.address))
    }

    /// What the access finds if it overtakes `depth` stores, where memory holds `latest`.
    pub fn value(&self, thread: ThreadId, access: Access, depth: usize, latest: u64) -> u64 {
        let (shift, mask) = (8 * (access.address % 8), locate(access).map_or(0, |(_, mask)| mask));
        let undo = |value: u64, (_, store): (_, &Store)| value & !store.mask | store.before & store.mask;
        (self.unseen(thread, access).take(depth).fold(latest << shift, undo) & mask) >> shift
    }

    /// Says whether it acts as a full fence.
    #[inline(always)]
    pub fn load(&mut self, thread: ThreadId, access: Access, depth: usize) -> bool {
        let (mut sources, mut brought, mut name) = (0, 0, 0);
        if let Some((word, mut missing)) = locate(access) {
            for (index, store) in self.stores_to((word, missing)).skip(depth) {
                (sources, brought, name) = (sources | 1 << index, brought | store.view, name ^ store.name);
                missing &= !store.mask;
                if missing == 0 {
                    break;
                }
            }
        }
        let acquires = access.order != Order::Relaxed || self.model == MemoryModel::Tso;
        let state = self.thread(thread);
        let current = state.current | sources | if acquires { brought } else { 0 };
        if current != state.current || brought & !state.loaded != 0 {
            (state.current, state.loaded) = (current, state.loaded | brought);
            state.history = absorb(state.history, name ^ u64::from(acquires));
        }
        if access.order == Order::Acquire && state.pending != 0 {
            let pending = std::mem::take(&mut state.pending);
            self.exchange(thread, pending);
            return true;
        }
        self.fence_if_locked(thread, access)
    }

    /// `before` is what memory holds. Says whether it acts as a full fence.
    #[inline(always)]
    pub fn store(&mut self, thread: ThreadId, access: Access, before: u64, depth: usize, entry: u32) -> bool {
        let (Some(value), Some((word, mask))) = (access.stored, locate(access)) else {
            self.settle(access.address..access.address + u64::from(access.size));
            return false;
        };
        let (shift, is_update) = (8 * (access.address % 8), access.kind != AccessKind::Plain);
        let next = depth.checked_sub(1).and_then(|last| self.unseen(thread, access).nth(last)).map(|it| it.0);
        let previous = self.stores_to((word, mask)).nth(depth).map(|(_, store)| store);
        // Whoever acquires this also acquires what it updates, or what its own thread released there.
        let inherited =
            previous.filter(|it| is_update || usize::from(it.thread) == thread).map_or(0, |it| it.view);
        let follows = previous.map_or(0, |it| it.name);

        let (index, is_tso) = (self.count, self.model == MemoryModel::Tso);
        let state = self.thread(thread);
        (state.current, state.own) = (state.current | 1 << index, state.own | 1 << index);
        state.history = absorb(absorb(state.history, access.address + thread as u64), follows ^ value);
        if access.order == Order::Release {
            state.pending = state.current;
        }
        let carried = if access.order == Order::Release || is_tso { state.current } else { state.released };
        let mut store = Store {
            view: carried | inherited | 1 << index,
            word,
            mask,
            before: before << shift,
            name: state.history,
            entry,
            earlier: NONE,
            thread: thread as u8,
            label: state.label,
            is_update,
        };
        let link = match next.map(|next| &mut self.stores[next]) {
            Some(next) => {
                store.before = std::mem::replace(&mut next.before, value << shift);
                &mut next.earlier
            }
            None => &mut self.latest[bucket(word)],
        };
        store.earlier = std::mem::replace(link, index as u8);
        (self.stores[index % WINDOW], self.count) = (store, index + 1);
        if self.count == WINDOW {
            self.forget_half();
        }
        self.fence_if_locked(thread, access)
    }

    #[inline(always)]
    fn fence_if_locked(&mut self, thread: ThreadId, access: Access) -> bool {
        let is_locked = access.kind != AccessKind::Plain && self.model == MemoryModel::Tso;
        if is_locked {
            self.fence(thread, Fence::Full);
        }
        is_locked
    }

    #[inline]
    pub fn fence(&mut self, thread: ThreadId, fence: Fence) {
        let state = self.thread(thread);
        let before = (state.current, state.released);
        match fence {
            Fence::Stores => state.released |= state.own,
            Fence::BeforeStores => state.released = state.current | state.loaded,
            _ => state.current |= state.loaded,
        }
        if fence == Fence::Full {
            let current = state.current;
            self.exchange(thread, current);
        }
        let state = self.thread(thread);
        if matches!(fence, Fence::Full | Fence::Light) {
            state.released = state.current;
        }
        if before != (state.current, state.released) {
            state.history = absorb(state.history, fence as u64);
        }
    }

    /// Passes `view` on to all later full fences, and takes what earlier ones have passed on.
    #[inline(always)]
    fn exchange(&mut self, thread: ThreadId, view: View) {
        let state = &mut self.threads[thread % MAX_THREADS];
        if self.fenced & !state.current != 0 {
            state.current |= self.fenced;
            state.history = absorb(state.history, self.fence_history);
        }
        if view & !self.fenced != 0 {
            self.fenced |= view;
            self.fence_history = absorb(self.fence_history, state.history.rotate_left(1));
        }
    }

    /// Shows every thread the stores in a range, which something else has overwritten.
    pub fn settle(&mut self, range: Range<u64>) {
        let mut settled = 0;
        if range.end - range.start <= 8 {
            for word in [range.start & !7, range.end.wrapping_sub(1) & !7] {
                self.stores_to((word, u64::MAX)).for_each(|(index, _)| settled |= 1 << index);
            }
        } else {
            let is_in = |index: &usize| (range.start & !7..range.end).contains(&self.stores[*index].word);
            (0..self.count).filter(is_in).for_each(|index| settled |= 1 << index);
        }
        if settled & !self.settled != 0 {
            (self.settled, self.fence_history) =
                (self.settled | settled, absorb(self.fence_history, range.start));
        }
    }

    /// Shows every thread every store so far.
    pub fn settle_all(&mut self) {
        self.settled = (1 << self.count) - 1;
        self.fence_history = self.hash();
    }

    #[cold]
    fn forget_half(&mut self) {
        // Whatever follows a forgotten store in its list was made, or has landed, before one.
        let renumber = |index: &mut u8| {
            *index = if (HALF..WINDOW).contains(&usize::from(*index)) { *index - HALF as u8 } else { NONE };
        };
        self.latest.iter_mut().for_each(renumber);
        self.stores.copy_within(HALF.., 0);
        for store in &mut self.stores[..HALF] {
            renumber(&mut store.earlier);
            store.view >>= HALF;
        }
        for Thread { current, loaded, released, own, pending, .. } in &mut self.threads[..self.used] {
            [current, loaded, released, own, pending].into_iter().for_each(|view| *view >>= HALF);
        }
        (self.count, self.fenced, self.settled) = (HALF, self.fenced >> HALF, self.settled >> HALF);
    }
}

impl Store {
    fn describe(&self) -> Overtaken {
        Overtaken {
            thread: self.thread.into(),
            address: self.word + u64::from(self.mask.trailing_zeros() / 8),
            size: (self.mask.count_ones() / 8) as u8,
            label: self.label,
            entry: self.entry,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DATA: u64 = 0x1000;

    fn stale_values(views: &Views, thread: ThreadId, address: u64, size: u8, latest: u64) -> Vec<u64> {
        let load = Access::plain(address, size, None);
        views.depths(thread, load).map(|depth| views.value(thread, load, depth, latest)).collect()
    }

    #[test]
    fn the_halves_of_a_word_are_seen_apart_and_read_together() {
        let mut views = Views::new(MemoryModel::Armv8);
        views.store(0, Access::plain(DATA, 4, Some(1)), 7, 0, 0);
        views.store(1, Access::plain(DATA + 4, 4, Some(2)), 8, 0, 0);
        assert_eq!(stale_values(&views, 1, DATA, 4, 1), [7]);
        assert!(stale_values(&views, 1, DATA + 4, 4, 2).is_empty());
        assert_eq!(stale_values(&views, 2, DATA, 8, 2 << 32 | 1), [8 << 32 | 1, 8 << 32 | 7]);
        views.settle(DATA + 4..DATA + 6);
        assert!(stale_values(&views, 2, DATA, 8, 0).is_empty());
    }

    #[test]
    fn a_store_can_be_missed_for_half_a_window_and_no_longer_than_a_whole() {
        for earlier in 0..2 * WINDOW as u64 {
            let mut views = Views::new(MemoryModel::Power);
            let others = |views: &mut Views, count: u64| {
                (0..count)
                    .for_each(|n| _ = views.store(0, Access::plain(0x2000 + 8 * n, 8, Some(1)), 0, 0, 0));
            };
            others(&mut views, earlier);
            views.store(0, Access::plain(DATA, 8, Some(1)), 5, 0, 0);
            others(&mut views, HALF as u64 - 1);
            assert_eq!(stale_values(&views, 1, DATA, 8, 1), [5]);
            others(&mut views, HALF as u64);
            assert!(stale_values(&views, 1, DATA, 8, 1).is_empty());
        }
    }
}
