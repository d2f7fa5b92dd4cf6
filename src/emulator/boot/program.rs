//! The guest's executable. It has no code: it only asks the loader for the libraries and for the
//! addresses of a few symbols, and its entry point is the harness's.

use object::elf;

pub use crate::arch::image::{HEADER_SIZE, HEADERS, SIZE};
use crate::arch::image::{Image, segment};
use crate::emulator::kernel::Platform;

/// The symbols whose addresses the loader leaves at `IMPORTS`, or zero for those it lacks.
pub const SYMBOLS: [&str; 2] = ["dlsym", "__libc_start_main"];

pub const HEADER_COUNT: u64 = 5;
pub const IMPORTS: u64 = 0x180;
const HASH: u64 = 0x1a0;
const SYMBOL_TABLE: u64 = 0x1c0;
const RELOCATIONS: u64 = 0x240;
const DYNAMIC: u64 = 0x280;
const STRINGS: u64 = 0x400;

/// The image of the executable, to be mapped writable at any address.
pub fn image(platform: &Platform, interpreter: &str, needed: &[&str]) -> Vec<u8> {
    let mut strings = vec![0];
    let mut intern = |text: &str| {
        strings.extend(text.bytes().chain([0]));
        (strings.len() - text.len() - 1) as u64
    };
    let interpreter_at = STRINGS + intern(interpreter);
    let symbols = SYMBOLS.map(&mut intern);
    let needed: Vec<_> = needed.iter().map(|name| (elf::DT_NEEDED, intern(name))).collect();

    let count = SYMBOLS.len() as u64;
    let tables = [
        (elf::DT_HASH, HASH),
        (elf::DT_STRTAB, STRINGS),
        (elf::DT_SYMTAB, SYMBOL_TABLE),
        (elf::DT_RELA, RELOCATIONS),
        (elf::DT_RELASZ, 24 * count),
        (elf::DT_RELAENT, 24),
        (elf::DT_STRSZ, strings.len() as u64),
        (elf::DT_SYMENT, 24),
        (elf::DT_NULL, 0),
    ];
    let dynamic: Vec<u64> =
        needed.into_iter().chain(tables).flat_map(|(tag, value)| [tag.0 as u64, value]).collect();

    const EXECUTABLE: u64 = 1 << 32;
    // Old glibc takes the text of a program that has none to be endless, and then refuses every `dlopen`.
    let mut text = segment(elf::PT_LOAD, 0, SIZE, SIZE);
    text[0] |= EXECUTABLE;
    let headers = [
        segment(elf::PT_PHDR, HEADERS, HEADER_COUNT * HEADER_SIZE, 8),
        segment(elf::PT_INTERP, interpreter_at, interpreter.len() as u64 + 1, 1),
        text,
        segment(elf::PT_DYNAMIC, DYNAMIC, 8 * dynamic.len() as u64, 8),
        segment(elf::PT_GNU_STACK, 0, 0, 16),
    ];

    const WEAK_FUNCTION: u64 = 0x22 << 32;
    let mut image = Image::new(platform.isa.arch, &headers);
    // One empty bucket: the executable defines nothing.
    image.put(HASH, &[1 | (count + 1) << 32]);
    for (index, name) in (0..).zip(symbols) {
        image.put(SYMBOL_TABLE + 24 * (index + 1), &[WEAK_FUNCTION | name]);
        image.put(
            RELOCATIONS + 24 * index,
            &[IMPORTS + 8 * index, (index + 1) << 32 | u64::from(platform.address_relocation), 0],
        );
    }
    image.put(DYNAMIC, &dynamic);
    image.put_bytes(STRINGS, &strings);
    image.0
}
