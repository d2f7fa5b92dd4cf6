//! Disassembles the one instruction that a finding points at.

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

use crate::arch::Arch;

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
        Arch::Aarch64 => decode_aarch64(u32::from_le_bytes(*code.first_chunk()?)),
        Arch::Ppc64le => decode_power(u32::from_le_bytes(*code.first_chunk()?)),
    }
}

/// Knows only the plain loads and stores that reach a field of a lock.
fn decode_power(word: u32) -> Option<Instruction> {
    let (data, base, index) = (word >> 21 & 31, word >> 16 & 31, word >> 11 & 31);
    let displaced = |offset: u32| format!("{}(r{base})", offset as i16);
    let (name, size, address) = match (word >> 26, word & 3) {
        (31, _) => {
            let (name, size) = match word >> 1 & 0x3ff {
                20 => ("lwarx", 4),
                84 => ("ldarx", 8),
                150 => ("stwcx.", 4),
                214 => ("stdcx.", 8),
                _ => return None,
            };
            (name, size, if base == 0 { format!("0,r{index}") } else { format!("r{base},r{index}") })
        }
        (32, _) => ("lwz", 4, displaced(word)),
        (34, _) => ("lbz", 1, displaced(word)),
        (36, _) => ("stw", 4, displaced(word)),
        (38, _) => ("stb", 1, displaced(word)),
        (40, _) => ("lhz", 2, displaced(word)),
        (42, _) => ("lha", 2, displaced(word)),
        (44, _) => ("sth", 2, displaced(word)),
        (58, 0) => ("ld", 8, displaced(word)),
        (58, 2) => ("lwa", 4, displaced(word & !3)),
        (62, 0) => ("std", 8, displaced(word)),
        _ => return None,
    };
    Some(Instruction { text: format!("{name} r{data},{address}"), access_size: Some(size) })
}

/// Knows only the loads and stores of one integer register at a fixed offset, plain or ordered.
fn decode_aarch64(word: u32) -> Option<Instruction> {
    let (scale, operation) = (word >> 30, word >> 22 & 3);
    let plain = ["str", "ldr", "ldrs", "ldrs"][operation as usize];
    let (stem, offset, extends) = match word >> 24 & 0x3f {
        0b11_1001 if scale + operation < 5 => (plain, (word >> 10 & 0xfff) << scale, operation == 2),
        0b00_1000 if word >> 10 & 0x2fff == 0x27ff => (["stlr", "ldar"][operation as usize & 1], 0, false),
        _ => return None,
    };
    let suffix = ["b", "h", if extends { "w" } else { "" }, ""][scale as usize];
    let width = if scale == 3 || extends { 'x' } else { 'w' };
    let data = if word & 31 == 31 { "zr".into() } else { (word & 31).to_string() };
    let base = if word >> 5 & 31 == 31 { "sp".into() } else { format!("x{}", word >> 5 & 31) };
    let text = format!("{stem}{suffix} {width}{data},[{base},#{offset}]");
    Some(Instruction { text, access_size: Some(1 << scale) })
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

    /// The words are what the GNU assembler makes of each text.
    #[test]
    fn reads_the_loads_and_stores_of_the_other_architectures() {
        for (arch, word, expected) in [
            (Arch::Ppc64le, 0xb13f_0016_u32, Some(("sth r9,22(r31)", 2))),
            (Arch::Ppc64le, 0xe864_fffe_u32, Some(("lwa r3,-4(r4)", 4))),
            (Arch::Ppc64le, 0x7d40_192d_u32, Some(("stwcx. r10,0,r3", 4))),
            (Arch::Ppc64le, 0xf801_0010_u32, Some(("std r0,16(r1)", 8))),
            (Arch::Ppc64le, 0x3863_0001_u32, None),
            (Arch::Aarch64, 0x7900_2e68_u32, Some(("strh w8,[x19,#22]", 2))),
            (Arch::Aarch64, 0x79c0_2fe1_u32, Some(("ldrsh w1,[sp,#22]", 2))),
            (Arch::Aarch64, 0xb980_1001_u32, Some(("ldrsw x1,[x0,#16]", 4))),
            (Arch::Aarch64, 0x889f_fc1f_u32, Some(("stlr wzr,[x0,#0]", 4))),
            (Arch::Aarch64, 0x48df_fc02_u32, Some(("ldarh w2,[x0,#0]", 2))),
            (Arch::Aarch64, 0xf980_0000_u32, None),
        ] {
            let expected =
                expected.map(|(text, size)| Instruction { text: text.into(), access_size: Some(size) });
            assert_eq!(decode(arch, &word.to_le_bytes(), 0), expected, "{word:#x}");
        }
    }
}
