//! Linux's signal frame on AArch64: the information, the context, and a frame record.

use crate::emulator::kernel::FrameLayout;

const CONTEXT: u64 = 128;
const GENERAL: u64 = CONTEXT + 184;
/// A chain of records, each with a magic number and its size.
const RECORDS: u64 = CONTEXT + 464;
const FLOAT_MAGIC: u64 = 0x4650_8001;
const FLOAT_SIZE: u64 = 528;
const FRAME_RECORD: u64 = RECORDS + 4096;

pub const LAYOUT: FrameLayout = FrameLayout {
    red_zone: 0,
    size: FRAME_RECORD + 16,
    info: 0,
    context: CONTEXT,
    mask: CONTEXT + 40,
    pc: GENERAL + 256,
    registers: &[
        (FRAME_RECORD, "x29 x30", 0..1),
        (GENERAL, "x0..30 sp", 0..1),
        (RECORDS + 16, "q0..31", 0..2),
    ],
    packed: &[
        (GENERAL + 264, &[("OV", 28..29), ("CY", 29..30), ("ZR", 30..31), ("NG", 31..32)]),
        (RECORDS + 8, &[("fpsr", 0..32), ("fpcr", 32..64)]),
    ],
    constants: &[(GENERAL - 8, 0), (RECORDS, FLOAT_SIZE << 32 | FLOAT_MAGIC), (RECORDS + FLOAT_SIZE, 0)],
    pointers: &[],
    cleared: "",
    frame_pointer: Some(("x29", FRAME_RECORD)),
    // mov x8, #139; svc #0
    trampoline: &[0xd280_1168, 0xd400_0001],
    unwind_rules: None,
    heeds_restorer: true,
    action_has_restorer: true,
    stack_at_return: 0,
};
