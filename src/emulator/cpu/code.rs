//! The cache of translated code.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::emit::emit;
use super::native::Native;
use super::op::Trap;
use super::program::Program;
use super::registers::RegisterFile;
use super::translate::{Tier, Translator};
use crate::emulator::memory::Memory;
use crate::sleigh::Instruction;

const LONGEST_TRACE: usize = 64;
const RECENT_TARGETS: usize = 1024;

/// Compiling an operation takes about as long as interpreting this many instructions.
const COMPILING_COST: u64 = 16;

/// When operations are compiled for the host, if they can be. The guest cannot tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiling {
    Never,
    /// Optimised traces, whenever as much time has gone into interpreting as compiling them all takes.
    WhenHot,
    /// Whenever anything has been interpreted.
    Eagerly,
}

/// The translations of one guest's code.
#[derive(Clone)]
pub struct Code {
    pub(super) program: Program,
    /// The program as it was when it was last compiled.
    pub(super) native: Option<Arc<Native>>,
    compiling: Compiling,
    /// The instructions that have been interpreted since then.
    interpreted: u64,
    pub(super) translator: Translator,
    /// The first operation of the trace for each address, and the other way round.
    entries: FxHashMap<u64, u32>,
    pub(super) starts: FxHashMap<u32, u64>,
    /// A direct-mapped cache of `entries`, for returns and indirect jumps.
    recent: Box<[(u64, u32); RECENT_TARGETS]>,
    listing: Option<BTreeMap<u64, Arc<Instruction>>>,
    /// The first operation of each trace, in order, and the addresses of its instructions.
    traces: Vec<(usize, Arc<[u64]>)>,
    reached: Vec<u64>,
}

impl Code {
    pub(super) fn new(translator: Translator) -> Self {
        // No address is looked up in the wrong line, so a line that holds one is empty.
        let recent = Box::new(std::array::from_fn(|line| (if line == 0 { 1 } else { 0 }, 0)));
        Self {
            program: Program::default(),
            native: None,
            compiling: Compiling::WhenHot,
            interpreted: 0,
            translator,
            entries: FxHashMap::default(),
            starts: FxHashMap::default(),
            recent,
            listing: None,
            traces: Vec::new(),
            reached: Vec::new(),
        }
    }

    /// Forgets every translation. No thread may be stopped inside one.
    pub fn reset(&mut self, tier: Tier) {
        let listing = self.listing.take();
        let tier = if listing.is_some() { self.translator.tier } else { tier };
        *self = Self { listing, compiling: self.compiling, ..Self::new(self.translator.fresh(tier)) };
    }

    /// Has threads stop with `Trap::Breakpoint` at these addresses. No thread may be stopped inside a trace.
    pub fn set_breakpoints(&mut self, addresses: impl IntoIterator<Item = u64>) {
        self.translator.breakpoints = Arc::new(addresses.into_iter().collect());
        self.reset(self.translator.tier);
    }

    /// From now on, all registers but the flags are up to date at each access, so that a stack can be unwound there.
    pub fn make_precise(&mut self) {
        self.translator.is_precise = true;
    }

    pub fn set_compiling(&mut self, compiling: Compiling) {
        (self.compiling, self.native) = (compiling, None);
    }

    /// Whether any of it runs as the host's machine code.
    pub fn is_compiled(&self) -> bool {
        self.native.is_some()
    }

    /// Counts instructions that have been interpreted, and compiles the program if that is due.
    pub(super) fn warm(&mut self, instructions: u64) {
        self.interpreted += instructions;
        let is_due = match self.compiling {
            Compiling::Never => false,
            Compiling::WhenHot => {
                self.translator.tier == Tier::Optimised
                    && self.interpreted > COMPILING_COST * self.program.ops.len() as u64
            }
            Compiling::Eagerly => true,
        };
        if is_due {
            (self.native, self.interpreted) = (Native::compile(&self.program, &self.starts).map(Arc::new), 0);
            if self.native.is_none() {
                self.compiling = Compiling::Never;
            }
        }
    }

    /// Starts to list the instructions that run. From here on only basic blocks are translated, since
    /// all of such a block runs if any of it does.
    pub fn start_listing(&mut self) {
        self.reset(Tier::Quick);
        self.listing = Some(BTreeMap::new());
    }

    /// The instructions that have run since `start_listing`.
    pub fn listed(&self) -> Vec<Arc<Instruction>> {
        self.listing.iter().flat_map(BTreeMap::values).cloned().collect()
    }

    pub fn listed_count(&self) -> usize {
        self.listing.as_ref().map_or(0, BTreeMap::len)
    }

    /// The addresses of the instructions that have first run since the last call, among some that had run
    /// before. Each exit of a trace is noted only once, so keeping track costs no time.
    #[inline]
    pub fn take_reached(&mut self) -> Vec<u64> {
        std::mem::take(&mut self.reached)
    }

    /// The exit at operation `index` is being taken for the first time.
    pub(super) fn note_exit(&mut self, index: usize) {
        let mut reached = std::mem::take(&mut self.reached);
        reached.extend(self.trace_at(index).iter().take(self.program.ops[index].b.into()));
        self.reached = reached;
    }

    /// The addresses of the instructions of the optimised trace that has operation `index`.
    pub(super) fn trace_at(&self, index: usize) -> &[u64] {
        let up_to_it = &self.traces[..self.traces.partition_point(|trace| trace.0 <= index)];
        up_to_it.last().map_or(&[], |(_, addresses)| addresses)
    }

    pub fn registers(&self) -> &'static RegisterFile {
        &self.translator.decoder.registers
    }

    /// The instruction at an address, if there is one.
    pub fn disassemble(&self, memory: &Memory, address: u64) -> Option<Arc<Instruction>> {
        self.translator.decode(memory, address).ok()
    }

    /// The first operation of the trace that starts at `address`.
    #[inline(always)]
    pub(super) fn entry(&mut self, memory: &Memory, address: u64) -> usize {
        let line = (address ^ address >> 10) as usize % RECENT_TARGETS;
        if self.recent[line].0 != address {
            self.recent[line] = (address, self.look_up(memory, address));
        }
        self.recent[line].1 as usize
    }

    #[cold]
    fn look_up(&mut self, memory: &Memory, address: u64) -> u32 {
        if let Some(&entry) = self.entries.get(&address) {
            return entry;
        }
        let entry = self.program.ops.len();
        let mut limit = if self.translator.tier == Tier::Exact { 1 } else { LONGEST_TRACE };
        loop {
            let trace = match limit {
                0 => self.translator.trap(Trap::Unsupported, address),
                _ => self.translator.trace(memory, address, limit),
            };
            if emit(&trace.lifter, &mut self.program).is_ok() {
                if self.translator.tier == Tier::Optimised {
                    self.traces.push((entry, trace.instructions.iter().map(|it| it.address).collect()));
                }
                if let Some(listing) = &mut self.listing {
                    listing.extend(
                        trace.instructions.into_iter().map(|instruction| (instruction.address, instruction)),
                    );
                }
                break;
            }
            self.program.ops.truncate(entry);
            self.program.origins.truncate(entry);
            limit = trace.instructions.len() / 2;
        }
        self.entries.insert(address, entry as u32);
        self.starts.insert(entry as u32, address);
        entry as u32
    }
}
