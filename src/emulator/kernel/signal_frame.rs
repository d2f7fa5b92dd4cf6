//! The frame that a signal handler runs on, laid out as Linux does, so that a handler can change the
//! interrupted registers and an unwinder can find them.
//!
//! All of it is in guest memory, so a handler need not return. Registers that have no place in Linux's
//! layout, or none that is modelled, follow it.

use std::ops::Range;

use super::vdso::TRAMPOLINE;
use super::{Abi, Machine, ThreadId};
use crate::emulator::memory::Fault;

/// The offset of `uc_stack` in a `ucontext_t`.
const CONTEXT_STACK: u64 = 16;

/// What a frame holds besides registers, and where it goes.
pub(super) struct Delivery {
    pub handler: u64,
    pub restorer: Option<u64>,
    /// The top of the alternate stack, if the handler moves there.
    pub stack: Option<u64>,
    pub signal: u8,
    /// The words of `siginfo_t` that follow the number.
    pub info: [u64; 3],
    pub blocked: u64,
    /// A `stack_t`.
    pub alternate_stack: [u64; 3],
}

fn ones(bits: &Range<u32>) -> u64 {
    u64::MAX >> (64 - bits.len())
}

impl Machine {
    /// Saves the thread's registers on its stack, and has it enter the handler.
    pub(super) fn push_signal_frame(&mut self, thread: ThreadId, delivery: &Delivery) -> Result<(), Fault> {
        let (abi, cpu) = (&*self.abi, &mut self.threads[thread].cpu);
        let Abi { platform, frame_slots: slots, .. } = abi;
        let layout = &platform.signal_frame;
        let top = delivery.stack.unwrap_or(cpu.get(abi.stack_pointer).wrapping_sub(layout.red_zone));
        let pushed = if platform.link_register.is_none() { 8 } else { 0 };
        let frame = (top.wrapping_sub(slots.size) & !63).wrapping_sub(pushed);
        let at = |offset: u64| frame.wrapping_add(offset);

        let registers = slots.words.iter().map(|&(offset, slot)| (offset, cpu.get(slot)));
        let packed = slots.packed.iter().map(|(offset, fields)| {
            let placed = fields.iter().map(|(slot, bits)| (cpu.get(*slot) & ones(bits)) << bits.start);
            (*offset, placed.sum())
        });
        let return_address = delivery.restorer.filter(|_| layout.heeds_restorer).unwrap_or(TRAMPOLINE);
        let run = |start: u64, words: [u64; 3]| (start..).step_by(8).zip(words);
        let single = [
            (layout.info, delivery.signal.into()),
            (layout.context, 0),
            (layout.context + 8, 0),
            (layout.mask, delivery.blocked),
            (layout.pc, cpu.pc(&self.code)),
        ];
        let words = (registers.chain(packed).chain(single))
            .chain(run(layout.info + 8, delivery.info))
            .chain(run(layout.context + CONTEXT_STACK, delivery.alternate_stack))
            .chain(layout.constants.iter().copied())
            .chain(layout.pointers.iter().map(|&(offset, target)| (offset, at(target))))
            .chain((pushed != 0).then_some((0, return_address)));
        for (offset, value) in words {
            self.memory.store_as(cpu.owner, at(offset), value)?;
        }

        slots.cleared.iter().for_each(|&slot| cpu.set(slot, 0));
        layout.frame_pointer.inspect(|&(name, offset)| cpu.set(abi.registers.slot(name), at(offset)));
        platform.link_register.inspect(|name| cpu.set(abi.registers.slot(name), return_address));
        for (name, value) in
            platform.arguments.iter().zip([delivery.signal.into(), at(layout.info), at(layout.context)])
        {
            cpu.set(abi.registers.slot(name), value);
        }
        cpu.set(abi.stack_pointer, frame);
        cpu.reservation = None;
        abi.enter(cpu, delivery.handler);
        Ok(())
    }

    /// Takes the registers from the frame of the handler that has returned, and gives its signal mask.
    pub(super) fn pop_signal_frame(&mut self, thread: ThreadId) -> Result<u64, Fault> {
        let (abi, cpu) = (&*self.abi, &mut self.threads[thread].cpu);
        let (layout, slots) = (&abi.platform.signal_frame, &abi.frame_slots);
        let frame = cpu.get(abi.stack_pointer).wrapping_sub(layout.stack_at_return);
        let mut word = |offset: u64| self.memory.load(frame.wrapping_add(offset), 8);
        for &(offset, slot) in &slots.words {
            cpu.set(slot, word(offset)? & abi.registers.width(slot));
        }
        for (offset, fields) in &slots.packed {
            let value = word(*offset)?;
            fields.iter().for_each(|(slot, bits)| cpu.set(*slot, value >> bits.start & ones(bits)));
        }
        cpu.reservation = None;
        cpu.jump(word(layout.pc)?);
        word(layout.mask)
    }
}
