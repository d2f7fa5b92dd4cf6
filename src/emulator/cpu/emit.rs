//! Lowers the live part of a trace's graph to operations on slots.
//!
//! A value that the next exit writes to a register is computed straight into that register's slot,
//! provided that nothing still needs what the slot holds.

use super::graph::{Graph, Node, Value};
use super::lift::{Effect, Exit, Lifted, Lifter, MemoryEffect, Target, Unsupported};
use super::op::{AccessKind, Binary, Op, Opcode, Order, SLOTS, Slot, mask, padding};
use super::program::Program;
use super::registers::ZERO;

/// A comparison that a conditional exit makes for itself.
#[derive(Clone, Copy)]
struct Test {
    opcode: Opcode,
    padding: u8,
    a: Value,
    b: Option<Value>,
    operand: i32,
}

impl Test {
    fn of(graph: &Graph, when: Value) -> Self {
        let nonzero = Self { opcode: Opcode::IfNeImm, padding: 0, a: when, b: None, operand: 0 };
        let Node::Binary(op, size, a, b) = graph.node(when) else { return nonzero };
        let fits = |constant: u64, size| {
            (constant as i32 as u64 & mask(size) == constant).then_some(constant as i32)
        };
        let operand = graph.as_constant(b).and_then(|constant| fits(constant, size));
        let bits_of = |value| {
            graph.with_constant(Binary::And, value).and_then(|(_, a, bits)| Some((a, fits(bits, 8)?)))
        };
        match (op, operand, bits_of(a), Opcode::branching(op, operand.is_some())) {
            (Binary::Ne, Some(0), Some((a, operand)), _) => {
                Self { opcode: Opcode::IfAnyImm, a, operand, ..nonzero }
            }
            (Binary::Eq, Some(0), Some((a, operand)), _) => {
                Self { opcode: Opcode::IfNoneImm, a, operand, ..nonzero }
            }
            (_, Some(operand), _, Some(opcode)) if graph.bits(a) <= mask(size) => {
                Self { opcode, padding: padding(size), a, b: None, operand }
            }
            (_, None, _, Some(opcode)) => Self { opcode, padding: padding(size), a, b: Some(b), operand: 0 },
            _ => nonzero,
        }
    }
}

/// Splits an address into a base and a displacement.
fn addressing(graph: &Graph, address: Value) -> (Value, u64) {
    match (graph.as_constant(address), graph.with_constant(Binary::Add, address)) {
        (Some(absolute), _) => (Graph::FALSE, absolute),
        (_, Some((8, base, displacement))) => (base, displacement),
        _ => (address, 0),
    }
}

/// How often each node is used by an effect or by a node that is itself used.
fn count_uses(lifter: &Lifter) -> Vec<u32> {
    let graph = &lifter.graph;
    let mut uses = vec![0; graph.len()];
    let mut add = |value: Value| uses[value.0 as usize] += 1;
    for placed in &lifter.effects {
        match &placed.effect {
            Effect::Memory(effect) => {
                [effect.when, addressing(graph, effect.address).0]
                    .into_iter()
                    .chain(effect.stored)
                    .for_each(&mut add);
            }
            Effect::Fence(_) => {}
            Effect::WriteBack(writes) => writes.iter().map(|write| write.1).for_each(&mut add),
            Effect::Exit(exit) => {
                let test = Test::of(graph, exit.when);
                exit.writes.iter().map(|write| write.1).chain([test.a]).chain(test.b).for_each(&mut add);
                if let Target::Computed(address) = exit.target {
                    add(address);
                }
            }
        }
    }
    for index in (0..graph.len()).rev() {
        if uses[index] > 0 {
            let mut add = |value: Value| uses[value.0 as usize] += 1;
            match graph.node(Value(index as u32)) {
                Node::Binary(_, _, a, b) => [a, b].into_iter().for_each(&mut add),
                Node::Select(a, b, c) => [a, b, c].into_iter().for_each(&mut add),
                Node::Help(_, arguments) => arguments.into_iter().for_each(&mut add),
                Node::Constant(_) | Node::Input(_) | Node::Loaded => {}
            }
        }
    }
    uses
}

/// The slots whose initial values a trace needs.
pub fn inputs(lifter: &Lifter) -> Vec<Slot> {
    let used = count_uses(lifter).into_iter().enumerate().filter(|(_, uses)| *uses > 0);
    used.filter_map(|(index, _)| match lifter.graph.node(Value(index as u32)) {
        Node::Input(slot) => Some(slot),
        _ => None,
    })
    .collect()
}

struct Emitter<'a> {
    graph: &'a Graph,
    program: &'a mut Program,
    /// The uses of each value that are still to come.
    uses: Vec<u32>,
    homes: Vec<Slot>,
    occupants: [Option<Value>; SLOTS],
    first_temporary: Slot,
    /// Temporaries that hold constants for the operation being built.
    borrowed: Vec<Slot>,
    /// What the next exit will write.
    upcoming: &'a [(Slot, Value)],
    origin: u64,
    /// Conditional exits, whose ends go after the trace: the `If`, its end, and its origin.
    side_exits: Vec<(usize, Op, u64)>,
}

/// Appends a trace to the program. It fails if it needs too many temporaries.
pub fn emit(lifter: &Lifter, program: &mut Program) -> Lifted {
    let graph = &lifter.graph;
    let mut emitter = Emitter {
        graph,
        program,
        uses: count_uses(lifter),
        homes: vec![ZERO; graph.len()],
        occupants: [None; SLOTS],
        first_temporary: lifter.decoder.registers.slots(),
        borrowed: Vec::new(),
        upcoming: &[],
        origin: 0,
        side_exits: Vec::new(),
    };
    for value in (0..graph.len() as u32).map(Value) {
        if let Node::Input(slot) = graph.node(value) {
            emitter.settle(value, slot);
        }
    }
    let (mut done, mut is_precise) = (0, false);
    for (index, placed) in lifter.effects.iter().enumerate() {
        emitter.origin = placed.origin;
        let mut exits = lifter.effects[index..].iter().filter_map(|placed| match &placed.effect {
            Effect::Exit(Exit { writes, .. }) | Effect::WriteBack(writes) => Some(&writes[..]),
            Effect::Memory(_) | Effect::Fence(_) => None,
        });
        let upcoming = exits.next().unwrap_or(&[]);
        // What has been written back for an access must still be there when it is made.
        is_precise |= matches!(placed.effect, Effect::WriteBack(_));
        emitter.upcoming =
            if is_precise && matches!(placed.effect, Effect::Memory(_)) { &[] } else { upcoming };
        (done..placed.nodes).try_for_each(|node| emitter.compute(Value(node as u32)))?;
        (done, emitter.upcoming) = (placed.nodes, upcoming);
        match &placed.effect {
            Effect::Memory(effect) => emitter.access(effect)?,
            Effect::Fence(fence) => emitter.push(Op { imm: *fence as u64, ..Op::new(Opcode::Fence) }),
            Effect::WriteBack(writes) => emitter.write_back(writes)?,
            Effect::Exit(exit) => emitter.exit(exit)?,
        }
    }
    for (branch, mut end, origin) in emitter.side_exits {
        let here = program.ops.len();
        program.ops[branch].set_target(here);
        if end.opcode == Opcode::Link {
            end.a = Slot::try_from(here - branch).unwrap_or(0);
        }
        program.push(end, origin);
    }
    Ok(())
}

impl Emitter<'_> {
    fn push(&mut self, op: Op) {
        self.borrowed.clear();
        self.program.push(op, self.origin);
    }

    fn settle(&mut self, value: Value, slot: Slot) {
        self.homes[value.0 as usize] = slot;
        self.occupants[usize::from(slot)] = Some(value);
    }

    /// The value that only this slot holds, if it is still needed.
    fn needed_in(&self, slot: Slot) -> Option<Value> {
        self.occupants[usize::from(slot)]
            .filter(|v| self.uses[v.0 as usize] > 0 && self.homes[v.0 as usize] == slot)
    }

    fn temporary(&self) -> Lifted<Slot> {
        (self.first_temporary..SLOTS as Slot)
            .find(|slot| self.needed_in(*slot).is_none() && !self.borrowed.contains(slot))
            .ok_or(Unsupported)
    }

    /// Uses values up as the operands of one operation, and says where they are.
    fn operands<const N: usize>(&mut self, values: [Value; N]) -> Lifted<[Slot; N]> {
        let mut slots = [ZERO; N];
        for (slot, value) in slots.iter_mut().zip(values) {
            *slot = match self.graph.as_constant(value) {
                Some(0) => ZERO,
                Some(imm) => {
                    let d = self.temporary()?;
                    self.borrowed.push(d);
                    self.program.push(Op { d, imm, ..Op::new(Opcode::Constant) }, self.origin);
                    d
                }
                None => self.homes[value.0 as usize],
            };
        }
        values.into_iter().for_each(|value| self.release(value));
        Ok(slots)
    }

    fn release(&mut self, value: Value) {
        self.uses[value.0 as usize] = self.uses[value.0 as usize].saturating_sub(1);
    }

    fn destination(&mut self, value: Value) -> Lifted<Slot> {
        let register =
            self.upcoming.iter().find(|&&(slot, wanted)| wanted == value && self.needed_in(slot).is_none());
        let slot = register.map_or_else(|| self.temporary(), |write| Ok(write.0))?;
        self.settle(value, slot);
        Ok(slot)
    }

    fn compute(&mut self, value: Value) -> Lifted {
        let mut op = match self.graph.node(value) {
            _ if self.uses[value.0 as usize] == 0 => return Ok(()),
            Node::Constant(_) | Node::Input(_) | Node::Loaded => return Ok(()),
            Node::Binary(op, size, a, b) => {
                let imm = self.graph.as_constant(b);
                let [a, b] = self.operands([a, if imm.is_some() { Graph::FALSE } else { b }])?;
                let opcode = Opcode::computing(op, imm.is_some());
                Op { opcode, padding: padding(size), d: 0, a, b, imm: imm.unwrap_or(0) }
            }
            Node::Select(condition, a, b) => {
                let [condition, a, b] = self.operands([condition, a, b])?;
                Op { a, b, imm: condition.into(), ..Op::new(Opcode::Select) }
            }
            Node::Help(helper, arguments) => {
                let [a, b, c, d] = self.operands(arguments)?;
                self.program.helpers.push(self.graph.helpers[helper]);
                let imm = u64::from(c) | u64::from(d) << 16 | (self.program.helpers.len() as u64 - 1) << 32;
                Op { a, b, imm, ..Op::new(Opcode::Help) }
            }
        };
        op.d = self.destination(value)?;
        self.push(op);
        Ok(())
    }

    fn access(&mut self, effect: &MemoryEffect) -> Lifted {
        use Opcode::*;
        let (base, imm) = addressing(self.graph, effect.address);
        let is_conditional = effect.when != Graph::TRUE;
        let guard = if is_conditional { effect.when } else { Graph::FALSE };
        let [guard, a, b] = self.operands([guard, base, effect.stored.unwrap_or(Graph::FALSE)])?;
        let d = effect.result.map_or(Ok(ZERO), |result| self.destination(result))?;
        let opcode = match (effect.kind == AccessKind::Plain && effect.order == Order::Relaxed, effect.stored)
        {
            (true, None) => [Load1, Load2, Load4, Load8][effect.size.ilog2() as usize],
            (true, Some(_)) => [Store1, Store2, Store4, Store8][effect.size.ilog2() as usize],
            (false, None) => LoadSpecial,
            (false, Some(_)) => StoreSpecial,
        };
        if is_conditional {
            self.push(Op { a: guard, ..Op::new(SkipUnless) });
        }
        self.push(Op { opcode, padding: Op::pack(effect.size, effect.kind, effect.order), d, a, b, imm });
        Ok(())
    }

    /// Performs an exit's writes as if all at once.
    fn write_back(&mut self, writes: &[(Slot, Value)]) -> Lifted {
        let mut pending = writes.to_vec();
        while !pending.is_empty() {
            let is_in_place = |emitter: &Self, slot, value| emitter.needed_in(slot) == Some(value);
            let ready = pending
                .iter()
                .position(|&(slot, value)| self.needed_in(slot).is_none_or(|held| held == value));
            let (slot, value) = pending.swap_remove(ready.unwrap_or(0));
            if !is_in_place(self, slot, value) {
                if let Some(evicted) = self.needed_in(slot) {
                    let d = self.temporary()?;
                    self.settle(evicted, d);
                    self.push(Op { d, a: slot, ..Op::new(Opcode::Move) });
                }
                self.push(match self.graph.as_constant(value) {
                    Some(imm) => Op { d: slot, imm, ..Op::new(Opcode::Constant) },
                    None => Op { d: slot, a: self.homes[value.0 as usize], ..Op::new(Opcode::Move) },
                });
                self.occupants[usize::from(slot)] = None;
            }
            self.release(value);
        }
        Ok(())
    }

    fn exit(&mut self, exit: &Exit) -> Lifted {
        self.write_back(&exit.writes)?;
        let mut end = match exit.target {
            Target::Address(imm) => Op { imm, ..Op::new(Opcode::Link) },
            Target::Computed(address) => {
                Op { a: self.homes[address.0 as usize], ..Op::new(Opcode::FirstExit) }
            }
            Target::Trap(trap, resume) => {
                self.program.traps.push((trap, resume));
                Op { imm: self.program.traps.len() as u64 - 1, padding: 1, ..Op::new(Opcode::FirstExit) }
            }
        };
        end.b = exit.instructions;
        if exit.when == Graph::TRUE {
            end.d = exit.instructions;
            self.push(end);
            return Ok(());
        }
        let Test { opcode, padding, a, b, operand } = Test::of(self.graph, exit.when);
        let [a, b] = self.operands([a, b.unwrap_or(Graph::FALSE)])?;
        if let Target::Computed(address) = exit.target {
            self.release(address);
        }
        self.side_exits.push((self.program.ops.len(), end, self.origin));
        self.push(Op { opcode, padding, d: exit.instructions, a, b, imm: u64::from(operand as u32) << 32 });
        Ok(())
    }
}
