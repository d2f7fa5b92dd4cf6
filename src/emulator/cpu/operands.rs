//! Reads an instruction's operands, for corrections that lift it without the rest of its p-code.

use libsla::OpCode;

use super::graph::Value;
use super::lift::{Lifted, Lifter, Unsupported};
use crate::sleigh::{Instruction, Pcode};

/// An instruction's p-code, up to its first load or store and from there on.
pub fn split_at_access(instruction: &Instruction) -> Lifted<(&[Pcode], &[Pcode])> {
    let pcode = instruction.pcode.as_ref().ok_or(Unsupported)?;
    let first =
        pcode.iter().position(|op| matches!(op.opcode, OpCode::Load | OpCode::Store)).ok_or(Unsupported)?;
    Ok(pcode.split_at(first))
}

/// Lifts only the part of an instruction that works out the address of its first access, including
/// any update of its base register.
pub fn first_address(lifter: &mut Lifter, instruction: &Instruction) -> Lifted<Value> {
    let (addressing, rest) = split_at_access(instruction)?;
    lifter.pcode(addressing)?;
    Ok(lifter.read(rest[0].inputs[0])?.low())
}

/// An operand that is a number.
pub fn number(instruction: &Instruction, index: usize) -> Lifted<u64> {
    let text = instruction.operand(index).trim_start_matches('#');
    let (negative, digits) = text.strip_prefix('-').map_or((false, text), |digits| (true, digits));
    let magnitude = match digits.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => digits.parse(),
    };
    magnitude
        .map(|magnitude| if negative { magnitude.wrapping_neg() } else { magnitude })
        .map_err(|_| Unsupported)
}
