//! The facts of little-endian 64-bit POWER.

use sleigh_config::processor_power_pc::{PSPEC_PPC_64, SLA_PPC_64_ISA_ALTIVEC_LE};

use super::facts::*;

const TBEGIN: &[u8] = &0x7c00_051d_u32.to_le_bytes();
const TEND: &[u8] = &0x7c00_055d_u32.to_le_bytes();

pub static FACTS: Facts = Facts {
    gnu_name: "powerpc64le",
    debian_name: "ppc64el",
    conda_name: "ppc64le",
    conda_libgcc: "libgcc",
    loader_name: "ld64.so.2",
    elf_machine: object::elf::EM_PPC64.0,
    elf_flags: 2,
    tls_relocations: TlsRelocations {
        module: object::elf::R_PPC64_DTPMOD64.0,
        offset: object::elf::R_PPC64_DTPREL64.0,
        from_thread_pointer: object::elf::R_PPC64_TPREL64.0,
    },
    glibc_mutex_size: 40,
    encoding: Encoding::Words,
    memory_model: super::MemoryModel::Power,
    transactions: Some(Transactions { signs_of_beginning: &[TBEGIN], commit: TEND }),
    optional_instructions: &[
        (0xffff_ffff, 0, None),
        (0xfc00_07ff, 0x7c00_051d, Some("HTM")),
        (0xfc00_0000, 0x0400_0000, Some("POWER10")),
    ],
    sleigh: SleighFacts {
        specification: SLA_PPC_64_ISA_ALTIVEC_LE,
        processor: PSPEC_PPC_64,
        substitute,
        // `lbarx` and `lharx`.
        access_sizes: &[(0xfc00_07fe, 0x7c00_0068, 1), (0xfc00_07fe, 0x7c00_00e8, 2)],
    },
    registers: RegisterLayout {
        positions: &IN_ORDER,
        name: |number| format!("r{number}"),
        pc: 32,
        link: Some(36),
        entry: Some(12),
        descriptor: None,
        sp: 1,
        fp: 31,
        return_address: 65,
        system_calls: SystemCalls {
            instructions: &[&[0x02, 0, 0, 0x44], &[0x01, 0, 0, 0x44]],
            number: 0,
            arguments: [3, 4, 5, 6, 7, 8],
            result: 3,
            error_flag: Some((38, 1 << 28)),
            sleeping_number: 0,
            sleeping_arguments: [34, 4, 5, 6],
            futex: 221,
            restart_syscall: 0,
        },
    },
    stack: StackLayout {
        address_mask: u64::MAX,
        chain: FrameChain::BackChain { return_address: 16 },
        signal_return: &[0x80, 0, 0x21, 0x38, 0xac, 0, 0, 0x38, 0x02, 0, 0, 0x44],
        signal_registers: 128 + 232,
        signal_info: None,
        signal_order: None,
        fault_in_context,
    },
};

/// SLEIGH's parser has room for 20 operands, and writes past that for the lanes of these.
fn substitute(mut bytes: Window) -> Option<(&'static str, Window)> {
    const OPCODE: u32 = 0xfc00_07ff;
    const VSUBUBM: u32 = 0x1000_0400;
    let word = u32::from_le_bytes(*bytes.first_chunk()?);
    // It lacks POWER9's variants of `mffs`, which differ in one field and may name a register.
    const MFFS: u32 = 0xfc00_048e;
    if let (MFFS, variant @ 22..=24) = (word & OPCODE, word >> 16 & 31) {
        bytes[..4].copy_from_slice(&(word & !0x1f_f800).to_le_bytes());
        return Some((["mffscrn", "mffscrni", "mffsl"][variant as usize - 22], bytes));
    }
    let mnemonic = match word & OPCODE {
        0x1000_0000 => "vaddubm",
        0x1000_0040 => "vadduhm",
        0x1000_0440 => "vsubuhm",
        _ => return None,
    };
    bytes[..4].copy_from_slice(&(word & !OPCODE | VSUBUBM).to_le_bytes());
    Some((mnemonic, bytes))
}

fn fault_in_context(words: &[u64], _: Option<Fault>) -> Option<Fault> {
    Some(match words.get(40)? & !0xf {
        0x300 | 0x380 => Fault::new(libc::SIGSEGV, 1, *words.get(41)?),
        0x400 | 0x480 => Fault::new(libc::SIGSEGV, 1, words[32]),
        0x700 | 0xe40 | 0xf60 => Fault::new(libc::SIGILL, 1, words[32]),
        _ => return None,
    })
}
