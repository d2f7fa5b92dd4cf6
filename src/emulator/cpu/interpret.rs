//! The interpreter.

use super::code::Code;
use super::op::{AccessKind, Binary, Fence, Opcode, SLOTS, Slot, with_binary_forms};
use super::port::{Access, Bus, Port};
use super::program::Handover;
use crate::emulator::memory::Memory;

/// Runs from operation `next` up to a trap, an access that the port declines, or the end of the fuel.
pub fn interpret(
    code: &mut Code,
    mut next: usize,
    slots: &mut [u64; SLOTS],
    mut port: Port<'_, impl Bus>,
    fuel: &mut i64,
) -> Handover {
    let mut ops = &code.program.ops[..];
    let mut left = *fuel;
    assert!(next < ops.len(), "a thread has outlived the code that it stopped in");

    let handover = loop {
        debug_assert!(next < ops.len());
        // SAFETY: the first operation exists, every trace ends in one that leaves it, and every target exists.
        let op = unsafe { ops.get_unchecked(next) };
        next += 1;

        macro_rules! slot {
            ($index:expr) => {
                *slot_at(slots, $index as Slot)
            };
        }
        macro_rules! tell_of_leaving {
            ($count:expr) => {
                if port.bus.follows_instructions() {
                    port.bus.left(code.trace_at(next - 1), $count);
                }
            };
        }
        macro_rules! tell_of_access {
            () => {
                if port.bus.follows_instructions() {
                    let access = Access::by(op, slot!(op.a), slot!(op.b));
                    port.bus.accessed(code.trace_at(next - 1), code.program.origins[next - 1], access);
                }
            };
        }
        macro_rules! leave {
            ($count:expr, $target:expr) => {{
                tell_of_leaving!($count);
                left -= i64::from($count);
                next = $target;
                // A side exit may lead to the end of its own trace, which has yet to be followed.
                if left < 0 && code.starts.contains_key(&(next as u32)) {
                    break Handover::OutOfFuel(next);
                }
            }};
        }
        macro_rules! leave_if {
            ($condition:expr) => {
                if $condition {
                    leave!(op.d, op.target())
                }
            };
        }
        macro_rules! address {
            () => {
                slot!(op.a).wrapping_add(op.imm)
            };
        }
        macro_rules! load {
            ($size:literal) => {
                match port.load::<$size>(code.program.origins[next - 1], address!()) {
                    Some(value) => {
                        tell_of_access!();
                        slot!(op.d) = value;
                    }
                    None => break Handover::Before(next - 1),
                }
            };
        }
        macro_rules! store {
            ($size:literal) => {{
                if !port.store::<$size>(code.program.origins[next - 1], address!(), slot!(op.b)) {
                    break Handover::Before(next - 1);
                }
                tell_of_access!();
            }};
        }
        macro_rules! by_size {
            ($size:expr, $method:ident $arguments:tt) => {
                match $size {
                    1 => port.$method::<1> $arguments,
                    2 => port.$method::<2> $arguments,
                    4 => port.$method::<4> $arguments,
                    _ => port.$method::<8> $arguments,
                }
            };
        }
        macro_rules! dispatch {
            ($([$op:ident $op_imm:ident])+; $([$cmp:ident $cmp_imm:ident $if:ident $if_imm:ident])+) => {
                match op.opcode {
                    $(Opcode::$op => slot!(op.d) = Binary::$op.apply(op.padding, slot!(op.a), slot!(op.b)),)+
                    $(Opcode::$op_imm => slot!(op.d) = Binary::$op.apply(op.padding, slot!(op.a), op.imm),)+
                    $(Opcode::$cmp => slot!(op.d) = Binary::$cmp.apply(op.padding, slot!(op.a), slot!(op.b)),)+
                    $(Opcode::$cmp_imm => slot!(op.d) = Binary::$cmp.apply(op.padding, slot!(op.a), op.imm),)+
                    $(Opcode::$if => leave_if!(Binary::$cmp.apply(op.padding, slot!(op.a), slot!(op.b)) != 0),)+
                    $(Opcode::$if_imm => leave_if!(Binary::$cmp.apply(op.padding, slot!(op.a), op.comparand()) != 0),)+
                    Opcode::IfAnyImm => leave_if!(slot!(op.a) & op.comparand() != 0),
                    Opcode::IfNoneImm => leave_if!(slot!(op.a) & op.comparand() == 0),
                    Opcode::Constant => slot!(op.d) = op.imm,
                    Opcode::Move => slot!(op.d) = slot!(op.a),
                    Opcode::Select => slot!(op.d) = if slot!(op.imm) != 0 { slot!(op.a) } else { slot!(op.b) },
                    Opcode::Help => slot!(op.d) = code.program.help(op, slots),
                    Opcode::Load1 => load!(1),
                    Opcode::Load2 => load!(2),
                    Opcode::Load4 => load!(4),
                    Opcode::Load8 => load!(8),
                    Opcode::Store1 => store!(1),
                    Opcode::Store2 => store!(2),
                    Opcode::Store4 => store!(4),
                    Opcode::Store8 => store!(8),
                    Opcode::LoadSpecial => {
                        let ((size, kind, order), pc) = (op.access(), code.program.origins[next - 1]);
                        let Some(value) = by_size!(size, load_special(pc, address!(), (kind, order))) else {
                            break Handover::Before(next - 1);
                        };
                        tell_of_access!();
                        slot!(op.d) = value;
                    }
                    Opcode::StoreSpecial => {
                        let ((size, kind, order), pc) = (op.access(), code.program.origins[next - 1]);
                        if !by_size!(size, store_special(pc, address!(), (kind, order), slot!(op.b))) {
                            break Handover::Before(next - 1);
                        }
                        tell_of_access!();
                        if kind == AccessKind::Conditional {
                            slot!(op.d) = 1;
                        }
                    }
                    Opcode::Fence => port.bus.fence(Fence::ALL[op.imm as usize]),
                    Opcode::SkipUnless => next += usize::from(slot!(op.a) == 0),
                    Opcode::Jump => leave!(op.d, op.target()),
                    Opcode::JumpIndirect => {
                        let (count, target) = (op.d, slot!(op.a));
                        let entry = code.entry(port.memory, target);
                        ops = &code.program.ops;
                        leave!(count, entry)
                    }
                    Opcode::Link => {
                        let count = op.d;
                        let entry = link(code, port.memory, next - 1);
                        ops = &code.program.ops;
                        leave!(count, entry)
                    }
                    Opcode::FirstExit => {
                        next -= 1;
                        open_exit(code, next);
                        ops = &code.program.ops;
                    }
                    Opcode::Trap => {
                        tell_of_leaving!(op.d);
                        break Handover::Before(next - 1);
                    }
                }
            };
        }
        with_binary_forms!(dispatch);
    };
    *fuel = left;
    handover
}

#[inline(always)]
fn slot_at(slots: &mut [u64; SLOTS], slot: Slot) -> &mut u64 {
    debug_assert!(usize::from(slot) < SLOTS);
    // SAFETY: `emit` uses only the architecture's registers and temporaries below `SLOTS`.
    unsafe { slots.get_unchecked_mut(usize::from(slot)) }
}

#[cold]
fn open_exit(code: &mut Code, index: usize) {
    code.note_exit(index);
    let op = &mut code.program.ops[index];
    op.opcode = if op.padding == 0 { Opcode::JumpIndirect } else { Opcode::Trap };
}

/// Translates the target of the `Link` at `index`, and makes what leads there go straight to it.
#[cold]
fn link(code: &mut Code, memory: &Memory, index: usize) -> usize {
    code.note_exit(index);
    let link = code.program.ops[index];
    let entry = code.entry(memory, link.imm);
    let ops = &mut code.program.ops;
    ops[index].opcode = Opcode::Jump;
    ops[index].imm = entry as u64;
    if link.a != 0 {
        ops[index - usize::from(link.a)].set_target(entry);
    }
    entry
}
