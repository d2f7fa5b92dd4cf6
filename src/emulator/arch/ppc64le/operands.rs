//! Operands that the integer, floating-point and vector instructions share.

use crate::emulator::cpu::graph::{Graph, Value};
use crate::emulator::cpu::lift::{Lifted, Lifter};
use crate::emulator::cpu::op::Binary;
use crate::sleigh::Instruction;

/// The address that two operands from number `first` add up to. There `r0` as the base means zero.
pub fn indexed(lifter: &mut Lifter, instruction: &Instruction, first: usize) -> Lifted<Value> {
    let base = match instruction.operand(first) {
        "0" | "r0" | "0x0" => Graph::FALSE,
        name => lifter.get(name)?,
    };
    let index = lifter.get(instruction.operand(first + 1))?;
    Ok(lifter.graph.binary(Binary::Add, 8, base, index))
}
