//! A thread's registers, and all that differs between architectures in reading them.

use crate::libc::Arch;

/// How one architecture lays out the general registers that ptrace and core files give.
pub struct Layout {
    /// For each DWARF register number, its position in that set.
    positions: &'static [usize],
    pub pc: usize,
    /// The position of the link register, where there is one.
    link: Option<usize>,
    /// The DWARF numbers of the stack and frame pointers, and of the return address.
    pub sp: u16,
    pub fp: u16,
    pub return_address: u16,
    /// Where a system call's number and first four arguments are while it sleeps.
    call_number: usize,
    call_arguments: [usize; 4],
    pub call_instructions: &'static [&'static [u8]],
    pub futex: u64,
    pub restart_syscall: u64,
    /// The code that a signal handler returns to.
    pub signal_return: &'static [u8],
}

const IN_ORDER: [usize; 32] = {
    let (mut positions, mut index) = ([0; 32], 0);
    while index < 32 {
        positions[index] = index;
        index += 1;
    }
    positions
};

const X86_NAMES: [&str; 16] = [
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
    "r15",
];

const X86_64: Layout = Layout {
    positions: &[10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0],
    pc: 16,
    link: None,
    sp: 7,
    fp: 6,
    return_address: 16,
    call_number: 15,
    call_arguments: [14, 13, 12, 7],
    call_instructions: &[&[0x0f, 0x05]],
    futex: 202,
    restart_syscall: 219,
    signal_return: &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05],
};

const AARCH64: Layout = Layout {
    positions: &IN_ORDER,
    pc: 32,
    link: Some(30),
    sp: 31,
    fp: 29,
    return_address: 30,
    call_number: 8,
    call_arguments: [0, 1, 2, 3],
    call_instructions: &[&[0x01, 0, 0, 0xd4]],
    futex: 98,
    restart_syscall: 128,
    signal_return: &[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4],
};

const PPC64LE: Layout = Layout {
    positions: &IN_ORDER,
    pc: 32,
    link: Some(36),
    sp: 1,
    fp: 31,
    return_address: 65,
    call_number: 0,
    call_arguments: [34, 4, 5, 6],
    call_instructions: &[&[0x02, 0, 0, 0x44], &[0x01, 0, 0, 0x44]],
    futex: 221,
    restart_syscall: 0,
    signal_return: &[0x80, 0, 0x21, 0x38, 0xac, 0, 0, 0x38, 0x02, 0, 0, 0x44],
};

impl Layout {
    pub const fn of(arch: Arch) -> &'static Self {
        match arch {
            Arch::X86_64 => &X86_64,
            Arch::Aarch64 => &AARCH64,
            Arch::Ppc64le => &PPC64LE,
        }
    }

    /// Where the register with this DWARF number is in the kernel's set.
    pub const fn position(&self, number: u16) -> usize {
        self.positions[number as usize]
    }
}

/// A system call that a thread may be in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SystemCall {
    pub number: u64,
    pub arguments: [u64; 4],
}

impl SystemCall {
    /// Means something only if the thread's `pc` is at a system call instruction.
    pub fn from_kernel_set(arch: Arch, words: &[u64]) -> Option<Self> {
        let layout = Layout::of(arch);
        let [a, b, c, d] = layout.call_arguments.map(|position| words.get(position).copied());
        Some(Self { number: *words.get(layout.call_number)?, arguments: [a?, b?, c?, d?] })
    }
}

/// The registers of one frame, by DWARF number. Some may be unknown.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    pub arch: Arch,
    pub pc: u64,
    /// The last is for ppc64le's link register.
    values: [Option<u64>; 33],
}

impl Registers {
    pub fn new(arch: Arch, pc: u64, sp: u64) -> Self {
        let mut registers = Self { arch, pc, values: [None; 33] };
        registers.set(registers.layout().sp, Some(sp));
        registers
    }

    pub fn from_kernel_set(arch: Arch, words: &[u64]) -> Option<Self> {
        let layout = Layout::of(arch);
        let mut registers = Self::from_positions(arch, words, layout.positions, layout.pc)?;
        registers.set(layout.return_address, layout.link.and_then(|position| words.get(position).copied()));
        Some(registers)
    }

    /// From the general registers in a signal frame, which only x86-64 orders in a way of their own.
    pub fn from_signal_context(arch: Arch, words: &[u64]) -> Option<Self> {
        match arch {
            Arch::X86_64 => {
                Self::from_positions(arch, words, &[13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7], 16)
            }
            _ => Self::from_kernel_set(arch, words),
        }
    }

    fn from_positions(arch: Arch, words: &[u64], positions: &[usize], pc: usize) -> Option<Self> {
        let mut values = [None; 33];
        for (value, &position) in values.iter_mut().zip(positions) {
            *value = Some(*words.get(position)?);
        }
        Some(Self { arch, pc: *words.get(pc)?, values })
    }

    pub fn layout(&self) -> &'static Layout {
        Layout::of(self.arch)
    }

    fn slot(&self, number: u16) -> Option<usize> {
        match number {
            65 if self.arch == Arch::Ppc64le => Some(32),
            ..32 => Some(number.into()),
            _ => None,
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
        (0..self.layout().positions.len()).filter_map(|number| {
            let name = match self.arch {
                Arch::X86_64 => X86_NAMES[number].into(),
                Arch::Aarch64 if number == 31 => "sp".into(),
                Arch::Aarch64 => format!("x{number}"),
                Arch::Ppc64le => format!("r{number}"),
            };
            Some((name, self.values[number]?))
        })
    }
}
