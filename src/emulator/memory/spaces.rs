//! An address space for each process, and the page that they all see, each at an address of its own.
//!
//! Only one space is current. Its page table and regions are the ones that every access uses, so a guest
//! with one process pays nothing for the others.

use std::ops::Range;

use super::regions::Regions;
use super::{Backing, LINE, Memory, Owner, PAGE, Protection, SAVED};

/// A position in `Memory::spaces`. None is used twice in a schedule.
pub type SpaceId = u8;

/// What is set aside of an address space while another is current.
#[derive(Clone, Default)]
pub(super) struct Space {
    pub frames: Vec<u32>,
    pub regions: Regions,
}

/// Aliases lie this far apart, with nothing mapped between them.
const ALIAS_STRIDE: u64 = 16 * PAGE;
const ALIASES: Range<u64> = Memory::ALIASED..Memory::ALIASED + 128 * ALIAS_STRIDE;

impl Memory {
    /// A shared page, where the kernel and the harness know it. The guest is given only an alias, so a
    /// pointer into the page is good in just one process.
    pub const ALIASED: u64 = Self::START + 0x40_0000;

    /// Where alias `number` has what is at `address`. Any other page has no alias, and stays where it is.
    #[inline(always)]
    pub fn alias(address: u64, number: u8) -> u64 {
        let is_aliased = address.wrapping_sub(Self::ALIASED) < PAGE;
        if is_aliased { address + (1 + u64::from(number)) * ALIAS_STRIDE } else { address }
    }

    /// Undoes `alias`.
    #[inline(always)]
    pub fn canonical(address: u64) -> u64 {
        if ALIASES.contains(&address) { Self::ALIASED + address % ALIAS_STRIDE } else { address }
    }

    /// Tells a word from those at the same address in other processes, but not from its aliases.
    #[inline(always)]
    pub fn identity(&self, address: u64) -> u64 {
        Self::identity_in(self.space, address)
    }

    #[inline(always)]
    pub fn identity_in(space: SpaceId, address: u64) -> u64 {
        if ALIASES.contains(&address) { Self::canonical(address) } else { address | u64::from(space) << 56 }
    }

    /// Whether a fork would leave both processes with the same memory at this address.
    pub fn is_shared_mapping(&self, address: u64) -> bool {
        self.region(address).is_some_and(|region| matches!(region.backing, Backing::Shared))
    }

    pub fn current_space(&self) -> SpaceId {
        self.space
    }

    pub fn has_forked(&self) -> bool {
        self.space_count > 1
    }

    /// Maps the aliased page at alias `number` too, and at no other alias. Only before the snapshot.
    pub fn map_alias(&mut self, number: u8) {
        if self.region(Self::ALIASED).is_none() {
            self.map(Self::ALIASED, PAGE, Protection::READ_WRITE, Backing::Shared);
        }
        let (frame, alias) = (self.locate(Self::ALIASED), Self::alias(Self::ALIASED, number));
        self.unmap(Self::ALIASED + PAGE..ALIASES.end);
        self.map(alias, PAGE, Protection::READ_WRITE, Backing::Shared);
        self.set_frame(self.page(alias), frame, true);
    }

    /// Makes a space the current one.
    #[inline(always)]
    pub fn enter(&mut self, space: SpaceId) {
        if space != self.space {
            self.switch_to(space);
        }
    }

    #[inline(never)]
    fn switch_to(&mut self, space: SpaceId) {
        for place in [self.space, space] {
            let Space { frames, regions } = &mut self.spaces[usize::from(place)];
            std::mem::swap(frames, &mut self.frames);
            std::mem::swap(regions, &mut self.regions);
        }
        self.space = space;
    }

    /// As `peek`, in any space.
    #[inline]
    pub fn peek_in(&self, space: SpaceId, address: u64, size: u8) -> u64 {
        if space == self.space {
            return self.peek(address, size);
        }
        let frames = &self.spaces[usize::from(space)].frames;
        let byte = |address: u64| {
            let frame = frames.get(self.page(address)).copied();
            self.bytes[frame.unwrap_or(0) as usize + (address % PAGE) as usize]
        };
        (0..size).rfold(0, |value, index| value << 8 | u64::from(byte(address.wrapping_add(index.into()))))
    }

    /// Copies the current space for a process whose only thread is `owner`. Private pages are copied at once:
    /// few have been touched, and copying on write would put a test into every store.
    pub fn fork(&mut self, owner: Owner) -> SpaceId {
        let (parent, child) = (self.space, self.space_count);
        let mut regions = self.regions.clone();
        let mut resident = Vec::new();
        for (index, region) in regions.0.iter_mut().enumerate() {
            (region.is_recent, region.owner) = (true, region.owner.map(|_| owner));
            if matches!(region.backing, Backing::Shared) {
                region.range.clone().step_by(PAGE as usize).for_each(|address| _ = self.locate(address));
            }
            let pages = self.pages(&region.range);
            let frames = self.frames.get(pages.clone()).unwrap_or(&[]).iter().zip(pages);
            resident
                .extend(frames.filter(|(frame, _)| **frame != 0).map(|(frame, page)| (index, page, *frame)));
        }
        self.space_count += 1;
        if self.spaces.len() == usize::from(child) {
            self.spaces.push(Space::default());
        }
        self.enter(child);
        self.regions = regions;
        for (index, page, frame) in resident {
            let (region, frame) = (&self.regions.0[index], frame as usize);
            let copy = match region.backing {
                Backing::Shared => Some(frame),
                _ => self.copy_frame(frame, self.tag_for(region) | SAVED),
            };
            self.set_frame(page, copy.unwrap_or(0), false);
        }
        self.enter(parent);
        child
    }

    fn copy_frame(&mut self, frame: usize, tag: u16) -> Option<usize> {
        let copy = self.take_frame(false)?;
        self.bytes.copy_within(frame..frame + PAGE as usize, copy);
        self.tags[copy / LINE..][..PAGE as usize / LINE].fill(tag);
        Some(copy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRIVATE: u64 = Memory::START + 0x200_0000;
    const SHARED: u64 = PRIVATE + 8 * PAGE;

    fn with_both_kinds() -> Memory {
        let mut memory = Memory::new();
        memory.map(PRIVATE, PAGE, Protection::READ_WRITE, Backing::Zero);
        memory.map(SHARED, PAGE, Protection::READ_WRITE, Backing::Shared);
        memory.map_alias(0);
        memory.store(PRIVATE, 8, 1).unwrap();
        memory
    }

    #[test]
    fn a_fork_copies_private_pages_and_shares_the_rest_until_it_is_undone() {
        let mut memory = with_both_kinds();
        memory.snapshot();
        for _ in 0..2 {
            let child = memory.fork(Owner::thread(1));
            assert_eq!(memory.store(PRIVATE, 8, 2), Ok(1));
            memory.enter(child);
            assert_eq!((memory.store(PRIVATE, 8, 3), memory.store(SHARED, 8, 4)), (Ok(1), Ok(0)));
            memory.unmap(SHARED..SHARED + PAGE);
            memory.enter(0);
            assert_eq!((memory.load(PRIVATE, 8), memory.load(SHARED, 8)), (Ok(2), Ok(4)));
            assert_eq!(memory.peek_in(child, PRIVATE, 8), 3);
            memory.enter(child);
            memory.restore();
            assert!(!memory.has_forked());
        }
    }

    #[test]
    fn each_process_has_only_its_own_alias_and_the_digest_knows_whose_word_changed() {
        let mut memory = with_both_kinds();
        let child = memory.fork(Owner::BOOT);
        memory.enter(child);
        memory.map_alias(1);
        memory.snapshot();
        let [first, second] = [0, 1].map(|number| Memory::alias(Memory::ALIASED + 8, number));
        let mut digest_after = |space, address| {
            memory.restore();
            memory.enter(space);
            memory.store(address, 8, 7).map(|_| memory.digest)
        };
        assert_eq!(digest_after(0, first), Ok(digest_after(child, second).unwrap()));
        assert_ne!(digest_after(0, PRIVATE), digest_after(child, PRIVATE));
        assert!(digest_after(0, second).is_err() && digest_after(child, first).is_err());
    }
}
