//! Where an architecture's signal frame has each register.

use std::ops::Range;

use crate::emulator::cpu::{RegisterFile, Slot};

/// A register, and the bits of a word that hold it.
pub type Field<Register = &'static str> = (Register, Range<u32>);

/// One architecture's frame. Offsets are from the stack pointer that the handler starts with.
pub struct FrameLayout {
    /// How much below its stack pointer the interrupted code may be using.
    pub red_zone: u64,
    pub size: u64,
    pub info: u64,
    pub context: u64,
    pub mask: u64,
    pub pc: u64,
    /// Runs of registers, with which 64-bit parts of each are there. Of two copies, the later is restored.
    pub registers: &'static [(u64, &'static str, Range<Slot>)],
    /// Words that are made of several registers.
    pub packed: &'static [(u64, &'static [Field])],
    pub constants: &'static [(u64, u64)],
    /// Words that hold the address of another offset.
    pub pointers: &'static [(u64, u64)],
    /// Registers that the handler starts with at zero.
    pub cleared: &'static str,
    /// A register that it starts with pointing at an offset.
    pub frame_pointer: Option<(&'static str, u64)>,
    /// The instructions that make `rt_sigreturn`. Without them, an action must bring its own.
    pub trampoline: &'static [u32],
    /// Without them, an unwinder knows the trampoline by its instructions.
    pub unwind_rules: Option<UnwindRules>,
    pub heeds_restorer: bool,
    /// Whether the kernel's `struct sigaction` has room for one, before the mask.
    pub action_has_restorer: bool,
    /// The offset of the stack pointer at that call.
    pub stack_at_return: u64,
}

/// A `FrameLayout` with its registers looked up.
pub struct FrameSlots {
    /// Every register's slots, those of `packed` too, each with an offset.
    pub(super) words: Vec<(u64, Slot)>,
    pub(super) packed: Vec<(u64, Vec<Field<Slot>>)>,
    pub(super) cleared: Vec<Slot>,
    pub(super) size: u64,
}

impl FrameSlots {
    pub(super) fn new(layout: &FrameLayout, registers: &RegisterFile) -> Self {
        let mut words = Vec::new();
        for (start, names, parts) in layout.registers {
            let slots = registers.slots_of(names).flat_map(|slot| parts.clone().map(move |part| slot + part));
            words.extend((*start..).step_by(8).zip(slots));
        }
        let rest: Vec<Slot> =
            registers.architectural().filter(|slot| words.iter().all(|(_, placed)| placed != slot)).collect();
        let size = layout.size + 8 * rest.len() as u64;
        words.extend((layout.size..).step_by(8).zip(rest));
        let look_up = |(name, bits): &Field| (registers.slot(name), bits.clone());
        let packed = layout.packed.iter().map(|(at, fields)| (*at, fields.iter().map(look_up).collect()));
        Self { words, packed: packed.collect(), cleared: registers.slots_of(layout.cleared).collect(), size }
    }
}

/// Where an unwinder finds the interrupted registers, by their DWARF numbers and their offsets in the frame.
pub struct UnwindRules {
    pub stack_pointer: (u8, u64),
    pub pc: (u8, u64),
    /// Runs of registers, with the offset of the first and the distance between them.
    pub saved: &'static [(Range<u8>, u64, u64)],
}
