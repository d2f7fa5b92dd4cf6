//! The guest's executable. It has no code: it only asks the loader for the libraries and for the
//! addresses of a few symbols, and its entry point is the harness's.

use crate::explore::arch::Isa;

/// The symbols whose addresses the loader leaves at `IMPORTS`, or zero for those it lacks.
pub const SYMBOLS: [&str; 2] = ["dlsym", "__libc_start_main"];

pub const HEADERS: u64 = 64;
pub const HEADER_COUNT: u64 = 5;
pub const HEADER_SIZE: u64 = 56;
pub const IMPORTS: u64 = 0x180;
const HASH: u64 = 0x1a0;
const SYMBOL_TABLE: u64 = 0x1c0;
const RELOCATIONS: u64 = 0x240;
const DYNAMIC: u64 = 0x280;
const STRINGS: u64 = 0x400;
pub const SIZE: u64 = 0x1000;

/// The image of the executable, to be mapped writable at any address.
pub fn image(isa: &Isa, interpreter: &str, needed: &[&str]) -> Vec<u8> {
    let mut strings = vec![0];
    let mut intern = |text: &str| {
        strings.extend(text.bytes().chain([0]));
        (strings.len() - text.len() - 1) as u64
    };
    let interpreter_at = STRINGS + intern(interpreter);
    let symbols = SYMBOLS.map(&mut intern);
    let needed: Vec<_> = needed.iter().map(|name| (DT_NEEDED, intern(name))).collect();

    const DT_NEEDED: u64 = 1;
    let count = SYMBOLS.len() as u64;
    // DT_HASH, DT_STRTAB, DT_SYMTAB, DT_RELA, DT_RELASZ, DT_RELAENT, DT_STRSZ, DT_SYMENT and DT_NULL.
    let tables = [
        (4, HASH),
        (5, STRINGS),
        (6, SYMBOL_TABLE),
        (7, RELOCATIONS),
        (8, 24 * count),
        (9, 24),
        (10, strings.len() as u64),
        (11, 24),
        (0, 0),
    ];
    let dynamic: Vec<u64> = needed.into_iter().chain(tables).flat_map(|(tag, value)| [tag, value]).collect();

    const READ_WRITE: u64 = 6 << 32;
    let segment = |kind: u64, at: u64, size: u64, alignment: u64| {
        [READ_WRITE | kind, at, at, at, size, size, alignment]
    };
    // PT_PHDR, PT_INTERP, PT_LOAD, PT_DYNAMIC and PT_GNU_STACK.
    let headers = [
        segment(6, HEADERS, HEADER_COUNT * HEADER_SIZE, 8),
        segment(3, interpreter_at, interpreter.len() as u64 + 1, 1),
        segment(1, 0, SIZE, SIZE),
        segment(2, DYNAMIC, 8 * dynamic.len() as u64, 8),
        segment(0x6474_e551, 0, 0, 16),
    ];

    const ET_DYN: u64 = 3;
    const WEAK_FUNCTION: u64 = 0x22 << 32;
    let mut image = vec![0; SIZE as usize];
    let mut put = |at: u64, words: &[u64]| {
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        image[at as usize..][..bytes.len()].copy_from_slice(&bytes);
    };
    let identity = u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0");
    let sizes = u64::from(isa.elf_flags) | HEADERS << 32 | HEADER_SIZE << 48;
    put(
        0,
        &[
            identity,
            0,
            ET_DYN | u64::from(isa.elf_machine) << 16 | 1 << 32,
            0,
            HEADERS,
            0,
            sizes,
            HEADER_COUNT,
        ],
    );
    put(HEADERS, headers.as_flattened());
    // One empty bucket: the executable defines nothing.
    put(HASH, &[1 | (count + 1) << 32]);
    for (index, name) in (0..).zip(symbols) {
        put(SYMBOL_TABLE + 24 * (index + 1), &[WEAK_FUNCTION | name]);
        put(
            RELOCATIONS + 24 * index,
            &[IMPORTS + 8 * index, (index + 1) << 32 | u64::from(isa.address_relocation), 0],
        );
    }
    put(DYNAMIC, &dynamic);
    image[STRINGS as usize..][..strings.len()].copy_from_slice(&strings);
    image
}
