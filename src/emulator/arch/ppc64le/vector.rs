//! The POWER vector instructions that string functions and vectorised loops use. SLEIGH decodes
//! them, but only names what most of them do.
//!
//! The architecture numbers the elements of a register from the most significant. Lanes here are
//! numbered from the least.

use super::operands::indexed;
use crate::emulator::cpu::graph::Graph;
use crate::emulator::cpu::lift::{Lifted, Lifter, Unsupported};
use crate::emulator::cpu::op::{Binary, Helper, mask};
use crate::emulator::cpu::operands::number;
use crate::emulator::cpu::wide::Wide;
use crate::sleigh::Instruction;

/// Lifts the instruction if it is one of these, and says whether it is.
pub fn instruction(lifter: &mut Lifter, instruction: &Instruction) -> Lifted<bool> {
    let mnemonic = instruction.mnemonic.trim_end_matches('.');
    let result = match mnemonic {
        "lvsl" | "lvsr" => {
            let address = indexed(lifter, instruction, 1)?;
            let graph = &mut lifter.graph;
            let shift = graph.masked(address, 15);
            let (op, first) = if mnemonic == "lvsl" { (Binary::Add, 0) } else { (Binary::Sub, 16) };
            graph.lanes(16, 1, |graph, lane| {
                let unshifted = graph.constant(first + 15 - u64::from(lane));
                graph.binary(op, 1, unshifted, shift)
            })
        }
        "lxvdsx" => {
            let address = indexed(lifter, instruction, 1)?;
            let value = lifter.load(address, 8)?.low();
            lifter.graph.limbwise(16, |_, _| value)
        }
        _ if mnemonic.starts_with('v') || mnemonic.starts_with("xx") => {
            let mut operands = [Wide::zero(16); 3];
            for (index, operand) in (1..).zip(&mut operands).take(instruction.operands.matches(',').count()) {
                *operand = match number(instruction, index) {
                    Ok(number) => Wide::new(16, lifter.graph.constant(number)),
                    Err(Unsupported) => {
                        lifter.read(lifter.register(&full_name(instruction.operand(index)))?)?
                    }
                };
            }
            let Some(result) = compute(&mut lifter.graph, mnemonic, operands) else { return Ok(false) };
            result
        }
        _ => return Ok(false),
    };
    if instruction.mnemonic.ends_with('.') {
        let graph = &mut lifter.graph;
        let (both, either) =
            (graph.and(result.limbs[0], result.limbs[1]), graph.or(result.limbs[0], result.limbs[1]));
        let (all, none) = (graph.immediate(Binary::Eq, both, u64::MAX), graph.not(either));
        let (all, none) = (graph.immediate(Binary::Shl, all, 3), graph.immediate(Binary::Shl, none, 1));
        let field = graph.or(all, none);
        lifter.set("cr6", field)?;
    }
    lifter.write(lifter.register(&full_name(instruction.operand(0)))?, result).map(|()| true)
}

/// `v0` is another name for `vs32`.
fn full_name(register: &str) -> String {
    let number = register.strip_prefix('v').and_then(|number| number.parse::<u8>().ok());
    number.map_or_else(|| register.to_owned(), |number| format!("vs{}", 32 + number))
}

fn compute(graph: &mut Graph, mnemonic: &str, [a, b, c]: [Wide; 3]) -> Option<Wide> {
    use Binary::*;
    let ones = graph.limbwise(16, |graph, _| graph.constant(u64::MAX));
    let logic = |graph: &mut Graph, op, invert_operand: bool, invert_result: bool| {
        let b = if invert_operand { graph.wide_binary(Xor, b, ones)? } else { b };
        let result = graph.wide_binary(op, a, b)?;
        if invert_result { graph.wide_binary(Xor, result, ones) } else { Some(result) }
    };
    let by_low_byte = |graph: &mut Graph, op, bits| {
        let count = graph.masked(b.low(), bits);
        graph.wide_binary(op, a, Wide::new(16, count))
    };
    match mnemonic {
        "vand" | "xxland" => logic(graph, And, false, false),
        "vandc" | "xxlandc" => logic(graph, And, true, false),
        "vnand" | "xxlnand" => logic(graph, And, false, true),
        "vor" | "xxlor" => logic(graph, Or, false, false),
        "vorc" | "xxlorc" => logic(graph, Or, true, false),
        "vnor" | "xxlnor" => logic(graph, Or, false, true),
        "vxor" | "xxlxor" => logic(graph, Xor, false, false),
        "veqv" | "xxleqv" => logic(graph, Xor, false, true),
        "vsel" | "xxsel" => graph.blend(c, b, a),
        "vsl" => by_low_byte(graph, Shl, 7),
        "vsr" => by_low_byte(graph, Shr, 7),
        "vslo" => by_low_byte(graph, Shl, 0x78),
        "vsro" => by_low_byte(graph, Shr, 0x78),
        "vsldoi" | "xxsldwi" => {
            let shift = graph.as_constant(c.low())? as i64 * if mnemonic == "vsldoi" { 8 } else { 32 };
            let (high, low) = (graph.window(a, -shift, 16), graph.window(b, 128 - shift, 16));
            graph.wide_binary(Or, high, low)
        }
        "xxpermdi" => {
            let choice = graph.as_constant(c.low())?;
            let limbs = [b.limbs[usize::from(choice & 1 == 0)], a.limbs[usize::from(choice & 2 == 0)]];
            Some(graph.limbwise(16, |_, index| limbs[index]))
        }
        "vperm" => Some(graph.lanes(16, 1, |graph, lane| {
            let element = graph.part(c, lane, 1);
            let (from_b, index) = (graph.masked(element, 16), graph.immediate(Xor, element, 15));
            let (in_a, in_b) = (graph.byte_at(a, index), graph.byte_at(b, index));
            graph.select(from_b, in_b, in_a)
        })),
        "vgbbd" => {
            Some(graph.limbwise(16, |graph, index| graph.help(transpose, u64::MAX, &[a.limbs[index]])))
        }
        "vbpermq" => {
            let [low, high] =
                [0, 1].map(|half| graph.help(gather_bits, 0xff, &[a.limbs[0], a.limbs[1], b.limbs[half]]));
            let gathered = graph.insert(low, 1, 1, high);
            Some(graph.limbwise(16, |_, index| [Graph::FALSE, gathered][index]))
        }
        "vsumsws" => {
            let sum = graph.help(saturated_sum, mask(4), &[a.limbs[0], a.limbs[1], b.limbs[0]]);
            Some(Wide::new(16, sum))
        }
        _ => by_lanes(graph, mnemonic, a, b),
    }
}

/// The instructions whose names end in the size of their elements, apart from an `m` for "modulo".
fn by_lanes(graph: &mut Graph, mnemonic: &str, a: Wide, b: Wide) -> Option<Wide> {
    use Binary::*;
    let mnemonic = mnemonic.strip_suffix('m').unwrap_or(mnemonic);
    let (stem, size) = mnemonic.split_at(mnemonic.len() - 1);
    let lane = 1 << "bhwd".find(size)?;
    let shift = |graph: &mut Graph, op| {
        graph.zip(lane, a, b, |graph, a, b| {
            let count = graph.masked(b, 8 * u64::from(lane) - 1);
            graph.binary(op, lane, a, count)
        })
    };
    let count_ones: Helper = |[value, ..]| value.count_ones().into();
    Some(match stem {
        "vcmpequ" => graph.compare_lanes(Eq, lane, a, b),
        "vcmpne" => graph.compare_lanes(Ne, lane, a, b),
        "vcmpgtu" => graph.compare_lanes(Above, lane, a, b),
        "vcmpgts" => graph.compare_lanes(Greater, lane, a, b),
        "vaddu" => graph.zip(lane, a, b, |graph, a, b| graph.binary(Add, lane, a, b)),
        "vsubu" => graph.zip(lane, a, b, |graph, a, b| graph.binary(Sub, lane, a, b)),
        "vminu" => graph.zip(lane, a, b, |graph, a, b| graph.prefer(Below, lane, a, b)),
        "vmaxu" => graph.zip(lane, a, b, |graph, a, b| graph.prefer(Above, lane, a, b)),
        "vsl" => shift(graph, Shl),
        "vsr" => shift(graph, Shr),
        "vsra" => shift(graph, Sar),
        "vclz" => graph.zip(lane, a, a, |graph, a, _| graph.leading_zeros(a, lane)),
        "vpopcnt" => graph.zip(lane, a, a, |graph, a, _| graph.help(count_ones, 0x7f, &[a])),
        "vspltis" | "xxsplti" => graph.lanes(16, lane, |_, _| a.low()),
        "vsplt" | "xxsplt" => {
            let element = graph.as_constant(b.low())? as u8 % (16 / lane);
            graph.lanes(16, lane, |graph, _| graph.part(a, 16 - lane * (element + 1), lane))
        }
        _ => return None,
    })
}

/// Exchanges rows and columns, with a byte to a row.
fn transpose([matrix, ..]: [u64; 4]) -> u64 {
    (0..64).fold(0, |result, bit| result | (matrix >> bit & 1) << (bit % 8 * 8 + bit / 8))
}

/// The bits of a quadword that eight bytes give the numbers of.
fn gather_bits([low, high, numbers, _]: [u64; 4]) -> u64 {
    let bits = u128::from(high) << 64 | u128::from(low);
    let bit = |number: u8| bits.checked_shl(number.into()).map_or(0, |shifted| (shifted >> 127) as u64);
    numbers.to_be_bytes().into_iter().fold(0, |result, number| result << 1 | bit(number))
}

fn saturated_sum([low, high, start, _]: [u64; 4]) -> u64 {
    let sum: i64 =
        [low, low >> 32, high, high >> 32, start].into_iter().map(|word| i64::from(word as i32)).sum();
    u64::from(sum.clamp(i32::MIN.into(), i32::MAX.into()) as u32)
}
