//! AArch64.

mod corrections;
mod float;
mod ordering;
mod signal_frame;

use crate::arch::Arch;
use crate::emulator::cpu::{Isa, RegisterSet};
use crate::emulator::kernel::{AT_HWCAP, Platform};

const FLOAT_AND_SIMD: u64 = 3;
const LSE_ATOMICS: u64 = 1 << 8;

static ISA: Isa = Isa {
    arch: Arch::Aarch64,
    registers: RegisterSet {
        general: "x0..30 sp",
        narrow_writes_clear: true,
        flags: ("NG ZR CY OV", 1),
        other: "tpidr_el0 fpcr fpsr q0..31",
        scratch: "pc xzr shift_carry tmpCY tmpOV tmpNG tmpZR glob_mask32 glob_mask64 VecMemAddr VectorSelem VecRegAddr \
                  tmp_ldWn tmp_ldXn tmp_stWn tmp_stXn TMPZ1..6 z0..31",
    },
    semantics: &corrections::SEMANTICS,
    levels: 1,
    initial: &[],
    abort_transaction: None,
};

pub static PLATFORM: Platform = Platform {
    isa: &ISA,

    address_relocation: object::elf::R_AARCH64_ABS64.0,
    describe: |model| ("aarch64", vec![(AT_HWCAP, FLOAT_AND_SIMD | if model.lse { LSE_ATOMICS } else { 0 })]),

    stack_pointer: "sp",
    thread_pointer: "tpidr_el0",
    arguments: ["x0", "x1", "x2", "x3", "x4", "x5"],
    result: "x0",
    link_register: Some("x30"),
    entry_register: None,

    syscall_name: syscall_numbers::aarch64::sys_call_name,
    syscall_number: "x8",
    syscall_arguments: ["x0", "x1", "x2", "x3", "x4", "x5"],
    syscall_length: 4,
    vsyscalls: &[],
    syscall_error_flag: None,
    clone_arguments: (3, 4),
    stat_layout: (128, 16),
    epoll_event_size: 16,
    o_directory: 0o40_000,
    signal_frame: signal_frame::LAYOUT,
};
