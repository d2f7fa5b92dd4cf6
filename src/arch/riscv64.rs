//! The facts of 64-bit RISC-V, as RV64GC with the LP64D ABI.

use object::elf;
use sleigh_config::processor_riscv::{PSPEC_RV64GC, SLA_RISCV_LP64D};

use super::facts::*;

/// The general registers, by their numbers.
pub const NAMES: [&str; 32] = [
    "zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1", "a0", "a1", "a2", "a3", "a4", "a5", "a6",
    "a7", "s2", "s3", "s4", "s5", "s6", "s7", "s8", "s9", "s10", "s11", "t3", "t4", "t5", "t6",
];

pub static FACTS: Facts = Facts {
    gnu_name: "riscv64",
    debian_name: "riscv64",
    conda_name: "riscv64",
    conda_libgcc: "libgcc",
    loader_name: "ld-linux-riscv64-lp64d.so.1",
    elf_machine: elf::EM_RISCV.0,
    // Compressed instructions, and doubles in floating-point registers.
    elf_flags: 1 | 4,
    tls_relocations: TlsRelocations {
        module: elf::R_RISCV_TLS_DTPMOD64.0,
        offset: elf::R_RISCV_TLS_DTPREL64.0,
        from_thread_pointer: elf::R_RISCV_TLS_TPREL64.0,
    },
    glibc_mutex_size: 40,
    encoding: Encoding::Parcels,
    memory_model: super::MemoryModel::Rvwmo,
    transactions: None,
    optional_instructions: &[(0xffff, 0, None), (0x7f, 0x57, Some("v"))],
    sleigh: SleighFacts {
        specification: SLA_RISCV_LP64D,
        processor: PSPEC_RV64GC,
        // SLEIGH knows only the plain fence.
        substitute: |mut window| {
            let is_tso = window[..4] == [0x0f, 0, 0x30, 0x83];
            window[3] &= 0x0f;
            is_tso.then_some(("fence.tso", window))
        },
        access_sizes: &[],
    },
    // The kernel's set has the program counter in the place of `zero`.
    registers: RegisterLayout {
        positions: &IN_ORDER,
        name: |number| NAMES[number].into(),
        pc: 0,
        link: Some(1),
        entry: None,
        descriptor: None,
        sp: 2,
        fp: 8,
        return_address: 1,
        system_calls: SystemCalls {
            instructions: &[&[0x73, 0, 0, 0]],
            number: 17,
            arguments: [10, 11, 12, 13, 14, 15],
            result: 10,
            error_flag: None,
            sleeping_number: 17,
            sleeping_arguments: [10, 11, 12, 13],
            futex: 98,
            restart_syscall: 128,
        },
    },
    stack: StackLayout {
        address_mask: u64::MAX,
        // `jal ra`, `jalr ra` or `c.jalr`.
        chain: FrameChain::FramePointer {
            ends_in_call: |code| {
                (code[4] & 0xf7, code[5] & 0x0f) == (0xe7, 0) || (code[6] & 0x7f, code[7] & 0xf0) == (2, 0x90)
            },
        },
        signal_return: &[0x93, 0x08, 0xb0, 0x08, 0x73, 0, 0, 0],
        signal_registers: 304,
        signal_info: Some(0),
        signal_order: None,
        fault_in_context: |_, info| info,
    },
};
