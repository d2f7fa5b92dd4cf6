//! Tests for the forms that no reference can judge: they need a kernel, a transaction, a reservation,
//! or they describe the emulated CPU. Each takes an encoding, so it runs on those that the workloads run too.

use std::sync::Arc;

use lockrattle::arch::RISCV_REGISTERS;
use lockrattle::emulator::Probe;
use lockrattle::emulator::cpu::{AccessKind, Tier, Trap};
use lockrattle::libc::Arch::{self, *};
use lockrattle::sleigh::Instruction;

use crate::known_answers::hex;

type Test = fn(Arch, &[u8]);

pub fn test_of(arch: Arch, instruction: &Instruction) -> Option<Test> {
    Some(match (arch, instruction.mnemonic.as_str(), instruction.operand(1)) {
        (X86_64, "syscall", _) | (Aarch64, "svc", _) | (Ppc64le, "sc", _) | (Riscv64, "ecall", _) => {
            system_call
        }
        (X86_64, "ldmxcsr" | "vldmxcsr", _) => sse_mode,
        (X86_64, name, _)
            if name.starts_with('f')
                && !name.starts_with("fxs")
                && !name.starts_with("fxr")
                && name != "fnstcw" =>
        {
            crate::x87::same_operation
        }
        (X86_64, "cpuid", _) => identification,
        (X86_64, "xgetbv", _) | (Aarch64, "mrs", "dczid_el0" | "ctr_el0" | "cntfrq_el0") => description,
        (X86_64, "rdtsc" | "rdtscp", _)
        | (Aarch64, "mrs", "cntvct_el0")
        | (Ppc64le, "mftb" | "mfspr", "TBLr") => counter,
        (X86_64, "xbegin" | "xend" | "xabort" | "xtest", _)
        | (Ppc64le, "tbegin." | "tend." | "tabort." | "tabortwci.", _) => transaction,
        (Ppc64le, "mfspr", "spr082" | "spr083") => cause_of_abort,
        (Aarch64, "stxr" | "stxrb" | "stxrh" | "stlxr" | "stlxrb" | "stlxrh", _)
        | (Ppc64le, "stbcx." | "sthcx." | "stwcx." | "stdcx.", _) => store_conditional,
        (Aarch64, "stxp" | "stlxp", second) if second.starts_with('x') => store_pair_conditional,
        (Riscv64, name, _) if name.starts_with("sc.") => store_conditional,
        (Riscv64, ..) if matches!(instruction.bytes[..], [first, _, 0 | 0x10, 0xc0] if first & 0x7f == 0x73 && instruction.mnemonic != "unimp") => {
            counter
        }
        (Ppc64le, "mffscrn" | "mffscrni", _) => rounding_mode,
        (Ppc64le, "stqcx.", _) => store_pair_conditional,
        _ => return None,
    })
}

fn start(arch: Arch, bytes: &[u8]) -> (Probe, Arc<Instruction>) {
    let mut probe = Probe::new(arch, Tier::Exact);
    let instruction = probe.load(bytes).unwrap();
    (probe, instruction)
}

/// Runs an instruction that goes on to the next, and touches no memory.
fn step(probe: &mut Probe, instruction: &Instruction) -> Option<Trap> {
    let (pc, trap) = probe.step(Probe::CODE);
    assert!(pc == instruction.next() || matches!(trap, Some(Trap::Signal(_))), "{instruction}");
    assert_eq!(probe.accesses, [], "{instruction}");
    trap
}

fn system_call(arch: Arch, bytes: &[u8]) {
    let (mut probe, instruction) = start(arch, bytes);
    let names: Vec<_> = crate::emulator::register_words(arch).into_iter().map(|word| word.register).collect();
    // On x86 the instruction may overwrite these two.
    let kept = || names.iter().filter(|name| !["RCX", "R11"].contains(&name.as_str()));
    kept().zip(1..).for_each(|(name, value)| probe.set(name, 0, value));
    let values = |probe: &Probe| kept().map(|name| probe.get(name, 0)).collect::<Vec<_>>();
    let before = values(&probe);
    assert_eq!(step(&mut probe, &instruction), Some(Trap::SystemCall));
    assert_eq!(values(&probe), before);
}

/// Only the exception flags may change.
fn sse_mode(arch: Arch, _: &[u8]) {
    const LDMXCSR_RDI: [u8; 3] = [0x0f, 0xae, 0x17];
    for (value, trap) in
        [(0x1fa1u32, None), (0x3f80, Some(Trap::Unsupported)), (0x1fc0, Some(Trap::Unsupported))]
    {
        let (mut probe, _) = start(arch, &LDMXCSR_RDI);
        probe.set("RDI", 0, Probe::DATA);
        probe.write(Probe::DATA, &value.to_le_bytes());
        assert_eq!((probe.step(Probe::CODE).1, probe.get("MXCSR", 0)), (trap, value.into()));
    }
}

/// It may only be set to the nearest, which it is already.
fn rounding_mode(arch: Arch, bytes: &[u8]) {
    for held in 0..4 {
        let (mut probe, instruction) = start(arch, bytes);
        let field = u64::from(bytes[1] >> 3);
        probe.set(&instruction.operand(0).replace('f', "vs"), 1, u64::MAX);
        probe.set(&format!("vs{field}"), 1, held);
        let mode = if instruction.mnemonic == "mffscrn" { held } else { field & 3 };
        assert_eq!(probe.step(Probe::CODE).1, (mode != 0).then_some(Trap::Unsupported), "{instruction}");
        assert_eq!(probe.get(&instruction.operand(0).replace('f', "vs"), 1), 0);
    }
}

fn identification(arch: Arch, bytes: &[u8]) {
    let (mut probe, instruction) = start(arch, bytes);
    let mut ask = |leaf: u64| {
        ["RBX", "RDX"].into_iter().for_each(|name| probe.set(name, 0, u64::MAX));
        probe.set("RAX", 0, 1 << 32 | leaf);
        probe.set("RCX", 0, 0);
        assert_eq!(step(&mut probe, &instruction), None);
        ["RBX", "RDX", "RCX"].map(|name| u32::try_from(probe.get(name, 0)).unwrap())
    };
    assert_eq!(ask(0).map(u32::to_le_bytes).as_flattened(), b"GenuineIntel");
    let ([_, old_features, new_features], [newest_features, ..]) = (ask(1), ask(7));
    assert_eq!((old_features >> 26 & 1, new_features, newest_features), (1, 0, 0), "SSE2, and nothing later");
}

fn description(arch: Arch, bytes: &[u8]) {
    let (mut probe, instruction) = start(arch, bytes);
    assert_eq!(step(&mut probe, &instruction), None);
    let value = probe.get(if arch == X86_64 { "RAX" } else { instruction.operand(0) }, 0);
    match instruction.operand(1) {
        "dczid_el0" => assert_ne!(value & 0x10, 0, "`dc zva` is prohibited"),
        "ctr_el0" => assert_eq!([4 << (value & 15), 4 << (value >> 16 & 15)], [64, 64], "the cache lines"),
        "cntfrq_el0" => assert_eq!(value, 1_000_000_000),
        _ => assert_eq!(value, 0b111, "x87, SSE and AVX are enabled"),
    }
}

fn counter(arch: Arch, bytes: &[u8]) {
    let (mut probe, instruction) = start(arch, bytes);
    let low = if arch == X86_64 { "RAX" } else { instruction.operand(0) };
    let readings = [(); 3].map(|()| {
        probe.set(low, 0, u64::MAX);
        assert_eq!(step(&mut probe, &instruction), Some(Trap::ReadCounter));
        probe.get(low, 0)
    });
    assert_eq!(readings, [1000, 2000, 3000]);
}

fn transaction(arch: Arch, bytes: &[u8]) {
    for inside in [false, true] {
        let (mut probe, instruction) = start(arch, bytes);
        let mnemonic = instruction.mnemonic.as_str();
        probe.set_transaction_depth(inside.into());
        if mnemonic == "tabort." {
            probe.set(instruction.operand(0), 0, 0x5a);
        }
        let expected = match (mnemonic, inside) {
            ("xbegin" | "tbegin.", _) => Some(Trap::BeginTransaction),
            ("xend" | "tend.", true) => Some(Trap::EndTransaction),
            ("xabort" | "tabort.", true) => Some(Trap::AbortTransaction),
            ("xend", false) => Some(Trap::Signal(libc::SIGSEGV as u8)),
            _ => None,
        };
        assert_eq!(step(&mut probe, &instruction), expected, "{instruction}");
        let operand = probe.trap_operand();
        match mnemonic {
            "xbegin" => assert_eq!(operand, crate::forms::decode_x86(bytes).near_branch_target()),
            "xabort" => assert_eq!(operand, u64::from(bytes[2])),
            "xtest" => assert_eq!(probe.get("ZF", 0), u64::from(!inside)),
            "tbegin." => assert_eq!(operand, instruction.next()),
            "tabort." => assert_eq!(operand, if instruction.operand(0) == "r0" { 0 } else { 0x5a }),
            _ => {}
        }
        if arch == Ppc64le {
            assert_eq!(probe.get("cr0", 0), if inside { 0b0100 } else { 0 }, "{instruction}");
        }
    }
}

fn cause_of_abort(arch: Arch, bytes: &[u8]) {
    let (mut probe, instruction) = start(arch, bytes);
    probe.set(instruction.operand(1), 0, 0x0100_0001);
    assert_eq!(step(&mut probe, &instruction), None);
    assert_eq!(probe.get(instruction.operand(0), 0), 0x0100_0001);
}

fn store_conditional(arch: Arch, bytes: &[u8]) {
    const ADDRESS: u64 = Probe::DATA + 64;
    // The fields come from the encoding, so that nothing here depends on SLEIGH's text.
    let word = u32::from_le_bytes(bytes.try_into().unwrap());
    let field = |shift: u32| word >> shift & 31;
    for reservation in [Some(ADDRESS), Some(ADDRESS + 128), None] {
        let (mut probe, instruction) = start(arch, bytes);
        let (source, base, size) = if arch == Aarch64 {
            let base = if field(5) == 31 { "sp".into() } else { format!("x{}", field(5)) };
            probe.set(&format!("x{}", field(16)), 0, u64::MAX);
            ((field(0) != 31).then(|| format!("x{}", field(0))), base, 1 << (word >> 30))
        } else if arch == Riscv64 {
            let name = |shift| RISCV_REGISTERS[field(shift) as usize].to_owned();
            ((field(20) != 0).then(|| name(20)), name(15), 1 << (word >> 12 & 3))
        } else {
            let size = 1 << [694, 726, 150, 214].iter().position(|&code| code == word >> 1 & 1023).unwrap();
            probe.set("r0", 0, 0x1234);
            (Some(format!("r{}", field(21))), format!("r{}", field(11)), size)
        };
        source.iter().for_each(|source| probe.set(source, 0, 0x8877_6655_4433_2211));
        let offset =
            if arch == Ppc64le && field(16) != 0 { probe.get(&format!("r{}", field(16)), 0) } else { 0 };
        probe.set(&base, 0, ADDRESS.wrapping_sub(offset));
        let value = source.map_or(0, |source| probe.get(&source, 0));
        probe.write(ADDRESS, &[0xee; 16]);
        probe.reserve(reservation);

        assert_eq!(probe.step(Probe::CODE), (instruction.next(), None));
        let accesses: Vec<_> =
            probe.accesses.iter().map(|a| (a.address, usize::from(a.size), a.kind)).collect();
        assert_eq!(accesses, [(ADDRESS, size, AccessKind::Conditional)], "{instruction}");
        let succeeds = reservation == Some(ADDRESS);
        let (mut memory, mut expected) = ([0; 16], [0xee; 16]);
        probe.read(ADDRESS, &mut memory);
        if succeeds {
            expected[..size].copy_from_slice(&value.to_le_bytes()[..size]);
        }
        assert_eq!((memory, probe.cpu.reservation), (expected, None), "{instruction}");
        match arch {
            Aarch64 => assert_eq!(probe.get(&format!("x{}", field(16)), 0), u64::from(!succeeds)),
            Riscv64 if field(7) == 0 => {}
            Riscv64 => assert_eq!(probe.get(RISCV_REGISTERS[field(7) as usize], 0), u64::from(!succeeds)),
            _ => assert_eq!(probe.get("cr0", 0), u64::from(succeeds) << 1),
        }
    }
}

fn store_pair_conditional(arch: Arch, bytes: &[u8]) {
    const ADDRESS: u64 = Probe::DATA + 64;
    let word = u32::from_le_bytes(bytes.try_into().unwrap());
    let field = |shift: u32| word >> shift & 31;
    // On POWER the odd register has the half at the lower address.
    let [low, high, base, status] = match arch {
        Aarch64 => [0, 10, 5, 16].map(|shift| format!("x{}", field(shift))),
        _ => [
            format!("r{}", field(21) + 1),
            format!("r{}", field(21)),
            format!("r{}", field(11)),
            "cr0".into(),
        ],
    };
    for reservation in [Some(ADDRESS), Some(ADDRESS + 128), None] {
        let (mut probe, instruction) = start(arch, bytes);
        [(&low, 1), (&high, 2), (&base, ADDRESS)]
            .into_iter()
            .for_each(|(name, value)| probe.set(name, 0, value));
        probe.reserve(reservation);
        assert_eq!(probe.step(Probe::CODE), (instruction.next(), None));
        let (mut memory, succeeds) = ([0; 16], reservation == Some(ADDRESS));
        probe.read(ADDRESS, &mut memory);
        assert_eq!(u128::from_le_bytes(memory), if succeeds { 2 << 64 | 1 } else { 0 }, "{instruction}");
        assert_eq!(
            probe.get(&status, 0),
            if arch == Aarch64 { (!succeeds).into() } else { u64::from(succeeds) << 1 }
        );
    }
}

/// Runs the named test that each of these encodings gets.
fn check(encodings: [&str; 3]) {
    for (arch, encodings) in [X86_64, Aarch64, Ppc64le].into_iter().zip(encodings) {
        for bytes in encodings.split_whitespace().map(hex) {
            let (_, instruction) = start(arch, &bytes);
            test_of(arch, &instruction).unwrap_or_else(|| panic!("{instruction} has no test"))(arch, &bytes);
        }
    }
}

#[test]
fn a_system_call_traps_with_the_registers_intact() {
    check(["0f05", "010000d4", "02000044"]);
}

#[test]
fn the_cpu_describes_itself() {
    check(["0fa2 0f01d0", "e0003bd5 21003bd5 02e03bd5", ""]);
}

#[test]
fn the_cycle_counter_advances_alike_in_every_run() {
    check(["0f31 0f01f9", "40e03bd5", "a6420c7d"]);
}

#[test]
fn transactions_begin_end_and_abort() {
    check(["c7f810000000 0f01d5 c6f8ff 0f01d6", "", "1d05007c 5d05007c 1d07097c 9d06007c a622237d"]);
}

#[test]
fn a_conditional_store_needs_its_reservation() {
    check(["", "417c0088 41fc00c8 417c0008 41fc0048 5f7c0088", "2d19207d ad19247d 6d1d207d ad1d207d"]);
}
