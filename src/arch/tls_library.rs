//! The image of a `TlsLibrary`. It has what a compiler emits to reach a thread-local variable, but no code.

use object::elf;

use super::Arch;
use super::image::{Image, SIZE, segment};
use crate::world::TlsLibrary;

const INITIAL_VALUE: u64 = 0x180;
/// The module's number and the variable's offset in it, then the variable's distance from the thread pointer.
const INDEX: u64 = 0x190;
const HASH: u64 = 0x1b0;
const SYMBOL_TABLE: u64 = 0x1d0;
const RELOCATIONS: u64 = 0x240;
const DYNAMIC: u64 = 0x2c0;
const STRINGS: u64 = 0x400;

const LARGEST_PAGE: u64 = 0x1_0000;

pub fn tls_library(arch: Arch, library: TlsLibrary) -> Vec<u8> {
    const VARIABLE: &str = "variable";
    // A symbol's binding and type, and some section to say that it is defined.
    const GLOBAL_OBJECT: u64 = 0x11 << 32 | 1 << 48;
    const GLOBAL_TLS: u64 = 0x16 << 32 | 1 << 48;
    let strings = format!("\0{VARIABLE}\0{}\0", TlsLibrary::INDEX);
    let symbols = [[0; 3], [GLOBAL_TLS | 1, 0, 8], [GLOBAL_OBJECT | (VARIABLE.len() as u64 + 2), INDEX, 16]];

    let kinds = arch.facts().tls_relocations;
    let kinds = [kinds.module, kinds.offset, kinds.from_thread_pointer];
    let kinds = &kinds[..if library == TlsLibrary::Static { 3 } else { 2 }];
    let relocations: Vec<u64> =
        (0..).zip(kinds).flat_map(|(word, kind)| [INDEX + 8 * word, 1 << 32 | u64::from(*kind), 0]).collect();

    let dynamic = [
        (elf::DT_HASH, HASH),
        (elf::DT_STRTAB, STRINGS),
        (elf::DT_STRSZ, strings.len() as u64),
        (elf::DT_SYMTAB, SYMBOL_TABLE),
        (elf::DT_SYMENT, 24),
        (elf::DT_RELA, RELOCATIONS),
        (elf::DT_RELASZ, 8 * relocations.len() as u64),
        (elf::DT_RELAENT, 24),
        (elf::DT_NULL, 0),
    ]
    .map(|(tag, value)| [tag.0 as u64, value]);

    let mut image = Image::new(
        arch,
        &[
            segment(elf::PT_LOAD, 0, SIZE, LARGEST_PAGE),
            segment(elf::PT_DYNAMIC, DYNAMIC, size_of_val(&dynamic) as u64, 8),
            segment(elf::PT_TLS, INITIAL_VALUE, 8, 8),
            segment(elf::PT_GNU_STACK, 0, 0, 16),
        ],
    );
    image.put(INITIAL_VALUE, &[library.initial_value()]);
    // One bucket, whose chain goes from the first symbol to the second.
    image.put_bytes(HASH, [1_u32, 3, 1, 0, 2, 0].map(u32::to_le_bytes).as_flattened());
    image.put(SYMBOL_TABLE, symbols.as_flattened());
    image.put(RELOCATIONS, &relocations);
    image.put(DYNAMIC, dynamic.as_flattened());
    image.put_bytes(STRINGS, strings.as_bytes());
    image.0
}
