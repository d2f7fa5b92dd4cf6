//! The values that a trace computes, simplified as they are built.
//!
//! Every value is a zero-extended `u64`, and the graph knows which of its bits can be set. That is
//! what folds partial-register writes and packed condition fields back into single comparisons.

use rustc_hash::FxHashMap;

use super::op::{Binary, Helper, Slot, mask, padding};

/// A node's number. Operands are numbered before their users.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Constant(u64),
    /// What the slot held when the trace began.
    Input(Slot),
    /// An operation on operands of the given size.
    Binary(Binary, u8, Value, Value),
    /// The second if the first is not zero, else the third.
    Select(Value, Value, Value),
    /// The result of the helper with this number.
    Help(usize, [Value; 4]),
    /// The result of a memory access.
    Loaded,
}

pub struct Graph {
    nodes: Vec<(Node, u64)>,
    known: FxHashMap<Node, Value>,
    pub helpers: Vec<Helper>,
}

impl Graph {
    pub const FALSE: Value = Value(0);
    pub const TRUE: Value = Value(1);

    pub fn new() -> Self {
        let known = FxHashMap::with_capacity_and_hasher(128, Default::default());
        let mut graph = Self { nodes: Vec::with_capacity(128), known, helpers: Vec::new() };
        graph.constant(0);
        graph.constant(1);
        graph
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn node(&self, value: Value) -> Node {
        self.nodes[value.0 as usize].0
    }

    /// The bits of a value that may be set.
    pub fn bits(&self, value: Value) -> u64 {
        self.nodes[value.0 as usize].1
    }

    pub fn as_constant(&self, value: Value) -> Option<u64> {
        match self.node(value) {
            Node::Constant(constant) => Some(constant),
            _ => None,
        }
    }

    /// The other operand and the constant, if the value applies `op` to one.
    pub fn with_constant(&self, op: Binary, value: Value) -> Option<(u8, Value, u64)> {
        match self.node(value) {
            Node::Binary(found, size, a, b) if found == op => Some((size, a, self.as_constant(b)?)),
            _ => None,
        }
    }

    fn intern(&mut self, node: Node, bits: u64) -> Value {
        if bits == 0 && !self.nodes.is_empty() {
            return Self::FALSE;
        }
        let next = Value(self.nodes.len() as u32);
        let value = *self.known.entry(node).or_insert(next);
        if value == next {
            self.nodes.push((node, bits));
        }
        value
    }

    pub fn constant(&mut self, constant: u64) -> Value {
        self.intern(Node::Constant(constant), constant)
    }

    pub fn input(&mut self, slot: Slot, bits: u64) -> Value {
        self.intern(Node::Input(slot), bits)
    }

    pub fn loaded(&mut self, bits: u64) -> Value {
        self.nodes.push((Node::Loaded, bits));
        Value(self.nodes.len() as u32 - 1)
    }

    /// Applies a helper, whose result has no bits outside `bits`, to up to four arguments.
    pub fn help(&mut self, helper: Helper, bits: u64, arguments: &[Value]) -> Value {
        let arguments: [Value; 4] =
            std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(Self::FALSE));
        if let [Some(a), Some(b), Some(c), Some(d)] = arguments.map(|argument| self.as_constant(argument)) {
            return self.constant(helper([a, b, c, d]));
        }
        self.helpers.push(helper);
        self.intern(Node::Help(self.helpers.len() - 1, arguments), bits)
    }

    pub fn select(&mut self, condition: Value, yes: Value, no: Value) -> Value {
        match self.as_constant(condition) {
            Some(0) => no,
            Some(_) => yes,
            None if yes == no => yes,
            None => self.intern(Node::Select(condition, yes, no), self.bits(yes) | self.bits(no)),
        }
    }

    /// Whether the value is zero.
    pub fn not(&mut self, value: Value) -> Value {
        self.binary(Binary::Eq, 8, value, Self::FALSE)
    }

    /// Whether either of two booleans holds.
    pub fn either(&mut self, a: Value, b: Value) -> Value {
        if self.not(a) == b { Self::TRUE } else { self.or(a, b) }
    }

    pub fn and(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::And, 8, a, b)
    }

    pub fn or(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Or, 8, a, b)
    }

    /// A 64-bit operation with a constant on the right.
    pub fn immediate(&mut self, op: Binary, a: Value, constant: u64) -> Value {
        let b = self.constant(constant);
        self.binary(op, 8, a, b)
    }

    /// `size` bytes of a value, from byte `start`.
    pub fn extract(&mut self, value: Value, start: u8, size: u8) -> Value {
        let shifted = self.immediate(Binary::Shr, value, 8 * u64::from(start));
        self.masked(shifted, mask(size))
    }

    /// The value with `size` bytes from byte `start` replaced.
    pub fn insert(&mut self, value: Value, start: u8, size: u8, part: Value) -> Value {
        let kept = self.masked(value, !(mask(size) << (8 * start)));
        let shifted = self.immediate(Binary::Shl, part, 8 * u64::from(start));
        self.or(kept, shifted)
    }

    pub fn sign_extend(&mut self, value: Value, from: u8, to: u8) -> Value {
        if from >= to || self.bits(value) <= mask(from) >> 1 {
            return value;
        }
        let kept = self.constant(mask(to));
        self.binary(Binary::Extend, from, value, kept)
    }

    pub fn binary(&mut self, op: Binary, size: u8, a: Value, b: Value) -> Value {
        let simpler = match (self.as_constant(a), self.as_constant(b), op.swapped()) {
            (Some(a), Some(b), _) => Some(self.constant(op.apply(padding(size), a, b))),
            (Some(_), None, Some(swapped)) => Some(self.binary(swapped, size, b, a)),
            (_, Some(constant), _) => self.simplify_immediate(op, size, a, constant),
            _ => self.simplify(op, a, b),
        };
        simpler.unwrap_or_else(|| self.raw(op, size, a, b))
    }

    fn raw(&mut self, op: Binary, size: u8, a: Value, b: Value) -> Value {
        use Binary::*;
        let (left, right) = (self.bits(a), self.bits(b));
        let up_to = |bits: u64| u64::MAX.checked_shr(bits.leading_zeros()).unwrap_or(0);
        let bits = match (op, self.as_constant(b)) {
            (And, _) => left & right,
            (Or | Xor, _) => left | right,
            (Shl | Shr, Some(count)) => op.apply(padding(size), left, count),
            (Shr, None) => up_to(left),
            (Add, _) => up_to(left.saturating_add(right)) & mask(size),
            (Mul, _) => up_to(left.saturating_mul(right)) & mask(size),
            (Sub | Shl | Sar, _) => mask(size),
            (Extend, _) => right,
            _ => 1,
        };
        // Where the size makes no difference, leaving it out lets equal values be one node.
        let size = if matches!(op, And | Or | Xor | Shr) { 8 } else { size };
        self.intern(Node::Binary(op, size, a, b), bits)
    }

    fn simplify(&mut self, op: Binary, a: Value, b: Value) -> Option<Value> {
        use Binary::*;
        if a == b {
            return match op {
                And | Or => Some(a),
                Xor | Sub | Borrows => Some(Self::FALSE),
                _ if op.negated().is_some() => Some(self.constant(op.apply(0, 0, 0))),
                _ => None,
            };
        }
        if matches!(op, Eq | Ne | Xor) {
            // The sign of a difference and its overflow differ when the comparison is "less".
            let less = self.signed_less(a, b).or_else(|| self.signed_less(b, a))?;
            return Some(if op == Eq { self.not(less) } else { less });
        }
        if matches!(op, And | Or) {
            return self.merge_comparisons(op, a, b).or_else(|| self.merge_comparisons(op, b, a));
        }
        None
    }

    fn signed_less(&mut self, sign: Value, overflow: Value) -> Option<Value> {
        let (size, difference, 0) = self.with_constant(Binary::Less, sign)? else { return None };
        let Node::Binary(Binary::Borrows, _, a, b) = self.node(overflow) else { return None };
        (self.binary(Binary::Sub, size, a, b) == difference).then(|| self.binary(Binary::Less, size, a, b))
    }

    /// "Less or equal" and its relatives, from two comparisons of the same operands.
    fn merge_comparisons(&mut self, op: Binary, order: Value, equality: Value) -> Option<Value> {
        use Binary::*;
        let Node::Binary(first, size, a, b) = self.node(order) else { return None };
        let Node::Binary(second, _, c, d) = self.node(equality) else { return None };
        let merged = match (op, first, second) {
            (Or, Less, Eq) => LessEq,
            (Or, Below, Eq) => BelowEq,
            (And, GreaterEq, Ne) => Greater,
            (And, AboveEq, Ne) => Above,
            _ => return None,
        };
        ((a, b) == (c, d)).then(|| self.binary(merged, size, a, b))
    }

    fn simplify_immediate(&mut self, op: Binary, size: u8, a: Value, constant: u64) -> Option<Value> {
        use Binary::*;
        let bits = self.bits(a);
        match (op, constant) {
            (And, _) => Some(self.masked(a, constant)),
            (Add | Sub | Or | Xor | Shl | Shr | Sar, 0) | (Mul, 1) => Some(a),
            (Borrows | Below, 0) => Some(Self::FALSE),
            (AboveEq, 0) => Some(Self::TRUE),
            (Sub, _) => {
                let negated = self.constant(constant.wrapping_neg() & mask(size));
                Some(self.binary(Add, size, a, negated))
            }
            (Add, _) => {
                let (_, base, first) = self.with_constant(Add, a).filter(|found| found.0 == size)?;
                let sum = self.constant(first.wrapping_add(constant) & mask(size));
                Some(self.binary(Add, size, base, sum))
            }
            (Shr, _) => {
                let (width, inner, count) = self.with_constant(Shl, a)?;
                let lossless = count < 64 && self.bits(inner) <= mask(width) >> count;
                (lossless && count == constant).then_some(inner)
            }
            (Ne, 0) | (Eq, 1) if bits == 1 => Some(a),
            (Eq, 0) | (Ne | Xor, 1) if bits == 1 => Some(self.negate(a)),
            (Eq | Ne, 0) => match self.node(a) {
                Node::Binary(Sub | Xor, _, x, y) => Some(self.binary(op, size.max(self.size_of(a)), x, y)),
                _ => {
                    let (width, x, addend) = self.with_constant(Add, a)?;
                    let other = self.constant(addend.wrapping_neg() & mask(width));
                    Some(self.binary(op, width, x, other))
                }
            },
            _ => None,
        }
    }

    fn size_of(&self, value: Value) -> u8 {
        match self.node(value) {
            Node::Binary(_, size, ..) => size,
            _ => 8,
        }
    }

    fn negate(&mut self, boolean: Value) -> Value {
        if let Node::Binary(op, size, a, b) = self.node(boolean)
            && let Some(opposite) = op.negated()
        {
            return self.binary(opposite, size, a, b);
        }
        self.raw(Binary::Eq, 8, boolean, Self::FALSE)
    }

    /// `value & keep`, pushed inwards wherever that drops part of the expression.
    pub fn masked(&mut self, value: Value, keep: u64) -> Value {
        use Binary::*;
        let bits = self.bits(value);
        if bits & !keep == 0 {
            return value;
        }
        let keep = keep & bits;
        let is_decided = |graph: &Self, part| graph.bits(part) & keep == 0 || graph.bits(part) & !keep == 0;
        match self.node(value) {
            _ if keep == 0 => return Self::FALSE,
            Node::Constant(_) => return self.constant(keep),
            Node::Binary(Or, _, a, b) if is_decided(self, a) || is_decided(self, b) => {
                let (a, b) = (self.masked(a, keep), self.masked(b, keep));
                return self.or(a, b);
            }
            Node::Binary(op, size, a, b) => match (op, self.as_constant(b)) {
                (And, Some(_)) => return self.masked(a, keep),
                (Extend, _) if keep <= mask(size) => return self.masked(a, keep),
                (Shr, Some(count)) if matches!(self.node(a), Node::Binary(Or, ..)) => {
                    let part = self.masked(a, keep << count);
                    return self.immediate(Shr, part, count);
                }
                _ => {}
            },
            _ => {}
        }
        let keep = self.constant(keep);
        self.raw(And, 8, value, keep)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use Binary::*;

    const OPS: [Binary; 20] = [
        Add, Sub, Mul, And, Or, Xor, Shl, Shr, Sar, Borrows, Eq, Ne, Below, BelowEq, Above, AboveEq, Less,
        LessEq, Greater, GreaterEq,
    ];

    fn evaluate(graph: &Graph, inputs: &[u64]) -> Vec<u64> {
        let mut values = Vec::new();
        for &(node, _) in &graph.nodes {
            values.push(match node {
                Node::Constant(constant) => constant,
                Node::Input(slot) => inputs[usize::from(slot)],
                Node::Binary(op, size, a, b) => {
                    op.apply(padding(size), values[a.0 as usize], values[b.0 as usize])
                }
                _ => unreachable!(),
            });
        }
        values
    }

    fn number() -> impl Strategy<Value = u64> {
        prop_oneof![0..2u64, 0..70u64, Just(u64::MAX), Just(0xffff_ffff), Just(0x8000_0000), any::<u64>()]
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn simplifying_keeps_every_value(
            numbers in prop::array::uniform6(number()),
            steps in prop::collection::vec((0..OPS.len() + 1, 0..4u8, 0..12usize, 0..12usize), 1..30),
        ) {
            let mut graph = Graph::new();
            let mut built: Vec<(super::Value, u64)> = Vec::new();
            for (slot, &number) in numbers.iter().enumerate() {
                let value = if slot < 3 { graph.input(slot as Slot, u64::MAX) } else { graph.constant(number) };
                built.push((value, number));
            }
            for (op, size, a, b) in steps {
                let size = 1 << size;
                let mut pick = |choice: usize| {
                    let (value, number) = built[if choice < 6 { choice } else { built.len() + 5 - choice }];
                    (graph.masked(value, mask(size)), number & mask(size))
                };
                let ((a, x), (b, y)) = (pick(a), pick(b));
                built.push(match OPS.get(op) {
                    Some(&op) => (graph.binary(op, size, a, b), op.apply(padding(size), x, y)),
                    None => (graph.sign_extend(a, size, 8), Extend.apply(padding(size), x, u64::MAX)),
                });
            }
            let values = evaluate(&graph, &numbers);
            for (value, expected) in built {
                prop_assert_eq!(values[value.0 as usize], expected);
                prop_assert_eq!(expected & !graph.bits(value), 0);
            }
        }
    }
}
