//! Disassembles the one instruction that a finding points at.

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

use crate::libc::Arch;

/// One machine instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub text: String,
    /// How many bytes of memory it reads or writes.
    pub access_size: Option<u32>,
}

/// Decodes the instruction at the start of `code`, which lies at `address`.
pub fn decode(arch: Arch, code: &[u8], address: u64) -> Option<Instruction> {
    match arch {
        Arch::X86_64 => decode_x86(code, address),
        Arch::Aarch64 | Arch::Ppc64le => None,
    }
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
}
