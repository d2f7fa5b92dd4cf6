//! Recognises a thread that is waiting in a loop.
//!
//! From the third time that an instruction reads the same value from the same place, with nothing
//! changed by the thread in between, the read is a *stutter*: no switch is offered before it. If the
//! registers repeat too, or the stutters go on and on, the thread is parked until one of those
//! values changes or no other thread is ready. All of this depends on the thread's own history alone.

use crate::explore::memory::Memory;

/// How many different reads a loop may make.
const WATCHED: usize = 4;

/// More than any library spins before it sleeps, so that it gets to sleep at no cost.
const PATIENCE: u32 = 2500;

#[derive(Clone, Copy, Default)]
struct Read {
    pc: u64,
    address: u64,
    value: u64,
    /// A hash of the registers when it last stuttered.
    registers: u64,
    size: u8,
    repeats: u8,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Running,
    Parked,
    /// Parked in a loop that provably never ends by itself.
    Endless,
}

#[derive(Clone, Copy, Default)]
pub struct SpinDetector {
    reads: [Read; WATCHED],
    /// How many different reads there have been since the last change.
    count: usize,
    stutters: u32,
    state: State,
    /// A hash of all of the thread's state, when last it was worth taking one.
    fingerprint: u64,
}

impl SpinDetector {
    /// The thread has changed something, or has gone on to something else.
    #[inline]
    pub fn reset(&mut self) {
        (self.count, self.stutters) = (0, 0);
    }

    #[inline]
    fn find(&self, pc: u64, address: u64) -> Option<usize> {
        self.reads[..self.count.min(WATCHED)].iter().position(|read| read.pc == pc && read.address == address)
    }

    /// Notes a read that was not a stutter.
    #[inline]
    pub fn read(&mut self, pc: u64, address: u64, size: u8, value: u64) {
        let index = self.find(pc, address).unwrap_or_else(|| {
            self.count += 1;
            self.reads[(self.count - 1) % WATCHED].pc = 0;
            (self.count - 1) % WATCHED
        });
        let read = &mut self.reads[index];
        let repeats = if read.pc == pc && read.value == value { read.repeats.saturating_add(1) } else { 0 };
        *read = Read { pc, address, value, registers: read.registers, size, repeats };
    }

    /// Whether a read that is about to be made would be a stutter.
    #[inline]
    pub fn stutter(&self, pc: u64, address: u64, memory: &Memory) -> Option<usize> {
        let is_stutter = |read: &Read| read.repeats >= 1 && memory.peek(address, read.size) == read.value;
        self.find(pc, address).filter(|&index| is_stutter(&self.reads[index]))
    }

    /// Counts a stutter, and says whether the registers are as at the last one there.
    pub fn repeats_registers(&mut self, index: usize, registers: u64) -> bool {
        self.stutters += 1;
        std::mem::replace(&mut self.reads[index].registers, registers) == registers
            && self.reads[index].repeats >= 2
    }

    pub fn is_impatient(&self) -> bool {
        self.stutters >= PATIENCE
    }

    /// Whether the thread's whole state is as when this was last asked.
    pub fn repeats_state(&mut self, fingerprint: u64) -> bool {
        std::mem::replace(&mut self.fingerprint, fingerprint) == fingerprint
    }

    pub fn park(&mut self, is_endless: bool) {
        (self.state, self.stutters) = (if is_endless { State::Endless } else { State::Parked }, 0);
    }

    #[inline]
    pub fn unpark(&mut self) {
        self.state = State::Running;
    }

    #[inline]
    pub fn is_parked(&self) -> bool {
        self.state != State::Running
    }

    pub fn is_endless(&self) -> bool {
        self.state == State::Endless
    }

    /// Whether anything that the loop reads has changed.
    pub fn sees_change(&self, memory: &Memory) -> bool {
        let reads = self.reads[..self.count.min(WATCHED)].iter();
        reads.filter(|read| read.repeats >= 1).any(|read| memory.peek(read.address, read.size) != read.value)
    }
}
