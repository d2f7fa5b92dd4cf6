//! Where SLEIGH's semantics are wrong or missing, ours take their place.
//!
//! Two kinds of error are put right for every instruction by the lifter itself: a 32-bit result that
//! leaves the upper half of its register standing, and a memory operand that is loaded more than once.

pub mod aarch64;
mod aarch64_float;
pub(super) mod float;
pub mod ppc64le;
mod ppc64le_float;
mod ppc64le_vector;
pub mod x86_64;
mod x86_64_vector;

use libsla::OpCode;

use super::decode::{Instruction, Pcode, WINDOW};
use super::graph::Value;
use super::lift::{Lifted, Lifter, Unsupported};
use crate::libc::Arch;

/// For an instruction that SLEIGH crashes on: its mnemonic, and another with the same operands.
pub fn stand_in(arch: Arch, mut bytes: [u8; WINDOW]) -> Option<(&'static str, [u8; WINDOW])> {
    let mnemonic = match (arch, u32::from_le_bytes(*bytes.first_chunk()?) & 0xfc00_07ff) {
        (Arch::Ppc64le, 0x1000_0040) => "vadduhm",
        (Arch::Ppc64le, 0x1000_0440) => "vsubuhm",
        _ => return None,
    };
    // The same operation on bytes.
    bytes[0] = 0;
    Some((mnemonic, bytes))
}

/// An instruction's p-code, up to its first load or store and from there on.
fn split_at_access(instruction: &Instruction) -> Lifted<(&[Pcode], &[Pcode])> {
    let pcode = instruction.pcode.as_ref().ok_or(Unsupported)?;
    let first =
        pcode.iter().position(|op| matches!(op.opcode, OpCode::Load | OpCode::Store)).ok_or(Unsupported)?;
    Ok(pcode.split_at(first))
}

/// Lifts only the part of an instruction that works out the address of its first access, including
/// any update of its base register.
fn first_address(lifter: &mut Lifter, instruction: &Instruction) -> Lifted<Value> {
    let (addressing, rest) = split_at_access(instruction)?;
    lifter.pcode(addressing)?;
    Ok(lifter.read(rest[0].inputs[0])?.low())
}

/// An operand that is a number.
fn number(instruction: &Instruction, index: usize) -> Lifted<u64> {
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
