//! What one instruction may do, worked out without running it.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::code::Code;
use super::graph::{Graph, Node, Value};
use super::lift::{Effect, Lifter, Target, Transfer};
use super::op::{AccessKind, Binary, Slot, Trap, padding};
use crate::emulator::memory::Memory;
use crate::sleigh::Instruction;

/// A value that a register may well hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Constant {
    pub value: u64,
    /// The address of the instruction that computed it.
    pub origin: u64,
}

/// A guess at the registers on one path. Flags that are merged into a constant at run time count as clear,
/// so that a futex operation is known whether or not it is private.
pub type Constants = FxHashMap<Slot, Constant>;

/// A way in which an instruction may leave the straight line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// With its target, unless that is computed.
    Jump(Option<u64>),
    Call(Option<u64>),
    Return,
    SystemCall,
}

pub struct Analysis {
    pub instruction: Arc<Instruction>,
    pub ways: Vec<Way>,
    /// Whether the next instruction may follow, if only after a call has returned.
    pub goes_on: bool,
    pub accesses: Vec<AccessKind>,
    /// Whether it has no effect at all.
    pub is_idle: bool,
}

impl Code {
    /// Also takes `constants` past the instruction. One that the emulator lacks is taken to go on.
    pub fn analyse(&self, memory: &Memory, address: u64, constants: &mut Constants) -> Option<Analysis> {
        let instruction = self.disassemble(memory, address)?;
        let mut lifter = Lifter::new(self.translator.decoder, self.translator.semantics);
        if lifter.instruction(&instruction).is_err() {
            return Some(Analysis {
                instruction,
                ways: Vec::new(),
                goes_on: true,
                accesses: Vec::new(),
                is_idle: false,
            });
        }
        let written: Vec<_> = lifter
            .dirty()
            .map(|(slot, value)| (slot, evaluate(&lifter.graph, value, constants, address)))
            .collect();
        // AArch64's calls compute their return address, and are lifted as jumps.
        let links = written.iter().any(|(_, constant)| {
            constant.is_some_and(|it| it.origin == address && it.value == instruction.next())
        });
        let ways: Vec<Way> = (lifter.branches.iter())
            .filter_map(|branch| {
                let target = if let Target::Address(target) = branch.target { Some(target) } else { None };
                match (branch.target, branch.transfer) {
                    (Target::Trap(trap, _), _) => (trap == Trap::SystemCall).then_some(Way::SystemCall),
                    (_, Transfer::Jump) if !links => Some(Way::Jump(target)),
                    (_, Transfer::Jump | Transfer::Call) => Some(Way::Call(target)),
                    (_, Transfer::Return) => Some(Way::Return),
                }
            })
            .collect();
        let resumes = lifter.branches.iter().any(|branch| match branch.target {
            Target::Trap(trap, _) => !matches!(trap, Trap::Signal(_)),
            _ => branch.transfer == Transfer::Call || links,
        });
        let accesses: Vec<AccessKind> = (lifter.effects.iter())
            .filter_map(
                |placed| if let Effect::Memory(access) = placed.effect { Some(access.kind) } else { None },
            )
            .collect();
        let is_idle = written.is_empty() && accesses.is_empty() && lifter.branches.is_empty();
        for (slot, constant) in written {
            match constant {
                Some(constant) => constants.insert(slot, constant),
                None => constants.remove(&slot),
            };
        }
        Some(Analysis {
            instruction,
            ways,
            goes_on: resumes || lifter.when != Graph::FALSE,
            accesses,
            is_idle,
        })
    }
}

fn evaluate(graph: &Graph, value: Value, constants: &Constants, here: u64) -> Option<Constant> {
    let operand = |value| evaluate(graph, value, constants, here);
    match graph.node(value) {
        Node::Constant(value) => Some(Constant { value, origin: here }),
        Node::Input(slot) => constants.get(&slot).copied(),
        Node::Binary(op, size, a, b) => match (operand(a), operand(b)) {
            (Some(a), Some(b)) => {
                let value = op.apply(padding(size), a.value, b.value);
                Some(if value == a.value { a } else { Constant { value, origin: here } })
            }
            (a, b) => a.or(b).filter(|_| matches!(op, Binary::Or | Binary::Xor)),
        },
        Node::Select(_, a, b) => operand(a).or_else(|| operand(b)),
        Node::Help(..) | Node::Loaded => None,
    }
}
