//! Groups instructions into forms, and makes more encodings of a form than the libraries have.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use iced_x86::{Decoder, DecoderOptions};
use lockrattle::arch::Encoding;
use lockrattle::emulator::Probe;
use lockrattle::libc::Arch;
use lockrattle::sleigh::Instruction;
use rand::RngExt;
use rand::seq::IndexedRandom;
use regex::Regex;

use crate::emulator::Emulator;
use crate::operands::Random;

/// The encodings that were seen of each form.
pub type Forms = BTreeMap<String, BTreeSet<Vec<u8>>>;

pub fn decode_x86(bytes: &[u8]) -> iced_x86::Instruction {
    Decoder::with_ip(64, bytes, Probe::CODE, DecoderOptions::NONE).decode()
}

static NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"-?\b(0x[0-9a-f]+|[0-9]+(\.[0-9]+)?)\b").unwrap());
static REGISTER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b([xwbhsdqvrf]|vs|cr)[0-9]+\b").unwrap());
static RISCV_REGISTER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b(zero|ra|[sgt]p|f?[ast][0-9]+)\b").unwrap());

/// The operation, with the kind and size of each operand and the addressing mode, but without the
/// numbers of registers or the values of constants.
pub fn form(arch: Arch, instruction: &Instruction) -> String {
    match arch.facts().encoding {
        Encoding::X86 => x86_form(instruction),
        Encoding::Words => {
            NUMBER.replace_all(&REGISTER.replace_all(&instruction.to_string(), "$1"), "N").into_owned()
        }
        Encoding::Parcels => {
            let operands =
                NUMBER.replace_all(&RISCV_REGISTER.replace_all(&instruction.operands, "R"), "N").into_owned();
            format!("{} {operands} {}", instruction.mnemonic, instruction.bytes.len())
        }
    }
}

fn x86_form(instruction: &Instruction) -> String {
    use iced_x86::{OpKind, Register};
    let decoded = decode_x86(&instruction.bytes);
    let mut form = format!("{} {:?}", instruction.mnemonic, decoded.code());
    if decoded.op_kinds().any(|kind| kind == OpKind::Memory) {
        let parts = [
            (decoded.segment_prefix() == Register::FS, "fs"),
            (decoded.segment_prefix() == Register::GS, "gs"),
            (decoded.is_ip_rel_memory_operand(), "rip"),
            (decoded.memory_base().is_gpr64(), "base"),
            (decoded.memory_index().is_gpr64(), "index"),
            (decoded.memory_base().is_gpr32() || decoded.memory_index().is_gpr32(), "narrow"),
        ];
        let parts: Vec<_> = parts.into_iter().filter(|part| part.0).map(|part| part.1).collect();
        form += &format!(" [{}]", parts.join("+"));
    }
    form
}

/// Another encoding of the same form, with other registers or constants, if flipping bits finds one.
pub fn mutate(emulator: &mut Emulator, name: &str, bytes: &[u8], random: &mut Random) -> Option<Vec<u8>> {
    let arch = emulator.arch;
    let mut mutant = bytes.to_vec();
    for _ in 0..3 {
        let mut trial = mutant.clone();
        let position = random.random_range(0..trial.len());
        match random.random_range(0..3) {
            0 => trial[position] = *[0, 1, 0x1f, 0x20, 0x3f, 0x7f, 0x80, 0xff].choose(random).unwrap(),
            1 => trial[position] ^= random.random_range(1..16) << random.random_range(0..5),
            _ => trial[position] ^= 1 << random.random_range(0..8),
        }
        // This spares SLEIGH most of the misses.
        if arch.facts().encoding == Encoding::X86 && !is_same_x86(bytes, &trial) {
            continue;
        }
        let is_alike = |found: &Instruction| {
            found.bytes == trial && form(arch, found) == name && is_predictable(arch, found)
        };
        if emulator.load(&trial).is_some_and(|found| is_alike(&found)) {
            mutant = trial;
        }
    }
    (mutant != bytes).then_some(mutant)
}

/// Whether two encodings have one opcode and the same legacy prefixes.
fn is_same_x86(old: &[u8], new: &[u8]) -> bool {
    let is_prefix = |byte: &&u8| b"\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3".contains(byte);
    decode_x86(old).code() == decode_x86(new).code()
        && decode_x86(new).len() == new.len()
        && old.iter().take_while(is_prefix).eq(new.iter().take_while(is_prefix))
}

/// Arm and POWER leave it open what a load or store does that writes one register twice.
fn is_predictable(arch: Arch, instruction: &Instruction) -> bool {
    let registers = REGISTER.find_iter(&instruction.operands);
    let numbers: Vec<_> =
        registers.map(|name| name.as_str().trim_start_matches(char::is_alphabetic)).collect();
    let Instruction { mnemonic, operands, .. } = instruction;
    let writes_two = match arch {
        Arch::X86_64 | Arch::Riscv64 => false,
        Arch::Aarch64 => operands.contains("]!") || operands.contains("],") || mnemonic.starts_with("ldp"),
        Arch::Ppc64le => mnemonic.starts_with('l') && mnemonic.trim_end_matches('x').ends_with('u'),
    };
    !writes_two || numbers.iter().collect::<BTreeSet<_>>().len() == numbers.len()
}

/// The instruction with its memory operand at `target`, if that operand is relative to the code.
pub fn retarget(arch: Arch, bytes: &[u8], target: u64) -> Option<Vec<u8>> {
    let distance = (target - Probe::CODE) as u32;
    match arch {
        Arch::X86_64 => {
            let mut decoder = Decoder::new(64, bytes, DecoderOptions::NONE);
            let decoded = Some(decoder.decode()).filter(iced_x86::Instruction::is_ip_rel_memory_operand)?;
            let start = decoder.get_constant_offsets(&decoded).displacement_offset();
            let displacement = (distance - bytes.len() as u32).to_le_bytes();
            Some([&bytes[..start], &displacement, &bytes[start + 4..]].concat())
        }
        Arch::Aarch64 => {
            let word = u32::from_le_bytes(bytes.try_into().ok()?);
            let is_literal_load = word & 0x3b00_0000 == 0x1800_0000;
            is_literal_load.then(|| (word & 0xff00_001f | (distance / 4) << 5).to_le_bytes().into())
        }
        Arch::Ppc64le | Arch::Riscv64 => None,
    }
}
