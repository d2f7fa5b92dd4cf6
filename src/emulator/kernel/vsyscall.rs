//! The functions that Linux keeps at fixed addresses, where old libraries call them.
//!
//! The guest can have no pages there. So their code is elsewhere, and a thread that faults on one is sent to it.

use super::Machine;
use crate::emulator::memory::{Backing, Memory, PAGE, Protection};

const CODE: u64 = Memory::START + 0x8000;

/// An address, and the code that does what its function does.
pub type Vsyscall = (u64, [u8; 8]);

impl Machine {
    pub fn map_vsyscalls(&mut self) {
        let contents = self.abi.platform.vsyscalls.iter().flat_map(|(_, code)| *code).collect();
        let backing = Backing::File { contents, offset: 0, name: "[vsyscall]".into() };
        self.memory.map(CODE, PAGE, Protection::READ_EXECUTE, backing);
    }

    /// Where the code is for the function at this address, if there is one.
    pub(super) fn vsyscall_code(&self, address: u64) -> Option<u64> {
        let position = self.abi.platform.vsyscalls.iter().position(|(fixed, _)| *fixed == address)?;
        Some(CODE + 8 * position as u64)
    }
}
