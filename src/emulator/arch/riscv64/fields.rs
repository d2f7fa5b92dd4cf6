//! The fields of a 32-bit instruction, and the general registers that they name.

use crate::arch::RISCV_REGISTERS;
use crate::emulator::cpu::graph::{Graph, Value};
use crate::emulator::cpu::lift::{Lifted, Lifter};

/// Where the register numbers are.
pub const RD: u32 = 7;
pub const RS1: u32 = 15;
pub const RS2: u32 = 20;
pub const RS3: u32 = 27;

#[derive(Clone, Copy)]
pub struct Word(pub u32);

impl Word {
    pub fn bits(self, start: u32, count: u32) -> u32 {
        self.0 >> start & ((1 << count) - 1)
    }

    pub fn funct3(self) -> u32 {
        self.bits(12, 3)
    }

    pub fn get(self, lifter: &mut Lifter, field: u32) -> Lifted<Value> {
        match self.bits(field, 5) {
            0 => Ok(Graph::FALSE),
            number => lifter.get(RISCV_REGISTERS[number as usize]),
        }
    }

    /// Sets the destination to a value of `size` bytes, with its sign extended.
    pub fn set(self, lifter: &mut Lifter, size: u8, value: Value) -> Lifted {
        let value = lifter.graph.sign_extend(value, size, 8);
        match self.bits(RD, 5) {
            0 => Ok(()),
            number => lifter.set(RISCV_REGISTERS[number as usize], value),
        }
    }
}
