//! x86-64.

use sleigh_config::processor_x86::{PSPEC_X86_64, SLA_X86_64};

use super::{AT_HWCAP, Abort, Isa};
use crate::emulator::cpu::{Cpu, RegisterFile, RegisterSet, corrections};

pub static ISA: Isa = Isa {
    processor_spec: PSPEC_X86_64,
    sleigh_spec: SLA_X86_64,
    registers: RegisterSet {
        general: "RAX RCX RDX RBX RSP RBP RSI RDI R8..15",
        narrow_writes_clear: true,
        flags: ("CF PF AF ZF SF OF", 1),
        other: "DF TF IF NT AC ID VIF VIP FS_OFFSET GS_OFFSET MXCSR FPUControlWord FPUStatusWord FPUTagWord ST0..7 YMM0..15",
        scratch: "RIP xmmTmp1 xmmTmp2 ZMM0..15 FPUInstructionPointer FPUDataPointer",
    },
    semantics: &corrections::x86_64::SEMANTICS,

    elf_machine: object::elf::EM_X86_64.0,
    elf_flags: 0,
    address_relocation: object::elf::R_X86_64_64.0,
    levels: 3,
    describe: |_| ("x86_64", vec![(AT_HWCAP, BASELINE.into())]),
    initial: &[("MXCSR", 0x1f80), ("FPUControlWord", 0x37f)],

    stack_pointer: "RSP",
    thread_pointer: "FS_OFFSET",
    arguments: ["RDI", "RSI", "RDX", "RCX", "R8", "R9"],
    result: "RAX",
    link_register: None,
    entry_register: None,

    syscall_name: syscall_numbers::x86_64::sys_call_name,
    syscall_number: "RAX",
    syscall_arguments: ["RDI", "RSI", "RDX", "R10", "R8", "R9"],
    syscall_length: 2,
    syscall_error_flag: None,
    clone_arguments: (4, 3),
    stat_layout: (144, 24),
    context_pc: 168,

    abort_transaction: Some(abort_transaction),
};

fn abort_transaction(cpu: &mut Cpu, registers: &RegisterFile, cause: Abort) {
    const EXPLICIT: u64 = 1;
    const RETRY: u64 = 2;
    const CONFLICT: u64 = 4;
    let status = match cause {
        Abort::Conflict => RETRY | CONFLICT,
        Abort::Persistent => 0,
        Abort::Explicit(code) => u64::from(code) << 24 | EXPLICIT,
    };
    cpu.set(registers.slot("RAX"), status);
}

const fn bits<const N: usize>(positions: [u32; N]) -> u32 {
    let (mut all, mut index) = (0, 0);
    while index < N {
        all |= 1 << positions[index];
        index += 1;
    }
    all
}

/// FPU, TSC, CMPXCHG8B, CMOV, CLFLUSH, MMX, FXSR, SSE and SSE2.
const BASELINE: u32 = bits([0, 4, 8, 15, 19, 23, 24, 25, 26]);

/// What `cpuid` leaves in EAX, EBX, ECX and EDX. `model` is as in the `MODEL` slot; the levels are
/// the baseline, x86-64-v2 and x86-64-v3.
pub fn cpuid(leaf: u64, subleaf: u64, model: u64) -> [u32; 4] {
    let from_level = |level, features| if model / 2 >= level { features } else { 0 };
    let cache = |kind: u32, level: u32, sets: u32| [level << 5 | kind, 7 << 22 | 63, sets - 1, 0];
    match (leaf, subleaf) {
        (0, _) => {
            [0xd, u32::from_le_bytes(*b"Genu"), u32::from_le_bytes(*b"ntel"), u32::from_le_bytes(*b"ineI")]
        }
        (1, _) => {
            // SSE3, SSSE3, CMPXCHG16B, SSE4.1, SSE4.2, POPCNT; then FMA, MOVBE, XSAVE, OSXSAVE, AVX, F16C.
            let features =
                from_level(1, bits([0, 9, 13, 19, 20, 23])) | from_level(2, bits([12, 22, 26, 27, 28, 29]));
            [0x0001_0676, 0x0800, features, BASELINE]
        }
        // The caches are described by leaf 4.
        (2, _) => [0xff01, 0, 0, 0],
        (4, 0) => cache(1, 1, 64),
        (4, 1) => cache(2, 1, 64),
        (4, 2) => cache(3, 2, 2048),
        (4, 3) => cache(3, 3, 16384),
        // BMI1, AVX2 and BMI2; RTM.
        (7, 0) => [0, from_level(2, bits([3, 5, 8])) | (model as u32 & 1) << 11, 0, 0],
        (0xd, 0) => [7, 832, 832, 0],
        (0xd, 2) => [256, 576, 0, 0],
        (0x8000_0000, _) => [0x8000_0001, 0, 0, 0],
        // LAHF and LZCNT; SYSCALL, NX and long mode.
        (0x8000_0001, _) => [0, 0, from_level(1, bits([0])) | from_level(2, bits([5])), bits([11, 20, 29])],
        _ => [0; 4],
    }
}
