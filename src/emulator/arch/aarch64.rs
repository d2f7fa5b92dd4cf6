//! AArch64.

use sleigh_config::processor_aarch64::{PSPEC_AARCH64, SLA_AARCH64};

use super::{AT_HWCAP, Isa};
use crate::emulator::cpu::{RegisterSet, corrections};

const FLOAT_AND_SIMD: u64 = 3;

pub static ISA: Isa = Isa {
    processor_spec: PSPEC_AARCH64,
    sleigh_spec: SLA_AARCH64,
    registers: RegisterSet {
        general: "x0..30 sp",
        narrow_writes_clear: true,
        flags: ("NG ZR CY OV", 1),
        other: "tpidr_el0 fpcr fpsr q0..31",
        scratch: "pc xzr shift_carry tmpCY tmpOV tmpNG tmpZR glob_mask32 glob_mask64 VecMemAddr VectorSelem VecRegAddr \
                  tmp_ldWn tmp_ldXn tmp_stWn tmp_stXn TMPZ1..6 z0..31",
    },
    semantics: &corrections::aarch64::SEMANTICS,

    elf_machine: object::elf::EM_AARCH64.0,
    elf_flags: 0,
    address_relocation: object::elf::R_AARCH64_ABS64.0,
    levels: 1,
    describe: |_| ("aarch64", vec![(AT_HWCAP, FLOAT_AND_SIMD)]),
    initial: &[],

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
    syscall_error_flag: None,
    clone_arguments: (3, 4),
    stat_layout: (128, 16),
    context_pc: 440,

    abort_transaction: None,
};
