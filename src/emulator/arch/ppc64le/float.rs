//! POWER's scalar floating point. SLEIGH neither fuses nor saturates, and takes VSX scalars from the
//! wrong half of their registers.
//!
//! A scalar is a double in the upper half of a vector register. Writing one clears the lower half.

use super::operands::indexed;
use crate::emulator::cpu::float::{Rounding, bits, number};
use crate::emulator::cpu::graph::{Graph, Value};
use crate::emulator::cpu::lift::{Lifted, Lifter, Unsupported};
use crate::emulator::cpu::op::{Binary, Trap, mask};
use crate::emulator::cpu::wide::Wide;
use crate::sleigh::Instruction;

/// Lifts the instruction if it is one of these, and says whether it is.
pub fn instruction(lifter: &mut Lifter, instruction: &Instruction) -> Lifted<bool> {
    let mnemonic = instruction.mnemonic.as_str();
    let result = match mnemonic {
        // The status register keeps its first value: no exception is enabled, and none recorded.
        "mffs" | "mffsl" => Graph::FALSE,
        "mffscrn" | "mffscrni" => {
            let field = instruction.bytes[1] >> 3;
            let source = if mnemonic == "mffscrn" {
                scalar(lifter, &format!("f{field}"))?
            } else {
                lifter.graph.constant(field.into())
            };
            let rounding = lifter.graph.masked(source, 3);
            let is_unusual = lifter.graph.immediate(Binary::Ne, rounding, 0);
            lifter.trap_if(is_unusual, Trap::Unsupported);
            // The trap is fatal, so the rest need not be conditional.
            lifter.when = Graph::TRUE;
            Graph::FALSE
        }
        "mtfsb0" => return Ok(true),
        "xscmpudp" => {
            let operands = [scalar(lifter, instruction.operand(1))?, scalar(lifter, instruction.operand(2))?];
            let compare = |[a, b, ..]: [u64; 4]| {
                let order = f64::from_bits(a).partial_cmp(&f64::from_bits(b));
                order.map_or(1, |order| [8, 2, 4][(order as isize + 1) as usize])
            };
            let field = (u16::from_le_bytes([instruction.bytes[2], instruction.bytes[3]]) >> 7) & 7;
            let value = lifter.graph.help(compare, 15, &operands);
            return lifter.set(&format!("cr{field}"), value).map(|()| true);
        }
        _ if mnemonic.starts_with("mtfs") => return Err(Unsupported),
        "lxsdx" => {
            let address = indexed(lifter, instruction, 1)?;
            lifter.load(address, 8)?.low()
        }
        "stxsdx" => {
            let (address, value) =
                (indexed(lifter, instruction, 1)?, scalar(lifter, instruction.operand(0))?);
            return lifter.store(address, Wide::new(8, value)).map(|()| true);
        }
        _ if mnemonic.starts_with("lf") && !mnemonic.starts_with("lfdp") => {
            lifter.as_specified(instruction)?;
            scalar(lifter, instruction.operand(0))?
        }
        "fcmpu" | "fcmpo" => return Ok(false),
        _ if mnemonic.starts_with('f') || mnemonic.starts_with("xs") => {
            let mut operands = [Graph::FALSE; 3];
            for (index, operand) in (1..).zip(&mut operands).take(instruction.operands.matches(',').count()) {
                *operand = scalar(lifter, instruction.operand(index))?;
            }
            // VSX's fused operations take their target as the addend (`a`) or as a factor (`m`).
            let mut name = mnemonic.to_owned();
            if ["xsmadd", "xsmsub", "xsnmadd", "xsnmsub"].iter().any(|start| name.starts_with(start)) {
                let ([a, b, _], target) = (operands, scalar(lifter, instruction.operand(0))?);
                operands = if name.remove(name.len() - 3) == 'a' { [a, b, target] } else { [a, target, b] };
            }
            compute(&mut lifter.graph, &name, operands).ok_or(Unsupported)?
        }
        _ => return Ok(false),
    };
    let whole = lifter.graph.limbwise(16, |_, index| [Graph::FALSE, result][index]);
    lifter.write(lifter.register(&vector_name(instruction.operand(0)))?, whole).map(|()| true)
}

/// `f1` is part of `vs1`.
fn vector_name(register: &str) -> String {
    register.replace('f', "vs")
}

fn scalar(lifter: &mut Lifter, register: &str) -> Lifted<Value> {
    let whole = lifter.read(lifter.register(&vector_name(register))?)?;
    if whole.size == 16 { Ok(whole.limbs[1]) } else { Err(Unsupported) }
}

fn resize(graph: &mut Graph, from: u8, to: u8, value: Value) -> Value {
    let arguments = [value, graph.constant(from.into()), graph.constant(to.into())];
    if from == to {
        value
    } else {
        graph.help(|[a, from, to, _]| bits(number(a, from), to), mask(to), &arguments)
    }
}

fn compute(graph: &mut Graph, mnemonic: &str, [a, b, c]: [Value; 3]) -> Option<Value> {
    const SIGN: u64 = 1 << 63;
    Some(match mnemonic {
        "fmr" => a,
        "fneg" | "xsnegdp" => graph.float_negate(8, a),
        "fabs" | "xsabsdp" => graph.masked(a, !SIGN),
        "fnabs" | "xsnabsdp" => graph.immediate(Binary::Or, a, SIGN),
        "fcpsgn" | "xscpsgndp" => {
            let (sign, magnitude) = (graph.masked(a, SIGN), graph.masked(b, !SIGN));
            graph.or(sign, magnitude)
        }
        "frim" | "xsrdpim" => graph.float_round(8, Rounding::Down, a),
        "frip" | "xsrdpip" => graph.float_round(8, Rounding::Up, a),
        "friz" | "xsrdpiz" => graph.float_round(8, Rounding::TowardsZero, a),
        "frin" | "xsrdpi" => graph.float_round(8, Rounding::TiesAway, a),
        "frsp" | "xsrsp" => {
            let single = resize(graph, 8, 4, a);
            resize(graph, 4, 8, single)
        }
        "xscvdpspn" => {
            let single = resize(graph, 8, 4, a);
            graph.insert(single, 4, 4, single)
        }
        "xscvspdpn" => {
            let single = graph.extract(a, 4, 4);
            resize(graph, 4, 8, single)
        }
        "fcfid" | "xscvsxddp" => graph.float_from_integer(8, 8, true, a),
        "fcfidu" | "xscvuxddp" => graph.float_from_integer(8, 8, false, a),
        "fcfids" | "fcfidus" => {
            let single = graph.float_from_integer(4, 8, mnemonic == "fcfids", a);
            resize(graph, 4, 8, single)
        }
        "fctidz" | "xscvdpsxds" => to_signed(graph, 8, a),
        "xscvdpsxws" => {
            let word = to_signed(graph, 4, a);
            graph.insert(word, 4, 4, word)
        }
        "fctiwz" => to_signed(graph, 4, a),
        "fctiduz" | "xscvdpuxds" => graph.float_saturate(8, 8, false, a),
        "fctiwuz" => graph.float_saturate(8, 4, false, a),
        _ => return arithmetic(graph, mnemonic, [a, b, c]),
    })
}

/// A NaN gives the most negative integer.
fn to_signed(graph: &mut Graph, size: u8, a: Value) -> Value {
    let is_nan = graph.help(|[a, ..]| f64::from_bits(a).is_nan().into(), 1, &[a]);
    let (least, saturated) = (graph.constant(1 << (8 * size - 1)), graph.float_saturate(8, size, true, a));
    graph.select(is_nan, least, saturated)
}

/// The operations that come in both precisions.
fn arithmetic(graph: &mut Graph, mnemonic: &str, operands: [Value; 3]) -> Option<Value> {
    let (stem, is_single) = match mnemonic.strip_prefix("xs") {
        Some(rest) => (rest.strip_suffix("dp").or(rest.strip_suffix("sp"))?, rest.ends_with("sp")),
        None => (mnemonic[1..].trim_end_matches('s'), mnemonic.ends_with('s')),
    };
    let size = if is_single { 4 } else { 8 };
    let [a, b, c] = operands.map(|operand| resize(graph, 8, size, operand));
    let arguments = [a, b, graph.constant(size.into())];
    let result = match stem {
        "add" => graph.help(|[a, b, n, _]| bits(number(a, n) + number(b, n), n), mask(size), &arguments),
        "sub" => graph.help(|[a, b, n, _]| bits(number(a, n) - number(b, n), n), mask(size), &arguments),
        "mul" => graph.help(|[a, b, n, _]| bits(number(a, n) * number(b, n), n), mask(size), &arguments),
        "div" => graph.help(|[a, b, n, _]| bits(number(a, n) / number(b, n), n), mask(size), &arguments),
        "sqrt" => graph.help(|[a, _, n, _]| bits(number(a, n).sqrt(), n), mask(size), &arguments),
        "madd" | "msub" | "nmadd" | "nmsub" => {
            let c = if stem.ends_with("sub") { graph.float_negate(size, c) } else { c };
            let fused = graph.float_fused(size, [a, b, c]);
            if stem.starts_with('n') { graph.float_negate(size, fused) } else { fused }
        }
        _ => return None,
    };
    Some(resize(graph, size, 8, result))
}
