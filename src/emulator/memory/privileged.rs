//! Accesses by the kernel and the harness, which no tag keeps out.

use super::{Fault, Memory, Owner, PAGE};

impl Memory {
    /// Reads an integer.
    #[inline]
    pub fn load(&mut self, address: u64, size: u8) -> Result<u64, Fault> {
        self.load_shared(Owner::BOOT, address, size)
    }

    /// Writes an integer, and returns what the address held.
    #[inline]
    pub fn store(&mut self, address: u64, size: u8, value: u64) -> Result<u64, Fault> {
        self.note_overwriting(address, size.into());
        self.store_shared(Owner::BOOT, address, size, value)
    }

    /// Writes a word on a thread's behalf. In the thread's own memory, that stays out of the digest.
    #[inline(always)]
    pub fn store_as(&mut self, owner: Owner, address: u64, value: u64) -> Result<(), Fault> {
        if self.store_private::<8>(owner, address, value) {
            Ok(())
        } else {
            self.store(address, 8, value).map(drop)
        }
    }

    #[inline(always)]
    pub(super) fn note_overwriting(&mut self, address: u64, length: u64) {
        if let Some(overwritten) = &mut self.overwritten {
            let start = Self::identity_in(self.space, address);
            overwritten.push(start..start.saturating_add(length));
        }
    }

    /// Writes an aligned word even if it is read-only, until `restore`.
    pub fn patch(&mut self, address: u64, value: u64) {
        let offset = self.locate(address);
        if offset >= PAGE as usize {
            self.replace(offset, Owner::BOOT, address, 8, value);
        }
    }

    pub fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), Fault> {
        for (index, chunk) in (0..).zip(bytes.chunks_mut(8)) {
            let value = self.load(address.wrapping_add(8 * index), chunk.len() as u8)?;
            chunk.copy_from_slice(&value.to_le_bytes()[..chunk.len()]);
        }
        Ok(())
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Fault> {
        for (index, chunk) in (0..).zip(bytes.chunks(8)) {
            let value = chunk.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
            self.store(address.wrapping_add(8 * index), chunk.len() as u8, value)?;
        }
        Ok(())
    }

    /// Copies what an address holds, with no effect on anything. Says how much of it lies in one accessible page.
    pub fn view(&self, address: u64, bytes: &mut [u8]) -> usize {
        let Some(region) = self.region(address).filter(|region| region.protection.is_accessible()) else {
            return 0;
        };
        let count = bytes.len().min((PAGE - address % PAGE) as usize);
        match self.offset(address) {
            offset if offset < PAGE as usize => {
                bytes[..count].fill(0);
                region.fill(address, &mut bytes[..count]);
            }
            offset => bytes[..count].copy_from_slice(&self.bytes[offset..offset + count]),
        }
        count
    }

    /// Reads a C string, as far as a path can be long.
    pub fn string(&mut self, address: u64) -> Result<String, Fault> {
        let mut bytes = Vec::new();
        while bytes.len() < PAGE as usize {
            match self.load(address.wrapping_add(bytes.len() as u64), 1)? {
                0 => break,
                byte => bytes.push(byte as u8),
            }
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Copies code, and says how many of the bytes are executable.
    pub fn fetch(&self, address: u64, bytes: &mut [u8]) -> usize {
        let mut done = 0;
        while done < bytes.len() {
            let address = address.wrapping_add(done as u64);
            if !self.region(address).is_some_and(|region| region.protection.is_executable()) {
                break;
            }
            done += self.view(address, &mut bytes[done..]);
        }
        done
    }
}
