//! The facts of AArch64.

use sleigh_config::processor_aarch64::{PSPEC_AARCH64, SLA_AARCH64};

use super::facts::*;

pub static FACTS: Facts = Facts {
    gnu_name: "aarch64",
    debian_name: "arm64",
    conda_name: "aarch64",
    conda_libgcc: "libgcc",
    loader_name: "ld-linux-aarch64.so.1",
    elf_machine: object::elf::EM_AARCH64.0,
    elf_flags: 0,
    tls_relocations: TlsRelocations {
        module: object::elf::R_AARCH64_TLS_DTPMOD.0,
        offset: object::elf::R_AARCH64_TLS_DTPREL.0,
        from_thread_pointer: object::elf::R_AARCH64_TLS_TPREL.0,
    },
    glibc_mutex_size: 48,
    encoding: Encoding::Words,
    memory_model: super::MemoryModel::Armv8,
    transactions: None,
    optional_instructions: &[
        (0xffff_0000, 0x0000_0000, None),
        (0x3f20_0c00, 0x3820_0000, Some("atomics")),
        (0x3fa0_7c00, 0x08a0_7c00, Some("atomics")),
        (0x1e00_0000, 0x0400_0000, Some("sve")),
        (0x7fe0_e000, 0x1ac0_4000, Some("crc32")),
        (0x9fe0_fc00, 0x0e80_9400, Some("asimddp")),
    ],
    sleigh: SleighFacts {
        specification: SLA_AARCH64,
        processor: PSPEC_AARCH64,
        substitute: |_| None,
        // `stlrb`, `stlrh`, `ldar` of a word, and `ldapr` of a doubleword.
        access_sizes: &[
            (0xffe0_8000, 0x0880_8000, 1),
            (0xffe0_8000, 0x4880_8000, 2),
            (0xffe0_8000, 0x88c0_8000, 4),
            (0xffff_fc00, 0xf8bf_c000, 8),
        ],
    },
    registers: RegisterLayout {
        positions: &IN_ORDER,
        name: |number| if number == 31 { "sp".into() } else { format!("x{number}") },
        pc: 32,
        link: Some(30),
        entry: None,
        descriptor: None,
        sp: 31,
        fp: 29,
        return_address: 30,
        system_calls: SystemCalls {
            instructions: &[&[0x01, 0, 0, 0xd4]],
            number: 8,
            arguments: [0, 1, 2, 3, 4, 5],
            result: 0,
            error_flag: None,
            sleeping_number: 8,
            sleeping_arguments: [0, 1, 2, 3],
            futex: 98,
            restart_syscall: 128,
        },
    },
    stack: StackLayout {
        // The bits above may hold a pointer authentication code.
        address_mask: (1 << 48) - 1,
        // `bl` or `blr`.
        chain: FrameChain::FramePointer {
            ends_in_call: |code| code[7] & 0xfc == 0x94 || code[6..] == [0x3f, 0xd6],
        },
        signal_return: &[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4],
        signal_registers: 312,
        signal_info: Some(0),
        signal_order: None,
        fault_in_context: |_, info| info,
    },
};
