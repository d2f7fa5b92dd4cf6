//! How values flow through one instruction, as the memory models count it.
//!
//! They go by the registers that an instruction names, so `eor w2, w0, w0` depends on `w0`. Translated code has
//! lost that. Where it is unclear, there is a dependency.

use super::code::Code;
use super::graph::{Graph, Node, Value};
use super::lift::{Effect, Lifter};
use super::op::{Fence, Slot};
use super::registers::{Place, RegisterFile};
use crate::emulator::memory::Memory;
use crate::sleigh::{Instruction, Location};

/// What a value is computed from.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub slots: Vec<Slot>,
    /// Whether the outcome of the instruction's own accesses is among them.
    pub has_loaded: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Dependencies {
    pub fence: Option<Fence>,
    /// Of the addresses that it accesses.
    pub address: Sources,
    /// Of what it stores, and of whether it does.
    pub data: Sources,
    /// Of where it goes next.
    pub control: Sources,
    /// Each register that it changes.
    pub results: Vec<(Slot, Sources)>,
}

impl Code {
    /// `None` if the emulator knows no instruction there.
    pub fn dependencies(&self, memory: &Memory, address: u64) -> Option<Dependencies> {
        let instruction = self.disassemble(memory, address)?;
        let mut lifter = Lifter::new(self.translator.decoder, self.translator.semantics);
        lifter.instruction(&instruction).ok()?;
        let (graph, mut found, mut is_access) = (&lifter.graph, Dependencies::default(), false);
        for placed in &lifter.effects {
            match placed.effect {
                Effect::Fence(fence) => found.fence = Some(fence),
                Effect::Memory(access) => {
                    is_access = true;
                    found.address.add(graph, access.address);
                    access.stored.into_iter().chain([access.when]).for_each(|it| found.data.add(graph, it));
                }
                Effect::WriteBack(_) | Effect::Exit(_) => {}
            }
        }
        let named = Sources { slots: named_inputs(&instruction, self.registers()), has_loaded: false };
        // An access's base register, if it is written back, does not depend on what was loaded or stored.
        let common = if is_access { Sources::default() } else { named.clone() };
        for (slot, value) in lifter.dirty() {
            let mut sources = common.clone();
            sources.add(graph, value);
            found.results.push((slot, sources));
        }
        if lifter.steers(&instruction) {
            found.control = named;
            lifter.branches.iter().for_each(|branch| found.control.add(graph, branch.when));
        }
        Some(found)
    }
}

impl Sources {
    fn add(&mut self, graph: &Graph, value: Value) {
        let (mut pending, mut is_seen) = (vec![value], vec![false; graph.len()]);
        while let Some(value) = pending.pop() {
            match graph.node(value) {
                _ if std::mem::replace(&mut is_seen[value.0 as usize], true) => {}
                Node::Constant(_) => {}
                Node::Input(slot) => self.slots.push(slot),
                Node::Loaded => self.has_loaded = true,
                Node::Binary(_, _, a, b) => pending.extend([a, b]),
                Node::Select(a, b, c) => pending.extend([a, b, c]),
                Node::Help(_, arguments) => pending.extend(arguments),
            }
        }
    }
}

/// The registers that the p-code reads before it has written them.
fn named_inputs(instruction: &Instruction, registers: &RegisterFile) -> Vec<Slot> {
    let slots = |varnode: crate::sleigh::Varnode| {
        let bytes = (0..varnode.size).step_by(8).filter(move |_| varnode.location == Location::Register);
        bytes.filter_map(move |byte| match registers.place(varnode.offset + u64::from(byte))? {
            Place::Slot(piece) => Some(piece.slot),
            Place::Scratch => None,
        })
    };
    let (mut read, mut written) = (Vec::new(), Vec::new());
    for op in instruction.pcode.iter().flatten() {
        read.extend(op.inputs.iter().copied().flat_map(slots).filter(|slot| !written.contains(slot)));
        written.extend(op.output.into_iter().flat_map(slots));
    }
    read
}
