//! Changing the mappings, and giving their pages frames.

use std::ops::Range;

use super::{
    Backing, INACCESSIBLE, LINE, LINES_PER_PAGE, Memory, Owner, PAGE, Protection, READ_ONLY, Region, SAVED,
    SHARED,
};

/// How much memory a guest may touch. Beyond it, accesses fault.
pub const MAX_RESIDENT: usize = 1 << 30;

impl Memory {
    pub fn region(&self, address: u64) -> Option<&Region> {
        self.regions.find(address)
    }

    pub fn regions(&self) -> &[Region] {
        &self.regions.0
    }

    /// Whether the guest could have pages there.
    pub fn is_valid(&self, start: u64, length: u64) -> bool {
        let is_in = |range: Range<u64>| range.contains(&start) && length <= range.end - start;
        start.is_multiple_of(PAGE)
            && (is_in(Self::START..Self::END) || (self.low_pages.is_some() && is_in(Self::LOW)))
    }

    /// Makes the addresses in `LOW` valid. They take the place in the page table of those from `unused` on.
    pub fn allow_low_addresses(&mut self, unused: u64) {
        self.low_pages = Some(self.page(unused));
    }

    /// Replaces whatever is in a valid range.
    pub fn map(&mut self, start: u64, length: u64, protection: Protection, backing: Backing) {
        let range = start..start + length;
        let index = self.unmap(range.clone());
        self.regions.0.insert(index, Region { range, protection, backing, owner: None, is_recent: true });
        self.change(&(start..start + length));
    }

    /// Removes whatever is in a valid range, and returns the position of the hole among the regions.
    pub fn unmap(&mut self, range: Range<u64>) -> usize {
        let within = self.discard(range);
        self.regions.0.drain(within.clone());
        within.start
    }

    /// Makes a valid range hold what its backing does.
    pub fn discard(&mut self, range: Range<u64>) -> Range<usize> {
        self.note_overwriting(range.start, range.end - range.start);
        let mut pages = self.pages(&range);
        while let Some(page) = self.next_touched(&mut pages) {
            let frame = std::mem::take(&mut self.frames[page]);
            self.journal.iter_mut().for_each(|journal| journal.pages.push((self.space, page as u32, frame)));
        }
        self.change(&range)
    }

    pub fn protect(&mut self, range: Range<u64>, protection: Protection) {
        self.update(&range, |region| region.protection = protection);
    }

    /// Makes a range a thread's own, as its stack.
    pub fn assign(&mut self, range: Range<u64>, owner: Owner) {
        self.update(&range, |region| region.owner = Some(owner));
    }

    /// Makes a range nobody's own.
    pub fn share(&mut self, range: Range<u64>) {
        self.update(&range, |region| region.owner = None);
    }

    fn update(&mut self, range: &Range<u64>, update: impl Fn(&mut Region)) {
        for index in self.change(range) {
            update(&mut self.regions.0[index]);
            self.retag(index);
        }
        self.change(range);
    }

    /// Notes that the regions in a range are changing, and returns their positions.
    fn change(&mut self, range: &Range<u64>) -> Range<usize> {
        let within = self.regions.isolate(range);
        let regions = &mut self.regions.0[within.clone()];
        regions.iter_mut().for_each(|region| region.is_recent = true);
        if let Some(journal) = &mut self.journal {
            journal.regions_changed |= 1 << self.space;
            journal.code_changed |= regions.iter().any(|region| region.protection.is_executable());
        }
        within
    }

    /// The pages of a range that may have been touched.
    pub(super) fn pages(&self, range: &Range<u64>) -> Range<usize> {
        let page = |address| self.page(address).min(self.frames.len());
        page(range.start)..page(range.end)
    }

    /// Takes pages off the front up to one that has a frame. Stacks and arenas are large, and all but untouched.
    fn next_touched(&self, pages: &mut Range<usize>) -> Option<usize> {
        const STRIDE: usize = 64;
        let strides = self.frames[pages.clone()].as_chunks::<STRIDE>().0.iter();
        pages.start +=
            STRIDE * strides.take_while(|stride| stride.iter().fold(0, |any, it| any | it) == 0).count();
        pages.find(|&page| self.frames[page] != 0)
    }

    pub(super) fn tag_for(&self, region: &Region) -> u16 {
        match region.owner {
            _ if !region.protection.is_accessible() => INACCESSIBLE,
            _ if !region.protection.is_writable() => READ_ONLY,
            _ if self.journal.is_none() => Owner::BOOT.0 & !SAVED,
            Some(owner) => owner.0 & !SAVED,
            None => SHARED,
        }
    }

    pub(super) fn retag(&mut self, region: usize) {
        let tag = self.tag_for(&self.regions.0[region]) | SAVED;
        let mut pages = self.pages(&self.regions.0[region].range);
        while let Some(page) = self.next_touched(&mut pages) {
            let first = self.frames[page] as usize / LINE;
            for line in first..first + LINES_PER_PAGE {
                self.save(line);
                self.tags[line] = tag;
            }
        }
    }

    /// Gives a mapped page a frame, and returns the address's offset as `Memory::offset` does.
    #[cold]
    pub(super) fn page_in(&mut self, address: u64) -> usize {
        let absent = (address % PAGE) as usize;
        let Some(region) = self.region(address).filter(|region| region.protection.is_accessible()).cloned()
        else {
            return absent;
        };
        // A page as the snapshot would have it can stay for good: nobody can tell that it was touched.
        let is_lasting = self.journal.is_some() && !region.is_recent;
        let tag = self.tag_for(&region) | if is_lasting { 0 } else { SAVED };
        let Some(frame) = self.take_frame(is_lasting) else { return absent };
        let bytes = &mut self.bytes[frame..frame + PAGE as usize];
        bytes.fill(0);
        region.fill(address - address % PAGE, bytes);
        self.tags[frame / LINE..][..LINES_PER_PAGE].fill(tag);
        self.set_frame(self.page(address), frame, is_lasting);
        frame + absent
    }

    /// A frame with any contents. `restore` takes it back, unless it `is_lasting`.
    pub(super) fn take_frame(&mut self, is_lasting: bool) -> Option<usize> {
        let mut journal = self.journal.as_mut().filter(|_| !is_lasting);
        let frame = match journal.as_ref().and_then(|journal| journal.spares.get(journal.spares_used)) {
            Some(&spare) => spare as usize,
            None if self.bytes.len() >= MAX_RESIDENT => {
                self.is_exhausted = true;
                return None;
            }
            None => {
                let frame = self.bytes.len();
                self.bytes.resize(frame + PAGE as usize, 0);
                self.tags.resize(self.bytes.len() / LINE, INACCESSIBLE);
                journal.iter_mut().for_each(|journal| journal.spares.push(frame as u32));
                frame
            }
        };
        journal.iter_mut().for_each(|journal| journal.spares_used += 1);
        Some(frame)
    }

    /// Gives a frame to a page that has none.
    pub(super) fn set_frame(&mut self, page: usize, frame: usize, is_lasting: bool) {
        if let Some(journal) = self.journal.as_mut().filter(|_| !is_lasting) {
            journal.pages.push((self.space, page as u32, 0));
        }
        if page >= self.frames.len() {
            self.frames.resize(page + 1, 0);
        }
        self.frames[page] = frame as u32;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: u64 = Memory::START + 0x10_0000;
    const STACK: u64 = A + 0x10_0000;

    fn snapshotted() -> Memory {
        let mut memory = Memory::new();
        memory.map(A, 4 * PAGE, Protection::READ_WRITE, Backing::Zero);
        memory.map(STACK, PAGE, Protection::READ_WRITE, Backing::Zero);
        memory.assign(STACK..STACK + PAGE, Owner::thread(0));
        memory.store(A + PAGE - 3, 8, 0x1122_3344_5566_7788).unwrap();
        memory.snapshot();
        memory
    }

    #[test]
    fn restoring_undoes_writes_and_mappings() {
        let mut memory = snapshotted();
        for _ in 0..2 {
            memory.store(A + PAGE - 1, 2, 0).unwrap();
            memory.store(A + 2 * PAGE, 8, 5).unwrap();
            memory.protect(A..A + PAGE, Protection(1));
            assert!(memory.store(A, 1, 1).is_err());
            memory.unmap(A + PAGE..A + 2 * PAGE);
            assert!(memory.load(A + PAGE, 1).is_err());
            memory.map(A + 8 * PAGE, PAGE, Protection::READ_WRITE, Backing::Zero);
            assert_eq!(memory.store(A + 8 * PAGE, 8, 9), Ok(0));
            memory.restore();
            assert_eq!(memory.load(A + PAGE - 3, 8), Ok(0x1122_3344_5566_7788));
            assert_eq!(memory.load(A + 2 * PAGE, 8), Ok(0));
            assert!(memory.load(A + 8 * PAGE, 8).is_err());
            assert_eq!(memory.store(A, 1, 0), Ok(0));
        }
    }

    #[test]
    fn the_digest_depends_on_contents_alone() {
        let mut memory = snapshotted();
        memory.store(A, 4, 1).unwrap();
        memory.store(A + 4, 4, 2).unwrap();
        let digest = memory.digest;
        memory.restore();
        memory.store(A, 8, 7).unwrap();
        assert_ne!(memory.digest, digest);
        memory.store(A, 8, 2 << 32 | 1).unwrap();
        assert_eq!(memory.digest, digest);
    }

    #[test]
    fn a_stack_is_private_until_its_address_escapes() {
        let (mut memory, owner, local) = (snapshotted(), Owner::thread(0), STACK + 1024);
        assert!(memory.store_private::<8>(owner, local, 3));
        assert_eq!(memory.load_private(Owner::thread(1), local, 8), None);
        assert_eq!(memory.load_private(owner, A, 8), None);
        memory.store_shared(owner, A, 8, local).unwrap();
        assert_eq!(memory.load_private(owner, local, 8), None);
        memory.reclaim(owner, local - 256);
        assert_eq!(memory.load_private(owner, local, 8), None, "it is above the frames");
        memory.reclaim(owner, local + 256);
        assert_eq!(memory.load_private(owner, local, 8), Some(3));
    }
}
