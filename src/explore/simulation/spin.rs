//! Recognises a thread that is waiting in a loop.
//!
//! From the third time that an instruction reads the same value from the same place, with nothing
//! changed by the thread in between, the read is a *stutter*: no switch is offered before it. If the
//! registers repeat too, or the stutters go on and on, the thread is parked until one of those
//! values changes or no other thread is ready. All of this depends on the thread's own history alone.
//!
//! The table of reads can miss some of a loop's. So it only ever wakes a thread early, and a thread
//! counts as stuck only while all the memory that it could read is as it was when its loop was proved endless.

use crate::emulator::kernel::{Machine, ThreadId, members};
use crate::emulator::memory::Memory;
use crate::explore::schedule::Footprint;

/// Reads are filed by their instruction's address, so those of a short loop never collide.
const ENTRIES: usize = 64;

/// More than any library spins before it sleeps, so that it gets to sleep at no cost.
const PATIENCE: u32 = 2500;

#[derive(Clone, Copy, Default)]
struct Read {
    /// The low half of the instruction's address.
    pc: u32,
    size: u8,
    address: u64,
    value: u64,
    /// A hash of the registers when it last stuttered, or zero.
    registers: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parking {
    /// The loop may yet end by itself.
    Guess,
    /// It provably never ends while memory has this digest.
    Endless { digest: u64 },
    /// It reads nothing shared, so it never ends unless the count of foreign_accesses goes up from this.
    Blind { foreign_accesses: u64 },
}

#[derive(Clone)]
pub struct SpinDetector {
    reads: Box<[Read; ENTRIES]>,
    /// The entries that have been filled since the last change, and those among them that have repeated.
    filled: u64,
    repeated: u64,
    stutters: u32,
    parking: Option<Parking>,
    /// A hash of all of the thread's state, when last it was worth taking one.
    fingerprint: u64,
}

#[inline(always)]
fn entry(pc: u64) -> usize {
    (pc / 2) as usize % ENTRIES
}

impl SpinDetector {
    pub fn new() -> Self {
        let reads = Box::new([Read::default(); ENTRIES]);
        Self { reads, filled: 0, repeated: 0, stutters: 0, parking: None, fingerprint: 0 }
    }

    /// A schedule is starting.
    pub fn clear(&mut self) {
        self.reset();
        (self.parking, self.fingerprint) = (None, 0);
    }

    /// The thread has changed something, or has gone on to something else.
    #[inline(always)]
    pub fn reset(&mut self) {
        (self.filled, self.repeated, self.stutters) = (0, 0, 0);
    }

    #[inline(always)]
    fn is_known(&self, pc: u64, address: u64, value: u64) -> bool {
        let read = &self.reads[entry(pc)];
        self.filled >> entry(pc) & 1 != 0
            && (read.pc, read.address, read.value) == (pc as u32, address, value)
    }

    /// Notes a read and returns true, unless it is a stutter.
    #[inline(always)]
    pub fn read_unless_stutter(&mut self, pc: u64, address: u64, size: u8, value: u64) -> bool {
        let bit = 1 << entry(pc);
        if self.is_known(pc, address, value) {
            let is_new = self.repeated & bit == 0;
            self.repeated |= bit;
            return is_new;
        }
        self.reads[entry(pc)] = Read { pc: pc as u32, size, address, value, registers: 0 };
        (self.filled, self.repeated) = (self.filled | bit, self.repeated & !bit);
        true
    }

    /// Whether a read that is about to be made would be a stutter.
    #[inline(always)]
    pub fn would_stutter(&self, pc: u64, address: u64, size: u8, memory: &Memory) -> bool {
        self.repeated >> entry(pc) & 1 != 0 && self.is_known(pc, address, memory.peek(address, size))
    }

    /// Counts a stutter, and says whether the registers are as at the last one there.
    pub fn repeats_registers(&mut self, pc: u64, registers: u64) -> bool {
        self.stutters += 1;
        std::mem::replace(&mut self.reads[entry(pc)].registers, registers) == registers
    }

    pub fn is_impatient(&self) -> bool {
        self.stutters >= PATIENCE
    }

    /// Whether the thread's whole state is as when this was last asked.
    pub fn repeats_state(&mut self, fingerprint: u64) -> bool {
        std::mem::replace(&mut self.fingerprint, fingerprint) == fingerprint
    }

    pub fn park(&mut self, parking: Parking) {
        (self.parking, self.stutters) = (Some(parking), 0);
    }

    #[inline(always)]
    pub fn unpark(&mut self) {
        self.parking = None;
    }

    #[inline(always)]
    pub fn is_parked(&self) -> bool {
        self.parking.is_some()
    }

    pub fn is_endless(&self, memory: &Memory) -> bool {
        match self.parking {
            Some(Parking::Endless { digest }) => digest == memory.digest,
            Some(Parking::Blind { foreign_accesses }) => foreign_accesses == memory.foreign_accesses,
            Some(Parking::Guess) | None => false,
        }
    }

    /// Whether the loop reads anything that another thread could change.
    pub fn is_watching(&self) -> bool {
        self.repeated != 0
    }

    /// What decides whether a parked thread is ready.
    pub fn awaited(&self) -> Footprint {
        let reads = members(self.repeated).map(|entry| &self.reads[entry]);
        match self.parking {
            None => Footprint::NOTHING,
            Some(Parking::Guess) => reads.fold(Footprint::NOTHING, |all, read| {
                all | Footprint::memory(read.address, read.size, false)
            }),
            Some(Parking::Endless { .. } | Parking::Blind { .. }) => Footprint::EVERYTHING,
        }
    }

    /// Whether anything that the loop reads has changed.
    pub fn sees_change(&self, machine: &Machine, thread: ThreadId) -> bool {
        members(self.repeated)
            .map(|entry| &self.reads[entry])
            .any(|read| machine.peek_as(thread, read.address, read.size) != read.value)
    }
}
