//! Guest memory, which knows who can see each line and can go back to a snapshot.
//!
//! Every 64-byte line has a tag. A thread reads read-only lines, and reads and writes its own, at full
//! speed. Any other access is *shared*: the thread stops before it, so a thread switch can go
//! there. A thread's stack is its own until its address is stored in shared memory or another thread
//! touches it. The same goes for its thread-local variables, which lie above the stack.

mod digests;
mod journal;
mod mapping;
mod privileged;
mod regions;
mod spaces;

pub use mapping::MAX_RESIDENT;
pub use regions::{Backing, Protection, Region};
pub use spaces::SpaceId;

use super::hash::absorb;
use journal::Journal;
use regions::Regions;
use spaces::Space;

pub const PAGE: u64 = 4096;
const LINE: usize = 64;
const LINES_PER_PAGE: usize = PAGE as usize / LINE;

/// Set in a tag once the line's old contents are in the journal.
const SAVED: u16 = 1;
const INACCESSIBLE: u16 = 0;
const READ_ONLY: u16 = 2;
const SHARED: u16 = 4;

/// How far around an escaped stack address other threads are taken to reach.
const ESCAPE_REACH: std::ops::Range<i64> = -64..128;

/// The tag of a thread's own lines, once they are saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner(u16);

impl Owner {
    /// Before the snapshot this owns all writable memory, so booting runs at full speed.
    pub const BOOT: Self = Self(6 | SAVED);

    pub fn thread(index: usize) -> Self {
        Self((8 + 2 * index as u16) | SAVED)
    }
}

/// An access that the mappings do not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub address: u64,
}

/// What a glance at an access finds.
pub enum Reach<T, const SIZE: usize> {
    /// It was private, and has been made.
    Private(T),
    Shared(Shared<SIZE>),
    /// It is unaligned, is the first to its page or the first store to its line, or may fault.
    Unknown,
}

/// Where an aligned access to a shared line is, in the memory that has just found it.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Shared<const SIZE: usize>(usize);

/// A line that was a thread's own and is shared for now.
#[derive(Clone, Copy)]
struct Loan {
    lender: Owner,
    line: u32,
    address: u64,
}

#[derive(Clone)]
pub struct Memory {
    /// Where in `bytes` each page is. Frame 0 is inaccessible and stands for "not yet touched".
    frames: Vec<u32>,
    bytes: Vec<u8>,
    tags: Vec<u16>,
    regions: Regions,
    /// The page of the table from which it has the addresses in `LOW`, if the guest may use those.
    low_pages: Option<usize>,
    /// The space that `frames` and `regions` are of. Its place in `spaces` is empty.
    space: SpaceId,
    /// The first `space_count` are in use. The rest have no pages, and are kept for their tables.
    spaces: Vec<Space>,
    space_count: SpaceId,
    journal: Option<Journal>,
    lent: Vec<Loan>,
    /// How often a thread has touched another's own memory since the snapshot.
    pub foreign_accesses: u64,
    /// Whether a mapped page has been refused a frame.
    is_exhausted: bool,
    /// A hash of what shared writes have made of memory since the snapshot, whatever their order.
    pub digest: u64,
    /// If this is `Some`, it gets what the kernel and the harness write or discard, as in `identity`.
    pub overwritten: Option<Vec<std::ops::Range<u64>>>,
}

impl Default for Memory {
    fn default() -> Self {
        Self::new()
    }
}

impl Memory {
    /// The guest's addresses: far enough up that a truncated pointer faults.
    pub const START: u64 = 0x5500_0000_0000;
    pub const END: u64 = Self::START + (64 << 30);
    /// Where an executable is that cannot be moved. See `allow_low_addresses`.
    pub const LOW: std::ops::Range<u64> = 0x1_0000..0x4000_0000;

    pub fn new() -> Self {
        Self {
            frames: Vec::new(),
            bytes: vec![0; PAGE as usize],
            tags: vec![INACCESSIBLE; LINES_PER_PAGE],
            regions: Regions::default(),
            low_pages: None,
            space: 0,
            spaces: vec![Space::default()],
            space_count: 1,
            journal: None,
            lent: Vec::new(),
            foreign_accesses: 0,
            is_exhausted: false,
            digest: 0,
            overwritten: None,
        }
    }

    /// Where an address is in `bytes`. If its page is untouched, that is in frame 0.
    #[inline(always)]
    fn offset(&self, address: u64) -> usize {
        let frame = match self.frames.get((address.wrapping_sub(Self::START) / PAGE) as usize) {
            Some(&frame) => frame,
            None => self.frames.get(self.page(address)).copied().unwrap_or(0),
        };
        frame as usize + (address % PAGE) as usize
    }

    /// The position of an address's page in `frames`.
    #[inline(always)]
    fn page(&self, address: u64) -> usize {
        match self.low_pages {
            Some(first) if address <= Self::LOW.end => first + (address / PAGE) as usize,
            _ => (address.wrapping_sub(Self::START) / PAGE) as usize,
        }
    }

    /// As `offset`, bringing the page in if it is mapped.
    #[inline(always)]
    fn locate(&mut self, address: u64) -> usize {
        match self.offset(address) {
            offset if offset < PAGE as usize => self.page_in(address),
            offset => offset,
        }
    }

    #[inline(always)]
    fn word<const SIZE: usize>(&self, offset: usize) -> u64 {
        let mut value = [0; 8];
        value[..SIZE].copy_from_slice(&self.bytes[offset..offset + SIZE]);
        u64::from_le_bytes(value)
    }

    /// As `offset`, with the tag of the line there.
    #[inline(always)]
    fn tagged(&self, address: u64) -> (usize, u16) {
        let offset = self.offset(address);
        // SAFETY: `frames` holds only the starts of whole frames in `bytes`, each line of which has a
        // tag, and neither vector ever shrinks.
        (offset, unsafe { *self.tags.get_unchecked(offset / LINE) })
    }

    /// The bytes at an offset that `offset` has returned, rounded down to a multiple of their number.
    #[inline(always)]
    fn aligned<const SIZE: usize>(&mut self, offset: usize) -> &mut [u8; SIZE] {
        const { assert!(LINE.is_multiple_of(SIZE)) };
        debug_assert!(offset < self.bytes.len());
        // SAFETY: as in `tagged`; being aligned, they are all in the offset's line.
        unsafe { &mut *self.bytes.as_mut_ptr().add(offset & !(SIZE - 1)).cast() }
    }

    /// Makes a load if it is plainly private.
    #[inline(always)]
    pub fn reach_to_load<const SIZE: usize>(&mut self, owner: Owner, address: u64) -> Reach<u64, SIZE> {
        let (offset, tag) = self.tagged(address);
        let tag = tag | SAVED;
        if !offset.is_multiple_of(SIZE) {
            Reach::Unknown
        } else if tag == owner.0 || tag == READ_ONLY | SAVED {
            let mut value = [0; 8];
            value[..SIZE].copy_from_slice(self.aligned::<SIZE>(offset));
            Reach::Private(u64::from_le_bytes(value))
        } else if tag == SHARED | SAVED {
            Reach::Shared(Shared(offset))
        } else {
            Reach::Unknown
        }
    }

    /// Makes a store if it is plainly private.
    #[inline(always)]
    pub fn reach_to_store<const SIZE: usize>(
        &mut self,
        owner: Owner,
        address: u64,
        value: u64,
    ) -> Reach<(), SIZE> {
        let (offset, tag) = self.tagged(address);
        if !offset.is_multiple_of(SIZE) {
            Reach::Unknown
        } else if tag == owner.0 {
            self.aligned::<SIZE>(offset).copy_from_slice(&value.to_le_bytes()[..SIZE]);
            Reach::Private(())
        } else if tag | SAVED == SHARED | SAVED {
            Reach::Shared(Shared(offset))
        } else {
            Reach::Unknown
        }
    }

    /// Finds an access, if it is aligned and its line is shared already.
    #[inline(always)]
    pub fn shared<const SIZE: usize>(&self, address: u64) -> Option<Shared<SIZE>> {
        let (offset, tag) = self.tagged(address);
        (tag | SAVED == SHARED | SAVED && offset.is_multiple_of(SIZE)).then_some(Shared(offset))
    }

    #[inline(always)]
    pub fn get<const SIZE: usize>(&self, place: Shared<SIZE>) -> u64 {
        self.word::<SIZE>(place.0)
    }

    /// Stores to the place at which `address` was found.
    #[inline(always)]
    pub fn set<const SIZE: usize>(&mut self, place: Shared<SIZE>, owner: Owner, address: u64, value: u64) {
        self.replace(place.0 & !(SIZE - 1), owner, address, SIZE as u8, value);
    }

    /// Makes a shared store within one word, and returns what the address held.
    #[inline(always)]
    fn replace(&mut self, offset: usize, owner: Owner, address: u64, size: u8, value: u64) -> u64 {
        let (start, offset) = (8 * (offset % 8), offset & !7);
        let bits = u64::MAX >> (64 - 8 * size) << start;
        let old = self.word::<8>(offset);
        let new = old & !bits | value << start & bits;
        if new != old {
            self.save(offset / LINE);
            *self.aligned(offset) = new.to_le_bytes();
            let place = absorb(0, self.identity(address & !7));
            self.digest = self.digest.wrapping_add(absorb(place, new)).wrapping_sub(absorb(place, old));
        }
        if size == 8 && (Self::START..Self::END).contains(&value) && owner != Owner::BOOT {
            // Whether its page has been touched yet differs from one worker to the next.
            let line = self.locate(value) / LINE;
            if self.tags[line] | SAVED == owner.0 {
                self.escape(owner, value);
            }
        }
        (old & bits) >> start
    }

    /// Loads, unless the access is shared or faults.
    pub fn load_private(&mut self, owner: Owner, address: u64, size: u8) -> Option<u64> {
        let offsets =
            [address, address.wrapping_add(u64::from(size) - 1)].map(|address| self.locate(address));
        let is_private =
            |offset: usize| [owner.0, READ_ONLY | SAVED].contains(&(self.tags[offset / LINE] | SAVED));
        offsets.into_iter().all(is_private).then(|| self.peek(address, size))
    }

    /// Stores and returns true, unless the access is shared or faults.
    #[inline(always)]
    pub fn store_private<const SIZE: usize>(&mut self, owner: Owner, address: u64, value: u64) -> bool {
        let (offset, tag) = self.tagged(address);
        if tag | SAVED == owner.0 && offset.is_multiple_of(SIZE) {
            self.save(offset / LINE);
            self.aligned::<SIZE>(offset).copy_from_slice(&value.to_le_bytes()[..SIZE]);
            return true;
        }
        self.store_private_slowly(owner, address, &value.to_le_bytes()[..SIZE])
    }

    #[inline(never)]
    fn store_private_slowly(&mut self, owner: Owner, address: u64, value: &[u8]) -> bool {
        let (first, last) = (self.locate(address), self.locate(address.wrapping_add(value.len() as u64 - 1)));
        if self.tags[first / LINE] | SAVED != owner.0 || self.tags[last / LINE] | SAVED != owner.0 {
            return false;
        }
        self.save(first / LINE);
        self.save(last / LINE);
        let (low, high) = value.split_at(value.len().min(LINE - first % LINE));
        self.bytes[first..][..low.len()].copy_from_slice(low);
        self.bytes[last + 1 - high.len()..=last].copy_from_slice(high);
        true
    }

    /// What an address holds, with no effect on anything. An untouched page reads as zero.
    #[inline]
    pub fn peek(&self, address: u64, size: u8) -> u64 {
        let shift = 8 * (address % 8) as u32;
        let mut value = self.word::<8>(self.offset(address & !7)) >> shift;
        if shift + 8 * u32::from(size) > 64 {
            value |= self.word::<8>(self.offset((address | 7).wrapping_add(1))) << (64 - shift);
        }
        value & u64::MAX >> (64 - 8 * u32::from(size))
    }

    /// Checks that a line allows an access by `owner`, and shares it if it is another thread's.
    #[inline(always)]
    fn admit(&mut self, owner: Owner, address: u64, least: u16) -> Result<usize, Fault> {
        let offset = self.locate(address);
        let tag = self.tags[offset / LINE] | SAVED;
        if tag < least {
            return Err(Fault { address });
        } else if tag > Owner::BOOT.0 && tag != owner.0 && owner != Owner::BOOT {
            self.foreign_accesses += 1;
            self.lend(offset / LINE, address);
        }
        Ok(offset)
    }

    #[inline]
    pub fn load_shared(&mut self, owner: Owner, address: u64, size: u8) -> Result<u64, Fault> {
        let offset = self.admit(owner, address, READ_ONLY)?;
        if offset % 8 + usize::from(size) > 8 {
            self.admit(owner, address.wrapping_add(u64::from(size) - 1), READ_ONLY)?;
            return Ok(self.peek(address, size));
        }
        Ok(self.word::<8>(offset & !7) >> (8 * (offset % 8)) & u64::MAX >> (64 - 8 * size))
    }

    /// Stores, and returns what the address held.
    #[inline]
    pub fn store_shared(&mut self, owner: Owner, address: u64, size: u8, value: u64) -> Result<u64, Fault> {
        let start = (address % 8) as u8;
        if start + size > 8 {
            return self.store_across_words(owner, address, size, value);
        }
        let offset = self.admit(owner, address, SHARED)?;
        Ok(self.replace(offset, owner, address, size, value))
    }

    #[cold]
    fn store_across_words(&mut self, owner: Owner, address: u64, size: u8, value: u64) -> Result<u64, Fault> {
        let low_size = 8 - (address % 8) as u8;
        let low = self.store_shared(owner, address, low_size, value)?;
        let high = self.store_shared(
            owner,
            address.wrapping_add(low_size.into()),
            size - low_size,
            value >> (8 * low_size),
        )?;
        Ok(low | high << (8 * low_size))
    }

    #[cold]
    fn escape(&mut self, owner: Owner, address: u64) {
        for distance in ESCAPE_REACH.step_by(LINE) {
            let address = address.wrapping_add_signed(distance);
            let line = self.locate(address) / LINE;
            if self.tags[line] | SAVED == owner.0 {
                self.lend(line, address);
            }
        }
    }

    fn lend(&mut self, line: usize, address: u64) {
        self.save(line);
        self.lent.push(Loan { lender: Owner(self.tags[line]), line: line as u32, address });
        self.tags[line] = SHARED | SAVED;
    }

    /// Whether a fault may have come from the emulator's own limit.
    pub fn is_exhausted(&self) -> bool {
        self.is_exhausted
    }

    /// Gives a thread back its shared lines below `stack`, now that their frames are gone.
    #[inline]
    pub fn reclaim(&mut self, owner: Owner, stack: u64) {
        if self.lent.is_empty() {
            return;
        }
        let tags = &mut self.tags;
        self.lent.retain(|&Loan { lender, line, address }| {
            let is_over = lender == owner && address < stack;
            if is_over && tags[line as usize] == SHARED | SAVED {
                tags[line as usize] = owner.0;
            }
            !is_over
        });
    }
}
