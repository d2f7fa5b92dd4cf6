//! The guest's mappings.

use std::ops::Range;
use std::sync::Arc;

use super::Owner;

/// The `PROT_` bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Protection(pub u8);

impl Protection {
    pub const READ: Self = Self(1);
    pub const READ_WRITE: Self = Self(3);
    pub const READ_EXECUTE: Self = Self(5);

    pub fn is_accessible(self) -> bool {
        self.0 & 7 != 0
    }

    pub fn is_writable(self) -> bool {
        self.0 & 2 != 0
    }

    pub fn is_executable(self) -> bool {
        self.0 & 4 != 0
    }
}

/// What a page holds before it is first written.
#[derive(Clone, Debug)]
pub enum Backing {
    Zero,
    /// Zeros, in pages that a fork does not copy.
    Shared,
    /// The file's bytes from `offset`, and zeros beyond its end.
    File {
        contents: Arc<[u8]>,
        offset: u64,
        name: Arc<str>,
    },
}

#[derive(Clone, Debug)]
pub struct Region {
    pub range: Range<u64>,
    pub protection: Protection,
    pub backing: Backing,
    /// The thread whose stack this is.
    pub(super) owner: Option<Owner>,
    /// Whether it differs from what the snapshot has at these addresses.
    pub(super) is_recent: bool,
}

impl Region {
    /// Copies what the backing holds at `address` into zeroed bytes.
    pub(super) fn fill(&self, address: u64, bytes: &mut [u8]) {
        if let Backing::File { contents, offset, .. } = &self.backing {
            let start = offset.saturating_add(address - self.range.start);
            let rest = contents.get(start as usize..).unwrap_or(&[]);
            let count = rest.len().min(bytes.len());
            bytes[..count].copy_from_slice(&rest[..count]);
        }
    }
}

/// Regions in the order of their addresses. Neighbours are never merged.
#[derive(Clone, Default)]
pub struct Regions(pub(super) Vec<Region>);

impl Regions {
    pub fn find(&self, address: u64) -> Option<&Region> {
        self.0
            .get(self.0.partition_point(|region| region.range.end <= address))
            .filter(|r| r.range.start <= address)
    }

    /// Splits regions at the ends of `range`, and returns the positions of those within it.
    pub fn isolate(&mut self, range: &Range<u64>) -> Range<usize> {
        let first = self.split(range.start);
        first..self.split(range.end)
    }

    fn split(&mut self, address: u64) -> usize {
        let index = self.0.partition_point(|region| region.range.end <= address);
        let Some(low) = self.0.get_mut(index).filter(|region| region.range.start < address) else {
            return index;
        };
        let mut high = low.clone();
        if let Backing::File { offset, .. } = &mut high.backing {
            *offset = offset.saturating_add(address - low.range.start);
        }
        (low.range.end, high.range.start) = (address, address);
        self.0.insert(index + 1, high);
        index + 1
    }
}
