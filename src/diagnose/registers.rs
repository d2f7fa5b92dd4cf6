//! A thread's registers.

use crate::arch::{Arch, RegisterLayout};

/// A system call that a thread may be in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SystemCall {
    pub number: u64,
    pub arguments: [u64; 4],
}

impl SystemCall {
    /// Means something only if the thread's `pc` is at a system call instruction.
    pub fn from_kernel_set(arch: Arch, words: &[u64]) -> Option<Self> {
        let layout = &arch.facts().registers.system_calls;
        let [a, b, c, d] = layout.sleeping_arguments.map(|position| words.get(position).copied());
        Some(Self { number: *words.get(layout.sleeping_number)?, arguments: [a?, b?, c?, d?] })
    }
}

/// The registers of one frame, by DWARF number. Some may be unknown.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    pub arch: Arch,
    pub pc: u64,
    /// The last is for a link register that is numbered apart from the others.
    values: [Option<u64>; 33],
}

impl Registers {
    pub fn new(arch: Arch, pc: u64, sp: u64) -> Self {
        let mut registers = Self { arch, pc, values: [None; 33] };
        registers.set(registers.layout().sp, Some(sp));
        registers
    }

    pub fn from_kernel_set(arch: Arch, words: &[u64]) -> Option<Self> {
        let layout = &arch.facts().registers;
        let mut registers = Self::from_positions(arch, words, layout.positions, layout.pc)?;
        registers.set(layout.return_address, layout.link.and_then(|position| words.get(position).copied()));
        Some(registers)
    }

    /// From the general registers in a signal frame.
    pub fn from_signal_context(arch: Arch, words: &[u64]) -> Option<Self> {
        match arch.facts().stack.signal_order {
            Some((positions, pc)) => Self::from_positions(arch, words, positions, pc),
            None => Self::from_kernel_set(arch, words),
        }
    }

    fn from_positions(arch: Arch, words: &[u64], positions: &[usize], pc: usize) -> Option<Self> {
        let mut values = [None; 33];
        for (value, &position) in values.iter_mut().zip(positions) {
            *value = Some(*words.get(position)?);
        }
        Some(Self { arch, pc: *words.get(pc)?, values })
    }

    pub fn layout(&self) -> &'static RegisterLayout {
        &self.arch.facts().registers
    }

    fn slot(&self, number: u16) -> Option<usize> {
        match number {
            ..32 => Some(number.into()),
            _ => (number == self.layout().return_address).then_some(32),
        }
    }

    pub fn get(&self, number: u16) -> Option<u64> {
        self.values[self.slot(number)?]
    }

    /// Ignores registers that unwinding has no use for.
    pub fn set(&mut self, number: u16, value: Option<u64>) {
        if let Some(slot) = self.slot(number) {
            self.values[slot] = value;
        }
    }

    pub fn sp(&self) -> Option<u64> {
        self.get(self.layout().sp)
    }

    /// The known general registers, with their names.
    pub fn named(&self) -> impl Iterator<Item = (String, u64)> {
        let layout = self.layout();
        (0..layout.positions.len()).filter_map(|number| Some(((layout.name)(number), self.values[number]?)))
    }
}
