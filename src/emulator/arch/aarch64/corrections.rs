//! Corrections and additions to SLEIGH's AArch64.

use super::float::{self, Operand};
use super::ordering;
use crate::emulator::cpu::Semantics;
use crate::emulator::cpu::graph::{Graph, Value};
use crate::emulator::cpu::lift::{Lifted, Lifter, Unsupported};
use crate::emulator::cpu::op::{AccessKind, Binary, Trap, mask};
use crate::emulator::cpu::operands::{first_address, number};
use crate::emulator::cpu::wide::Wide;
use crate::emulator::kernel::{SIGILL, SIGTRAP};
use crate::sleigh::{Instruction, Varnode};

pub static SEMANTICS: Semantics = Semantics { instruction, user_op };

fn instruction(lifter: &mut Lifter, instruction: &Instruction) -> Lifted {
    let mnemonic = instruction.mnemonic.as_str();
    lifter.orders = ordering::orders(mnemonic)?;
    match mnemonic {
        "brk" => lifter.trap(Trap::Signal(SIGTRAP)),
        "udf" => lifter.trap(Trap::Signal(SIGILL)),
        "dmb" | "dsb" | "isb" => ordering::fence(instruction)?.into_iter().for_each(|it| lifter.fence(it)),
        // The CPU has no pointer authentication.
        "yield" | "wfe" | "sev" | "sevl" | "clrex" | "prfm" | "prfum" | "bti" | "paciasp" | "pacibsp"
        | "autiasp" | "autibsp" | "xpaclri" => {}
        "ldxr" | "ldxrb" | "ldxrh" | "ldaxr" | "ldaxrb" | "ldaxrh" => {
            lifter.access = AccessKind::Reserve;
            return load(lifter, instruction, false);
        }
        "ldar" | "ldapr" => return load(lifter, instruction, false),
        "ldrsb" | "ldrsh" | "ldursb" | "ldursh" => return load(lifter, instruction, true),
        "stlrb" | "stlrh" => {
            let address = first_address(lifter, instruction)?;
            let value = register(lifter, instruction.operand(0))?;
            lifter.store(address, Wide::new(access_size(instruction, 0), value))?;
        }
        "stxr" | "stxrb" | "stxrh" | "stlxr" | "stlxrb" | "stlxrh" => {
            let address = base(lifter, instruction, 2)?;
            let value = register(lifter, instruction.operand(1))?;
            let succeeded =
                lifter.store_conditional(address, Wide::new(access_size(instruction, 1), value))?;
            let failed = lifter.graph.not(succeeded);
            set_register(lifter, instruction.operand(0), failed)?;
        }
        "ldxp" | "ldaxp" => {
            let (address, half) = (base(lifter, instruction, 2)?, access_size(instruction, 0));
            lifter.access = AccessKind::Reserve;
            let pair = lifter.load(address, 2 * half)?;
            for index in 0..2 {
                let value = lifter.graph.part(pair, half * index, half);
                set_register(lifter, instruction.operand(index.into()), value)?;
            }
        }
        "stxp" | "stlxp" => {
            let (address, half) = (base(lifter, instruction, 3)?, access_size(instruction, 1));
            let mut pair = Wide::zero(2 * half);
            for index in 0..2 {
                let value = register(lifter, instruction.operand(usize::from(1 + index)))?;
                lifter.graph.deposit(&mut pair, half * index, value);
            }
            let succeeded = lifter.store_conditional(address, pair)?;
            let failed = lifter.graph.not(succeeded);
            set_register(lifter, instruction.operand(0), failed)?;
        }
        // The CPU has no memory tagging, and always rounds to nearest.
        "irg" | "gmi" | "ldg" | "stg" | "st2g" | "stzg" | "stz2g" | "stgp" => return Err(Unsupported),
        "msr" if instruction.operand(0) == "fpcr" => return Err(Unsupported),
        "ldpsw" => {
            let address = first_address(lifter, instruction)?;
            let pair = lifter.load(address, 8)?;
            for index in 0..2 {
                let word = lifter.graph.part(pair, 4 * index, 4);
                let value = lifter.graph.sign_extend(word, 4, 8);
                set_register(lifter, instruction.operand(index.into()), value)?;
            }
        }
        "casp" | "caspa" | "caspl" | "caspal" if instruction.operand(0).starts_with('x') => {
            return swap_pair(lifter, instruction);
        }
        "mrs" if instruction.operand(1) == "cntvct_el0" => {
            return lifter.read_counter(|lifter, ticks| set_register(lifter, instruction.operand(0), ticks));
        }
        "mrs" => {
            let value = match instruction.operand(1) {
                "cntfrq_el0" => lifter.graph.constant(1_000_000_000),
                // Zeroing by cache line is prohibited.
                "dczid_el0" => lifter.graph.constant(0x14),
                // Cache lines of 64 bytes.
                "ctr_el0" => lifter.graph.constant(0x8444_c004),
                _ => return lifter.as_specified(instruction),
            };
            set_register(lifter, instruction.operand(0), value)?;
        }
        "fmov" if instruction.operand(0).starts_with('v') && instruction.operand(1).starts_with('#') => {
            let Operand { register, size, lane, .. } =
                Operand::parse(instruction.operand(0)).ok_or(Unsupported)?;
            let bits = lifter.graph.constant(number(instruction, 1)?);
            let vector = lifter.graph.lanes(size, lane, |_, _| bits);
            lifter.write(lifter.register(&register)?, vector)?;
        }
        _ if float::instruction(lifter, instruction)? => {}
        _ => {
            if ordering::atomic_suffix(mnemonic).is_some() {
                lifter.access = AccessKind::Atomic;
            }
            lifter.as_specified(instruction)?;
            clear_above_result(lifter, instruction)?;
        }
    }
    Ok(())
}

/// A result that fills only part of a vector register clears the rest, which SLEIGH often forgets.
fn clear_above_result(lifter: &mut Lifter, instruction: &Instruction) -> Lifted {
    let only_reads = ["st", "fcmp", "fccmp"].iter().any(|stem| instruction.mnemonic.starts_with(stem));
    let is_vector = !only_reads && instruction.operand(0).starts_with(['b', 'h', 's', 'd', 'v']);
    match is_vector.then(|| Operand::parse(instruction.operand(0))).flatten() {
        Some(Operand { register, size: size @ ..16, element: None, .. }) => {
            let register = lifter.register(&register)?;
            let result = lifter.read(Varnode { size, ..register })?;
            lifter.write(register, result)
        }
        _ => Ok(()),
    }
}

/// The address in an operand such as `[x0]`.
fn base(lifter: &mut Lifter, instruction: &Instruction, index: usize) -> Lifted<Value> {
    lifter.get(instruction.operand(index).trim_matches(['[', ']']))
}

fn register(lifter: &mut Lifter, name: &str) -> Lifted<Value> {
    if name.ends_with("zr") { Ok(Graph::FALSE) } else { lifter.get(name) }
}

fn set_register(lifter: &mut Lifter, name: &str, value: Value) -> Lifted {
    if name.ends_with("zr") { Ok(()) } else { lifter.set(name, value) }
}

/// How many bytes an instruction moves to or from the register that is its operand number `index`.
fn access_size(instruction: &Instruction, index: usize) -> u8 {
    match instruction.mnemonic.as_bytes().last() {
        Some(b'b') => 1,
        Some(b'h') => 2,
        _ if instruction.operand(index).starts_with('w') => 4,
        _ => 8,
    }
}

fn load(lifter: &mut Lifter, instruction: &Instruction, signed: bool) -> Lifted {
    let size = access_size(instruction, 0);
    let address = first_address(lifter, instruction)?;
    let value = lifter.load(address, size)?.low();
    let value = if signed { lifter.graph.sign_extend(value, size, 8) } else { value };
    set_register(lifter, instruction.operand(0), value)
}

/// SLEIGH has the two halves the wrong way round.
fn swap_pair(lifter: &mut Lifter, instruction: &Instruction) -> Lifted {
    let address = base(lifter, instruction, 4)?;
    lifter.access = AccessKind::Atomic;
    let old = lifter.load(address, 16)?;
    let (mut new, mut is_same) = (Wide::zero(16), Graph::TRUE);
    for half in 0..2 {
        let expected = register(lifter, instruction.operand(half))?;
        let is_half_same = lifter.graph.binary(Binary::Eq, 8, old.limbs[half], expected);
        is_same = lifter.graph.and(is_same, is_half_same);
        new.limbs[half] = register(lifter, instruction.operand(2 + half))?;
    }
    lifter.when = is_same;
    lifter.store(address, new)?;
    lifter.when = Graph::TRUE;
    (0..2).try_for_each(|half| set_register(lifter, instruction.operand(half), old.limbs[half]))
}

fn user_op(lifter: &mut Lifter, name: &str, inputs: &[Wide]) -> Lifted<Option<Wide>> {
    match name {
        "CallSupervisor" => lifter.trap(Trap::SystemCall),
        "LOAcquire" | "LORelease" => {}
        _ => return vector(&mut lifter.graph, name, inputs).map(Some).ok_or(Unsupported),
    }
    Ok(None)
}

/// The Advanced SIMD operations that string functions use. The last input is the size of a lane.
fn vector(graph: &mut Graph, name: &str, inputs: &[Wide]) -> Option<Wide> {
    use Binary::*;
    let (lane, inputs) = inputs.split_last()?;
    let lane = graph.as_constant(lane.low()).filter(|lane| (1..=8).contains(lane))? as u8;
    let a = *inputs.first()?;
    // A comparison with zero has a narrow constant for its second operand, or none.
    let b = inputs.get(1).map_or(Wide::zero(a.size), |&b| Wide { size: a.size, ..b });
    let sum = |graph: &mut Graph, a, b| graph.binary(Add, lane, a, b);
    let least = |graph: &mut Graph, a, b| graph.prefer(Below, lane, a, b);
    let most = |graph: &mut Graph, a, b| graph.prefer(Above, lane, a, b);
    Some(match (name.strip_prefix("NEON_")?, inputs) {
        ("cmeq", _) => graph.compare_lanes(Eq, lane, a, b),
        ("cmhs", _) => graph.compare_lanes(AboveEq, lane, a, b),
        ("cmhi", _) => graph.compare_lanes(Above, lane, a, b),
        ("cmge", _) => graph.compare_lanes(GreaterEq, lane, a, b),
        ("cmgt", _) => graph.compare_lanes(Greater, lane, a, b),
        ("cmle", _) => graph.compare_lanes(LessEq, lane, a, b),
        ("cmlt", _) => graph.compare_lanes(Less, lane, a, b),
        ("cmtst", _) => {
            let common = graph.wide_binary(And, a, b)?;
            graph.compare_lanes(Ne, lane, common, Wide::zero(a.size))
        }
        ("umin", [_, _]) => graph.zip(lane, a, b, least),
        ("umax", [_, _]) => graph.zip(lane, a, b, most),
        ("smin", [_, _]) => graph.zip(lane, a, b, |graph, a, b| graph.prefer(Less, lane, a, b)),
        ("smax", [_, _]) => graph.zip(lane, a, b, |graph, a, b| graph.prefer(Greater, lane, a, b)),
        ("addp", [_, _]) => pairwise(graph, lane, a, b, sum),
        ("uminp", [_, _]) => pairwise(graph, lane, a, b, least),
        ("umaxp", [_, _]) => pairwise(graph, lane, a, b, most),
        ("addv" | "addp", [_]) => across(graph, lane, a, sum),
        ("uminv", [_]) => across(graph, lane, a, least),
        ("umaxv", [_]) => across(graph, lane, a, most),
        ("cnt", [_]) => {
            graph.zip(lane, a, a, |graph, a, _| graph.help(|[a, ..]| a.count_ones().into(), 0xf, &[a]))
        }
        ("rev64", [_]) => {
            graph.lanes(a.size, lane, |graph, index| graph.part(a, (index * lane) ^ (8 - lane), lane))
        }
        ("bsl", &[choice, yes, no]) => graph.blend(choice, yes, no)?,
        ("bit", &[no, yes, choice]) => graph.blend(choice, yes, no)?,
        ("bif", &[yes, no, choice]) => graph.blend(choice, yes, no)?,
        ("ext", &[_, _, start]) => {
            let start = 8 * graph.as_constant(start.low())? as i64;
            let low = graph.window(a, start, a.size);
            let high = graph.window(b, start - 8 * i64::from(a.size), a.size);
            graph.wide_binary(Or, low, high)?
        }
        _ => return None,
    })
}

/// Combines neighbouring lanes, those of `a` first.
fn pairwise(
    graph: &mut Graph,
    lane: u8,
    a: Wide,
    b: Wide,
    combine: impl Fn(&mut Graph, Value, Value) -> Value,
) -> Wide {
    graph.lanes(a.size, lane, |graph, index| {
        let start = 2 * index * lane;
        let (from, start) = if start < a.size { (a, start) } else { (b, start - a.size) };
        let (first, second) = (graph.part(from, start, lane), graph.part(from, start + lane, lane));
        combine(graph, first, second)
    })
}

/// Combines all lanes into one.
fn across(graph: &mut Graph, lane: u8, a: Wide, combine: impl Fn(&mut Graph, Value, Value) -> Value) -> Wide {
    let first = graph.masked(a.low(), mask(lane));
    let total = (1..a.size / lane).fold(first, |total, index| {
        let next = graph.part(a, index * lane, lane);
        combine(graph, total, next)
    });
    Wide::new(lane, total)
}
