//! What some steps have read and written of the state that threads share.

use std::ops::{BitOr, BitOrAssign};

use crate::emulator::memory::Memory;

/// Each four bytes of memory have one of these bits. Being prime, their number keeps like offsets in
/// different pages apart.
const MEMORY_BITS: u64 = 53;
const VARIABLE_BITS: u64 = 9;
const CLOCK: u64 = 1 << (MEMORY_BITS + VARIABLE_BITS);
/// Only `EVERYTHING` has this, and every step counts as reading it.
const ANYTHING: u64 = CLOCK << 1;

/// Two sets of locations. Locations that share a bit seem to conflict, which only costs time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Footprint {
    reads: u64,
    writes: u64,
}

impl Footprint {
    pub const NOTHING: Self = Self { reads: 0, writes: 0 };
    /// That of a step which is not understood. It conflicts even with one that touches nothing.
    pub const EVERYTHING: Self = Self { reads: u64::MAX, writes: u64::MAX };
    pub const READS_CLOCK: Self = Self::of(CLOCK, false);
    pub const SETS_CLOCK: Self = Self::of(CLOCK, true);
    /// Under weak memory, each full fence learns from those before it.
    pub const FENCE: Self = Self::SETS_CLOCK;

    #[inline(always)]
    const fn of(bits: u64, is_change: bool) -> Self {
        Self { reads: bits, writes: if is_change { bits } else { 0 } }
    }

    /// An access of 1 to 8 bytes. A store that changes nothing is as good as a read.
    #[inline(always)]
    pub fn memory(address: u64, size: u8, is_change: bool) -> Self {
        // Processes reach the same word through different aliases.
        let address = Memory::canonical(address);
        let bit = |offset: u8| 1 << (address.wrapping_add(offset.into()) / 4 % MEMORY_BITS);
        Self::of(bit(0) | bit(size / 2) | bit(size - 1), is_change)
    }

    /// An access to something that the subject keeps, and numbers.
    #[inline(always)]
    pub fn variable(number: u32, is_change: bool) -> Self {
        Self::of(1 << (MEMORY_BITS + u64::from(number) % VARIABLE_BITS), is_change)
    }

    pub fn only_reads(self) -> bool {
        self.writes == 0
    }

    /// Whether the order of the two could matter.
    pub fn conflicts_with(self, other: Self) -> bool {
        self.writes & (other.reads | ANYTHING) != 0 || other.writes & (self.reads | ANYTHING) != 0
    }
}

impl BitOr for Footprint {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self { reads: self.reads | other.reads, writes: self.writes | other.writes }
    }
}

impl BitOrAssign for Footprint {
    #[inline(always)]
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accesses_that_overlap_conflict_if_one_changes_memory() {
        let accesses = || (200..224).flat_map(|address| [1, 2, 4, 8].map(|size| (address, size)));
        for ((one, size), (other, other_size)) in
            accesses().flat_map(|one| accesses().map(move |it| (one, it)))
        {
            let words = |address: u64, size: u8| address / 4..=(address + u64::from(size) - 1) / 4;
            let meet = words(one, size).any(|word| words(other, other_size).contains(&word));
            let conflict = |changes, other_changes| {
                Footprint::memory(one, size, changes).conflicts_with(Footprint::memory(
                    other,
                    other_size,
                    other_changes,
                ))
            };
            let conflicts =
                [conflict(false, false), conflict(true, false), conflict(false, true), conflict(true, true)];
            assert_eq!(conflicts, [false, meet, meet, meet]);
        }
    }

    #[test]
    fn an_unknown_step_conflicts_with_one_that_touches_nothing() {
        assert!(Footprint::EVERYTHING.conflicts_with(Footprint::NOTHING));
        assert!(Footprint::NOTHING.conflicts_with(Footprint::EVERYTHING));
        assert!(!Footprint::NOTHING.conflicts_with(Footprint::SETS_CLOCK | Footprint::variable(8, true)));
    }
}
