//! The AArch64 floating-point instructions that SLEIGH only approximates: it neither fuses nor
//! saturates, and it takes every rounding for a conversion to an integer.

use crate::emulator::cpu::float::{self, Rounding};
use crate::emulator::cpu::graph::{Graph, Value};
use crate::emulator::cpu::lift::{Lifted, Lifter, Unsupported};
use crate::emulator::cpu::wide::Wide;
use crate::sleigh::Instruction;

/// An operand that is a register, or one lane of it.
pub struct Operand {
    /// The whole register.
    pub register: String,
    /// The bytes of it that are used, and the size of a lane.
    pub size: u8,
    pub lane: u8,
    pub element: Option<u8>,
}

impl Operand {
    /// Understands `w1`, `d2`, `v3.4s` and `v4.s[1]`.
    pub fn parse(text: &str) -> Option<Self> {
        let size_of = |letter: &str| Some(1 << "bhsdq".find(&letter.to_lowercase())?);
        let (kind, rest) = text.split_at_checked(1)?;
        let (number, shape) = rest.split_once('.').unwrap_or((rest, ""));
        let register = format!("q{}", number.parse::<u8>().ok()?);
        let (register, count, lane, element) = match (kind, shape.split_once('[')) {
            ("w", _) => (text.to_owned(), 1, 4, None),
            ("x", _) => (text.to_owned(), 1, 8, None),
            ("v", Some((letter, index))) => {
                (register, 1, size_of(letter)?, Some(index.strip_suffix(']')?.parse().ok()?))
            }
            ("v", None) => {
                let (count, letter) = shape.split_at_checked(shape.len().checked_sub(1)?)?;
                (register, count.parse().ok()?, size_of(letter)?, None)
            }
            _ => (register, 1, size_of(kind)?, None),
        };
        Some(Self { register, size: count * lane, lane, element })
    }
}

enum Operation {
    /// Whether to negate the product, and the addend.
    Fused(bool, bool),
    Accumulate {
        subtracts: bool,
    },
    Round(Rounding),
    ToInteger {
        rounding: Rounding,
        signed: bool,
    },
    FromInteger {
        signed: bool,
    },
    Extreme {
        greatest: bool,
        prefers_numbers: bool,
    },
}

fn operation(mnemonic: &str) -> Option<Operation> {
    use Operation::*;
    let rounding = |letter| match letter {
        b'm' => Some(Rounding::Down),
        b'p' => Some(Rounding::Up),
        b'z' => Some(Rounding::TowardsZero),
        b'a' => Some(Rounding::TiesAway),
        b'n' | b'i' | b'x' => Some(Rounding::TiesToEven),
        _ => None,
    };
    Some(match (mnemonic, mnemonic.as_bytes()) {
        ("fmadd", _) => Fused(false, false),
        ("fmsub", _) => Fused(true, false),
        ("fnmsub", _) => Fused(false, true),
        ("fnmadd", _) => Fused(true, true),
        ("fmla" | "fmls", _) => Accumulate { subtracts: mnemonic == "fmls" },
        ("scvtf" | "ucvtf", _) => FromInteger { signed: mnemonic == "scvtf" },
        ("fmax" | "fmin" | "fmaxnm" | "fminnm", _) => {
            Extreme { greatest: mnemonic.starts_with("fmax"), prefers_numbers: mnemonic.ends_with("nm") }
        }
        (_, &[b'f', b'r', b'i', b'n', b't', way]) => Round(rounding(way)?),
        (_, &[b'f', b'c', b'v', b't', way, sign @ (b's' | b'u')]) => {
            ToInteger { rounding: rounding(way)?, signed: sign == b's' }
        }
        _ => return None,
    })
}

/// Lifts the instruction if it is one of these, and says whether it is.
pub fn instruction(lifter: &mut Lifter, instruction: &Instruction) -> Lifted<bool> {
    let Some(operation) = operation(&instruction.mnemonic) else { return Ok(false) };
    let mut operands = Vec::new();
    for text in instruction.operands.split(',') {
        // Half precision and fixed point end here.
        let operand =
            Operand::parse(text.trim()).filter(|operand| matches!(operand.lane, 4 | 8)).ok_or(Unsupported)?;
        operands.push((lifter.read(lifter.register(&operand.register)?)?, operand));
    }
    let [(_, destination), (_, source), ..] = &operands[..] else { return Err(Unsupported) };
    let result = lifter.graph.lanes(destination.size, destination.lane, |graph, index| {
        let lanes = std::array::from_fn(|position| {
            operands.get(position).map_or(Graph::FALSE, |(value, operand)| {
                graph.part(*value, operand.element.unwrap_or(index) * operand.lane, operand.lane)
            })
        });
        compute(graph, &operation, destination.lane, source.lane, lanes)
    });
    lifter.write(lifter.register(&destination.register)?, Wide { size: 16, ..result }).map(|()| true)
}

fn compute(
    graph: &mut Graph,
    operation: &Operation,
    size: u8,
    from: u8,
    [old, a, b, c]: [Value; 4],
) -> Value {
    let mut negated_if = |negates, value| if negates { graph.float_negate(size, value) } else { value };
    match *operation {
        Operation::Fused(product, addend) => {
            let operands = [negated_if(product, a), b, negated_if(addend, c)];
            graph.float_fused(size, operands)
        }
        Operation::Accumulate { subtracts } => {
            let a = negated_if(subtracts, a);
            graph.float_fused(size, [a, b, old])
        }
        Operation::Round(rounding) => graph.float_round(size, rounding, a),
        Operation::ToInteger { rounding, signed } => {
            let whole = graph.float_round(from, rounding, a);
            graph.float_saturate(from, size, signed, whole)
        }
        Operation::FromInteger { signed } => graph.float_from_integer(size, from, signed, a),
        Operation::Extreme { greatest, prefers_numbers } => {
            let way = u64::from(greatest) | u64::from(prefers_numbers) << 1;
            let arguments = [a, b, graph.constant(size.into()), graph.constant(way)];
            graph.help(extreme, u64::MAX, &arguments)
        }
    }
}

fn extreme([a, b, size, way]: [u64; 4]) -> u64 {
    let (greatest, prefers_numbers) = (way & 1 != 0, way & 2 != 0);
    let (x, y) = (float::number(a, size), float::number(b, size));
    let is_quiet = |bits: u64| bits >> if size == 4 { 22 } else { 51 } & 1 != 0;
    match (x.is_nan(), y.is_nan()) {
        (true, false) if prefers_numbers && is_quiet(a) => b,
        (false, true) if prefers_numbers && is_quiet(b) => a,
        (true, _) | (_, true) => float::bits(f64::NAN, size),
        _ if x.total_cmp(&y).is_gt() == greatest => a,
        _ => b,
    }
}
