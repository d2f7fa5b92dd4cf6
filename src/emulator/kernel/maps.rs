//! The system calls that change the guest's mappings.

use std::ops::Range;

use super::errno::{Answer, EEXIST, EINVAL, ENOMEM, fail, refuse, unsupported};
use super::{Machine, Syscall, SyscallEffect, ThreadId};
use crate::emulator::memory::{Backing, Memory, PAGE, Protection};

/// Where the program break may be. Other mappings come after it.
pub const HEAP: Range<u64> = Memory::START + 0x100_0000..Memory::START + 0x500_0000;

impl Machine {
    fn pages(&self, start: u64, length: u64) -> Answer<Range<u64>> {
        match length.checked_next_multiple_of(PAGE) {
            Some(length) if self.memory.is_valid(start, length) => Ok(start..start + length),
            _ if start.is_multiple_of(PAGE) => refuse(ENOMEM),
            _ => fail(EINVAL),
        }
    }

    /// Code that a program writes is never run, since nothing would see it change.
    fn protection(&mut self, bits: u64, is_file: bool) -> Protection {
        let asked = Protection(bits as u8);
        if !self.settings.is_program || !asked.is_executable() || (is_file && !asked.is_writable()) {
            return asked;
        }
        self.effects.push(SyscallEffect::Refused(Syscall::Mprotect));
        Protection(asked.0 & Protection::READ_WRITE.0)
    }

    pub(super) fn brk(&mut self, thread: ThreadId, wanted: u64) -> u64 {
        let program_break =
            &mut self.tables.program_breaks[usize::from(self.threads[thread].task.process.space)];
        if HEAP.contains(&wanted) {
            let old = std::mem::replace(program_break, wanted).next_multiple_of(PAGE);
            match wanted.next_multiple_of(PAGE) {
                new if new > old => self.memory.map(old, new - old, Protection::READ_WRITE, Backing::Zero),
                new => drop(self.memory.unmap(new..old)),
            }
        }
        *program_break
    }

    /// Finds addresses that were never used, with an unmapped page after them.
    pub fn reserve(&mut self, length: u64) -> Option<Range<u64>> {
        let range = self.pages(self.tables.unmapped, length).ok()?;
        self.tables.unmapped = range.end + PAGE;
        Some(range)
    }

    /// Maps fresh, writable memory.
    pub fn allocate(&mut self, length: u64) -> Option<Range<u64>> {
        let range = self.reserve(length)?;
        self.memory.map(range.start, range.end - range.start, Protection::READ_WRITE, Backing::Zero);
        Some(range)
    }

    pub(super) fn mmap(
        &mut self,
        [address, length, protection, flags, descriptor, offset]: [u64; 6],
    ) -> Answer {
        const SHARED: u64 = 1;
        const FIXED: u64 = 0x10;
        const ANONYMOUS: u64 = 0x20;
        const FIXED_NOREPLACE: u64 = 0x10_0000;
        if length == 0 || !offset.is_multiple_of(PAGE) {
            return fail(EINVAL);
        }
        let backing = match flags & ANONYMOUS {
            0 if flags & SHARED != 0 && Protection(protection as u8).is_writable() => {
                return unsupported("the system call mmap for writing to a file");
            }
            0 => {
                // It is a copy, which no later write to the file reaches.
                if flags & SHARED != 0 && self.tables.descriptors.get(descriptor)?.allows(true) {
                    self.effects.push(SyscallEffect::Refused(Syscall::Mmap));
                }
                self.mapping_of(descriptor, offset)?
            }
            _ if flags & SHARED != 0 => Backing::Shared,
            _ => Backing::Zero,
        };
        let range = match flags & (FIXED | FIXED_NOREPLACE) {
            0 => self.reserve(length).map_or(refuse(ENOMEM), Ok)?,
            _ => self.pages(address, length)?,
        };
        let overlaps = |other: &Range<u64>| other.start < range.end && range.start < other.end;
        if flags & FIXED_NOREPLACE != 0 && self.memory.regions().iter().any(|region| overlaps(&region.range))
        {
            return fail(EEXIST);
        }
        self.tables.unmapped = self.tables.unmapped.max(range.end);
        let protection = self.protection(protection, flags & ANONYMOUS == 0);
        self.memory.map(range.start, range.end - range.start, protection, backing);
        Ok(range.start)
    }

    pub(super) fn munmap(&mut self, address: u64, length: u64) -> Answer {
        self.memory.unmap(self.pages(address, length)?);
        self.effects.push(SyscallEffect::Unmapped { length });
        Ok(0)
    }

    pub(super) fn mprotect(&mut self, address: u64, length: u64, protection: u64) -> Answer {
        let range = self.pages(address, length)?;
        let mut checked = range.start;
        while checked < range.end {
            // Protection goes with a page's frame, which other processes have too.
            if self.memory.has_forked() && self.memory.is_shared_mapping(checked) {
                return unsupported("the system call mprotect on memory that processes share");
            }
            checked = self.memory.region(checked).map_or(fail(ENOMEM), |region| Ok(region.range.end))?;
        }
        let is_file =
            self.memory.region(address).is_some_and(|it| matches!(it.backing, Backing::File { .. }));
        let protection = self.protection(protection, is_file);
        self.memory.protect(range, protection);
        Ok(0)
    }

    pub(super) fn madvise(&mut self, address: u64, length: u64, advice: u64) -> Answer {
        const DONTNEED: u32 = 4;
        /// Refused as by older kernels, since a library that had asked for it would rely on it.
        const WIPEONFORK: u32 = 18;
        /// Advice from here on is newer than the kernel that this claims to be.
        const UNKNOWN: u32 = 26;
        match advice as u32 {
            DONTNEED if self.memory.is_shared_mapping(address) => {}
            DONTNEED => drop(self.memory.discard(self.pages(address, length)?)),
            WIPEONFORK | UNKNOWN.. => return fail(EINVAL),
            _ => {}
        }
        Ok(0)
    }
}
