//! Decides whether the emulator and the reference did the same.

use iced_x86::{InstructionInfoFactory, Mnemonic, OpAccess, RflagsBits};
use libsla::OpCode;
use lockrattle::arch::Encoding;
use lockrattle::emulator::Probe;
use lockrattle::emulator::cpu::{AccessKind, Trap};
use lockrattle::libc::Arch;
use lockrattle::sleigh::Instruction;

use crate::emulator::{Case, Emulator, Outcome, Role, State, Word, span};
use crate::forms::decode_x86;
use crate::reference::Answer;

pub enum Agreement {
    /// Both ran the instruction to the same end.
    Completed,
    /// Both refused an access.
    Faulted,
    /// The reference insists on an alignment, which the emulator does not check.
    Misaligned,
}

pub fn judge(
    emulator: &Emulator,
    instruction: &Instruction,
    case: &Case,
    ours: &Outcome,
    theirs: &Answer,
) -> Result<Agreement, String> {
    let signal = (theirs.pc == Probe::CODE).then_some(theirs.signal);
    let they_faulted = matches!(signal, Some(libc::SIGSEGV | libc::SIGBUS));
    let stores = ours.accesses.iter().any(|access| access.stored.is_some());
    if ours.faulted() || (case.read_only && stores) {
        return if they_faulted { Ok(Agreement::Faulted) } else { Err("only the emulator faults".into()) };
    }
    // Hardware writes the old value back when a compare-and-swap fails. No thread can tell, so the
    // emulator only loads.
    if case.read_only
        && they_faulted
        && ["cas", "cmpxchg.lock", "cmpxchg16b.lock"]
            .iter()
            .any(|stem| instruction.mnemonic.starts_with(stem))
    {
        return Ok(Agreement::Faulted);
    }
    let bytes: u64 = ours.accesses.iter().map(|access| u64::from(access.size)).sum();
    let is_misaligned =
        ours.accesses.first().is_some_and(|first| first.address % bytes.next_power_of_two() != 0);
    // qemu reports a misaligned access on POWER as an illegal instruction.
    let is_strict = matches!(signal, Some(libc::SIGBUS | libc::SIGILL))
        || (they_faulted && theirs.cause == libc::SI_KERNEL);
    if is_misaligned && is_strict {
        return Ok(Agreement::Misaligned);
    }
    match (ours.trap, signal) {
        (None, None) => {}
        (Some(Trap::Signal(ours)), _) if i32::from(ours) == theirs.signal => return Ok(Agreement::Completed),
        (trap, signal) => {
            return Err(format!("the emulator's trap is {trap:?}, the reference's signal {signal:?}"));
        }
    }
    let mut differences = differences(emulator, &ours.state, &theirs.state, |word, a, b| {
        (a ^ b) & !undefined_bits(emulator, instruction, case, word) == 0 || are_both_nan(instruction, a, b)
    });
    if ours.pc != theirs.pc {
        differences.push(format!("pc is {:#x}, not {:#x}", ours.pc, theirs.pc));
    }
    if theirs.wrote_elsewhere {
        differences.push("the reference wrote outside the window".into());
    }
    differences.extend(check_accesses(emulator.arch, instruction, ours).err().map(String::from));
    if differences.is_empty() { Ok(Agreement::Completed) } else { Err(differences.join("; ")) }
}

/// Says how `ours` differs, apart from the words of registers that `excuse` accepts.
pub fn differences(
    emulator: &Emulator,
    ours: &State,
    theirs: &State,
    excuse: impl Fn(&Word, u64, u64) -> bool,
) -> Vec<String> {
    let mut differences = Vec::new();
    for (word, (&a, &b)) in emulator.words.iter().zip(ours.registers.iter().zip(&theirs.registers)) {
        if a != b && !excuse(word, a, b) {
            let limb = if word.role == Role::Vector { format!("[{}]", word.limb) } else { String::new() };
            differences.push(format!("{}{limb} is {a:#x}, not {b:#x}", word.register));
        }
    }
    if let Some((offset, (a, b))) =
        ours.window.iter().zip(&theirs.window).enumerate().find(|(_, (a, b))| a != b)
    {
        differences.push(format!("byte {offset} of the window is {a:#x}, not {b:#x}"));
    }
    differences
}

/// The bits that the architecture's manual leaves undefined after the instruction.
fn undefined_bits(emulator: &Emulator, instruction: &Instruction, case: &Case, word: &Word) -> u64 {
    match emulator.arch {
        Arch::X86_64 => undefined_on_x86(instruction, word),
        Arch::Aarch64 | Arch::Riscv64 => 0,
        Arch::Ppc64le => undefined_on_power(emulator, instruction, case, word),
    }
}

fn undefined_on_power(emulator: &Emulator, instruction: &Instruction, case: &Case, word: &Word) -> u64 {
    let mnemonic = &instruction.mnemonic;
    if mnemonic == "lxsdx" && word.register == instruction.operand(0) && word.limb == 0 {
        return u64::MAX;
    }
    let is_division = mnemonic.starts_with("div") || mnemonic.starts_with("mod");
    let is_result = if word.role == Role::Vector {
        word.limb == 1 && word.register == instruction.operand(0).replace('f', "vs")
    } else {
        word.register == instruction.operand(0)
    };
    let (upper_half, unused) = (u64::MAX << 32, if mnemonic.contains('w') { 32 } else { 0 });
    let operand = |index| case.state.registers[emulator.index(instruction.operand(index))] << unused;
    match (is_result, is_division) {
        (true, true) if operand(2) == 0 || (operand(1), operand(2)) == (1 << 63, u64::MAX << unused) => {
            u64::MAX
        }
        (true, _) if unused != 0 && (is_division || mnemonic.starts_with("fcti")) => upper_half,
        _ => 0,
    }
}

fn undefined_on_x86(instruction: &Instruction, word: &Word) -> u64 {
    let flag = match word.register.as_str() {
        "CF" => RflagsBits::CF,
        "PF" => RflagsBits::PF,
        "ZF" => RflagsBits::ZF,
        "SF" => RflagsBits::SF,
        "OF" => RflagsBits::OF,
        _ => 0,
    };
    u64::from(decode_x86(&instruction.bytes).rflags_undefined() & flag != 0)
}

/// Which NaN floating-point arithmetic yields is not modelled.
fn are_both_nan(instruction: &Instruction, a: u64, b: u64) -> bool {
    let singles = [0, 32].map(|shift| [a, b].map(|word| f32::from_bits((word >> shift) as u32)));
    let is_arithmetic = instruction.pcode.iter().flatten().any(|op| matches!(op.opcode, OpCode::Float(_)))
        || ["fm", "fnm", "frint", "xs", "xv"].iter().any(|stem| instruction.mnemonic.starts_with(stem));
    is_arithmetic
        && !["fmov", "fmr"].contains(&instruction.mnemonic.as_str())
        && (f64::from_bits(a).is_nan() && f64::from_bits(b).is_nan()
            || singles.iter().all(|[a, b]| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()))
}

/// What page faults cannot show: a repeated access, a load under a store, and atomicity.
fn check_accesses(arch: Arch, instruction: &Instruction, ours: &Outcome) -> Result<(), &'static str> {
    let accesses = &ours.accesses;
    let (loads, stores): (Vec<_>, Vec<_>) = accesses.iter().partition(|access| access.stored.is_none());
    let (may_load, is_atomic, operands) = match arch.facts().encoding {
        Encoding::X86 => {
            let decoded = decode_x86(&instruction.bytes);
            let mut factory = InstructionInfoFactory::new();
            let memory = factory.info(&decoded).used_memory();
            let may_load =
                memory.iter().any(|used| !matches!(used.access(), OpAccess::Write | OpAccess::CondWrite));
            (may_load, decoded.has_lock_prefix() || decoded.mnemonic() == Mnemonic::Xchg, memory.len())
        }
        Encoding::Words | Encoding::Parcels => {
            // Only an atomic instruction both loads and stores there.
            let is_swap = instruction.mnemonic.starts_with("cas");
            (true, is_swap || (!loads.is_empty() && !stores.is_empty()), 1)
        }
    };
    for group in [&loads, &stores] {
        let mut bytes: Vec<u64> = group.iter().copied().flat_map(span).collect();
        bytes.sort_unstable();
        if bytes.chunk_by(u64::eq).any(|repeats| repeats.len() > operands) {
            return Err("it accesses a byte twice");
        }
    }
    if !loads.is_empty() && !may_load {
        return Err("it loads what it should only store");
    }
    let is_of_its_kind = |(index, kind)| match kind {
        AccessKind::Atomic => is_atomic && index == 0,
        AccessKind::Joined => (is_atomic || is_load_reserved(&instruction.mnemonic)) && index > 0,
        AccessKind::Reserve => is_load_reserved(&instruction.mnemonic) && index == 0,
        _ => !is_atomic && !is_load_reserved(&instruction.mnemonic),
    };
    let all_right = accesses.iter().map(|access| access.kind).enumerate().all(is_of_its_kind);
    if all_right { Ok(()) } else { Err("its accesses are of the wrong kind") }
}

fn is_load_reserved(mnemonic: &str) -> bool {
    mnemonic.starts_with("ldx") && mnemonic.len() > 3
        || mnemonic.starts_with("ldax")
        || mnemonic.starts_with("lr.")
        || mnemonic.starts_with('l') && mnemonic.ends_with("arx")
}
