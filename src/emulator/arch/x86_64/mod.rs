//! x86-64.

mod corrections;
mod cpuid;
mod signal_frame;
mod strings;
mod vector;
mod x87;

use crate::arch::Arch;
use crate::emulator::cpu::{Abort, Cpu, Isa, RegisterFile, RegisterSet};
use crate::emulator::kernel::{AT_HWCAP, Platform};
use cpuid::BASELINE;

static ISA: Isa = Isa {
    arch: Arch::X86_64,
    registers: RegisterSet {
        general: "RAX RCX RDX RBX RSP RBP RSI RDI R8..15",
        narrow_writes_clear: true,
        flags: ("CF PF AF ZF SF OF", 1),
        other: "DF TF IF NT AC ID VIF VIP FS_OFFSET GS_OFFSET MXCSR FPUControlWord FPUStatusWord FPUTagWord ST0..7 YMM0..15",
        scratch: "RIP xmmTmp1 xmmTmp2 ZMM0..15 FPUInstructionPointer FPUDataPointer",
    },
    semantics: &corrections::SEMANTICS,
    levels: 3,
    initial: &[("MXCSR", 0x1f80), ("FPUControlWord", 0x37f)],
    abort_transaction: Some(abort_transaction),
};

pub static PLATFORM: Platform = Platform {
    isa: &ISA,

    address_relocation: object::elf::R_X86_64_64.0,
    describe: |_| ("x86_64", vec![(AT_HWCAP, BASELINE.into())]),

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
    // `gettimeofday`, `time` and `getcpu`.
    vsyscalls: &[vsyscall(0, 96), vsyscall(1, 201), vsyscall(2, 309)],
    syscall_error_flag: None,
    clone_arguments: (4, 3),
    stat_layout: (144, 24),
    epoll_event_size: 12,
    o_directory: 0o200_000,
    signal_frame: signal_frame::LAYOUT,
};

/// `mov eax, number; syscall; ret`
const fn vsyscall(position: u64, number: u16) -> (u64, [u8; 8]) {
    let [low, high] = number.to_le_bytes();
    (0xffff_ffff_ff60_0000 + 0x400 * position, [0xb8, low, high, 0, 0, 0x0f, 0x05, 0xc3])
}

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
