//! The SSE and AVX operations that string functions and vectorised loops use, where SLEIGH only
//! names them.

use crate::emulator::cpu::graph::{Graph, Value};
use crate::emulator::cpu::op::Binary::{self, *};
use crate::emulator::cpu::wide::Wide;

/// The result of the user operation `name`. An SSE operation has its destination for its first input.
pub fn compute(graph: &mut Graph, name: &str, inputs: &[Wide]) -> Option<Wide> {
    let name = name.split('_').next()?;
    let name = name.strip_prefix('v').unwrap_or(name);
    let last = *inputs.last()?;
    Some(match (name, inputs) {
        ("pand" | "andps" | "andpd", &[a, b]) => graph.wide_binary(And, a, b)?,
        ("por" | "orps" | "orpd", &[a, b]) => graph.wide_binary(Or, a, b)?,
        ("pxor" | "xorps" | "xorpd", &[a, b]) => graph.wide_binary(Xor, a, b)?,
        ("pandn", &[a, b]) => graph.blend(a, Wide::zero(a.size), b)?,
        ("movd", _) => graph.window(last, 0, 4),
        ("movq", _) => graph.window(last, 0, 8),
        ("movdqa" | "movdqu" | "movaps" | "movups" | "movapd" | "movupd" | "movntdq" | "lddqu", _) => last,
        ("movddup", _) => graph.limbwise(last.size.max(16), |_, index| last.limbs[index & !1]),
        ("movhps" | "movhpd", &[a, b]) => graph.limbwise(16, |_, index| [a, b][index].low()),
        ("maxps" | "maxpd" | "minps" | "minpd", &[a, b]) => {
            let lane = if name.ends_with('s') { 4 } else { 8 };
            graph.zip(lane, a, b, |graph, a, b| {
                let (smaller, larger) = if name.starts_with("max") { (b, a) } else { (a, b) };
                let holds = graph.float_less(lane, smaller, larger);
                graph.select(holds, a, b)
            })
        }
        ("psadbw", &[a, b]) => graph.zip(8, a, b, |graph, a, b| graph.help(byte_distance, 0x7ff, &[a, b])),
        ("pmovmskb", _) => Wide::new(4, top_bits(graph, last, 1)),
        ("movmskps", _) => Wide::new(4, top_bits(graph, last, 4)),
        ("movmskpd", _) => Wide::new(4, top_bits(graph, last, 8)),
        ("pshufd" | "pshuflw" | "pshufhw", &[.., a, order]) => {
            let order = graph.as_constant(order.low())? as u8;
            let lane = if name == "pshufd" { 4 } else { 2 };
            graph.lanes(a.size, lane, |graph, index| {
                let is_moved = lane == 4 || (index & 4 != 0) == (name == "pshufhw");
                let source = if is_moved { index & !3 | order >> (2 * (index & 3)) & 3 } else { index };
                graph.part(a, source * lane, lane)
            })
        }
        ("pblendw" | "pblendd" | "blendps", &[a, b, choice]) => {
            let (choice, lane) = (graph.as_constant(choice.low())?, if name == "pblendw" { 2 } else { 4 });
            graph.lanes(a.size, lane, |graph, index| {
                graph.part(if choice >> (index % 8) & 1 == 0 { a } else { b }, index * lane, lane)
            })
        }
        ("pshufb", &[a, order]) => graph.lanes(a.size, 1, |graph, index| {
            let (half, choice) =
                (graph.window(a, 8 * i64::from(index & !15), 16), graph.part(order, index, 1));
            let (is_cleared, byte) = (graph.masked(choice, 0x80), graph.byte_at(half, choice));
            graph.select(is_cleared, Graph::FALSE, byte)
        }),
        ("pslldq" | "psrldq", &[a, count]) if a.size == 16 => {
            let bits = 8 * graph.as_constant(count.low())?.min(16) as i64;
            graph.window(a, if name == "pslldq" { -bits } else { bits }, 16)
        }
        _ => {
            return unpack(graph, name, inputs)
                .or_else(|| widen(graph, name, last))
                .or_else(|| by_lanes(graph, name, inputs));
        }
    })
}

fn byte_distance([a, b, ..]: [u64; 4]) -> u64 {
    a.to_le_bytes().into_iter().zip(b.to_le_bytes()).map(|(a, b)| u64::from(a.abs_diff(b))).sum()
}

fn lane_size(letter: &str) -> Option<u8> {
    "bwdq".find(letter.get(..1)?).map(|position| 1 << position)
}

/// The operations whose names end in the size of their lanes.
fn by_lanes(graph: &mut Graph, name: &str, inputs: &[Wide]) -> Option<Wide> {
    let (stem, size) = name.split_at_checked(name.len().checked_sub(1)?)?;
    let lane = lane_size(size)?;
    let shift = |graph: &mut Graph, op: Binary, a, count: Wide| {
        graph.zip(lane, a, a, |graph, a, _| graph.binary(op, lane, a, count.low()))
    };
    Some(match (stem, inputs) {
        ("pcmpeq", &[a, b]) => graph.compare_lanes(Eq, lane, a, b),
        ("pcmpgt", &[a, b]) => graph.compare_lanes(Greater, lane, a, b),
        ("padd", &[a, b]) => graph.zip(lane, a, b, |graph, a, b| graph.binary(Add, lane, a, b)),
        ("psub", &[a, b]) => graph.zip(lane, a, b, |graph, a, b| graph.binary(Sub, lane, a, b)),
        ("psubus", &[a, b]) => graph.zip(lane, a, b, |graph, a, b| {
            let larger = graph.prefer(Above, lane, a, b);
            graph.binary(Sub, lane, larger, b)
        }),
        ("pmull", &[a, b]) => graph.zip(lane, a, b, |graph, a, b| graph.binary(Mul, lane, a, b)),
        ("pminu", &[a, b]) => graph.zip(lane, a, b, |graph, a, b| graph.prefer(Below, lane, a, b)),
        ("pmaxu", &[a, b]) => graph.zip(lane, a, b, |graph, a, b| graph.prefer(Above, lane, a, b)),
        ("pmins", &[a, b]) => graph.zip(lane, a, b, |graph, a, b| graph.prefer(Less, lane, a, b)),
        ("pmaxs", &[a, b]) => graph.zip(lane, a, b, |graph, a, b| graph.prefer(Greater, lane, a, b)),
        ("psll", &[a, count]) => shift(graph, Shl, a, count),
        ("psrl", &[a, count]) => shift(graph, Shr, a, count),
        ("psra", &[a, count]) => shift(graph, Sar, a, count),
        ("pbroadcast", &[.., a]) => graph.lanes(32, lane, |graph, _| graph.part(a, 0, lane)),
        ("pextr", &[a, index]) => {
            let index = graph.as_constant(index.low())? as u8 % (16 / lane);
            Wide::new(lane, graph.part(a, index * lane, lane))
        }
        ("pinsr", &[a, value, index]) => {
            let replaced = graph.as_constant(index.low())? as u8 % (16 / lane);
            graph.lanes(16, lane, |graph, index| {
                if index == replaced { value.low() } else { graph.part(a, index * lane, lane) }
            })
        }
        _ => return None,
    })
}

/// Interleaves the low or the high lanes of each 16 bytes.
fn unpack(graph: &mut Graph, name: &str, inputs: &[Wide]) -> Option<Wide> {
    let (half, sizes) = name.strip_prefix("punpck")?.split_at_checked(1)?;
    let (lane, &[a, b]) = (lane_size(sizes)?, inputs) else { return None };
    Some(graph.lanes(a.size, lane, |graph, index| {
        let start = ((index * lane) & !15) + if half == "h" { 8 } else { 0 } + index % (16 / lane) / 2 * lane;
        graph.part(if index.is_multiple_of(2) { a } else { b }, start, lane)
    }))
}

/// Extends the low lanes to wider ones.
fn widen(graph: &mut Graph, name: &str, source: Wide) -> Option<Wide> {
    let (sign, sizes) = name.strip_prefix("pmov")?.split_once('x')?;
    let (from, to) = (lane_size(sizes)?, lane_size(sizes.get(1..)?)?);
    Some(graph.lanes(32, to, |graph, index| {
        let value = graph.part(source, index * from, from);
        if sign == "s" { graph.sign_extend(value, from, to) } else { value }
    }))
}

/// The top bit of each lane, packed together.
fn top_bits(graph: &mut Graph, vector: Wide, lane: u8) -> Value {
    (0..vector.size / lane).fold(Graph::FALSE, |packed, index| {
        let byte = graph.part(vector, index * lane + lane - 1, 1);
        let bit = graph.immediate(Shr, byte, 7);
        let placed = graph.immediate(Shl, bit, index.into());
        graph.or(packed, placed)
    })
}
