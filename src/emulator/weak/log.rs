//! All that the threads of one schedule do, up to its last weak access.

use std::ops::Range;

use crate::emulator::cpu::{Access, Slot};
use crate::emulator::kernel::{MAX_THREADS, ThreadId};

/// About 100 MB. A schedule that needs more is taken to be forbidden.
const MAX_ENTRIES: usize = 1 << 21;

/// Who has made an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The instruction at this address.
    Instruction(u64),
    /// The system call at this address.
    Kernel(u64),
    /// The harness, playing the program that calls the library.
    Program,
}

/// An access that has been made. Its address is as in `Memory::identity`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Logged {
    pub thread: ThreadId,
    pub access: Access,
    pub origin: Origin,
}

pub(super) enum Entry {
    /// Its accesses follow it.
    Instruction(ThreadId, u64),
    /// With the positions of the stores that it overtook.
    Access(Logged, Box<[u32]>),
    /// A full fence that also follows every earlier one of its kind.
    Synchronise(ThreadId),
    /// A call has returned to the harness, which branches on the result in this register. If it `is_address`,
    /// later accesses may depend on it too.
    Return { thread: ThreadId, result: Slot, is_address: bool },
}

pub struct Log {
    pub(super) entries: Vec<Entry>,
    /// For each thread, the first address of its trace, and how many of the instructions there are logged.
    progress: [(u64, usize); MAX_THREADS],
    /// How many weak accesses are still to come.
    pub(super) awaited: u32,
}

impl Log {
    pub fn new(weak_accesses: u32) -> Self {
        Self { entries: Vec::new(), progress: [(0, 0); _], awaited: weak_accesses }
    }

    pub fn is_open(&self) -> bool {
        self.entries.len() < MAX_ENTRIES && (self.awaited > 0 || self.has_just_overtaken())
    }

    /// The rest of a weak access's instruction still matters.
    fn has_just_overtaken(&self) -> bool {
        matches!(self.entries.last(), Some(Entry::Access(_, overtaken)) if !overtaken.is_empty())
    }

    fn push(&mut self, entry: Entry) {
        if self.is_open() {
            self.entries.push(entry);
        }
    }

    fn advance(&mut self, thread: ThreadId, trace: &[u64], end: usize) {
        let first = trace.first().copied().unwrap_or(0);
        let (known, done) = std::mem::replace(&mut self.progress[thread], (first, end));
        for &pc in trace.iter().take(end).skip(if known == first { done } else { 0 }) {
            self.push(Entry::Instruction(thread, pc));
        }
    }

    /// The thread has come to the instruction at `pc` in a trace.
    pub fn reach(&mut self, thread: ThreadId, trace: &[u64], pc: u64) {
        self.advance(thread, trace, trace.iter().position(|&address| address == pc).map_or(0, |it| it + 1));
    }

    pub fn leave(&mut self, thread: ThreadId, trace: &[u64], instructions: u16) {
        self.advance(thread, trace, instructions.into());
        self.progress[thread] = (0, 0);
    }

    /// Returns its position.
    pub fn access(&mut self, logged: Logged, overtaken: impl IntoIterator<Item = u32>) -> u32 {
        let (position, overtaken): (_, Box<[u32]>) = (self.entries.len(), overtaken.into_iter().collect());
        let counts = u32::from(!overtaken.is_empty() && self.is_open());
        self.push(Entry::Access(logged, overtaken));
        self.awaited = self.awaited.saturating_sub(counts);
        position as u32
    }

    pub fn synchronise(&mut self, thread: ThreadId) {
        self.push(Entry::Synchronise(thread));
    }

    pub fn returned(&mut self, thread: ThreadId, result: Slot, is_address: bool) {
        self.push(Entry::Return { thread, result, is_address });
    }

    pub fn access_at(&self, position: u32) -> Option<Logged> {
        if let Entry::Access(logged, _) = self.entries.get(position as usize)? { Some(*logged) } else { None }
    }

    /// Only a weak access leads back in the schedule, and only as far as the stores that it overtakes. So a cycle that
    /// an axiom forbids lies within one of these.
    pub(super) fn spans(&self) -> Vec<Range<usize>> {
        let mut spans: Vec<Range<usize>> = Vec::new();
        for (position, entry) in self.entries.iter().enumerate() {
            let Entry::Access(_, overtaken) = entry else { continue };
            let Some(mut start) = overtaken.iter().min().map(|&first| first as usize) else { continue };
            while let Some(earlier) = spans.pop_if(|earlier| earlier.end > start) {
                start = start.min(earlier.start);
            }
            spans.push(start..self.entries.len().min(position + 2));
        }
        spans
    }
}
