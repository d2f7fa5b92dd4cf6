//! Corrections and additions to SLEIGH's RISC-V.

use super::fields::{RD, RS1, RS2, Word};
use super::{atomics, float};
use crate::emulator::cpu::Semantics;
use crate::emulator::cpu::graph::Graph;
use crate::emulator::cpu::lift::{Lifted, Lifter, Target, Transfer, Unsupported};
use crate::emulator::cpu::op::{Binary, Trap, mask};
use crate::emulator::kernel::{SIGILL, SIGTRAP};
use crate::sleigh::Instruction;

pub static SEMANTICS: Semantics = Semantics { instruction, user_op: |_, _, _| Err(Unsupported) };

/// These, and the compressed ones, are as SLEIGH has them. Its other extensions are drafts with other encodings.
const AS_SPECIFIED: &str = "add addi addiw addw and andi auipc beq bge bgeu blt bltu bne fld fsd fsw j jal jalr jr lb \
    lbu ld lh lhu li lui lw lwu mul mulw mv neg negw nop not or ori ret sb sd sext.w sh sll slli slliw sllw slt slti \
    sltiu sltu sra srai sraiw sraw srl srli srliw srlw sub subw sw xor xori";

fn instruction(lifter: &mut Lifter, instruction: &Instruction) -> Lifted {
    let mnemonic = instruction.mnemonic.as_str();
    let word = Word(instruction.bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)));
    match (mnemonic, word.bits(0, 7)) {
        ("ecall", _) => lifter.trap(Trap::SystemCall),
        ("ebreak" | "c.ebreak", _) => lifter.trap(Trap::Signal(SIGTRAP)),
        ("unimp", _) => lifter.trap(Trap::Signal(SIGILL)),
        ("fence" | "fence.tso", _) => atomics::fence(word).into_iter().for_each(|fence| lifter.fence(fence)),
        ("fence.i", _) => {}
        ("c.jr" | "c.jalr" | "ret", _) if instruction.bytes.len() == 2 => {
            return jump(lifter, word, mnemonic);
        }
        _ if mnemonic.starts_with("c.") || AS_SPECIFIED.split(' ').any(|name| name == mnemonic) => {
            return lifter.as_specified(instruction);
        }
        (_, 0x2f) => return atomics::atomic(lifter, word),
        (_, 0x33 | 0x3b) if word.bits(25, 7) == 1 => return multiply_or_divide(lifter, word),
        (_, 0x73) => return status_register(lifter, word),
        _ => return float::instruction(lifter, instruction, word),
    }
    Ok(())
}

/// SLEIGH keeps the lowest bit of the target.
fn jump(lifter: &mut Lifter, word: Word, mnemonic: &str) -> Lifted {
    let target = word.get(lifter, RD)?;
    let target = lifter.graph.masked(target, !1);
    let transfer = match mnemonic {
        "c.jalr" => Transfer::Call,
        "ret" => Transfer::Return,
        _ => Transfer::Jump,
    };
    if transfer == Transfer::Call {
        let next = lifter.graph.constant(lifter.next);
        lifter.set("ra", next)?;
    }
    let target = lifter.graph.as_constant(target).map_or(Target::Computed(target), Target::Address);
    lifter.branch_if(Graph::TRUE, target, transfer);
    Ok(())
}

/// Dividing by zero gives all ones, and leaves the dividend as the remainder.
fn multiply_or_divide(lifter: &mut Lifter, word: Word) -> Lifted {
    let (size, operation) = (if word.bits(3, 1) == 0 { 8 } else { 4 }, word.funct3());
    let [a, b] = [word.get(lifter, RS1)?, word.get(lifter, RS2)?].map(|value| {
        let value = lifter.graph.masked(value, mask(size));
        if operation % 2 == 0 { lifter.graph.sign_extend(value, size, 8) } else { value }
    });
    let compute = |[a, b, operation, _]: [u64; 4]| {
        let (signed_a, signed_b) = (i128::from(a as i64), i128::from(b as i64));
        match operation {
            1 => ((signed_a * signed_b) >> 64) as u64,
            2 => ((signed_a * i128::from(b)) >> 64) as u64,
            3 => ((u128::from(a) * u128::from(b)) >> 64) as u64,
            4 => signed_a.checked_div(signed_b).unwrap_or(-1) as u64,
            5 => a.checked_div(b).unwrap_or(u64::MAX),
            6 => signed_a.checked_rem(signed_b).unwrap_or(signed_a) as u64,
            _ => a.checked_rem(b).unwrap_or(a),
        }
    };
    let operation = lifter.graph.constant(operation.into());
    let result = lifter.graph.help(compute, u64::MAX, &[a, b, operation]);
    let result = lifter.graph.masked(result, mask(size));
    word.set(lifter, size, result)
}

/// No floating-point exception is recorded, and rounding is always to nearest. So those registers stay zero.
fn status_register(lifter: &mut Lifter, word: Word) -> Lifted {
    const CLEAR: u32 = 3;
    let (operation, is_immediate) = (word.funct3() & 3, word.funct3() & 4 != 0);
    let rounding_bits = match word.bits(20, 12) {
        _ if operation == 0 => return Err(Unsupported),
        1 => 0,
        2 => 7,
        3 => 7 << 5,
        0xc00 | 0xc01 if operation > 1 && word.bits(RS1, 5) == 0 => {
            return lifter.read_counter(|lifter, ticks| word.set(lifter, 8, ticks));
        }
        _ => return Err(Unsupported),
    };
    let value =
        if is_immediate { lifter.graph.constant(word.bits(RS1, 5).into()) } else { word.get(lifter, RS1)? };
    let rounding = lifter.graph.masked(value, if operation == CLEAR { 0 } else { rounding_bits });
    let is_unusual = lifter.graph.immediate(Binary::Ne, rounding, 0);
    word.set(lifter, 8, Graph::FALSE)?;
    lifter.trap_if(is_unusual, Trap::Unsupported);
    Ok(())
}
