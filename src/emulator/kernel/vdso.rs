//! The page with the code that signal handlers return to. It has none of the functions of Linux's vDSO.
//!
//! On POWER it is a shared object, as Linux's is, for the sake of its unwind table. libgcc would otherwise read the
//! frame by a fallback that aborts in its newer releases.

use object::elf;

use gimli::{DW_CFA_advance_loc, DW_CFA_def_cfa_expression, DW_CFA_expression, DW_OP_breg0, DW_OP_deref};

use super::{HarnessEntry, Machine, Platform, UnwindRules};
use crate::arch::image::{Image, segment};
use crate::emulator::memory::{Backing, PAGE, Protection};

pub const VDSO: u64 = (HarnessEntry::Return.address() & !(PAGE - 1)) + PAGE;
pub(super) const TRAMPOLINE: u64 = VDSO + CODE;

const DYNAMIC: u64 = 0x100;
const HASH: u64 = 0x180;
/// Zeroes, which serve as the null symbol and the empty string.
const NOTHING: u64 = 0x1a0;
const CODE: u64 = 0x200;
const TABLE_INDEX: u64 = 0x280;
const TABLE: u64 = 0x2c0;

impl Machine {
    pub fn map_vdso(&mut self) {
        let backing =
            Backing::File { contents: image(self.abi.platform).into(), offset: 0, name: "[vdso]".into() };
        self.memory.map(VDSO, PAGE, Protection::READ_EXECUTE, backing);
    }
}

fn image(platform: &Platform) -> Vec<u8> {
    const WRITABLE: u64 = 2 << 32;
    let layout = &platform.signal_frame;
    let mut segments = [
        segment(elf::PT_LOAD, 0, PAGE, PAGE),
        segment(elf::PT_DYNAMIC, DYNAMIC, HASH - DYNAMIC, 8),
        segment(elf::PT_GNU_EH_FRAME, TABLE_INDEX, 20, 4),
    ];
    segments.iter_mut().for_each(|segment| segment[0] &= !WRITABLE);
    let mut image = Image::new(platform.isa.arch, &segments);
    let tables = [
        (elf::DT_HASH, HASH),
        (elf::DT_STRTAB, NOTHING),
        (elf::DT_SYMTAB, NOTHING),
        (elf::DT_STRSZ, 1),
        (elf::DT_SYMENT, 24),
    ];
    image.put(DYNAMIC, tables.map(|(tag, value)| [tag.0 as u64, value]).as_flattened());
    // One empty bucket.
    image.put(HASH, &[1 | 1 << 32]);
    image.put_bytes(CODE, &bytes_of(layout.trampoline));

    if let Some(rules) = &layout.unwind_rules {
        // An unwinder looks up the byte before a return address.
        let (start, length) = (CODE - 4, 4 + 4 * layout.trampoline.len() as u32);
        let distance = |to: u64, from: u64| to.wrapping_sub(from) as u32;
        // Version 1 of a signal frame, with 32-bit addresses that are relative to where they stand.
        let common = entry(0, &[b"\x01zRS\0".as_slice(), &[4, 0x78, rules.pc.0, 1, 0x1b]].concat());
        let own = TABLE + common.len() as u64;
        let mut program = bytes_of(&[distance(start, own + 8), length]);
        program.push(0);
        program.extend(rules.program(0));
        // The trampoline's first instruction moves the stack pointer.
        program.push(DW_CFA_advance_loc.0 | 2);
        program.extend(rules.program(layout.stack_at_return));
        image.put_bytes(TABLE, &[common, entry(distance(own + 4, TABLE), &program)].concat());
        let index =
            [distance(TABLE, TABLE_INDEX + 4), 1, distance(start, TABLE_INDEX), distance(own, TABLE_INDEX)];
        image.put_bytes(TABLE_INDEX, &[vec![1, 0x1b, 0x03, 0x3b], bytes_of(&index)].concat());
    }
    image.0
}

impl UnwindRules {
    /// The call frame instructions that hold while the stack pointer is at this offset.
    fn program(&self, stack: u64) -> Vec<u8> {
        // Every offset takes two bytes of LEB128.
        let address = |offset: u64| {
            let offset = offset - stack;
            [DW_OP_breg0.0 + self.stack_pointer.0, offset as u8 | 0x80, (offset >> 7) as u8]
        };
        let mut program =
            [&[DW_CFA_def_cfa_expression.0, 4], &address(self.stack_pointer.1)[..], &[DW_OP_deref.0]]
                .concat();
        let saved = self.saved.iter().flat_map(|(registers, first, distance)| {
            registers.clone().zip(0..).map(move |(register, index)| (register, first + distance * index))
        });
        for (register, offset) in saved.chain([self.pc]) {
            program.extend([DW_CFA_expression.0, register, 3].into_iter().chain(address(offset)));
        }
        program
    }
}

/// An entry of `.eh_frame`: its length, the way back to the common entry, and its padded contents.
fn entry(common: u32, contents: &[u8]) -> Vec<u8> {
    let length = (8 + contents.len()).next_multiple_of(8);
    let mut entry = [&bytes_of(&[length as u32 - 4, common]), contents].concat();
    entry.resize(length, 0);
    entry
}

fn bytes_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
