//! Corrections and additions to SLEIGH's 64-bit PowerPC.

use super::operands::indexed;
use crate::emulator::cpu::graph::{Graph, Value};
use crate::emulator::cpu::lift::{Lifted, Lifter, Unsupported};
use crate::emulator::cpu::op::{AccessKind, Binary, Fence, Trap};
use crate::emulator::cpu::operands::number;
use crate::emulator::cpu::wide::Wide;
use crate::emulator::cpu::{Semantics, TRAP_OPERAND};
use crate::emulator::kernel::SIGTRAP;
use crate::sleigh::Instruction;

pub static SEMANTICS: Semantics = Semantics { instruction, user_op };

/// The bytes that `dcbz` clears, as the auxiliary vector announces.
pub const CACHE_BLOCK: u64 = 128;

/// The bits of XER, which SLEIGH keeps apart from the register of that name.
const XER: [(&str, u64); 3] = [("xer_so", 31), ("xer_ov", 30), ("xer_ca", 29)];

fn instruction(lifter: &mut Lifter, instruction: &Instruction) -> Lifted {
    let mnemonic = instruction.mnemonic.as_str();
    let size = match mnemonic.trim_start_matches("st").trim_start_matches('l').as_bytes().first() {
        Some(b'b') => 1,
        Some(b'h') => 2,
        Some(b'w') => 4,
        _ => 8,
    };
    match mnemonic {
        // POWER10 has further kinds, in the field that picks `lwsync` and in the one after it.
        "sync" | "lwsync" | "ptesync" => lifter.fence(match instruction.bytes[2] {
            0 | 0x40 => Fence::Full,
            0x20 => Fence::Light,
            _ => return Err(Unsupported),
        }),
        "isync" => lifter.fence(Fence::Context),
        "eieio" => lifter.fence(Fence::Stores),
        // There are no caches.
        "dcbt" | "dcbtst" | "dcbst" | "dcbf" | "icbi" => {}
        "lbarx" | "lharx" | "lwarx" | "ldarx" => {
            let address = indexed(lifter, instruction, 1)?;
            lifter.access = AccessKind::Reserve;
            let value = lifter.load(address, size)?.low();
            set_general(lifter, instruction.operand(0), value)?;
        }
        "stbcx." | "sthcx." | "stwcx." | "stdcx." => {
            let address = indexed(lifter, instruction, 1)?;
            let value = lifter.get(instruction.operand(0))?;
            let succeeded = lifter.store_conditional(address, Wide::new(size, value))?;
            set_condition(lifter, [Graph::FALSE, Graph::FALSE, succeeded])?;
        }
        "lqarx" => {
            let address = indexed(lifter, instruction, 1)?;
            lifter.access = AccessKind::Reserve;
            let value = lifter.load(address, 16)?;
            for (name, half) in pair(instruction).iter().zip(value.limbs) {
                lifter.set(name, half)?;
            }
        }
        "stqcx." => {
            let (address, mut value) = (indexed(lifter, instruction, 1)?, Wide::zero(16));
            for (name, half) in pair(instruction).iter().zip(&mut value.limbs) {
                *half = lifter.get(name)?;
            }
            let succeeded = lifter.store_conditional(address, value)?;
            set_condition(lifter, [Graph::FALSE, Graph::FALSE, succeeded])?;
        }
        "lhbrx" | "lwbrx" | "ldbrx" => {
            let address = indexed(lifter, instruction, 1)?;
            let value = lifter.load(address, size)?.low();
            let reversed = lifter.graph.reverse_bytes(value, size);
            lifter.set(instruction.operand(0), reversed)?;
        }
        "sthbrx" | "stwbrx" | "stdbrx" => {
            let address = indexed(lifter, instruction, 1)?;
            let value = lifter.get(instruction.operand(0))?;
            let reversed = lifter.graph.reverse_bytes(value, size);
            lifter.store(address, Wide::new(size, reversed))?;
        }
        "sradi." => {
            lifter.as_specified(instruction)?;
            let result = lifter.get(instruction.operand(0))?;
            let order =
                [Binary::Less, Binary::Greater, Binary::Eq].map(|op| lifter.graph.immediate(op, result, 0));
            set_condition(lifter, order)?;
        }
        "dcbz" => {
            let address = indexed(lifter, instruction, 0)?;
            for half in [0, CACHE_BLOCK / 2] {
                let block = lifter.graph.masked(address, !(CACHE_BLOCK - 1));
                let start = lifter.graph.immediate(Binary::Add, block, half);
                lifter.store(start, Wide::zero(CACHE_BLOCK as u8 / 2))?;
            }
        }
        "mftb" | "mfspr" if instruction.operand(1) == "TBLr" => {
            lifter.read_counter(|lifter, ticks| lifter.set(instruction.operand(0), ticks))?;
        }
        "tbegin." | "tend." | "tabort." | "tabortwci." => return transaction(lifter, instruction),
        "mfspr" if instruction.operand(1).eq_ignore_ascii_case("xer") => {
            let mut whole = Graph::FALSE;
            for (name, position) in XER {
                let part = lifter.get(name)?;
                let placed = lifter.graph.immediate(Binary::Shl, part, position);
                whole = lifter.graph.or(whole, placed);
            }
            lifter.set(instruction.operand(0), whole)?;
        }
        "mtspr" if instruction.operand(0).eq_ignore_ascii_case("xer") => {
            let whole = lifter.get(instruction.operand(1))?;
            for (name, position) in XER {
                let shifted = lifter.graph.immediate(Binary::Shr, whole, position);
                let bit = lifter.graph.masked(shifted, 1);
                lifter.set(name, bit)?;
            }
        }
        "cnttzw" | "cnttzd" => {
            let value = lifter.get(instruction.operand(1))?;
            let zeros = lifter.graph.trailing_zeros(value, if mnemonic == "cnttzw" { 4 } else { 8 });
            lifter.set(instruction.operand(0), zeros)?;
        }
        // SLEIGH takes the wrong element.
        _ if mnemonic.starts_with("vextract") => return Err(Unsupported),
        _ if super::float::instruction(lifter, instruction)? => {}
        _ if super::vector::instruction(lifter, instruction)? => {}
        _ => return lifter.as_specified(instruction),
    }
    Ok(())
}

/// The two registers of a quadword, that of its lower address first.
fn pair(instruction: &Instruction) -> [String; 2] {
    let even = (instruction.bytes[3] & 3) << 3 | instruction.bytes[2] >> 5;
    [even | 1, even].map(|number| format!("r{number}"))
}

/// Sets a general register, which SLEIGH sometimes prints as a bare number.
fn set_general(lifter: &mut Lifter, operand: &str, value: Value) -> Lifted {
    match operand.strip_prefix("0x").and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
        Some(number) => lifter.set(&format!("r{number}"), value),
        None => lifter.set(operand, value),
    }
}

/// Sets `cr0` to "less", "greater" and "equal", and a copy of the summary overflow.
fn set_condition(lifter: &mut Lifter, bits: [Value; 3]) -> Lifted {
    let overflow = lifter.get("xer_so")?;
    let mut field = lifter.graph.masked(overflow, 1);
    for (bit, position) in bits.into_iter().zip([3, 2, 1]) {
        let placed = lifter.graph.immediate(Binary::Shl, bit, position);
        field = lifter.graph.or(field, placed);
    }
    lifter.set("cr0", field)
}

/// Each of these leaves in `cr0` whether the thread was in a transaction.
fn transaction(lifter: &mut Lifter, instruction: &Instruction) -> Lifted {
    let inside = lifter.in_transaction();
    let state = lifter.graph.immediate(Binary::Shl, inside, 2);
    lifter.set("cr0", state)?;
    match instruction.mnemonic.as_str() {
        "tbegin." => {
            let next = lifter.graph.constant(lifter.next);
            lifter.set_slot(TRAP_OPERAND, next);
            lifter.trap(Trap::BeginTransaction);
        }
        "tend." => lifter.trap_if(inside, Trap::EndTransaction),
        "tabort." => {
            let cause = if instruction.operand(0) == "r0" {
                Graph::FALSE
            } else {
                lifter.get(instruction.operand(0))?
            };
            lifter.set_slot(TRAP_OPERAND, cause);
            lifter.trap_if(inside, Trap::AbortTransaction);
        }
        // With no condition to abort on, this only tests.
        _ if number(instruction, 0).is_ok_and(|conditions| conditions == 0) => {}
        _ => return Err(Unsupported),
    }
    Ok(())
}

fn user_op(lifter: &mut Lifter, name: &str, inputs: &[Wide]) -> Lifted<Option<Wide>> {
    match (name, inputs) {
        ("syscall", _) => lifter.trap(Trap::SystemCall),
        ("trapWord", &[conditions, a, b]) => trap(lifter, 4, conditions, a, b)?,
        ("trapDoubleWord" | "trapDoubleWordImmediate", &[conditions, a, b]) => {
            trap(lifter, 8, conditions, a, b)?
        }
        _ => return Err(Unsupported),
    }
    Ok(None)
}

fn trap(lifter: &mut Lifter, size: u8, conditions: Wide, a: Wide, b: Wide) -> Lifted {
    use Binary::*;
    let graph = &mut lifter.graph;
    let conditions = graph.as_constant(conditions.low()).ok_or(Unsupported)?;
    let b = graph.widen_signed(b, 8);
    let (a, b) = (graph.part(a, 0, size), graph.part(b, 0, size));
    let chosen = [Above, Below, Eq, Greater, Less]
        .into_iter()
        .enumerate()
        .filter(|(bit, _)| conditions >> bit & 1 != 0);
    let traps = chosen.fold(Graph::FALSE, |any, (_, op)| {
        let holds = graph.binary(op, size, a, b);
        graph.or(any, holds)
    });
    lifter.trap_if(traps, Trap::Signal(SIGTRAP));
    Ok(())
}
