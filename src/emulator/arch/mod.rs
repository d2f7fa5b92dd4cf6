//! What differs between the emulated architectures. Each has a file here, and one for its
//! corrections to SLEIGH.

mod aarch64;
mod ppc64le;
pub(super) mod x86_64;

use super::cpu::{Cpu, RegisterFile, RegisterSet, Semantics};
use crate::libc::Arch;

/// The emulated processor.
#[derive(Clone, Copy, Debug, Default)]
pub struct Model {
    /// Which of the architecture's `levels` it claims. Zero is the plainest.
    pub level: u8,
    pub transactions: bool,
}

/// The platform's name, and the entries of the auxiliary vector that describe the processor.
pub type Description = (&'static str, Vec<(u64, u64)>);

/// Why a transaction aborted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abort {
    /// Another attempt may succeed.
    Conflict,
    /// Another attempt would fail too, as after a system call.
    Persistent,
    /// The program asked for it, with this code.
    Explicit(u8),
}

impl Abort {
    /// A number that differs for each cause.
    pub fn code(self) -> u16 {
        match self {
            Self::Explicit(code) => code.into(),
            Self::Conflict => 0x100,
            Self::Persistent => 0x101,
        }
    }
}

/// One architecture and its Linux ABI. Registers go by their names in SLEIGH.
pub struct Isa {
    pub processor_spec: &'static str,
    pub sleigh_spec: &'static [u8],
    pub registers: RegisterSet,
    pub semantics: &'static Semantics,

    pub elf_machine: u16,
    pub elf_flags: u32,
    /// The relocation that stores a symbol's 64-bit address.
    pub address_relocation: u32,
    /// How many levels of the instruction set there are to try.
    pub levels: u8,
    pub describe: fn(Model) -> Description,
    /// Registers that do not start as zero.
    pub initial: &'static [(&'static str, u64)],

    pub stack_pointer: &'static str,
    pub thread_pointer: &'static str,
    pub arguments: [&'static str; 6],
    pub result: &'static str,
    /// Without one, the return address goes on the stack.
    pub link_register: Option<&'static str>,
    /// Where a function expects its own address.
    pub entry_register: Option<&'static str>,

    pub syscall_name: fn(std::ffi::c_long) -> Option<&'static str>,
    pub syscall_number: &'static str,
    pub syscall_arguments: [&'static str; 6],
    pub syscall_length: u64,
    /// The register whose lowest bit marks a failed system call. Without one, errors are negated.
    pub syscall_error_flag: Option<&'static str>,
    /// Which arguments of `clone` are the thread pointer and the address of the child's thread ID.
    pub clone_arguments: (usize, usize),
    /// The size of `struct stat`, and the offset of its `st_mode`.
    pub stat_layout: (usize, usize),
    /// The offset of the program counter in a `ucontext_t`.
    pub context_pc: u64,

    /// Leaves the registers as a failed transaction does, if the architecture has transactions.
    pub abort_transaction: Option<fn(&mut Cpu, &RegisterFile, Abort)>,
}

pub fn of(arch: Arch) -> &'static Isa {
    match arch {
        Arch::X86_64 => &x86_64::ISA,
        Arch::Aarch64 => &aarch64::ISA,
        Arch::Ppc64le => &ppc64le::ISA,
    }
}

const AT_HWCAP: u64 = 16;
const AT_HWCAP2: u64 = 26;
