//! Corrections and additions to SLEIGH's x86-64.

use libsla::OpCode;

use super::cpuid::cpuid;
use crate::emulator::cpu::graph::{Graph, Value};
use crate::emulator::cpu::lift::{Lifted, Lifter, Unsupported};
use crate::emulator::cpu::op::{AccessKind, Binary, Fence, Trap, mask};
use crate::emulator::cpu::operands::{number, split_at_access};
use crate::emulator::cpu::wide::Wide;
use crate::emulator::cpu::{MODEL, Semantics, TRAP_OPERAND};
use crate::emulator::kernel::{SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
use crate::sleigh::{Instruction, Location, Varnode};

pub static SEMANTICS: Semantics = Semantics { instruction, user_op };

fn instruction(lifter: &mut Lifter, instruction: &Instruction) -> Lifted {
    match instruction.mnemonic.as_str() {
        "ud0" | "ud1" | "ud2" => lifter.trap(Trap::Signal(SIGILL)),
        "int3" => lifter.trap(Trap::Signal(SIGTRAP)),
        "hlt" => lifter.trap(Trap::Signal(SIGSEGV)),
        // Without a shadow stack these do nothing.
        "rdsspd" | "rdsspq" => {}
        "cpuid" => return identify(lifter),
        "xgetbv" => {
            let x87_sse_avx = lifter.graph.constant(7);
            lifter.set("RAX", x87_sse_avx)?;
            lifter.set("RDX", Graph::FALSE)?;
        }
        name @ ("rdtsc" | "rdtscp") => lifter.read_counter(|lifter, ticks| {
            let high = lifter.graph.extract(ticks, 4, 4);
            lifter.set("EAX", ticks)?;
            lifter.set("EDX", high)?;
            if name == "rdtscp" { lifter.set("ECX", Graph::FALSE) } else { Ok(()) }
        })?,
        "xtest" => {
            let inside = lifter.in_transaction();
            let outside = lifter.graph.not(inside);
            lifter.set("ZF", outside)?;
            ["CF", "OF", "SF", "PF", "AF"].into_iter().try_for_each(|flag| lifter.set(flag, Graph::FALSE))?;
        }
        "bsf" | "bsr" | "tzcnt" | "lzcnt" => return count_bits(lifter, instruction),
        "pcmpistri" | "vpcmpistri" => {
            let (first, second) = (source(lifter, instruction, 0, 16)?, source(lifter, instruction, 1, 16)?);
            return super::strings::compare(lifter, first, second, number(instruction, 2)?);
        }
        "div" | "idiv" => {
            let size = operand_size(lifter, instruction.operand(0))?;
            let divisor = source(lifter, instruction, 0, size)?.low();
            let (low, high) = (lifter.get("RAX")?, lifter.get(if size == 1 { "AH" } else { "RDX" })?);
            let graph = &mut lifter.graph;
            let arguments = [
                graph.masked(low, mask(size)),
                graph.masked(high, mask(size)),
                divisor,
                graph.constant(size.into()),
            ];
            let overflows = match instruction.mnemonic.as_str() {
                "div" => graph.binary(Binary::AboveEq, size, arguments[1], divisor),
                _ => graph.help(signed_quotient_overflows, 1, &arguments),
            };
            lifter.trap_if(overflows, Trap::Signal(SIGFPE));
            // The trap is fatal, so the rest need not be conditional.
            lifter.when = Graph::TRUE;
            return lifter.as_specified(instruction);
        }
        "shr" if number(instruction, 1).is_ok_and(|count| count == 1) => {
            // Overflow is the bit that was on top, which is now the second.
            lifter.as_specified(instruction)?;
            let size = operand_size(lifter, instruction.operand(0))?;
            let result = source(lifter, instruction, 0, size)?.low();
            let top = lifter.graph.immediate(Binary::Shr, result, 8 * u64::from(size) - 2);
            lifter.set("OF", top)?;
        }
        "mfence" => lifter.fence(Fence::Full),
        "xadd" | "xadd.lock" | "xchg" | "xchg.lock" => return exchange(lifter, instruction),
        // These would show the auxiliary carry, which SLEIGH does not compute.
        "lahf" | "pushf" | "pushfq" => return Err(Unsupported),
        "cmpxchg" if instruction.operand(0).contains('[') => {
            // Without a lock it matters that a failure writes the old value back.
            let size = operand_size(lifter, instruction.operand(0))?;
            let address = memory_operand(lifter, instruction, size)?;
            let old = lifter.load(address, size)?;
            lifter.as_specified(instruction)?;
            let swapped = lifter.get("ZF")?;
            lifter.when = lifter.graph.not(swapped);
            lifter.store(address, old)?;
            lifter.when = Graph::TRUE;
        }
        "fxsave" | "fxsave64" | "fxrstor" | "fxrstor64" => {
            return lifter.as_specified(instruction);
        }
        // The CPU has no AVX-512. With SSE it always rounds to nearest, and raises no exception.
        _ if instruction.operands.contains("ZMM") => return Err(Unsupported),
        "ldmxcsr" | "vldmxcsr" => {
            let value = source(lifter, instruction, 0, 4)?.low();
            let modes = lifter.graph.masked(value, !0x3f);
            let is_unusual = lifter.graph.immediate(Binary::Ne, modes, 0x1f80);
            lifter.set("MXCSR", value)?;
            lifter.trap_if(is_unusual, Trap::Unsupported);
        }
        mnemonic if mnemonic.starts_with('f') => {
            return super::x87::lift(lifter, &instruction.bytes, |lifter, size| {
                memory_operand(lifter, instruction, size)
            });
        }
        _ => {
            lifter.as_specified(instruction)?;
            clear_above_result(lifter, instruction)?;
        }
    }
    Ok(())
}

/// An AVX instruction that writes 16 bytes of a register clears the rest, which SLEIGH may forget.
fn clear_above_result(lifter: &mut Lifter, instruction: &Instruction) -> Lifted {
    let mnemonic = &instruction.mnemonic;
    let only_reads =
        || ["test", "comis", "pcmpistr", "pcmpestr", "maskmovdqu"].iter().any(|part| mnemonic.contains(part));
    match instruction.operand(0).strip_prefix("XMM") {
        Some(number) if mnemonic.starts_with('v') && !only_reads() => {
            let register = lifter.register(&format!("YMM{number}"))?;
            let result = lifter.read(Varnode { size: 16, ..register })?;
            lifter.write(register, result)
        }
        _ => Ok(()),
    }
}

/// Dividing by zero counts as overflow.
fn signed_quotient_overflows([low, high, divisor, size]: [u64; 4]) -> u64 {
    let signed = |value: u64| i128::from(Binary::Extend.apply(64 - 8 * size as u8, value, u64::MAX) as i64);
    let (dividend, limit) = (signed(high) << (8 * size) | i128::from(low), 1 << (8 * size - 1));
    dividend.checked_div(signed(divisor)).is_none_or(|quotient| !(-limit..limit).contains(&quotient)).into()
}

/// SLEIGH may change the register before it stores, though the address is in that very register.
fn exchange(lifter: &mut Lifter, instruction: &Instruction) -> Lifted {
    const ADDRESS: Varnode = Varnode { location: Location::Temporary, size: 8, offset: 1 << 32 };
    let mut pcode = instruction.pcode.clone().ok_or(Unsupported)?;
    for op in pcode.iter_mut().filter(|op| matches!(op.opcode, OpCode::Load | OpCode::Store)) {
        if op.inputs[0].location == Location::Register {
            let address = lifter.read(std::mem::replace(&mut op.inputs[0], ADDRESS))?;
            lifter.write(ADDRESS, address)?;
        }
    }
    lifter.pcode(&pcode)
}

fn operand_size(lifter: &Lifter, operand: &str) -> Lifted<u8> {
    match operand.split(' ').next() {
        Some("byte") => Ok(1),
        Some("word") => Ok(2),
        Some("dword") => Ok(4),
        Some("qword") => Ok(8),
        _ => Ok(lifter.register(operand)?.size),
    }
}

/// The value of an operand that is a register or the instruction's one memory operand.
fn source(lifter: &mut Lifter, instruction: &Instruction, index: usize, size: u8) -> Lifted<Wide> {
    if !instruction.operand(index).contains('[') {
        return lifter.read(lifter.register(instruction.operand(index))?);
    }
    let address = memory_operand(lifter, instruction, size)?;
    lifter.load(address, size)
}

/// The address of the instruction's one memory operand.
fn memory_operand(lifter: &mut Lifter, instruction: &Instruction, size: u8) -> Lifted<Value> {
    let mut inputs = instruction.pcode.iter().flatten().flat_map(|op| op.inputs.iter().chain(&op.output));
    let relative_to_pc = inputs.find(|input| input.location == Location::Memory && input.size == size);
    Ok(match (split_at_access(instruction), relative_to_pc) {
        (Ok((addressing, rest)), _) => {
            // Only the address is wanted from what comes before the load.
            let (mut needed, mut kept) = (vec![rest[0].inputs[0].offset], Vec::new());
            for op in addressing.iter().rev() {
                if op
                    .output
                    .is_some_and(|it| it.location == Location::Temporary && needed.contains(&it.offset))
                {
                    needed.extend(op.inputs.iter().map(|input| input.offset));
                    kept.insert(0, op.clone());
                }
            }
            lifter.pcode(&kept)?;
            lifter.read(rest[0].inputs[0])?.low()
        }
        (_, Some(operand)) => lifter.graph.constant(operand.offset),
        _ => return Err(Unsupported),
    })
}

fn count_bits(lifter: &mut Lifter, instruction: &Instruction) -> Lifted {
    let destination = lifter.register(instruction.operand(0))?;
    let size = destination.size;
    let value = source(lifter, instruction, 1, size)?.low();
    let graph = &mut lifter.graph;
    let is_zero = graph.not(value);
    let result = match instruction.mnemonic.as_str() {
        "bsf" | "tzcnt" => graph.trailing_zeros(value, size),
        "lzcnt" => graph.leading_zeros(value, size),
        _ => {
            let zeros = graph.leading_zeros(value, size);
            graph.immediate(Binary::Xor, zeros, 8 * u64::from(size) - 1)
        }
    };
    if instruction.mnemonic.ends_with("cnt") {
        let is_none = graph.not(result);
        lifter.set("CF", is_zero)?;
        lifter.set("ZF", is_none)?;
    } else {
        lifter.set("ZF", is_zero)?;
        // With no bit set, the destination keeps its value.
        lifter.when = lifter.graph.not(is_zero);
    }
    lifter.write(destination, Wide::new(size, result))?;
    lifter.when = Graph::TRUE;
    Ok(())
}

fn identify(lifter: &mut Lifter) -> Lifted {
    let (leaf, subleaf, model) = (lifter.get("EAX")?, lifter.get("ECX")?, lifter.slot(MODEL));
    lifter.fence(Fence::Full);
    for (index, register) in (0..).zip(["RAX", "RBX", "RCX", "RDX"]) {
        let index = lifter.graph.constant(index);
        let answer =
            |[leaf, subleaf, model, index]: [u64; 4]| cpuid(leaf, subleaf, model)[index as usize].into();
        let value = lifter.graph.help(answer, 0xffff_ffff, &[leaf, subleaf, model, index]);
        lifter.set(register, value)?;
    }
    Ok(())
}

fn user_op(lifter: &mut Lifter, name: &str, inputs: &[Wide]) -> Lifted<Option<Wide>> {
    match (name, inputs) {
        ("LOCK", _) => lifter.access = AccessKind::Atomic,
        // A CPU without lock elision ignores its prefixes.
        ("UNLOCK" | "XACQUIRE" | "XRELEASE", _) => {}
        ("syscall", _) => lifter.trap(Trap::SystemCall),
        ("xbegin", [fallback]) => {
            lifter.set_slot(TRAP_OPERAND, fallback.low());
            lifter.trap(Trap::BeginTransaction);
        }
        ("xend", _) => {
            let inside = lifter.in_transaction();
            lifter.trap_if(inside, Trap::EndTransaction);
            lifter.trap(Trap::Signal(SIGSEGV));
        }
        ("xabort", [code]) => {
            lifter.set_slot(TRAP_OPERAND, code.low());
            let inside = lifter.in_transaction();
            lifter.trap_if(inside, Trap::AbortTransaction);
        }
        _ => {
            return super::vector::compute(&mut lifter.graph, name, inputs).map(Some).ok_or(Unsupported);
        }
    }
    Ok(None)
}
