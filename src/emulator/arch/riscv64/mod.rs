//! 64-bit RISC-V, as RV64GC.

mod atomics;
mod corrections;
mod fields;
mod float;

use crate::arch::Arch;
use crate::emulator::cpu::{Isa, RegisterSet};
use crate::emulator::kernel::{AT_HWCAP, FrameLayout, Platform};

/// A bit for each of the letters I, M, A, F, D and C.
const EXTENSIONS: u64 = 0x112d;
const HWPROBE: std::ffi::c_long = 258;

/// Both in the order of their numbers.
const GENERAL: &str = "ra sp gp tp t0..2 s0..1 a0..7 s2..11 t3..6";
const FLOAT: &str = "ft0..7 fs0..1 fa0..7 fs2..11 ft8..11";

static ISA: Isa = Isa {
    arch: Arch::Riscv64,
    registers: RegisterSet {
        general: GENERAL,
        narrow_writes_clear: false,
        flags: ("", 1),
        other: FLOAT,
        scratch: "pc zero",
    },
    semantics: &corrections::SEMANTICS,
    levels: 1,
    initial: &[],
    abort_transaction: None,
};

const CONTEXT: u64 = 128;
const SAVED: u64 = CONTEXT + 176;

/// The information, and then the context.
const SIGNAL_FRAME: FrameLayout = FrameLayout {
    red_zone: 0,
    size: SAVED + 256 + 528,
    info: 0,
    context: CONTEXT,
    mask: CONTEXT + 40,
    pc: SAVED,
    registers: &[(SAVED + 8, GENERAL, 0..1), (SAVED + 256, FLOAT, 0..1)],
    packed: &[],
    constants: &[(SAVED + 512, 0)],
    pointers: &[],
    cleared: "",
    frame_pointer: None,
    // li a7, 139; ecall
    trampoline: &[0x08b0_0893, 0x0000_0073],
    unwind_rules: None,
    heeds_restorer: false,
    action_has_restorer: false,
    stack_at_return: 0,
};

pub static PLATFORM: Platform = Platform {
    isa: &ISA,

    address_relocation: object::elf::R_RISCV_64.0,
    describe: |_| ("riscv64", vec![(AT_HWCAP, EXTENSIONS)]),

    stack_pointer: "sp",
    thread_pointer: "tp",
    arguments: ["a0", "a1", "a2", "a3", "a4", "a5"],
    result: "a0",
    link_register: Some("ra"),
    entry_register: None,

    syscall_name: |number| match number {
        HWPROBE => Some("riscv_hwprobe"),
        _ => syscall_numbers::riscv64::sys_call_name(number),
    },
    syscall_number: "a7",
    syscall_arguments: ["a0", "a1", "a2", "a3", "a4", "a5"],
    syscall_length: 4,
    vsyscalls: &[],
    syscall_error_flag: None,
    clone_arguments: (3, 4),
    stat_layout: (128, 16),
    epoll_event_size: 16,
    o_directory: 0o200_000,
    signal_frame: SIGNAL_FRAME,
};
