//! Writes the small ELF files that are generated for a guest or a worker.

use object::elf;

use super::Arch;

pub const HEADERS: u64 = 64;
pub const HEADER_SIZE: u64 = 56;
pub const SIZE: u64 = 0x1000;

/// A program header.
pub type Segment = [u64; 7];

/// Readable and writable, and at the same place in the file and in memory.
pub fn segment(kind: elf::ProgramType, at: u64, size: u64, alignment: u64) -> Segment {
    const READ_WRITE: u64 = 6 << 32;
    [READ_WRITE | u64::from(kind.0), at, at, at, size, size, alignment]
}

/// A position-independent file of one page.
pub struct Image(pub Vec<u8>);

impl Image {
    pub fn new(arch: Arch, segments: &[Segment]) -> Self {
        let identity = u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0");
        let kind = u64::from(elf::ET_DYN.0) | u64::from(arch.facts().elf_machine) << 16 | 1 << 32;
        let sizes = u64::from(arch.facts().elf_flags) | HEADERS << 32 | HEADER_SIZE << 48;
        let mut image = Self(vec![0; SIZE as usize]);
        image.put(0, &[identity, 0, kind, 0, HEADERS, 0, sizes, segments.len() as u64]);
        image.put(HEADERS, segments.as_flattened());
        image
    }

    pub fn put(&mut self, at: u64, words: &[u64]) {
        self.put_bytes(at, &words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>());
    }

    pub fn put_bytes(&mut self, at: u64, bytes: &[u8]) {
        self.0[at as usize..][..bytes.len()].copy_from_slice(bytes);
    }
}
