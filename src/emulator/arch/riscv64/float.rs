//! RISC-V's floating point. SLEIGH neither fuses, saturates nor boxes.
//!
//! A single is *boxed*: the upper half of its register is all ones, or else it counts as a NaN.

use super::fields::{RD, RS1, RS2, RS3, Word};
use crate::emulator::cpu::float::{Rounding, bits, number};
use crate::emulator::cpu::graph::{Graph, Value};
use crate::emulator::cpu::lift::{Lifted, Lifter, Unsupported};
use crate::emulator::cpu::op::{Binary, mask};
use crate::emulator::cpu::operands::first_address;
use crate::sleigh::Instruction;

const BOX: u64 = u64::MAX << 32;
const NEAREST: u32 = 0;
const DYNAMIC: u32 = 7;

fn name(word: Word, field: u32) -> String {
    match word.bits(field, 5) {
        number @ 0..8 => format!("ft{number}"),
        number @ 8..10 => format!("fs{}", number - 8),
        number @ 10..18 => format!("fa{}", number - 10),
        number @ 18..28 => format!("fs{}", number - 16),
        number => format!("ft{}", number - 20),
    }
}

fn get(lifter: &mut Lifter, word: Word, field: u32, size: u8) -> Lifted<Value> {
    let value = lifter.get(&name(word, field))?;
    let unbox = |[a, ..]: [u64; 4]| if a & BOX == BOX { a & !BOX } else { canonical(f64::NAN, 4) };
    Ok(if size == 8 { value } else { lifter.graph.help(unbox, mask(4), &[value]) })
}

fn set(lifter: &mut Lifter, word: Word, size: u8, value: Value) -> Lifted {
    let boxed = lifter.graph.immediate(Binary::Or, value, if size == 4 { BOX } else { 0 });
    lifter.set(&name(word, RD), boxed)
}

/// Every NaN that is computed is the same one.
fn canonical(result: f64, size: u64) -> u64 {
    match size {
        _ if !result.is_nan() => bits(result, size),
        4 => 0x7fc0_0000,
        _ => 0x7ff8 << 48,
    }
}

pub fn instruction(lifter: &mut Lifter, instruction: &Instruction, word: Word) -> Lifted {
    if instruction.mnemonic == "flw" {
        let address = first_address(lifter, instruction)?;
        return lifter.load(address, 4).and_then(|value| set(lifter, word, 4, value.low()));
    }
    let size = *[4, 8].get(word.bits(25, 2) as usize).ok_or(Unsupported)?;
    let (a, b) = (get(lifter, word, RS1, size)?, get(lifter, word, RS2, size)?);
    let (width, mode) = (lifter.graph.constant(size.into()), word.funct3());
    let (is_nearest, variant) = (matches!(mode, NEAREST | DYNAMIC), word.bits(RS2, 5));
    let with = |graph: &mut Graph, helper, a, code: u32| {
        let code = graph.constant(code.into());
        graph.help(helper, u64::MAX, &[a, b, width, code])
    };
    // The size and the signedness of an integer that is converted.
    let integer = (if variant & 2 == 0 { 4 } else { 8 }, variant & 1 == 0);
    let result = match (word.bits(0, 7), word.bits(RS3, 5)) {
        (opcode @ (0x43 | 0x47 | 0x4b | 0x4f), _) if is_nearest => {
            let c = get(lifter, word, RS3, size)?;
            let [a, c] = [(a, 8), (c, 4)].map(|(value, bit)| {
                if opcode & bit != 0 { lifter.graph.float_negate(size, value) } else { value }
            });
            let fused = lifter.graph.float_fused(size, [a, b, c]);
            with(&mut lifter.graph, arithmetic, fused, COPY)
        }
        (0x53, code @ (0..=3 | SQUARE_ROOT)) if is_nearest => with(&mut lifter.graph, arithmetic, a, code),
        (0x53, 4) => with(&mut lifter.graph, with_sign, a, mode),
        (0x53, 5) => with(&mut lifter.graph, extreme, a, mode),
        (0x53, 8) if is_nearest && variant < 2 => {
            let other = get(lifter, word, RS1, 12 - size)?;
            lifter.graph.help(
                |[a, size, ..]| canonical(number(a, 12 - size), size),
                u64::MAX,
                &[other, width],
            )
        }
        (0x53, 20) => {
            let holds = with(&mut lifter.graph, compare, a, mode);
            return word.set(lifter, 8, holds);
        }
        (0x53, 24) => {
            use Rounding::*;
            let ways = [TiesToEven, TowardsZero, Down, Up, TiesAway];
            let rounding = *ways.get(if is_nearest { 0 } else { mode as usize }).ok_or(Unsupported)?;
            // A NaN gives the largest integer.
            let nan_as_infinity = |[a, size, ..]: [u64; 4]| {
                if number(a, size).is_nan() { bits(f64::INFINITY, size) } else { a }
            };
            let a = lifter.graph.help(nan_as_infinity, mask(size), &[a, width]);
            let whole = lifter.graph.float_round(size, rounding, a);
            let result = lifter.graph.float_saturate(size, integer.0, integer.1, whole);
            return word.set(lifter, integer.0, result);
        }
        (0x53, 26) if is_nearest => {
            let value = word.get(lifter, RS1)?;
            let value = lifter.graph.masked(value, mask(integer.0));
            lifter.graph.float_from_integer(size, integer.0, integer.1, value)
        }
        (0x53, 28) if mode == 0 => {
            let raw = lifter.get(&name(word, RS1))?;
            let raw = lifter.graph.masked(raw, mask(size));
            return word.set(lifter, size, raw);
        }
        (0x53, 28) => {
            let class = with(&mut lifter.graph, classify, a, 0);
            return word.set(lifter, 8, class);
        }
        (0x53, 30) => word.get(lifter, RS1)?,
        _ => return Err(Unsupported),
    };
    set(lifter, word, size, result)
}

const SQUARE_ROOT: u32 = 11;
const COPY: u32 = 31;

fn arithmetic([a, b, size, code]: [u64; 4]) -> u64 {
    let (a, b) = (number(a, size), number(b, size));
    let result = match code as u32 {
        0 => a + b,
        1 => a - b,
        2 => a * b,
        3 => a / b,
        SQUARE_ROOT => a.sqrt(),
        _ => a,
    };
    canonical(result, size)
}

fn with_sign([a, b, size, mode]: [u64; 4]) -> u64 {
    let sign = 1 << (8 * size - 1);
    a & !sign | [b, !b, a ^ b][mode as usize % 3] & sign
}

/// A NaN loses to a number, and minus zero is below zero.
fn extreme([a, b, size, is_maximum]: [u64; 4]) -> u64 {
    let (a, b) = (number(a, size), number(b, size));
    let takes_b = a.is_nan() || (!b.is_nan() && a.total_cmp(&b).is_lt() == (is_maximum != 0));
    canonical(if takes_b { b } else { a }, size)
}

fn compare([a, b, size, mode]: [u64; 4]) -> u64 {
    let (a, b) = (number(a, size), number(b, size));
    [a <= b, a < b, a == b][mode as usize % 3].into()
}

fn classify([a, _, size, _]: [u64; 4]) -> u64 {
    use std::num::FpCategory::*;
    let (category, quiet_bit) = match size {
        4 => (f32::from_bits(a as u32).classify(), 22),
        _ => (f64::from_bits(a).classify(), 51),
    };
    let Some(rank) = [Infinite, Normal, Subnormal, Zero].iter().position(|&it| it == category) else {
        return 1 << (8 + (a >> quiet_bit & 1));
    };
    1 << if a >> (8 * size - 1) != 0 { rank } else { 7 - rank }
}
