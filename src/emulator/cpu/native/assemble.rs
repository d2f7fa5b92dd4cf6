//! Turns operations into x86-64 code.
//!
//! `rax` is the accumulator: a copy of the slot that was used last. On leaving, `rdx` has the `Reason`.

use std::mem::offset_of;

use rustc_hash::FxHashMap;

use super::encode::Register::{self, *};
use super::encode::Width::{Dword, Qword};
use super::encode::{Arithmetic, Condition, Encoder, Label, Place, Shift};
use super::services::Services;
use super::{Entry, Reason};
use crate::emulator::cpu::op::{AccessKind, Binary, Form, Op, Opcode, SLOTS, Slot};
use crate::emulator::cpu::port::NoBus;

/// The slots, plus `BIAS`.
const BASE: Register = Rbx;
const FUEL: Register = R12;
const FRAME: Register = R13;
const SERVICES: Register = R14;
/// The table of traces by address.
const TABLE: Register = R15;

/// Calls preserve these. Their number is odd, so pushing them aligns the stack.
const PRESERVED: [Register; 5] = [BASE, FUEL, FRAME, SERVICES, TABLE];

/// Puts the first 32 slots within reach of a one-byte displacement.
const BIAS: i32 = 128;

const HASH: u32 = 0x9e37_79b1;

/// A line of the table has an address, and the distance from the table to its code.
const LINE: usize = 16;
const LINE_ADDRESS: Place = Place::Indexed(TABLE, Rcx, 0);
const LINE_CODE: Place = Place::Indexed(TABLE, Rcx, 8);

#[derive(Clone, Copy)]
enum Operand {
    Slot(Slot),
    Constant(u64),
}

impl Operand {
    fn small(self) -> Option<i32> {
        match self {
            Self::Constant(constant) => i32::try_from(constant as i64).ok(),
            Self::Slot(_) => None,
        }
    }
}

struct Assembler {
    code: Encoder,
    /// Where a jump to each operation goes.
    labels: Vec<Label>,
    epilogue: Label,
    probe: Label,
    table: Label,
    /// The logarithm of the number of lines that an address can hash to.
    table_bits: u8,
    entries: Vec<Entry>,
    accumulated: Option<Slot>,
    prepaid: u16,
}

/// The code, which starts with a `Prologue`, and the way into it at each operation.
pub fn assemble(ops: &[Op], starts: &FxHashMap<u32, u64>) -> (Vec<u8>, Vec<Entry>) {
    let mut code = Encoder::default();
    let mut assembler = Assembler {
        labels: ops.iter().map(|_| code.label()).collect(),
        epilogue: code.label(),
        probe: code.label(),
        table: code.label(),
        table_bits: (4 * starts.len().max(1)).next_power_of_two().ilog2() as u8,
        code,
        entries: vec![Entry::default(); ops.len()],
        accumulated: None,
        prepaid: 0,
    };
    assembler.prologue_and_epilogue();
    // The ends of side exits are rarely run once they are linked, so they go after all traces.
    let (mut traces, mut side_exits, mut has_left) = (Vec::new(), Vec::new(), true);
    for (index, op) in ops.iter().enumerate() {
        let code = &mut assembler.code;
        if has_left {
            let Some(&address) = starts.get(&(index as u32)) else {
                side_exits.push(index);
                continue;
            };
            let out_of_fuel = code.label();
            traces.push((address, code.bytes.len(), index, out_of_fuel));
            code.bind(assembler.labels[index]);
            code.test(FUEL);
            code.jump_if(Condition::Sign, out_of_fuel);
        } else if index >= 2 && ops[index - 2].opcode == Opcode::SkipUnless {
            code.bind(assembler.labels[index]);
            assembler.accumulated = None;
        }
        has_left = assembler.op(index, op);
    }
    for index in side_exits {
        assembler.code.bind(assembler.labels[index]);
        assembler.op(index, &ops[index]);
    }
    for &(.., index, out_of_fuel) in &traces {
        assembler.code.bind(out_of_fuel);
        assembler.leave(Reason::OutOfFuel, index);
    }
    assembler.table(traces.iter().map(|&(address, offset, ..)| (address, offset)));
    (assembler.code.finish(), assembler.entries)
}

impl Assembler {
    fn prologue_and_epilogue(&mut self) {
        let code = &mut self.code;
        PRESERVED.into_iter().for_each(|register| code.push(register));
        for (register, argument) in [(FRAME, Rdi), (BASE, Rsi), (FUEL, Rdx), (Rax, Rcx), (SERVICES, R9)] {
            code.load(Qword, register, argument);
        }
        code.immediate(Arithmetic::Add, Qword, BASE, BIAS);
        code.address_of(TABLE, self.table);
        code.jump_through(R8);

        code.bind(self.epilogue);
        code.load(Qword, Rax, Rdx);
        code.load(Qword, Rdx, FUEL);
        PRESERVED.into_iter().rev().for_each(|register| code.pop(register));
        code.ret();
    }

    fn leave(&mut self, reason: Reason, index: usize) {
        self.code.constant(Rdx, reason.at(index as u32));
        self.code.jump(self.epilogue);
    }

    /// Adds the table of traces, which is probed linearly. An empty line has the address zero, and leads out.
    fn table(&mut self, traces: impl ExactSizeIterator<Item = (u64, usize)>) {
        let mut lines = vec![(0, self.code.bytes.len()); (1 << self.table_bits) + traces.len()];
        self.code.jump(self.epilogue);
        for trace in traces.filter(|&(address, _)| address != 0) {
            let home = ((trace.0 as u32).wrapping_mul(HASH) >> (32 - self.table_bits)) as usize;
            let free = lines[home..].iter_mut().find(|line| line.0 == 0);
            *free.expect("there is room for all at the end") = trace;
        }

        self.code.bind(self.probe);
        self.code.immediate(Arithmetic::Cmp, Qword, LINE_ADDRESS, 0);
        self.code.jump_if(Condition::Eq, self.epilogue);
        self.code.immediate(Arithmetic::Add, Dword, Rcx, LINE as i32);
        self.follow_line();

        let table = self.code.bytes.len().next_multiple_of(LINE);
        self.code.bytes.resize(table, 0);
        self.code.bind(self.table);
        for (address, offset) in lines {
            self.code.bytes.extend(address.to_le_bytes());
            self.code.bytes.extend((offset as i64 - table as i64).to_le_bytes());
        }
    }

    /// Goes to the trace for the address in `rax`, looking from the line at `rcx` on.
    fn follow_line(&mut self) {
        self.code.arithmetic(Arithmetic::Cmp, Qword, Rax, LINE_ADDRESS);
        self.code.jump_if(Condition::Ne, self.probe);
        self.code.load(Qword, Rcx, LINE_CODE);
        self.code.arithmetic(Arithmetic::Add, Qword, Rcx, TABLE);
        self.code.jump_through(Rcx);
    }

    /// Adds an operation, and says whether it always leaves its trace.
    fn op(&mut self, index: usize, op: &Op) -> bool {
        use Opcode::*;
        let (accumulated, prepaid) = (self.accumulated.unwrap_or(0), self.prepaid);
        self.entries[index] = Entry { offset: self.code.bytes.len() as u32, accumulated, prepaid };
        if let Some((binary, form)) = op.opcode.binary() {
            match form {
                Form::Slots => self.compute(binary, op, Operand::Slot(op.b)),
                Form::Immediate => self.compute(binary, op, Operand::Constant(op.imm)),
                Form::IfSlots => self.branch(binary, op, Operand::Slot(op.b)),
                Form::IfImmediate => self.branch(binary, op, Operand::Constant(op.comparand())),
            }
            return false;
        }
        match op.opcode {
            IfAnyImm | IfNoneImm => {
                self.pay(op.d);
                self.accumulate(op.a);
                self.code.test_bits(Rax, op.comparand() as i32);
                let condition = if op.opcode == IfAnyImm { Condition::Ne } else { Condition::Eq };
                self.code.jump_if(condition, self.labels[op.target()]);
            }
            Constant => {
                self.code.constant(Rax, op.imm);
                self.deposit(op.d);
            }
            Move => {
                self.accumulate(op.a);
                self.deposit(op.d);
            }
            Select => {
                self.fetch(Rdx, Operand::Slot(op.imm as Slot));
                self.operands(op.a, Operand::Slot(op.b));
                self.code.test(Rdx);
                self.code.move_if(Condition::Eq, Rax, Rcx);
                self.deposit(op.d);
            }
            Help => {
                self.call(offset_of!(Services<NoBus>, help), index);
                self.deposit(op.d);
            }
            Load1 | Load2 | Load4 | Load8 => self.load(offset_of!(Services<NoBus>, loads), index, op),
            Store1 | Store2 | Store4 | Store8 => self.store(offset_of!(Services<NoBus>, stores), index, op),
            LoadSpecial => self.load(offset_of!(Services<NoBus>, special_loads), index, op),
            StoreSpecial => self.store(offset_of!(Services<NoBus>, special_stores), index, op),
            Fence => {
                self.code.constant(Rsi, op.imm);
                self.call(offset_of!(Services<NoBus>, fence), index);
            }
            SkipUnless => {
                self.accumulate(op.a);
                self.code.test(Rax);
                self.code.jump_if(Condition::Eq, self.labels[index + 2]);
            }
            _ => {
                self.end(index, op);
                return true;
            }
        }
        false
    }

    fn end(&mut self, index: usize, op: &Op) {
        match op.opcode {
            Opcode::Jump => {
                self.pay(op.d);
                self.code.jump(self.labels[op.target()]);
            }
            Opcode::JumpIndirect => {
                self.pay(op.d);
                self.accumulate(op.a);
                self.code.constant(Rcx, HASH.into());
                self.code.multiply(Dword, Rcx, Rax);
                self.code.shift(Shift::Shr, Rcx, 32 - self.table_bits);
                self.code.shift(Shift::Shl, Rcx, LINE.ilog2() as u8);
                self.code.constant(Rdx, Reason::Lost.at(index as u32));
                self.follow_line();
            }
            Opcode::Link | Opcode::Trap | Opcode::FirstExit => self.leave(Reason::Before, index),
            other => unreachable!("{other:?} does not end a trace"),
        }
        (self.accumulated, self.prepaid) = (None, 0);
    }

    /// Takes what is still due for the trace's first `count` instructions from the fuel.
    fn pay(&mut self, count: u16) {
        let due = i32::from(count) - i32::from(std::mem::replace(&mut self.prepaid, count));
        if due != 0 {
            self.code.immediate(Arithmetic::Sub, Qword, FUEL, due);
        }
    }

    fn fetch(&mut self, register: Register, operand: Operand) {
        match operand {
            Operand::Constant(constant) => self.code.constant(register, constant),
            Operand::Slot(slot) if self.accumulated == Some(slot) => self.code.load(Qword, register, Rax),
            Operand::Slot(slot) => self.code.load(Qword, register, place(slot)),
        }
    }

    fn accumulate(&mut self, slot: Slot) {
        if self.accumulated.replace(slot) != Some(slot) {
            self.code.load(Qword, Rax, place(slot));
        }
    }

    /// Puts two operands in `rax` and `rcx`.
    fn operands(&mut self, a: Slot, b: Operand) {
        self.fetch(Rcx, b);
        self.accumulate(a);
    }

    fn deposit(&mut self, slot: Slot) {
        self.code.store(place(slot), Rax);
        self.accumulated = Some(slot);
    }

    /// As `Binary::apply`.
    fn compute(&mut self, binary: Binary, op: &Op, b: Operand) {
        match binary {
            Binary::Add => self.arithmetic(Arithmetic::Add, op.a, b),
            Binary::Sub => self.arithmetic(Arithmetic::Sub, op.a, b),
            Binary::And => self.arithmetic(Arithmetic::And, op.a, b),
            Binary::Or => self.arithmetic(Arithmetic::Or, op.a, b),
            Binary::Xor => self.arithmetic(Arithmetic::Xor, op.a, b),
            Binary::Shl => self.shift(Shift::Shl, op.a, b),
            Binary::Shr => self.shift(Shift::Shr, op.a, b),
            Binary::Mul => {
                self.operands(op.a, b);
                self.code.multiply(Qword, Rax, Rcx);
            }
            Binary::Sar => {
                self.operands(op.a, b);
                self.code.constant(Rdx, 63);
                self.code.arithmetic(Arithmetic::Cmp, Qword, Rcx, Rdx);
                self.code.move_if(Condition::Above, Rcx, Rdx);
                self.code.shift(Shift::Shl, Rax, op.padding);
                self.code.shift_by_rcx(Shift::Sar, Rax);
                self.code.shift(Shift::Shr, Rax, op.padding);
            }
            Binary::Extend => {
                self.operands(op.a, b);
                self.code.shift(Shift::Shl, Rax, op.padding);
                self.code.shift(Shift::Sar, Rax, op.padding);
                self.code.arithmetic(Arithmetic::And, Qword, Rax, Rcx);
            }
            _ => {
                let condition = self.compare(binary, op, b);
                self.code.set_if(condition);
            }
        }
        match (binary, op.padding) {
            (Binary::Add | Binary::Sub | Binary::Mul | Binary::Shl, 32) => self.code.load(Dword, Rax, Rax),
            (Binary::Add | Binary::Sub | Binary::Mul | Binary::Shl, padding) => {
                self.code.shift(Shift::Shl, Rax, padding);
                self.code.shift(Shift::Shr, Rax, padding);
            }
            _ => {}
        }
        self.deposit(op.d);
    }

    fn arithmetic(&mut self, arithmetic: Arithmetic, a: Slot, b: Operand) {
        if let Some(small) = b.small() {
            self.accumulate(a);
            self.code.immediate(arithmetic, Qword, Rax, small);
        } else {
            self.operands(a, b);
            self.code.arithmetic(arithmetic, Qword, Rax, Rcx);
        }
    }

    fn shift(&mut self, shift: Shift, a: Slot, count: Operand) {
        if let Some(count @ 0..64) = count.small() {
            self.accumulate(a);
            self.code.shift(shift, Rax, count as u8);
        } else {
            self.operands(a, count);
            self.code.shift_by_rcx(shift, Rax);
            // The host takes the count modulo 64, but a larger one must give zero.
            self.code.immediate(Arithmetic::Cmp, Qword, Rcx, 64);
            self.code.arithmetic(Arithmetic::Sbb, Qword, Rcx, Rcx);
            self.code.arithmetic(Arithmetic::And, Qword, Rax, Rcx);
        }
    }

    /// Sets the host's flags, and says which of them mean yes. The left operand stays in the accumulator.
    fn compare(&mut self, binary: Binary, op: &Op, b: Operand) -> Condition {
        let (condition, padding) = match binary {
            Binary::Eq => (Condition::Eq, 0),
            Binary::Ne => (Condition::Ne, 0),
            Binary::Below => (Condition::Below, 0),
            Binary::BelowEq => (Condition::BelowEq, 0),
            Binary::Above => (Condition::Above, 0),
            Binary::AboveEq => (Condition::AboveEq, 0),
            Binary::Borrows => (Condition::Overflow, op.padding),
            Binary::Less => (Condition::Less, op.padding),
            Binary::LessEq => (Condition::LessEq, op.padding),
            Binary::Greater => (Condition::Greater, op.padding),
            Binary::GreaterEq => (Condition::GreaterEq, op.padding),
            other => unreachable!("{other:?} is no comparison"),
        };
        let width = if padding == 32 { Dword } else { Qword };
        match (padding, b.small()) {
            (0 | 32, Some(small)) => {
                self.accumulate(op.a);
                self.code.immediate(Arithmetic::Cmp, width, Rax, small);
            }
            (0 | 32, None) => {
                self.operands(op.a, b);
                self.code.arithmetic(Arithmetic::Cmp, width, Rax, Rcx);
            }
            _ => {
                self.operands(op.a, b);
                self.code.load(Qword, Rdx, Rax);
                self.code.shift(Shift::Shl, Rdx, padding);
                self.code.shift(Shift::Shl, Rcx, padding);
                self.code.arithmetic(Arithmetic::Cmp, Qword, Rdx, Rcx);
            }
        }
        condition
    }

    fn branch(&mut self, binary: Binary, op: &Op, b: Operand) {
        self.pay(op.d);
        let condition = self.compare(binary, op, b);
        self.code.jump_if(condition, self.labels[op.target()]);
    }

    fn load(&mut self, services: usize, index: usize, op: &Op) {
        self.access(services, index, op);
        self.deposit(op.d);
    }

    fn store(&mut self, services: usize, index: usize, op: &Op) {
        self.fetch(Rcx, Operand::Slot(op.b));
        self.access(services, index, op);
        if op.access().1 == AccessKind::Conditional {
            self.deposit(op.d);
        }
    }

    /// Calls the one for the access's size among four services, and leaves if that declines.
    fn access(&mut self, services: usize, index: usize, op: &Op) {
        let (size, kind, order) = op.access();
        self.fetch(Rsi, Operand::Slot(op.a));
        match Operand::Constant(op.imm).small() {
            Some(0) => {}
            Some(small) => self.code.immediate(Arithmetic::Add, Qword, Rsi, small),
            None => {
                self.code.constant(Rax, op.imm);
                self.code.arithmetic(Arithmetic::Add, Qword, Rsi, Rax);
            }
        }
        if matches!(op.opcode, Opcode::LoadSpecial | Opcode::StoreSpecial) {
            self.code.constant(R8, kind as u64);
            self.code.constant(R9, order as u64);
        }
        self.call(services + size_of::<usize>() * size.ilog2() as usize, index);
        self.code.test(Rdx);
        self.code.jump_if(Condition::Ne, self.epilogue);
    }

    fn call(&mut self, service: usize, index: usize) {
        self.code.load(Qword, Rdi, FRAME);
        self.code.constant(Rdx, index as u64);
        self.code.call(Place::At(SERVICES, service as i32));
        self.accumulated = None;
    }
}

fn place(slot: Slot) -> Place {
    assert!(usize::from(slot) < SLOTS);
    Place::At(BASE, 8 * i32::from(slot) - BIAS)
}
