//! The x87 instructions that compilers use for `long double`, from their encodings.
//!
//! The registers move with each push and pop, so the stack has no top and no tags. No exception is recorded.

use std::cmp::Ordering;

use rustc_apfloat::ieee::{Double, Single, X87DoubleExtended as Extended};
use rustc_apfloat::{Float, FloatConvert, Round, Status};

use crate::emulator::cpu::graph::{Graph, Value};
use crate::emulator::cpu::lift::{Lifted, Lifter, Unsupported};
use crate::emulator::cpu::op::{Binary, Helper, Trap, mask};
use crate::emulator::cpu::wide::Wide;

const SIZE: u8 = 10;
/// What an invalid operation gives.
const INDEFINITE: u128 = 0xffff_c000 << 48;

/// The control word's bits for precision and rounding, and the usual value of those.
const MODE: u64 = 0xf00;
const EXTENDED_TO_NEAREST: u64 = 0x300;
const TOWARDS_ZERO: u64 = 0xc00;

/// The helpers for the two limbs of a result.
macro_rules! halves {
    ($whole:ident) => {
        [|arguments| $whole(arguments) as u64, |arguments| ($whole(arguments) >> 64) as u64]
    };
}

/// `memory` gives the address of an operand of some size.
pub fn lift(lifter: &mut Lifter, bytes: &[u8], memory: impl Fn(&mut Lifter, u8) -> Lifted<Value>) -> Lifted {
    let start = bytes.iter().position(|byte| (0xd8..=0xdf).contains(byte)).ok_or(Unsupported)?;
    let &[opcode, operands, ..] = &bytes[start..] else { return Err(Unsupported) };
    let mut unit = Unit(lifter);
    match operands >> 6 {
        3 => unit.on_registers(opcode, operands >> 3 & 7, operands & 7),
        _ => unit.on_memory(opcode, operands >> 3 & 7, memory),
    }
}

struct Unit<'a>(&'a mut Lifter);

impl Unit<'_> {
    fn on_memory(
        &mut self,
        opcode: u8,
        operation: u8,
        memory: impl Fn(&mut Lifter, u8) -> Lifted<Value>,
    ) -> Lifted {
        let (size, is_integer) = match (opcode, operation) {
            (0xd9, 5 | 7) | (0xdd, 7) => (2, false),
            (0xdb, 5 | 7) => (SIZE, false),
            (0xdd, 1) | (0xdf, 5 | 7) => (8, true),
            _ => [(4, false), (4, true), (8, false), (2, true)][usize::from(opcode >> 1 & 3)],
        };
        let (address, top) = (memory(self.0, size)?, self.get(0)?);
        match (opcode, operation) {
            (0xd8 | 0xda | 0xdc | 0xde, _) => {
                let other = self.load(address, size, is_integer)?;
                self.compute(operation, other, 0)
            }
            (0xd9, 5) => {
                let word = self.0.load(address, 2)?.low();
                self.0.set("FPUControlWord", word)
            }
            (0xd9 | 0xdd, 7) => {
                let word = self.0.get(if opcode == 0xd9 { "FPUControlWord" } else { "FPUStatusWord" })?;
                self.0.store(address, Wide::new(2, word))
            }
            (_, 0) | (0xdb | 0xdf, 5) => {
                self.load(address, size, is_integer).and_then(|value| self.push(value))
            }
            (0xdb | 0xdd | 0xdf, 1) | (_, 2 | 3) | (0xdb | 0xdf, 7) => {
                let control = if operation == 1 {
                    self.0.graph.constant(TOWARDS_ZERO)
                } else {
                    self.0.get("FPUControlWord")?
                };
                let arguments = [top.limbs[0], top.limbs[1], self.0.graph.constant(size.into()), control];
                let value = match size {
                    SIZE => top,
                    _ => Wide::new(
                        size,
                        self.0.graph.help(
                            if is_integer { to_integer } else { narrowed },
                            mask(size),
                            &arguments,
                        ),
                    ),
                };
                self.0.store(address, value)?;
                self.pop_if(operation != 2)
            }
            _ => Err(Unsupported),
        }
    }

    fn on_registers(&mut self, opcode: u8, operation: u8, index: u8) -> Lifted {
        let (top, other) = (self.get(0)?, self.get(index)?);
        match (opcode, operation, index) {
            (0xd8 | 0xdc | 0xde, ..) => {
                self.compute(operation, other, if opcode == 0xd8 { 0 } else { index })?;
                self.pop_if(opcode == 0xde)
            }
            (0xd9, 0, _) => self.push(other),
            (0xd9, 1, _) => self.set(0, other).and_then(|()| self.set(index, top)),
            (0xd9, 4, 0 | 1) => {
                let (op, bits) = if index == 0 { (Binary::Xor, 0x8000) } else { (Binary::And, 0x7fff) };
                let limbs = [top.limbs[0], self.0.graph.immediate(op, top.limbs[1], bits)];
                let value = self.0.graph.limbwise(SIZE, |_, limb| limbs[limb]);
                self.set(0, value)
            }
            (0xd9, 4, 5) => {
                let class = self.0.graph.help(classify, 0x4700, &top.limbs[..2]);
                self.0.set("FPUStatusWord", class)
            }
            (0xd9, 5, 0 | 6) => {
                let limbs = if index == 0 { [1 << 63, 0x3fff] } else { [0, 0] };
                let value = self.0.graph.limbwise(SIZE, |graph, limb| graph.constant(limbs[limb]));
                self.push(value)
            }
            // The remainder is complete at once, so a loop around this has one turn.
            (0xd9, 7, 0) => {
                let divisor = self.get(1)?;
                let arguments = [top.limbs[0], top.limbs[1], divisor.limbs[0], divisor.limbs[1]];
                let value = self.help(halves!(remainder), &arguments);
                self.0.set("FPUStatusWord", Graph::FALSE)?;
                self.set(0, value)
            }
            (0xd9, 7, 4) => {
                let arguments = [top.limbs[0], top.limbs[1], self.0.get("FPUControlWord")?];
                let value = self.help(halves!(rounded), &arguments);
                self.set(0, value)
            }
            (0xda | 0xdb, 0..=3, _) => {
                let flags: &[&str] = [&["CF"][..], &["ZF"], &["CF", "ZF"], &["PF"]][usize::from(operation)];
                let holds = flags.iter().try_fold(Graph::FALSE, |any, flag| {
                    self.0.get(flag).map(|it| self.0.graph.or(any, it))
                })?;
                let (yes, no) = if opcode == 0xda { (other, top) } else { (top, other) };
                let value = self
                    .0
                    .graph
                    .limbwise(SIZE, |graph, limb| graph.select(holds, yes.limbs[limb], no.limbs[limb]));
                self.set(0, value)
            }
            (0xdb | 0xdf, 5 | 6, _) => {
                let flags = self.0.graph.help(
                    compare,
                    7,
                    &[top.limbs[0], top.limbs[1], other.limbs[0], other.limbs[1]],
                );
                for (flag, bit) in ["CF", "PF", "ZF", "OF", "SF", "AF"].into_iter().zip(0..) {
                    let shifted = self.0.graph.immediate(Binary::Shr, flags, bit);
                    let value = self.0.graph.masked(shifted, 1);
                    self.0.set(flag, value)?;
                }
                self.pop_if(opcode == 0xdf)
            }
            (0xdd, 2 | 3, _) => self.set(index, top).and_then(|()| self.pop_if(operation == 3)),
            (0xdf, 4, 0) => self.0.get("FPUStatusWord").and_then(|word| self.0.set("AX", word)),
            _ => Err(Unsupported),
        }
    }

    fn get(&mut self, index: u8) -> Lifted<Wide> {
        self.0.read(self.0.register(&format!("ST{index}"))?)
    }

    fn set(&mut self, index: u8, value: Wide) -> Lifted {
        self.0.write(self.0.register(&format!("ST{index}"))?, value)
    }

    fn push(&mut self, value: Wide) -> Lifted {
        (0..7).rev().try_for_each(|index| self.get(index).and_then(|it| self.set(index + 1, it)))?;
        self.set(0, value)
    }

    fn pop_if(&mut self, pops: bool) -> Lifted {
        (0..7).filter(|_| pops).try_for_each(|index| self.get(index + 1).and_then(|it| self.set(index, it)))
    }

    fn help(&mut self, halves: [Helper; 2], arguments: &[Value]) -> Wide {
        self.0.graph.limbwise(SIZE, |graph, limb| graph.help(halves[limb], u64::MAX, arguments))
    }

    fn load(&mut self, address: Value, size: u8, is_integer: bool) -> Lifted<Wide> {
        let value = self.0.load(address, size)?;
        let arguments = [value.low(), self.0.graph.constant(size.into())];
        Ok(match size {
            SIZE => value,
            _ => self.help(if is_integer { halves!(from_integer) } else { halves!(widened) }, &arguments),
        })
    }

    /// Combines the top of the stack with another value.
    fn compute(&mut self, operation: u8, other: Wide, destination: u8) -> Lifted {
        if matches!(operation, 2 | 3) {
            return Err(Unsupported);
        }
        let (top, control) = (self.get(0)?, self.0.get("FPUControlWord")?);
        let graph = &mut self.0.graph;
        let mode = graph.masked(control, MODE);
        let is_unusual = graph.immediate(Binary::Ne, mode, EXTENDED_TO_NEAREST);
        let shifted = graph.immediate(Binary::Shl, other.limbs[1], 16);
        let arguments =
            [top.low(), other.low(), graph.or(top.limbs[1], shifted), graph.constant(operation.into())];
        self.0.trap_if(is_unusual, Trap::Unsupported);
        // The trap is fatal, so the rest need not be conditional.
        self.0.when = Graph::TRUE;
        let value = self.help(halves!(arithmetic), &arguments);
        self.set(destination, value)
    }
}

fn extended(low: u64, high: u64) -> Extended {
    Extended::from_bits(u128::from(high & 0xffff) << 64 | u128::from(low))
}

fn rounding(control: u64) -> Round {
    [Round::NearestTiesToEven, Round::TowardNegative, Round::TowardPositive, Round::TowardZero]
        [control as usize >> 10 & 3]
}

fn arithmetic([a, b, exponents, operation]: [u64; 4]) -> u128 {
    let (a, b) = (extended(a, exponents), extended(b, exponents >> 16));
    let result = match operation {
        0 => a + b,
        1 => a * b,
        4 => a - b,
        5 => b - a,
        6 => a / b,
        _ => b / a,
    };
    if result.value.is_nan() && !a.is_nan() && !b.is_nan() { INDEFINITE } else { result.value.to_bits() }
}

fn remainder([a, a_high, b, b_high]: [u64; 4]) -> u128 {
    let rest = extended(a, a_high).c_fmod(extended(b, b_high));
    if rest.status.contains(Status::INVALID_OP) { INDEFINITE } else { rest.value.to_bits() }
}

/// The carry, parity and zero flags, from the lowest bit.
fn compare([a, a_high, b, b_high]: [u64; 4]) -> u64 {
    match extended(a, a_high).partial_cmp(&extended(b, b_high)) {
        Some(Ordering::Greater) => 0,
        Some(Ordering::Less) => 1,
        Some(Ordering::Equal) => 4,
        None => 7,
    }
}

/// The condition bits of the status word, as `fxam` leaves them.
fn classify([low, high, ..]: [u64; 4]) -> u64 {
    let value = extended(low, high);
    let classes = [
        (value.is_nan(), 0x100),
        (value.is_infinite(), 0x500),
        (value.is_zero(), 0x4000),
        (value.is_denormal(), 0x4400),
    ];
    classes.into_iter().find(|class| class.0).map_or(0x400, |class| class.1) | high >> 15 << 9
}

fn rounded([low, high, control, _]: [u64; 4]) -> u128 {
    extended(low, high).round_to_integral(rounding(control)).value.to_bits()
}

fn widened([bits, size, ..]: [u64; 4]) -> u128 {
    let wide: Extended = match size {
        4 => Single::from_bits(bits.into()).convert(&mut false).value,
        _ => Double::from_bits(bits.into()).convert(&mut false).value,
    };
    wide.to_bits()
}

fn narrowed([low, high, size, control]: [u64; 4]) -> u64 {
    let (value, round) = (extended(low, high), rounding(control));
    match size {
        4 => FloatConvert::<Single>::convert_r(value, round, &mut false).value.to_bits() as u64,
        _ => FloatConvert::<Double>::convert_r(value, round, &mut false).value.to_bits() as u64,
    }
}

fn from_integer([bits, size, ..]: [u64; 4]) -> u128 {
    let padding = 64 - 8 * size;
    Extended::from_i128(((bits << padding) as i64 >> padding).into()).value.to_bits()
}

/// What does not fit becomes the most negative integer.
fn to_integer([low, high, size, control]: [u64; 4]) -> u64 {
    let whole = extended(low, high).to_i128_r(8 * size as usize, rounding(control), &mut false);
    if whole.status.contains(Status::INVALID_OP) {
        1 << (8 * size - 1)
    } else {
        whole.value as u64 & mask(size as u8)
    }
}
