//! The facts of x86-64.

use sleigh_config::processor_x86::{PSPEC_X86_64, SLA_X86_64};

use super::facts::*;

const XBEGIN: &[u8] = &[0xc7, 0xf8, 0, 0, 0, 0];
const XABORT_LOCK_BUSY: &[u8] = &[0xc6, 0xf8, 0xff];
const XEND: &[u8] = &[0x0f, 0x01, 0xd5];

const NAMES: [&str; 16] = [
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
    "r15",
];

pub static FACTS: Facts = Facts {
    gnu_name: "x86_64",
    debian_name: "amd64",
    conda_name: "64",
    conda_libgcc: "libgcc-ng=9",
    loader_name: "ld-linux-x86-64.so.2",
    elf_machine: object::elf::EM_X86_64.0,
    elf_flags: 0,
    tls_relocations: TlsRelocations {
        module: object::elf::R_X86_64_DTPMOD64.0,
        offset: object::elf::R_X86_64_DTPOFF64.0,
        from_thread_pointer: object::elf::R_X86_64_TPOFF64.0,
    },
    glibc_mutex_size: 40,
    encoding: Encoding::X86,
    memory_model: super::MemoryModel::Tso,
    transactions: Some(Transactions { signs_of_beginning: &[XBEGIN, XABORT_LOCK_BUSY], commit: XEND }),
    // iced-x86 knows them all.
    optional_instructions: &[],
    sleigh: SleighFacts {
        specification: SLA_X86_64,
        processor: PSPEC_X86_64,
        substitute: |_| None,
        access_sizes: &[],
    },
    registers: RegisterLayout {
        positions: &[10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0],
        name: |number| NAMES[number].into(),
        pc: 16,
        link: None,
        entry: None,
        descriptor: Some(21),
        sp: 7,
        fp: 6,
        return_address: 16,
        system_calls: SystemCalls {
            instructions: &[&[0x0f, 0x05]],
            number: 10,
            arguments: [14, 13, 12, 7, 9, 8],
            result: 10,
            error_flag: None,
            sleeping_number: 15,
            sleeping_arguments: [14, 13, 12, 7],
            futex: 202,
            restart_syscall: 219,
        },
    },
    stack: StackLayout {
        address_mask: u64::MAX,
        chain: FrameChain::FramePointer { ends_in_call },
        signal_return: &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05],
        signal_registers: 40,
        signal_info: Some(304),
        signal_order: Some((&[13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7], 16)),
        fault_in_context,
    },
};

fn ends_in_call(code: [u8; 8]) -> bool {
    let is_indirect_call = |at: usize| code[at] == 0xff && code[at + 1] & 0x38 == 0x10;
    code[3] == 0xe8 || [2, 5, 6].into_iter().any(is_indirect_call)
}

fn fault_in_context(words: &[u64], info: Option<Fault>) -> Option<Fault> {
    match (*words.get(20)?, *words.get(22)?) {
        (14, address) => {
            info.filter(|info| info.address == address).or(Some(Fault::new(libc::SIGSEGV, 1, address)))
        }
        (12 | 13, _) => Some(Fault::new(libc::SIGSEGV, libc::SI_KERNEL, 0)),
        (6, _) => Some(Fault::new(libc::SIGILL, 2, words[16])),
        _ => info.filter(|info| info.number == libc::SIGFPE && info.address == words[16]),
    }
}
