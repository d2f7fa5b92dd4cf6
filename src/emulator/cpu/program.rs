//! Translated code, as the interpreter and the compiler take it.

use super::op::{Helper, Op, SLOTS, Slot, Trap};

/// Operations, and the tables that they refer to.
#[derive(Clone, Default)]
pub struct Program {
    pub ops: Vec<Op>,
    /// For each access or exit, the address of its instruction.
    pub origins: Vec<u64>,
    pub helpers: Vec<Helper>,
    /// Each trap, and the address at which to resume.
    pub traps: Vec<(Trap, u64)>,
}

impl Program {
    pub fn push(&mut self, op: Op, origin: u64) {
        self.ops.push(op);
        self.origins.push(origin);
    }

    /// The result of a `Help`.
    #[inline]
    pub fn help(&self, op: &Op, slots: &[u64; SLOTS]) -> u64 {
        let arguments = [op.a, op.b, op.imm as Slot, (op.imm >> 16) as Slot];
        self.helpers[(op.imm >> 32) as usize](arguments.map(|slot| slots[usize::from(slot) % SLOTS]))
    }
}

/// How interpreted or compiled code has ended, and at which operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub enum Handover {
    /// It has not done this operation: a trap, an access to stop at, or a link that was not compiled.
    Before(usize),
    /// The fuel has run out at the start of this trace.
    OutOfFuel(usize),
    /// This indirect jump has been paid for, but its target was not compiled.
    Lost(usize),
    /// This operation was not compiled.
    Interpret(usize),
}
