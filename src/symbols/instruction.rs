//! Disassembles the one instruction that a finding points at.

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

use crate::arch::{Arch, Encoding};
use crate::sleigh::{self, WINDOW};

/// One machine instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub text: String,
    /// How many bytes of memory it reads or writes.
    pub access_size: Option<u32>,
}

/// Decodes the instruction at the start of `code`, which lies at `address`.
pub fn decode(arch: Arch, code: &[u8], address: u64) -> Option<Instruction> {
    match arch.facts().encoding {
        // Loading SLEIGH's x86 specification takes many times as long as a whole stress finding.
        Encoding::X86 => decode_x86(code, address),
        Encoding::Words | Encoding::Parcels => decode_word(arch, *code.first_chunk()?, address),
    }
}

fn decode_word(arch: Arch, word: [u8; 4], address: u64) -> Option<Instruction> {
    let mut window = [0; WINDOW];
    window[..4].copy_from_slice(&word);
    let instruction = sleigh::instruction(arch, address, &window)?;
    let is_it = |(mask, value, _): &&(u32, u32, u32)| u32::from_le_bytes(word) & mask == *value;
    let corrected = arch.facts().sleigh.access_sizes.iter().find(is_it).map(|&(.., size)| size);
    Some(Instruction { text: instruction.to_string(), access_size: corrected.or(instruction.access_size()) })
}

fn decode_x86(code: &[u8], address: u64) -> Option<Instruction> {
    let instruction = Decoder::with_ip(64, code, address, DecoderOptions::NONE).decode();
    if instruction.is_invalid() {
        return None;
    }
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    let mut text = String::new();
    formatter.format(&instruction, &mut text);
    Some(Instruction {
        text,
        access_size: Some(instruction.memory_size().size() as u32).filter(|size| *size > 0),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_the_width_of_a_store() {
        let store = decode(Arch::X86_64, &[0x66, 0x89, 0x43, 0x16], 0).unwrap();
        assert_eq!(store, Instruction { text: "mov [rbx+0x16],ax".into(), access_size: Some(2) });
    }

    /// The words are the GNU assembler's.
    #[test]
    fn reads_the_loads_and_stores_of_the_other_architectures() {
        for (arch, word, mnemonic, size) in [
            (Arch::Ppc64le, 0xb13f_0016_u32, "sth", Some(2)),
            (Arch::Ppc64le, 0xe864_fffe, "lwa", Some(4)),
            (Arch::Ppc64le, 0x7d40_192d, "stwcx.", Some(4)),
            (Arch::Ppc64le, 0x7d40_1868, "lbarx", Some(1)),
            (Arch::Ppc64le, 0x7d40_18e9, "lharx", Some(2)),
            (Arch::Ppc64le, 0xf801_0010, "std", Some(8)),
            (Arch::Ppc64le, 0x3863_0001, "addi", None),
            (Arch::Aarch64, 0x7900_2e68, "strh", Some(2)),
            (Arch::Aarch64, 0x79c0_2fe1, "ldrsh", Some(2)),
            (Arch::Aarch64, 0xb980_1001, "ldrsw", Some(4)),
            (Arch::Aarch64, 0x889f_fc1f, "stlr", Some(4)),
            (Arch::Aarch64, 0x48df_fc02, "ldarh", Some(2)),
            (Arch::Aarch64, 0x88df_fc02, "ldar", Some(4)),
            (Arch::Aarch64, 0xc8df_fc02, "ldar", Some(8)),
            (Arch::Aarch64, 0xb8bf_c002, "ldapr", Some(4)),
            (Arch::Aarch64, 0xf8bf_c002, "ldapr", Some(8)),
            (Arch::Aarch64, 0x089f_fc02, "stlrb", Some(1)),
            (Arch::Aarch64, 0x489f_fc02, "stlrh", Some(2)),
            (Arch::Aarch64, 0xa900_0861, "stp", Some(16)),
            (Arch::Aarch64, 0xb820_0020, "ldadd", Some(4)),
            (Arch::Aarch64, 0xf980_0000, "prfm", None),
        ] {
            let Instruction { text, access_size } = decode(arch, &word.to_le_bytes(), 0).unwrap();
            assert_eq!((text.split(' ').next(), access_size), (Some(mnemonic), size), "{text}");
        }
    }
}
