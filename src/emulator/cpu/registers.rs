//! Where each guest register lives among a thread's 64-bit slots.

use rustc_hash::FxHashMap;

use super::op::Slot;
use crate::sleigh::Varnode;

/// Always zero: the base of absolute addresses.
pub const ZERO: Slot = 0;
/// How many transactions the thread is inside.
pub const TRANSACTION_DEPTH: Slot = 1;
/// Where to go on if the transaction that is beginning aborts, or the code of an explicit abort.
pub const TRAP_OPERAND: Slot = 2;
/// What the processor claims to be: the level of its instruction set, times two, plus one if it has
/// transactions.
pub const MODEL: Slot = 3;
/// The cycle counter, which advances when it is read.
pub const TICKS: Slot = 4;
const FIRST_REGISTER: Slot = 5;

/// An architecture's registers, by their names in SLEIGH. `x0..30` stands for a numbered run.
pub struct RegisterSet {
    pub general: &'static str,
    /// Whether a 32-bit write to a general register clears its upper half.
    pub narrow_writes_clear: bool,
    /// Condition flags that no function passes to another, with the bits that each may hold.
    pub flags: (&'static str, u64),
    pub other: &'static str,
    /// Registers that SLEIGH uses within one instruction. They read as zero until it writes them.
    /// Any part of one that is listed above is exempt.
    pub scratch: &'static str,
}

/// Up to eight bytes of SLEIGH's register space that share a slot.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    pub offset: u64,
    pub size: u8,
    pub slot: Slot,
}

/// What a byte of SLEIGH's register space is.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    Slot(Piece),
    Scratch,
}

/// The layout of one architecture's slots: ours, the general registers, the flags, and the rest.
pub struct RegisterFile {
    places: FxHashMap<u64, Place>,
    by_name: FxHashMap<String, Varnode>,
    /// The bits that each slot may hold.
    widths: Vec<u64>,
    general: std::ops::Range<Slot>,
    flags: std::ops::Range<Slot>,
    narrow_writes_clear: bool,
}

impl RegisterFile {
    pub(super) fn new(set: &RegisterSet, find: impl Fn(&str) -> Option<Varnode>) -> Self {
        let mut file = Self {
            places: FxHashMap::default(),
            by_name: FxHashMap::default(),
            widths: vec![u64::MAX; usize::from(FIRST_REGISTER)],
            general: 0..0,
            flags: 0..0,
            narrow_writes_clear: set.narrow_writes_clear,
        };
        let lookup = |list| {
            let find = &find;
            expand(list).map(move |name| {
                (find(&name).unwrap_or_else(|| panic!("SLEIGH has no register {name}")), name)
            })
        };
        file.general = file.add(lookup(set.general), u64::MAX);
        file.flags = file.add(lookup(set.flags.0), set.flags.1);
        file.add(lookup(set.other), u64::MAX);
        for (register, _) in lookup(set.scratch) {
            for offset in register.offset..register.offset + u64::from(register.size) {
                file.places.entry(offset).or_insert(Place::Scratch);
            }
        }
        file
    }

    fn add(
        &mut self,
        registers: impl Iterator<Item = (Varnode, String)>,
        bits: u64,
    ) -> std::ops::Range<Slot> {
        let first = self.slots();
        for (register, name) in registers {
            for start in (0..register.size).step_by(8) {
                let size = (register.size - start).min(8);
                let piece = Piece { offset: register.offset + u64::from(start), size, slot: self.slots() };
                self.places
                    .extend((0..u64::from(size)).map(|byte| (piece.offset + byte, Place::Slot(piece))));
                self.widths.push(bits & super::op::mask(size));
            }
            self.by_name.insert(name, register);
        }
        first..self.slots()
    }

    /// How many slots hold registers. The rest are temporaries.
    pub fn slots(&self) -> Slot {
        self.widths.len() as Slot
    }

    /// The name and size in bytes of every register, in no order.
    pub fn names(&self) -> impl Iterator<Item = (&str, usize)> {
        self.by_name.iter().map(|(name, register)| (name.as_str(), usize::from(register.size)))
    }

    /// The slot of a register's first eight bytes. Any others are in the slots that follow.
    ///
    /// # Panics
    /// If the architecture's `RegisterSet` does not list the name.
    pub fn slot(&self, name: &str) -> Slot {
        match self.by_name.get(name).and_then(|register| self.place(register.offset)) {
            Some(Place::Slot(piece)) => piece.slot,
            _ => panic!("no register is called {name}"),
        }
    }

    /// As `slot`, for a list like those of a `RegisterSet`.
    pub fn slots_of(&self, list: &str) -> impl Iterator<Item = Slot> {
        expand(list).map(|name| self.slot(&name))
    }

    /// The slots of the guest's registers, without ours.
    pub fn architectural(&self) -> std::ops::Range<Slot> {
        FIRST_REGISTER..self.slots()
    }

    pub(super) fn named(&self, name: &str) -> Option<Varnode> {
        self.by_name.get(name).copied()
    }

    pub(super) fn place(&self, offset: u64) -> Option<Place> {
        self.places.get(&offset).copied()
    }

    pub fn width(&self, slot: Slot) -> u64 {
        self.widths[usize::from(slot)]
    }

    /// The slots that hold what a loop may be counting in.
    pub(super) fn general(&self) -> std::ops::Range<usize> {
        usize::from(self.general.start)..usize::from(self.general.end)
    }

    pub(super) fn clears_upper_half(&self, slot: Slot) -> bool {
        self.narrow_writes_clear && self.general.contains(&slot)
    }

    /// The slot's bit in a set of flags, or zero if it holds no flag.
    pub(super) fn flag_bit(&self, slot: Slot) -> u32 {
        if self.flags.contains(&slot) { 1 << (slot - self.flags.start) } else { 0 }
    }
}

fn expand(list: &str) -> impl Iterator<Item = String> {
    list.split_whitespace().flat_map(|word| match word.split_once("..") {
        None => vec![word.to_owned()],
        Some((first, last)) => {
            let stem = first.trim_end_matches(|c: char| c.is_ascii_digit());
            let number = |text: &str| text.parse::<u32>().expect("a run of registers is numbered");
            (number(&first[stem.len()..])..=number(last)).map(|index| format!("{stem}{index}")).collect()
        }
    })
}
