//! Linux's signal frame on x86-64: a return address, the context, the information, and an `fxsave` area.

use crate::emulator::kernel::FrameLayout;

const CONTEXT: u64 = 8;
const GENERAL: u64 = CONTEXT + 40;
const FLOAT: u64 = 456;

pub const LAYOUT: FrameLayout = FrameLayout {
    red_zone: 128,
    size: FLOAT + 512,
    info: CONTEXT + 304,
    context: CONTEXT,
    mask: CONTEXT + 296,
    pc: GENERAL + 128,
    registers: &[(GENERAL, "R8..15 RDI RSI RBP RBX RDX RAX RCX RSP", 0..1), (FLOAT + 160, "YMM0..15", 0..2)],
    packed: &[
        (
            GENERAL + 136,
            &[
                ("CF", 0..1),
                ("PF", 2..3),
                ("AF", 4..5),
                ("ZF", 6..7),
                ("SF", 7..8),
                ("DF", 10..11),
                ("OF", 11..12),
            ],
        ),
        (FLOAT, &[("FPUControlWord", 0..16), ("FPUStatusWord", 16..32)]),
        (FLOAT + 24, &[("MXCSR", 0..32)]),
    ],
    // The segments, no error code or trap, and no mark of a longer `xsave` area.
    constants: &[
        (GENERAL + 144, 0x002b_0000_0000_0033),
        (GENERAL + 152, 0),
        (GENERAL + 160, 0),
        (FLOAT + 464, 0),
    ],
    pointers: &[(GENERAL + 184, FLOAT)],
    cleared: "RAX DF",
    frame_pointer: None,
    trampoline: &[],
    unwind_rules: None,
    heeds_restorer: true,
    action_has_restorer: true,
    stack_at_return: CONTEXT,
};
