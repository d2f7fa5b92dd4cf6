//! Linux's signal frame on POWER: a caller's frame with its back chain, the context, and the information.

use crate::emulator::kernel::{FrameLayout, UnwindRules};

const CONTEXT: u64 = 128;
const GENERAL: u64 = CONTEXT + 232;
const FLOAT: u64 = GENERAL + 384;
const VECTOR: u64 = FLOAT + 280;
const INFO: u64 = CONTEXT + 1760;

/// 64-bit, little-endian user mode, with the floating-point and vector registers in the frame.
const MACHINE_STATE: u64 = 0x8000_0000_0280_f033;

pub const LAYOUT: FrameLayout = FrameLayout {
    red_zone: 512,
    size: INFO + 128,
    info: INFO,
    context: CONTEXT,
    mask: CONTEXT + 40,
    pc: GENERAL + 256,
    registers: &[
        (0, "r1", 0..1),
        (GENERAL, "r0..31", 0..1),
        (GENERAL + 280, "CTR LR", 0..1),
        (FLOAT, "vs0..31", 1..2),
        (VECTOR, "vs32..63", 0..2),
        (VECTOR + 544, "vs0..31", 0..1),
    ],
    packed: &[
        (GENERAL + 296, &[("xer_ca", 29..30), ("xer_ov", 30..31), ("xer_so", 31..32)]),
        (
            GENERAL + 304,
            &[
                ("cr7", 0..4),
                ("cr6", 4..8),
                ("cr5", 8..12),
                ("cr4", 12..16),
                ("cr3", 16..20),
                ("cr2", 20..24),
                ("cr1", 24..28),
                ("cr0", 28..32),
            ],
        ),
    ],
    constants: &[(GENERAL + 264, MACHINE_STATE), (FLOAT + 256, 0)],
    pointers: &[(GENERAL - 8, GENERAL), (FLOAT + 264, VECTOR)],
    cleared: "",
    frame_pointer: None,
    // addi r1, r1, 128; li r0, 172; sc. libgcc tells this from an older kernel's by the -168 that follows.
    trampoline: &[0x3821_0080, 0x3800_00ac, 0x4400_0002, 0, 0, 0, 0, 0, -168_i32 as u32, u32::MAX],
    unwind_rules: Some(UnwindRules {
        stack_pointer: (1, GENERAL + 8),
        pc: (67, GENERAL + 256),
        // r0 and r2 on, the link register, and what a callee keeps of the condition, floating-point and vector registers.
        saved: &[
            (0..1, GENERAL, 8),
            (2..32, GENERAL + 16, 8),
            (65..66, GENERAL + 288, 8),
            (70..73, GENERAL + 304, 0),
            (46..64, FLOAT + 8 * 14, 8),
            (97..109, VECTOR + 16 * 20, 16),
        ],
    }),
    heeds_restorer: false,
    action_has_restorer: true,
    stack_at_return: CONTEXT,
};
