//! Hashes of what `Memory::digest` leaves out.

use super::{LINE, Memory, Owner, PAGE};
use crate::emulator::hash::{absorb, mix};

impl Memory {
    /// A hash of what the thread has written to its own memory.
    pub fn private_digest(&self, owner: Owner) -> u64 {
        let lines = (0..self.tags.len()).filter(|&line| self.tags[line] == owner.0);
        lines
            .flat_map(|line| (line * LINE..(line + 1) * LINE).step_by(8))
            .fold(0, |hash, at| mix(hash, self.word::<8>(at)))
    }

    /// A hash of which of the threads' own lines are shared for now.
    #[inline]
    pub fn loans_digest(&self) -> u64 {
        self.lent.iter().fold(0, |sum, loan| sum.wrapping_add(absorb(0, loan.address / LINE as u64)))
    }

    /// A hash of what has changed since the snapshot from `address` to the end of its region, unless the
    /// region itself has changed. Above a thread's stack, that is its thread-local variables.
    pub fn digest_above(&self, address: u64) -> Option<u64> {
        let (region, journal) =
            (self.region(address).filter(|region| !region.is_recent)?, self.journal.as_ref()?);
        let mut sum = 0u64;
        for page in (address - address % PAGE..region.range.end).step_by(PAGE as usize) {
            let frame = self.offset(page);
            for (line, _, contents) in &journal.lines {
                let start = (*line as usize * LINE).wrapping_sub(frame);
                if start >= PAGE as usize {
                    continue;
                }
                for (offset, old) in (start..).step_by(8).zip(contents.as_chunks::<8>().0) {
                    let (at, new) = (page + offset as u64, self.word::<8>(frame + offset));
                    if at >= address && new != u64::from_le_bytes(*old) {
                        sum = sum.wrapping_add(absorb(absorb(0, at), new));
                    }
                }
            }
        }
        Some(sum)
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Backing, Protection};
    use super::*;

    #[test]
    fn only_what_is_above_the_stack_counts() {
        let (mut memory, owner, start) = (Memory::new(), Owner::thread(0), Memory::START + 0x10_0000);
        let top = start + PAGE + 520;
        memory.map(start, 3 * PAGE, Protection::READ_WRITE, Backing::Zero);
        memory.assign(start..start + 3 * PAGE, owner);
        memory.snapshot();
        let mut digest_after = |address, value| {
            assert!(memory.store_private::<8>(owner, address, value));
            memory.digest_above(top).unwrap()
        };
        assert_eq!([digest_after(top - 8, 1), digest_after(start + 528, 1)], [0, 0]);
        let [one, both] = [digest_after(top, 1), digest_after(top + PAGE, 1)];
        assert!(one != 0 && both != 0 && one != both);
        assert_eq!([digest_after(top + PAGE, 0), digest_after(top, 0)], [one, 0]);
    }
}
