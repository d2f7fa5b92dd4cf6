//! Tests x87 instructions against the host's CPU. The general reference has no x87 state.

use lockrattle::emulator::Probe;
use lockrattle::emulator::cpu::{Tier, Trap};
use lockrattle::libc::Arch;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const CASES: usize = 200;
const FLAGS: [(&str, u32); 3] = [("CF", 0), ("PF", 2), ("ZF", 6)];

/// Only the first four registers are in use, so that a push has room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
struct State {
    memory: u128,
    stack: [u128; 3],
    control: u64,
    flags: u64,
    status: u64,
}

fn number(random: &mut impl Rng) -> u128 {
    let sign = u128::from(random.next_u32() & 1) << 79;
    let exponent =
        *[0x3ffe, 0x3fff, 0x4000, 0x400d, 0x401e, 0x403e, 0x3c01, 0x43fe, 0x7ffe, 1].choose(random).unwrap();
    let fraction = random.next_u64() << (random.next_u32() % 64) | 1 << 63;
    sign | *[0, 0x7fff_8000 << 48, 0x3fff_8000 << 48, 0x7fff_c000 << 48, 12345]
        .get(random.next_u32() as usize % 16)
        .unwrap_or(&(exponent << 64 | u128::from(fraction)))
}

#[cfg(target_arch = "x86_64")]
fn natively(code: [u8; 2], mut state: State) -> Option<State> {
    let mut page = memmap2::MmapMut::map_anon(4096).unwrap();
    // `fprem` is repeated until the status word says that it is done.
    let rest: &[u8] = if code == [0xd9, 0xf8] {
        &[0x9c, 0xdf, 0xe0, 0xf6, 0xc4, 4, 0x74, 3, 0x9d, 0xeb, 0xf3, 0x9d, 0xc3]
    } else {
        &[0xc3]
    };
    page[..2 + rest.len()].copy_from_slice(&[&code, rest].concat());
    let page = page.make_exec().unwrap();
    // SAFETY: the instruction touches only the x87 unit, which is reset, the flags, `ax`, and `state.memory`.
    unsafe {
        std::arch::asm!(
            "fninit", "fldz", "fld tbyte ptr [rdi+48]", "fld tbyte ptr [rdi+32]", "fld tbyte ptr [rdi+16]",
            "fldcw [rdi+64]", "push qword ptr [rdi+72]", "popfq",
            "call {}",
            "pushfq", "pop qword ptr [rdi+72]", "fnstsw [rdi+80]", "fnstcw [rdi+64]",
            "fstp tbyte ptr [rdi+16]", "fstp tbyte ptr [rdi+32]", "fstp tbyte ptr [rdi+48]", "fninit",
            in(reg) page.as_ptr(), in("rdi") &raw mut state, clobber_abi("sysv64"),
        );
    }
    Some(state)
}

#[cfg(not(target_arch = "x86_64"))]
fn natively(_: [u8; 2], _: State) -> Option<State> {
    None
}

fn emulated(probe: &mut Probe, mut state: State) -> Option<State> {
    for (index, value) in state.stack.into_iter().chain([0]).enumerate() {
        (0..2).for_each(|limb| probe.set(&format!("ST{index}"), limb, (value >> (64 * limb)) as u64));
    }
    FLAGS.into_iter().for_each(|(flag, bit)| probe.set(flag, 0, state.flags >> bit));
    probe.set("FPUControlWord", 0, state.control);
    probe.set("RDI", 0, Probe::DATA);
    probe.write(Probe::DATA, &state.memory.to_le_bytes());
    if probe.step(Probe::CODE).1 == Some(Trap::Unsupported) {
        return None;
    }
    let mut bytes = [0; 16];
    probe.read(Probe::DATA, &mut bytes);
    let register = |index| {
        [1, 0].into_iter().fold(0, |it, limb| it << 64 | u128::from(probe.get(&format!("ST{index}"), limb)))
    };
    (state.memory, state.stack) = (u128::from_le_bytes(bytes), std::array::from_fn(register));
    state.flags = FLAGS.into_iter().map(|(flag, bit)| probe.get(flag, 0) << bit).sum();
    Some(State { control: probe.get("FPUControlWord", 0), status: probe.get("FPUStatusWord", 0), ..state })
}

/// Says whether the emulator has the instruction, which has `[rdi]` for any memory operand.
fn compare(code: [u8; 2]) -> bool {
    const FXAM: [u8; 2] = [0xd9, 0xe5];
    let (mut probe, mut random) =
        (Probe::new(Arch::X86_64, Tier::Exact), Xoshiro256PlusPlus::seed_from_u64(1));
    probe.load(&code);
    // The control word may unmask nothing, and the status word has a top of the stack that is not emulated.
    let moves_word = [[0xd9, 0x2f], [0xdd, 0x3f]].contains(&code);
    let agree = (0..CASES).filter_map(|case| {
        let control = 0x37f | if case % 4 == 0 { u64::from(random.next_u32() & 0xc00) } else { 0 };
        let memory = match random.next_u32() {
            _ if moves_word => 0xf7f,
            _ if code == [0xdb, 0x2f] => number(&mut random),
            draw => (random.next_u64() >> (draw % 4 * 19)).into(),
        };
        let (stack, flags) = ([(); 3].map(|()| number(&mut random)), u64::from(random.next_u32() & 0x45));
        let before = State { memory, stack, control, flags, status: 0 };
        let ours = emulated(&mut probe, before)?;
        let real = natively(code, before).unwrap_or(ours);
        // Which of two NaNs is passed on is not emulated.
        let is_nan = |value: u128| value >> 64 & 0x7fff == 0x7fff && (value as u64) << 1 != 0;
        let essence = |state: State| State {
            memory: if moves_word { 0 } else { state.memory },
            stack: state
                .stack
                .map(|it| if is_nan(it) && stack.into_iter().any(is_nan) { u128::MAX } else { it }),
            flags: state.flags & 0x45,
            status: if code == FXAM { state.status & 0x4700 } else { 0 },
            ..state
        };
        assert_eq!(essence(ours), essence(real), "{code:02x?} on {before:x?}");
        Some(())
    });
    agree.count() > CASES / 2
}

/// The named test: the same operation, on the first registers or on `[rdi]`.
pub fn same_operation(_: Arch, bytes: &[u8]) {
    let start = bytes.iter().position(|byte| (0xd8..=0xdf).contains(byte)).unwrap();
    let (opcode, operands) = (bytes[start], bytes[start + 1]);
    let is_indexed = opcode != 0xd9 || operands < 0xe0;
    compare([
        opcode,
        if operands < 0xc0 {
            operands & 0x38 | 7
        } else if is_indexed {
            operands & !6
        } else {
            operands
        },
    ]);
}

#[test]
fn every_x87_operation_that_is_emulated_agrees_with_the_cpu() {
    let on_registers = (0xc0..=0xff).filter(|operands| operands & 7 < 3 || (0xe0..=0xff).contains(operands));
    let operands: Vec<u8> = (0..8).map(|operation| operation << 3 | 7).chain(on_registers).collect();
    let codes = (0xd8..=0xdf).flat_map(|opcode| operands.iter().map(move |&operands| [opcode, operands]));
    let usable = codes.filter(|&[opcode, operands]| operands < 0xc0 || operands & 7 < 3 || opcode == 0xd9);
    let count = usable.filter(|&code| compare(code)).count();
    assert!(count > 140, "{count}");
}
