//! Operations compiled to the host's machine code, on x86-64.
//!
//! A whole program is compiled at once and never changed. Slots stay in memory and are always up to
//! date, so a thread can pass between this and the interpreter at any operation.

mod assemble;
mod encode;
mod services;
#[cfg(test)]
mod tests;

use memmap2::{Mmap, MmapMut};
use rustc_hash::FxHashMap;

use super::op::{SLOTS, Slot};
use super::port::{Bus, Port};
use super::program::{Handover, Program};
use services::{Frame, Services};

/// What compiled code assumes on coming to an operation.
#[derive(Clone, Copy, Default)]
struct Entry {
    offset: u32,
    /// The slot that the accumulator holds a copy of, if that matters.
    accumulated: Slot,
    /// How many of the trace's instructions have been taken from the fuel ahead of its exit.
    prepaid: u16,
}

/// Why compiled code returns. It is the low two bits of a word that has an operation's number above them.
#[derive(Clone, Copy)]
enum Reason {
    Before = 1,
    OutOfFuel = 2,
    Lost = 3,
}

impl Reason {
    const fn at(self, op: u32) -> u64 {
        (op as u64) << 2 | self as u64
    }
}

#[repr(C)]
struct Returned {
    exit: u64,
    fuel: i64,
}

/// The start of the code: takes the frame, the slots, the fuel, the accumulator, the place to go to and
/// the services.
type Prologue<B> =
    unsafe extern "sysv64" fn(*mut Frame<B>, *mut u64, i64, u64, *const u8, *const Services<B>) -> Returned;

pub struct Native {
    code: Mmap,
    entries: Vec<Entry>,
}

impl Native {
    /// `starts` has the address of each operation that starts a trace. Fails if the host does not
    /// allow executable memory.
    pub fn compile(program: &Program, starts: &FxHashMap<u32, u64>) -> Option<Self> {
        let (bytes, entries) = assemble::assemble(&program.ops, starts);
        let mut buffer = MmapMut::map_anon(bytes.len()).ok()?;
        buffer.copy_from_slice(&bytes);
        Some(Self { code: buffer.make_exec().ok()?, entries })
    }

    /// Runs from operation `next`, if that has been compiled. `program` is the one that was compiled,
    /// or has grown from it.
    #[inline(always)]
    pub fn run<B: Bus>(
        &self,
        program: &Program,
        next: usize,
        slots: &mut [u64; SLOTS],
        port: Port<'_, B>,
        fuel: &mut i64,
    ) -> Handover {
        let Some(entry) = self.entries.get(next) else { return Handover::Interpret(next) };
        let accumulator = slots[usize::from(entry.accumulated) % SLOTS];
        let slots = slots.as_mut_ptr();
        let mut frame = Frame { port, origins: &program.origins, program, slots };
        // SAFETY: `assemble` starts the code with a `Prologue`, and the entry says what the code at its
        // offset assumes. That code touches only slots below `SLOTS`, and leaves all else to the services.
        let Returned { exit, fuel: left } = unsafe {
            let prologue = std::mem::transmute::<*const u8, Prologue<B>>(self.code.as_ptr());
            let target = self.code.as_ptr().add(entry.offset as usize);
            let fuel = *fuel - i64::from(entry.prepaid);
            prologue(&raw mut frame, slots, fuel, accumulator, target, &Services::ALL)
        };
        let op = exit as usize >> 2;
        *fuel = left;
        if exit & 3 == Reason::Before as u64 {
            *fuel += i64::from(self.entries[op].prepaid);
            Handover::Before(op)
        } else if exit & 3 == Reason::OutOfFuel as u64 {
            Handover::OutOfFuel(op)
        } else {
            Handover::Lost(op)
        }
    }
}
