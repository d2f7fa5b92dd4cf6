//! Follows every path through one function's machine code.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use crate::emulator::cpu::{AccessKind, Analysis, Constant, Constants, Way};
use crate::emulator::kernel::{Machine, Syscall};

/// An instruction by which threads synchronise.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub address: u64,
    pub kind: SiteKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SiteKind {
    /// An atomic read-modify-write.
    Atomic,
    StoreConditional,
    /// A call of the compiler's routine at this address, which is one of those two as the CPU allows.
    OutlineAtomic(u64),
    /// With its second and third arguments, where those are constants.
    Futex {
        operation: Option<u64>,
        value: Option<Constant>,
    },
}

#[derive(Default)]
pub struct Body {
    /// Each instruction's address, and that of the next.
    pub instructions: BTreeMap<u64, u64>,
    pub sites: Vec<Site>,
    /// The addresses outside it that it calls or jumps to: from where, and with which constants.
    pub calls: Vec<(u64, u64, Constants)>,
    /// Every constant that it computes, some of which are addresses of functions.
    pub constants: BTreeSet<u64>,
    pub returns: bool,
    /// Whether it ends by jumping to a known function, and so may return from there. One that can leave only
    /// through a pointer forwards to another library, as libc's `_Unwind_Resume` does.
    pub jumps_out: bool,
}

impl Body {
    pub fn is_outline_atomic(&self) -> bool {
        let kinds: Vec<_> = self.sites.iter().map(|site| site.kind).collect();
        self.calls.is_empty()
            && kinds.len() == 2
            && [SiteKind::Atomic, SiteKind::StoreConditional].iter().all(|it| kinds.contains(it))
    }
}

/// Each instruction is visited once, with the constants of the first path that leads to it. If `is_exact`,
/// all of `extent` is the function's, even what only a jump table or the unwinder leads to.
pub fn walk(machine: &Machine, extent: &Range<u64>, is_exact: bool, on_entry: Constants) -> Body {
    let mut walk = Walk {
        machine,
        extent,
        body: Body::default(),
        pending: VecDeque::new(),
        at_table: Constants::default(),
        last: (0, None),
    };
    walk.follow(extent.start, on_entry);
    let mut address = extent.start;
    while is_exact && address < extent.end {
        if !walk.body.instructions.contains_key(&address) {
            match machine.code.analyse(&machine.memory, address, &mut Constants::default()) {
                // POWER's functions end in a table that starts with a zero, and may have jump tables before that.
                None if is_zero_word(machine, address) => break,
                None => {
                    address += machine.abi.platform.isa.arch.facts().encoding.alignment() as u64;
                    continue;
                }
                Some(padding) if padding.is_idle => {
                    address = padding.instruction.next();
                    continue;
                }
                Some(_) => walk.follow(address, walk.at_table.clone()),
            }
        }
        address = walk.body.instructions[&address];
    }
    // Nothing follows the last instruction, so what that calls never returns, whatever its own code says.
    walk.body.calls.retain(|(target, ..)| !is_exact || walk.last.1 != Some(*target));
    walk.body.sites.sort_by_key(|site| site.address);
    walk.body
}

fn is_zero_word(machine: &Machine, address: u64) -> bool {
    let mut word = [0; 4];
    machine.memory.fetch(address, &mut word);
    word == [0; 4]
}

struct Walk<'a> {
    machine: &'a Machine,
    extent: &'a Range<u64>,
    body: Body,
    pending: VecDeque<(u64, Constants)>,
    /// The constants at the last computed jump.
    at_table: Constants,
    /// The address of the last instruction that has an effect, and what it calls.
    last: (u64, Option<u64>),
}

impl Walk<'_> {
    fn follow(&mut self, start: u64, constants: Constants) {
        self.pending.push_back((start, constants));
        while let Some((address, mut constants)) = self.pending.pop_front() {
            if self.extent.contains(&address)
                && !self.body.instructions.contains_key(&address)
                && let Some(analysis) =
                    self.machine.code.analyse(&self.machine.memory, address, &mut constants)
            {
                self.visit(address, &analysis, constants);
            }
        }
    }

    fn visit(&mut self, address: u64, analysis: &Analysis, mut constants: Constants) {
        let (body, next) = (&mut self.body, analysis.instruction.next());
        body.instructions.insert(address, next);
        body.constants.extend(constants.values().filter(|it| it.origin == address).map(|it| it.value));
        for (access, kind) in
            [(AccessKind::Atomic, SiteKind::Atomic), (AccessKind::Conditional, SiteKind::StoreConditional)]
        {
            body.sites.extend(analysis.accesses.contains(&access).then_some(Site { address, kind }));
        }
        if !analysis.is_idle {
            let called =
                analysis.ways.iter().find_map(|way| if let Way::Call(target) = way { *target } else { None });
            self.last = self.last.max((address, called));
        }
        let mut is_call = false;
        for way in &analysis.ways {
            match *way {
                Way::Jump(Some(target)) if self.extent.contains(&target) => {
                    self.pending.push_front((target, constants.clone()))
                }
                Way::Jump(Some(target)) => {
                    body.jumps_out = true;
                    body.calls.push((target, address, constants.clone()));
                }
                Way::Jump(None) => self.at_table.clone_from(&constants),
                Way::Call(target) => {
                    is_call = true;
                    body.calls.extend(
                        target
                            .filter(|it| !self.extent.contains(it))
                            .map(|it| (it, address, constants.clone())),
                    );
                    constants.remove(&self.machine.abi.result);
                }
                Way::SystemCall => {
                    if let Some((Syscall::Futex, [_, operation, value, ..])) =
                        self.machine.abi.foreseen_syscall(&constants)
                    {
                        let kind = SiteKind::Futex { operation: operation.map(|it| it.value), value };
                        body.sites.push(Site { address, kind });
                    }
                    constants.remove(&self.machine.abi.result);
                }
                Way::Return => body.returns = true,
            }
        }
        // What follows a call that never returns belongs to another path, which must get there first.
        match analysis.goes_on {
            true if is_call => self.pending.push_back((next, constants)),
            true => self.pending.push_front((next, constants)),
            false => {}
        }
    }
}
