//! Little-endian 64-bit POWER.

mod corrections;
mod float;
mod operands;
mod signal_frame;
mod vector;

use crate::arch::Arch;
use crate::emulator::cpu::{Abort, Cpu, Isa, Model, RegisterFile, RegisterSet};
use crate::emulator::kernel::{AT_HWCAP, AT_HWCAP2, Description, Platform};

static ISA: Isa = Isa {
    arch: Arch::Ppc64le,
    registers: RegisterSet {
        general: "r0..31 CTR",
        narrow_writes_clear: false,
        // The other fields belong to the caller.
        flags: ("cr0 cr1 cr5 cr6 cr7", 0xf),
        other: "cr2 cr3 cr4 LR xer_so xer_ov xer_ov32 xer_ca xer_ca32 xer_count XER spr080 spr081 spr082 spr083 spr100 vs0..63 \
                fp_fx fp_fex fp_vx fp_ox fp_ux fp_zx fp_xx fp_vxsnan fp_vxisi fp_vxidi fp_vxzdz fp_vximz fp_vxvc fp_fr fp_fi \
                fp_c fp_cc0..3 fp_reserve1 fp_vxsoft fp_vxsqrt fp_vxcvi fp_ve fp_oe fp_ue fp_ze fp_xe fp_ni fp_rn0..1",
        scratch: "pc tea r2Save",
    },
    semantics: &corrections::SEMANTICS,
    levels: 2,
    initial: &[],
    abort_transaction: Some(abort_transaction),
};

pub static PLATFORM: Platform = Platform {
    isa: &ISA,

    address_relocation: object::elf::R_PPC64_ADDR64.0,
    describe,

    stack_pointer: "r1",
    thread_pointer: "r13",
    arguments: ["r3", "r4", "r5", "r6", "r7", "r8"],
    result: "r3",
    link_register: Some("LR"),
    entry_register: Some("r12"),

    syscall_name: syscall_numbers::powerpc64::sys_call_name,
    syscall_number: "r0",
    syscall_arguments: ["r3", "r4", "r5", "r6", "r7", "r8"],
    syscall_length: 4,
    vsyscalls: &[],
    syscall_error_flag: Some("cr0"),
    clone_arguments: (3, 4),
    stat_layout: (144, 24),
    epoll_event_size: 16,
    o_directory: 0o40_000,
    signal_frame: signal_frame::LAYOUT,
};

/// The plainest level claims no vector unit, so that the library picks its portable string
/// functions. The next claims POWER9, which some builds insist on.
fn describe(model: Model) -> Description {
    const AT_DCACHEBSIZE: u64 = 19;
    const AT_ICACHEBSIZE: u64 = 20;
    const BITS_64_WITH_FPU_AND_MMU: u64 = 0xcc00_0000;
    const ARCH_3_00_WITH_IEEE128: u64 = 0x00c0_0000;
    const HTM_THAT_SYSCALLS_ABORT: u64 = 0x4100_0000;
    let level = if model.level > 0 { ARCH_3_00_WITH_IEEE128 } else { 0 };
    let transactions = if model.transactions { HTM_THAT_SYSCALLS_ABORT } else { 0 };
    let block = corrections::CACHE_BLOCK;
    let entries = [
        (AT_HWCAP, BITS_64_WITH_FPU_AND_MMU),
        (AT_HWCAP2, level | transactions),
        (AT_DCACHEBSIZE, block),
        (AT_ICACHEBSIZE, block),
    ];
    (if model.level > 0 { "power9" } else { "power8" }, entries.into())
}

fn abort_transaction(cpu: &mut Cpu, registers: &RegisterFile, cause: Abort) {
    // Bits of the upper half of TEXASR. The top byte is the failure code, and its lowest bit says
    // that the failure is persistent.
    const PERSISTENT: u64 = 1 << 24;
    const CONFLICT: u64 = 1 << 18;
    const EXPLICIT: u64 = 1;
    const FAILURE_SUMMARY: u64 = 1 << 27;
    let upper = match cause {
        Abort::Conflict => CONFLICT,
        Abort::Persistent => PERSISTENT,
        Abort::Explicit(code) => u64::from(code) << 24 | EXPLICIT,
    };
    cpu.set(registers.slot("spr082"), upper << 32 | FAILURE_SUMMARY);
    cpu.set(registers.slot("spr083"), upper);
    cpu.set(registers.slot("cr0"), 0b1010);
}
