//! What has to be known of an architecture outside the emulator. Each has one row of these.

/// One architecture's row.
pub struct Facts {
    /// The first part of a GNU triplet.
    pub gnu_name: &'static str,
    pub debian_name: &'static str,
    /// What follows `linux-` in the name of conda's platform.
    pub conda_name: &'static str,
    /// conda-forge's package with a libgcc_s that loads under the oldest of its sysroots.
    pub conda_libgcc: &'static str,
    /// The name that programs ask for glibc's loader by.
    pub loader_name: &'static str,
    pub elf_machine: u16,
    pub elf_flags: u32,
    pub tls_relocations: TlsRelocations,
    /// The size of glibc's `pthread_mutex_t`.
    pub glibc_mutex_size: u32,
    pub encoding: Encoding,
    pub memory_model: super::MemoryModel,
    pub transactions: Option<Transactions>,
    /// Instruction words by mask and value, each with the CPU feature that it needs, or with none if it
    /// is a deliberate trap.
    pub optional_instructions: &'static [(u32, u32, Option<&'static str>)],
    pub sleigh: SleighFacts,
    pub registers: RegisterLayout,
    pub stack: StackLayout,
}

/// The relocations that store 64 bits about a thread-local variable.
#[derive(Clone, Copy)]
pub struct TlsRelocations {
    pub module: u32,
    pub offset: u32,
    pub from_thread_pointer: u32,
}

/// How instructions are encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// In 1 to 15 bytes, which iced-x86 can decode.
    X86,
    /// Each in one 32-bit word.
    Words,
    /// Each in one or two parcels of 16 bits.
    Parcels,
}

impl Encoding {
    pub const fn alignment(self) -> usize {
        match self {
            Self::X86 => 1,
            Self::Parcels => 2,
            Self::Words => 4,
        }
    }
}

/// The machine code of hardware transactions, by which a build with lock elision is recognised.
pub struct Transactions {
    /// Such a build holds at least one of these.
    pub signs_of_beginning: &'static [&'static [u8]],
    pub commit: &'static [u8],
}

/// The bytes that SLEIGH is shown of an instruction and of what follows it.
pub type Window = [u8; 16];

#[derive(Clone, Copy)]
pub struct SleighFacts {
    pub specification: &'static [u8],
    pub processor: &'static str,
    /// For an instruction that SLEIGH crashes on or lacks: its mnemonic, and another with the same operands.
    pub substitute: fn(Window) -> Option<(&'static str, Window)>,
    /// Instruction words whose p-code accesses the wrong number of bytes: mask, value, and the true size.
    pub access_sizes: &'static [(u32, u32, u32)],
}

/// The general registers that ptrace and core files give. A *position* is an index into that set.
pub struct RegisterLayout {
    /// The position of each DWARF register number.
    pub positions: &'static [usize],
    /// From a DWARF number.
    pub name: fn(usize) -> String,
    pub pc: usize,
    /// The position of the link register, where there is one.
    pub link: Option<usize>,
    /// The position of the register in which a function expects its own address, if there is one.
    pub entry: Option<usize>,
    /// The position of the thread pointer, where that is the start of the thread's descriptor.
    pub descriptor: Option<usize>,
    /// The DWARF numbers of the stack and frame pointers, and of the return address.
    pub sp: u16,
    pub fp: u16,
    pub return_address: u16,
    pub system_calls: SystemCalls,
}

impl RegisterLayout {
    /// Where the register with this DWARF number is in the kernel's set.
    pub const fn position(&self, number: u16) -> usize {
        self.positions[number as usize]
    }
}

/// Registers go by their positions.
pub struct SystemCalls {
    pub instructions: &'static [&'static [u8]],
    pub number: usize,
    pub arguments: [usize; 6],
    pub result: usize,
    /// The register and the bit that mark a failure. Without them, an error number is negated.
    pub error_flag: Option<(usize, u64)>,
    /// Where the number and the first four arguments are while the call sleeps.
    pub sleeping_number: usize,
    pub sleeping_arguments: [usize; 4],
    pub futex: u64,
    pub restart_syscall: u64,
}

/// What an unwinder needs besides a module's tables.
pub struct StackLayout {
    /// The bits of a return address that are the address.
    pub address_mask: u64,
    pub chain: FrameChain,
    /// The code that a signal handler returns to.
    pub signal_return: &'static [u8],
    /// How far above the stack pointer a signal frame has the general registers.
    pub signal_registers: u64,
    /// The same for its `siginfo_t`, if that has a fixed place.
    pub signal_info: Option<u64>,
    /// The `positions` and `pc` of those registers, unless they are in the order of the kernel's set.
    pub signal_order: Option<(&'static [usize], usize)>,
    /// The fault that those registers record. The kernel fills in the `siginfo_t` only for a handler
    /// that asks for it, so a saved trap number counts for more.
    pub fault_in_context: fn(&[u64], Option<Fault>) -> Option<Fault>,
}

/// How to find the caller of code that has no unwinding tables.
#[derive(Clone, Copy)]
pub enum FrameChain {
    /// Every frame starts with its caller's, which has the return address at this offset.
    BackChain { return_address: u64 },
    /// There may be a frame pointer. If not, a return address is told by the eight bytes before it.
    FramePointer { ends_in_call: fn([u8; 8]) -> bool },
}

/// A signal that an instruction raised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub number: i32,
    pub code: i32,
    pub address: u64,
}

impl Fault {
    pub(super) fn new(number: i32, code: i32, address: u64) -> Self {
        Self { number, code, address }
    }
}

/// The `positions` of a set that is in DWARF's order.
pub(super) const IN_ORDER: [usize; 32] = {
    let (mut positions, mut index) = ([0; 32], 0);
    while index < 32 {
        positions[index] = index;
        index += 1;
    }
    positions
};
