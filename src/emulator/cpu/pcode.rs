//! What each p-code operation means.
//!
//! Branches within an instruction become conditions on what they skip, so a trace is straight-line
//! code. Loops within an instruction are unrolled.

use libsla::{BoolOp, FloatOp, IntOp, IntSign, OpCode, PseudoOp};

use super::float::{bits, number};
use super::graph::{Graph, Value};
use super::lift::{Lifted, Lifter, Target, Transfer, Unsupported};
use super::op::{Binary, Helper, Trap, mask};
use super::wide::{Wide, double};
use crate::sleigh::{Instruction, Location, Pcode};

/// The loops in SLEIGH's specifications go over the bits of a register.
const MAX_PASSES: usize = 66;

impl Lifter {
    /// Lifts an instruction as SLEIGH describes it.
    pub fn as_specified(&mut self, instruction: &Instruction) -> Lifted {
        self.pcode(instruction.pcode.as_ref().ok_or(Unsupported)?)
    }

    pub fn pcode(&mut self, ops: &[Pcode]) -> Lifted {
        // The condition under which a branch arrives at each operation, and at the end.
        let mut arriving = vec![Graph::FALSE; ops.len() + 1];
        let mut seen_by_all = None;
        for _ in 0..MAX_PASSES {
            for index in 0..=ops.len() {
                let joining = std::mem::replace(&mut arriving[index], Graph::FALSE);
                if joining != Graph::FALSE {
                    self.when = self.graph.either(self.when, joining);
                    self.forget_since(seen_by_all.unwrap_or(0));
                }
                let Some(op) = ops.get(index).filter(|_| self.when != Graph::FALSE) else { continue };
                if let Some((condition, target)) = self.inner_branch(ops, index)? {
                    seen_by_all.get_or_insert(self.seen_count());
                    let taken = self.graph.and(self.when, condition);
                    let stays = self.graph.not(condition);
                    self.when = self.graph.and(self.when, stays);
                    arriving[target] = self.graph.either(arriving[target], taken);
                } else {
                    self.operation(op, ops)?;
                }
            }
            if arriving.iter().all(|&when| when == Graph::FALSE) {
                return Ok(());
            }
            arriving[ops.len()] = std::mem::replace(&mut self.when, Graph::FALSE);
        }
        let finished = arriving[ops.len()];
        let unfinished = self.graph.not(finished);
        self.when = Graph::TRUE;
        self.branch_if(unfinished, Target::Trap(Trap::Unsupported, self.address), Transfer::Jump);
        Ok(())
    }

    /// The condition and the target, if this is a branch that stays within the instruction.
    fn inner_branch(&mut self, ops: &[Pcode], index: usize) -> Lifted<Option<(Value, usize)>> {
        let op = &ops[index];
        if !matches!(op.opcode, OpCode::Branch | OpCode::BranchConditional) {
            return Ok(None);
        }
        let target = match op.inputs[0] {
            to if to.location == Location::Constant => index.wrapping_add_signed(to.offset as i32 as isize),
            to if to.offset == self.next => ops.len(),
            _ => return Ok(None),
        };
        if target > ops.len() {
            return Err(Unsupported);
        }
        Ok(Some((self.condition(op)?, target)))
    }

    fn condition(&mut self, op: &Pcode) -> Lifted<Value> {
        let Some(&condition) = op.inputs.get(1) else { return Ok(Graph::TRUE) };
        let value = self.read(condition)?.low();
        Ok(self.graph.binary(Binary::Ne, 1, value, Graph::FALSE))
    }

    fn operation(&mut self, op: &Pcode, all: &[Pcode]) -> Lifted {
        // SLEIGH also labels some jumps as calls, guessing from the code that it decoded earlier.
        let links = || {
            all.iter()
                .flat_map(|op| &op.inputs)
                .any(|v| v.location == Location::Constant && v.offset == self.next)
        };
        let transfer = match op.opcode {
            OpCode::Call | OpCode::CallIndirect if links() => Transfer::Call,
            OpCode::Return => Transfer::Return,
            _ => Transfer::Jump,
        };
        match op.opcode {
            OpCode::Branch | OpCode::BranchConditional | OpCode::Call => {
                let condition = self.condition(op)?;
                self.branch_if(condition, Target::Address(op.inputs[0].offset), transfer);
                return Ok(());
            }
            OpCode::BranchIndirect | OpCode::CallIndirect | OpCode::Return => {
                let address = self.read(op.inputs[0])?.low();
                let target =
                    self.graph.as_constant(address).map_or(Target::Computed(address), Target::Address);
                self.branch_if(Graph::TRUE, target, transfer);
                return Ok(());
            }
            OpCode::Pseudo(PseudoOp::CallOther) => {
                let inputs =
                    op.inputs[1..].iter().map(|&input| self.read(input)).collect::<Lifted<Vec<_>>>()?;
                let name = self.decoder.user_op(op.inputs[0].offset);
                let result = (self.semantics.user_op)(self, name, &inputs)?;
                return op.output.map_or(Ok(()), |output| self.write(output, result.ok_or(Unsupported)?));
            }
            _ => {}
        }
        let a = self.read(op.inputs[0])?;
        let b = op.inputs.get(1).map_or(Ok(a), |&input| self.read(input))?;
        let Some(output) = op.output else {
            return if op.opcode == OpCode::Store { self.store(a.low(), b) } else { Err(Unsupported) };
        };
        let result = match op.opcode {
            OpCode::Load => self.load(a.low(), output.size)?,
            opcode => compute(&mut self.graph, opcode, a, b, output.size).ok_or(Unsupported)?,
        };
        self.write(output, result)
    }
}

/// The result of a pure operation, if it is supported. The caller truncates it to `size`.
fn compute(graph: &mut Graph, opcode: OpCode, a: Wide, b: Wide, size: u8) -> Option<Wide> {
    match opcode {
        OpCode::Copy => Some(a),
        OpCode::Subpiece => Some(graph.window(a, 8 * graph.as_constant(b.low())? as i64, size)),
        OpCode::Piece => {
            let high = graph.window(a, -8 * i64::from(b.size), size);
            graph.wide_binary(Binary::Or, high, b)
        }
        OpCode::Popcount if a.size <= 16 => {
            let count =
                graph.help(|[a, b, ..]| (a.count_ones() + b.count_ones()).into(), 0xff, &a.limbs[..2]);
            Some(Wide::new(size, count))
        }
        OpCode::LzCount if a.size <= 8 => Some(Wide::new(size, graph.leading_zeros(a.low(), a.size))),
        OpCode::Bool(BoolOp::Negate) => Some(Wide::new(1, graph.not(a.low()))),
        OpCode::Bool(op) => integer(graph, IntOp::Bitwise(op), a, b, size),
        OpCode::Int(op) => integer(graph, op, a, b, size),
        OpCode::Float(op) => float(graph, op, a, b, size).map(|value| Wide::new(size, value)),
        _ => None,
    }
}

fn binary(graph: &mut Graph, op: Binary, a: Wide, b: Wide) -> Option<Wide> {
    if a.size > 8 {
        graph.wide_binary(op, a, b)
    } else {
        Some(Wide::new(a.size, graph.binary(op, a.size, a.low(), b.low())))
    }
}

fn integer(graph: &mut Graph, op: IntOp, a: Wide, b: Wide, size: u8) -> Option<Wide> {
    use IntSign::{Signed, Unsigned};
    let op = match op {
        IntOp::Add => Binary::Add,
        IntOp::Subtract => Binary::Sub,
        IntOp::Multiply => Binary::Mul,
        IntOp::Equal => Binary::Eq,
        IntOp::NotEqual => Binary::Ne,
        IntOp::LessThan(Signed) => Binary::Less,
        IntOp::LessThan(Unsigned) => Binary::Below,
        IntOp::LessThanOrEqual(Signed) => Binary::LessEq,
        IntOp::LessThanOrEqual(Unsigned) => Binary::BelowEq,
        IntOp::Borrow => Binary::Borrows,
        IntOp::ShiftLeft => Binary::Shl,
        IntOp::ShiftRight(Signed) => Binary::Sar,
        IntOp::ShiftRight(Unsigned) => Binary::Shr,
        IntOp::Bitwise(BoolOp::And) => Binary::And,
        IntOp::Bitwise(BoolOp::Or) => Binary::Or,
        IntOp::Bitwise(BoolOp::Xor) => Binary::Xor,
        IntOp::Bitwise(BoolOp::Negate) => {
            let ones = graph.limbwise(size, |graph, _| graph.constant(u64::MAX));
            return binary(graph, Binary::Xor, a, ones);
        }
        IntOp::Negate => return binary(graph, Binary::Sub, Wide::zero(size), a),
        IntOp::Extension(Unsigned) => return Some(a),
        IntOp::Extension(Signed) => return Some(graph.widen_signed(a, size)),
        IntOp::Carry(Unsigned) => {
            let sum = binary(graph, Binary::Add, a, b)?;
            return binary(graph, Binary::Below, sum, a);
        }
        IntOp::Carry(Signed) => {
            // A sum overflows exactly when taking an operand from it does.
            let sum = binary(graph, Binary::Add, a, b)?;
            return binary(graph, Binary::Borrows, sum, b);
        }
        // Where dividing by zero traps, the architecture's corrections check for it.
        IntOp::Divide(Unsigned) => return graph.double(double!(|a, b| a.checked_div(b).unwrap_or(0)), a, b),
        IntOp::Remainder(Unsigned) => {
            return graph.double(double!(|a, b| a.checked_rem(b).unwrap_or(a)), a, b);
        }
        IntOp::Divide(Signed) => {
            return graph.double_signed(
                double!(|a, b| (a as i128).checked_div(b as i128).unwrap_or(0) as u128),
                a,
                b,
            );
        }
        IntOp::Remainder(Signed) => {
            return graph.double_signed(
                double!(|a, b| (a as i128).checked_rem(b as i128).unwrap_or(0) as u128),
                a,
                b,
            );
        }
    };
    binary(graph, op, a, b)
}

/// Single and double precision, rounding to nearest. Singles are computed as doubles and rounded
/// again, which gives the same result for each of these operations.
fn float(graph: &mut Graph, op: FloatOp, a: Wide, b: Wide, size: u8) -> Option<Value> {
    macro_rules! arithmetic {
        (|$a:ident, $b:pat_param| $body:expr) => {
            |[a, b, from, to]| {
                let ($a, $b) = (number(a, from), number(b, from));
                bits($body, to)
            }
        };
    }
    let is_float = |size| matches!(size, 4 | 8);
    let sign = (mask(a.size.min(8)) >> 1) + 1;
    let (helper, supported): (Helper, bool) = match op {
        FloatOp::IntToFloat => {
            let (integer, to) = (graph.widen_signed(a, 16), graph.constant(size.into()));
            let convert: Helper = |[low, high, to, _]| {
                let integer = (i128::from(high as i64)) << 64 | i128::from(low);
                if to == 4 { (integer as f32).to_bits().into() } else { (integer as f64).to_bits() }
            };
            return is_float(size)
                .then(|| graph.help(convert, mask(size), &[integer.limbs[0], integer.limbs[1], to]));
        }
        _ if !is_float(a.size) => return None,
        FloatOp::Negate => return Some(graph.immediate(Binary::Xor, a.low(), sign)),
        FloatOp::AbsoluteValue => return Some(graph.masked(a.low(), !sign)),
        FloatOp::Equal => (|[a, b, from, _]| (number(a, from) == number(b, from)).into(), true),
        FloatOp::NotEqual => (|[a, b, from, _]| (number(a, from) != number(b, from)).into(), true),
        FloatOp::LessThan => (|[a, b, from, _]| (number(a, from) < number(b, from)).into(), true),
        FloatOp::LessThanOrEqual => (|[a, b, from, _]| (number(a, from) <= number(b, from)).into(), true),
        FloatOp::IsNaN => (|[a, _, from, _]| number(a, from).is_nan().into(), true),
        FloatOp::Truncate => (truncate, size <= 8),
        FloatOp::Add => (arithmetic!(|a, b| a + b), is_float(size)),
        FloatOp::Subtract => (arithmetic!(|a, b| a - b), is_float(size)),
        FloatOp::Multiply => (arithmetic!(|a, b| a * b), is_float(size)),
        FloatOp::Divide => (arithmetic!(|a, b| a / b), is_float(size)),
        FloatOp::SquareRoot => (arithmetic!(|a, _| a.sqrt()), is_float(size)),
        FloatOp::FloatToFloat => (arithmetic!(|a, _| a), is_float(size)),
        FloatOp::Ceiling => (arithmetic!(|a, _| a.ceil()), is_float(size)),
        FloatOp::Floor => (arithmetic!(|a, _| a.floor()), is_float(size)),
        FloatOp::Round => (arithmetic!(|a, _| a.round_ties_even()), is_float(size)),
    };
    let (from, to) = (graph.constant(a.size.into()), graph.constant(size.into()));
    supported.then(|| graph.help(helper, mask(size), &[a.low(), b.low(), from, to]))
}

/// What does not fit becomes the most negative integer, as on x86. The other architectures saturate,
/// in their corrections.
fn truncate([a, _, from, to]: [u64; 4]) -> u64 {
    let (whole, limit) = (number(a, from).trunc(), 1u64 << (8 * to - 1));
    if whole.abs() < limit as f64 { whole as i64 as u64 & mask(to as u8) } else { limit }
}

impl Graph {
    pub fn leading_zeros(&mut self, value: Value, size: u8) -> Value {
        let unused = self.constant(super::op::padding(size).into());
        self.help(|[value, unused, ..]| u64::from(value.leading_zeros()) - unused, 0x7f, &[value, unused])
    }

    pub fn trailing_zeros(&mut self, value: Value, size: u8) -> Value {
        let width = self.constant(8 * u64::from(size));
        self.help(|[value, width, ..]| u64::from(value.trailing_zeros()).min(width), 0x7f, &[value, width])
    }

    /// A value of `size` bytes with their order reversed.
    pub fn reverse_bytes(&mut self, value: Value, size: u8) -> Value {
        let swapped = self.help(|[value, ..]| value.swap_bytes(), u64::MAX, &[value]);
        self.immediate(Binary::Shr, swapped, super::op::padding(size).into())
    }
}
