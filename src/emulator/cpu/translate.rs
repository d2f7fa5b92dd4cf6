//! Joins instructions into traces, and works out which flags nobody will read.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::decode::Decoder;
use super::emit;
use super::graph::Graph;
use super::lift::{Branch, Lifter, Semantics, Target, Transfer};
use super::op::Trap;
use crate::emulator::memory::Memory;
use crate::sleigh::{Instruction, WINDOW};

/// How many instructions the search for a reader of the flags looks at.
const LOOKAHEAD: usize = 40;

const ALL_FLAGS: u32 = u32::MAX;

/// Set in the address of a trace that starts at a breakpoint and does not stop there. No guest has code so high.
pub(super) const PAST_BREAKPOINT: u64 = 1 << 62;

/// How much effort goes into translation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// One instruction at a time, with every flag computed.
    Exact,
    /// Basic blocks, for code that runs once.
    Quick,
    /// Traces that run through branches and calls, without the flags that nothing reads.
    Optimised,
}

/// What one instruction does with the flags.
#[derive(Clone, Copy)]
struct FlagUse {
    reads: u32,
    writes: u32,
    successors: [Option<u64>; 2],
}

#[derive(Clone)]
pub struct Translator {
    pub decoder: &'static Decoder,
    pub semantics: &'static Semantics,
    pub tier: Tier,
    pub breakpoints: Arc<FxHashSet<u64>>,
    pub is_precise: bool,
    flag_uses: FxHashMap<u64, FlagUse>,
}

/// A lifted run of instructions with one entry.
pub struct Trace {
    pub lifter: Lifter,
    pub instructions: Vec<Arc<Instruction>>,
}

impl Translator {
    pub fn new(decoder: &'static Decoder, semantics: &'static Semantics, tier: Tier) -> Self {
        Self {
            decoder,
            semantics,
            tier,
            breakpoints: Arc::default(),
            is_precise: false,
            flag_uses: FxHashMap::default(),
        }
    }

    pub fn fresh(&self, tier: Tier) -> Self {
        let breakpoints = Arc::clone(&self.breakpoints);
        Self { breakpoints, is_precise: self.is_precise, ..Self::new(self.decoder, self.semantics, tier) }
    }

    pub fn decode(&self, memory: &Memory, address: u64) -> Result<Arc<Instruction>, Trap> {
        let mut bytes = [0; WINDOW];
        match memory.fetch(address, &mut bytes) {
            0 => Err(Trap::NotExecutable),
            count => self
                .decoder
                .decode(address, bytes)
                .filter(|i| i.bytes.len() <= count)
                .ok_or(Trap::Unsupported),
        }
    }

    /// Lifts up to `limit` instructions from `start`. The result depends on the guest's code alone,
    /// never on what was translated before, so that every worker counts and stops alike.
    pub fn trace(&mut self, memory: &Memory, start: u64, limit: usize) -> Trace {
        if self.breakpoints.contains(&start) {
            return self.trap(Trap::Breakpoint, start);
        }
        let first = Some(start ^ PAST_BREAKPOINT).filter(|it| self.breakpoints.contains(it)).unwrap_or(start);
        let mut lifter = Lifter::new(self.decoder, self.semantics);
        let lift = if self.is_precise { Lifter::precise_instruction } else { Lifter::instruction };
        let mut instructions: Vec<Arc<Instruction>> = Vec::new();
        let mut target = Target::Address(first);
        let mut transfer = Transfer::Jump;
        while let Target::Address(address) = target {
            if instructions.len() >= limit || instructions.iter().any(|seen| seen.address == address) {
                break;
            } else if !instructions.is_empty() && self.breakpoints.contains(&address) {
                target = Target::Trap(Trap::Breakpoint, address);
                break;
            }
            let lifted = self.decode(memory, address).and_then(|instruction| {
                lift(&mut lifter, &instruction).map(|()| instruction).map_err(|_| Trap::Unsupported)
            });
            match lifted {
                Ok(instruction) => instructions.push(instruction),
                Err(trap) if instructions.is_empty() => return self.trap(trap, first),
                // The lifter may hold half an instruction.
                Err(_) => return self.trace(memory, start, instructions.len()),
            }
            let branches = std::mem::take(&mut lifter.branches);
            (target, transfer) = self.follow(memory, &mut lifter, &branches, instructions.len() as u16);
            if self.tier != Tier::Optimised && !branches.is_empty() {
                break;
            }
        }
        let dead = self.dead_flags(memory, &lifter, target, transfer);
        lifter.exit(Graph::TRUE, target, dead, instructions.len() as u16);
        Trace { lifter, instructions }
    }

    /// A trace that only traps.
    pub fn trap(&self, trap: Trap, address: u64) -> Trace {
        let mut lifter = Lifter::new(self.decoder, self.semantics);
        lifter.address = address;
        lifter.exit(Graph::TRUE, Target::Trap(trap, address), 0, 0);
        Trace { lifter, instructions: Vec::new() }
    }

    /// Adds exits for an instruction's conditional branches, and says where it goes otherwise.
    fn follow(
        &mut self,
        memory: &Memory,
        lifter: &mut Lifter,
        branches: &[Branch],
        count: u16,
    ) -> (Target, Transfer) {
        for (index, &Branch { when, target, transfer }) in branches.iter().enumerate() {
            let is_certain =
                when == Graph::TRUE || (index + 1 == branches.len() && lifter.when == Graph::FALSE);
            if is_certain {
                if transfer == Transfer::Call {
                    // A compiler may keep a flag across a call that it knows leaves it alone.
                    lifter.drop_flags(self.dead_flags(
                        memory,
                        lifter,
                        Target::Address(lifter.next),
                        transfer,
                    ));
                }
                return (target, transfer);
            }
            let dead = if transfer == Transfer::Call {
                0
            } else {
                self.dead_flags(memory, lifter, target, transfer)
            };
            lifter.exit(when, target, dead, count);
        }
        (Target::Address(lifter.next), Transfer::Jump)
    }

    /// Those of the lifter's changed flags that are not read after going to `target`.
    fn dead_flags(&mut self, memory: &Memory, lifter: &Lifter, target: Target, transfer: Transfer) -> u32 {
        let changed =
            lifter.dirty().fold(0, |flags, (slot, _)| flags | self.decoder.registers.flag_bit(slot));
        match (self.tier, target) {
            (Tier::Exact, _) => 0,
            (_, Target::Computed(_)) if transfer == Transfer::Return => changed,
            (Tier::Optimised, Target::Address(address) | Target::Trap(Trap::SystemCall, address))
                if changed != 0 =>
            {
                changed & !self.live_flags(memory, address, changed)
            }
            _ => 0,
        }
    }

    /// Those of `flags` that some path from `start` may read before it writes them.
    fn live_flags(&mut self, memory: &Memory, start: u64, flags: u32) -> u32 {
        let mut live = 0;
        let mut visited: Vec<(u64, u32)> = Vec::new();
        let mut pending = vec![(start, flags)];
        while let Some((address, flags)) = pending.pop() {
            let flags = visited
                .iter()
                .filter(|seen| seen.0 == address)
                .fold(flags & !live, |left, seen| left & !seen.1);
            if flags == 0 {
                continue;
            } else if visited.len() == LOOKAHEAD {
                live |= flags;
                continue;
            }
            visited.push((address, flags));
            let usage = self.flag_use(memory, address);
            live |= usage.reads & flags;
            pending.extend(usage.successors.into_iter().flatten().map(|next| (next, flags & !usage.writes)));
        }
        live
    }

    fn flag_use(&mut self, memory: &Memory, address: u64) -> FlagUse {
        if let Some(&known) = self.flag_uses.get(&address) {
            return known;
        }
        let unknown = FlagUse { reads: ALL_FLAGS, writes: 0, successors: [None; 2] };
        let usage = self.analyse(memory, address).unwrap_or(unknown);
        self.flag_uses.insert(address, usage);
        usage
    }

    fn analyse(&self, memory: &Memory, address: u64) -> Option<FlagUse> {
        let mut lifter = Lifter::new(self.decoder, self.semantics);
        lifter.instruction(self.decode(memory, address).ok()?.as_ref()).ok()?;
        let flag_bit = |slot| self.decoder.registers.flag_bit(slot);
        let writes = lifter.dirty().fold(0, |flags, (slot, _)| flags | flag_bit(slot));
        let mut successors = [(lifter.when != Graph::FALSE).then_some(lifter.next), None];
        let branch = match lifter.branches[..] {
            [] => {
                Branch { when: Graph::TRUE, target: Target::Address(lifter.next), transfer: Transfer::Jump }
            }
            [branch] => branch,
            _ => return None,
        };
        successors[1] = match (branch.target, branch.transfer) {
            (_, Transfer::Call) | (Target::Trap(Trap::SystemCall, _), _) => Some(lifter.next),
            (_, Transfer::Return) | (Target::Trap(Trap::Signal(_), _), _) => None,
            (Target::Address(target), _) => Some(target),
            _ => return None,
        };
        lifter.exit(branch.when, branch.target, 0, 1);
        let reads = emit::inputs(&lifter).into_iter().fold(0, |flags, slot| flags | flag_bit(slot));
        Some(FlagUse { reads, writes, successors })
    }
}
