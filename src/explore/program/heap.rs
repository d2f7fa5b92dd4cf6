//! The blocks that a program has allocated, and those that it has freed and whose reuse is delayed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::emulator::memory::Memory;

/// A larger block goes back to the allocator at once, which unmaps it as a rule.
const LARGEST_BLOCK: u64 = 256 << 10;
/// After so much has been freed in one schedule, every block does.
pub const QUARANTINE: u64 = 64 << 20;

/// How far a string function may read beyond the end of its string, or before its start.
pub const OVERREAD: u64 = 256;
/// So a library's read of either end of a freed block is no finding. It gets this, for the program to notice.
const POISON: [u8; OVERREAD as usize] = [0x5a; _];

const GRAIN: u64 = 16;
const FILTER_WORDS: usize = 2048;

#[derive(Clone)]
pub struct Heap {
    /// The sizes of the live blocks at the snapshot, and the changes since.
    at_snapshot: Arc<FxHashMap<u64, u64>>,
    changes: FxHashMap<u64, Option<u64>>,
    /// The start and the end of each freed block.
    freed: BTreeMap<u64, u64>,
    /// A bit for each grain of those, which others may share.
    filter: Box<[u64; FILTER_WORDS]>,
    /// How many more bytes may be kept from reuse. There is no room before the snapshot.
    room: u64,
    pub has_overflowed: bool,
    pub allocations: u64,
}

impl Default for Heap {
    fn default() -> Self {
        let (at_snapshot, changes, freed) = Default::default();
        let filter = Box::new([0; _]);
        Self { at_snapshot, changes, freed, filter, room: 0, has_overflowed: false, allocations: 0 }
    }
}

/// Arenas lie 64 MiB apart, and are all used from their starts.
#[inline(always)]
fn filter_bit(address: u64) -> (usize, u64) {
    let grain = (address / GRAIN).wrapping_add((address >> 26).wrapping_mul(0x9e37));
    ((grain / 64) as usize % FILTER_WORDS, 1 << (grain % 64))
}

impl Heap {
    pub fn snapshot(&mut self) {
        let live =
            std::mem::take(&mut self.changes).into_iter().filter_map(|(start, size)| Some((start, size?)));
        (self.at_snapshot, self.room, self.has_overflowed) = (Arc::new(live.collect()), QUARANTINE, false);
    }

    pub fn allocate(&mut self, start: u64, size: u64) {
        self.allocations += 1;
        self.changes.insert(start, (size <= LARGEST_BLOCK).then_some(size));
    }

    pub fn forget(&mut self, start: u64) {
        self.changes.insert(start, None);
    }

    /// That of a live block whose reuse can be delayed.
    pub fn size_of(&mut self, start: u64) -> Option<u64> {
        let size =
            self.changes.get(&start).copied().unwrap_or_else(|| self.at_snapshot.get(&start).copied())?;
        self.has_overflowed |= size + GRAIN > self.room;
        (size + GRAIN <= self.room).then_some(size)
    }

    /// The block must have the size that `size_of` has given.
    pub fn free(&mut self, memory: &mut Memory, start: u64, size: u64) {
        let poison = &POISON[..size.min(OVERREAD) as usize];
        // A program may have protected its block.
        let _ = memory.write(start, poison);
        if size > OVERREAD {
            let _ = memory.write(start + size - OVERREAD, poison);
        }
        self.forget(start);
        self.room = self.room.saturating_sub(size + GRAIN);
        self.freed.insert(start, start + size);
        for address in (start - start % GRAIN..start + size).step_by(GRAIN as usize) {
            let (word, bit) = filter_bit(address);
            self.filter[word] |= bit;
        }
    }

    #[inline(always)]
    pub fn may_be_freed(&self, address: u64) -> bool {
        let (word, bit) = filter_bit(address);
        self.filter[word] & bit != 0
    }

    /// The freed block that holds an address, or that starts there.
    pub fn freed_block(&self, address: u64) -> Option<Range<u64>> {
        let (&start, &end) = self.freed.range(..=address).next_back()?;
        (address < end || address == start).then_some(start..end)
    }

    /// The start of the block that holds an address, live or freed. It is slow.
    pub fn block_of(&self, address: u64) -> Option<u64> {
        let changed = self.changes.iter().filter_map(|(start, size)| Some((*start, (*size)?)));
        let old = self.at_snapshot.iter().filter(|(start, _)| !self.changes.contains_key(start));
        let mut live = changed.chain(old.map(|(start, size)| (*start, *size)));
        let found = live.find(|&(start, size)| address.wrapping_sub(start) < size).map(|(start, _)| start);
        found.or_else(|| Some(self.freed_block(address)?.start))
    }
}
