//! Corrections and additions to SLEIGH's x86-64.

use super::super::decode::{Instruction, Location};
use super::super::graph::{Graph, Value};
use super::super::lift::{Lifted, Lifter, Unsupported};
use super::super::op::{AccessKind, Binary, Trap};
use super::super::wide::Wide;
use super::super::{MODEL, Semantics, TRAP_OPERAND};
use crate::explore::arch::x86_64::cpuid;
use crate::explore::kernel::{SIGFPE, SIGILL, SIGSEGV, SIGTRAP};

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
        "rdtscp" => {
            let ticks = lifter.ticks();
            let high = lifter.graph.extract(ticks, 4, 4);
            lifter.set("EAX", ticks)?;
            lifter.set("EDX", high)?;
            lifter.set("ECX", Graph::FALSE)?;
        }
        "xtest" => {
            let inside = lifter.in_transaction();
            let outside = lifter.graph.not(inside);
            lifter.set("ZF", outside)?;
            ["CF", "OF", "SF", "PF", "AF"].into_iter().try_for_each(|flag| lifter.set(flag, Graph::FALSE))?;
        }
        "bsf" | "bsr" | "tzcnt" | "lzcnt" => return count_bits(lifter, instruction),
        "div" | "idiv" => {
            let size = operand_size(lifter, instruction.operand(0))?;
            let divisor = source(lifter, instruction, 0, size)?;
            let is_zero = lifter.graph.not(divisor);
            lifter.trap_if(is_zero, Trap::Signal(SIGFPE));
            // The trap is fatal, so the rest need not be conditional.
            lifter.when = Graph::TRUE;
            return lifter.as_specified(instruction);
        }
        "shr" if instruction.operand(1) == "1" => {
            // Overflow is the bit that was on top, which is now the second.
            lifter.as_specified(instruction)?;
            let size = operand_size(lifter, instruction.operand(0))?;
            let result = source(lifter, instruction, 0, size)?;
            let top = lifter.graph.immediate(Binary::Shr, result, 8 * u64::from(size) - 2);
            lifter.set("OF", top)?;
        }
        _ => return lifter.as_specified(instruction),
    }
    Ok(())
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
fn source(lifter: &mut Lifter, instruction: &Instruction, index: usize, size: u8) -> Lifted<Value> {
    if !instruction.operand(index).contains('[') {
        return lifter.get(instruction.operand(index));
    }
    let mut inputs = instruction.pcode.iter().flatten().flat_map(|op| &op.inputs);
    let relative_to_pc = inputs.find(|input| input.location == Location::Memory && input.size == size);
    let address = match (super::split_at_access(instruction), relative_to_pc) {
        (Ok((addressing, rest)), _) => {
            // Only the address is wanted from what comes before the load.
            let mut addressing = addressing.to_vec();
            addressing.retain(|op| op.output.is_some_and(|output| output.location == Location::Temporary));
            lifter.pcode(&addressing)?;
            lifter.read(rest[0].inputs[0])?.low()
        }
        (_, Some(operand)) => lifter.graph.constant(operand.offset),
        _ => return Err(Unsupported),
    };
    Ok(lifter.load(address, size)?.low())
}

fn count_bits(lifter: &mut Lifter, instruction: &Instruction) -> Lifted {
    let destination = lifter.register(instruction.operand(0))?;
    let size = destination.size;
    let value = source(lifter, instruction, 1, size)?;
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
        ("rdtsc", _) => return Ok(Some(Wide::new(8, lifter.ticks()))),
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
            return super::x86_64_vector::compute(&mut lifter.graph, name, inputs)
                .map(Some)
                .ok_or(Unsupported);
        }
    }
    Ok(None)
}
