//! Values of any width, as 64-bit limbs.

use super::graph::{Graph, Value};
use super::op::{Binary, Helper, mask};

/// The widest varnode that is supported, in bytes.
pub const MAX_SIZE: u8 = 64;

/// A value of `size` bytes, least significant limb first. Whatever lies beyond its size is zero.
#[derive(Clone, Copy, Debug)]
pub struct Wide {
    pub size: u8,
    pub limbs: [Value; 8],
}

impl Wide {
    /// A value that has no bits beyond `size` bytes, zero-extended.
    pub fn new(size: u8, low: Value) -> Self {
        let mut limbs = [Graph::FALSE; 8];
        limbs[0] = low;
        Self { size, limbs }
    }

    pub fn zero(size: u8) -> Self {
        Self::new(size, Graph::FALSE)
    }

    /// The least significant eight bytes.
    pub fn low(self) -> Value {
        self.limbs[0]
    }

    /// The start and size of each limb that is in use.
    pub fn spans(size: u8) -> impl Iterator<Item = (u8, u8)> {
        (0..size).step_by(8).map(move |start| (start, (size - start).min(8)))
    }

    fn limb(self, index: i64) -> Value {
        usize::try_from(index).ok().and_then(|index| self.limbs.get(index)).copied().unwrap_or(Graph::FALSE)
    }
}

impl Graph {
    /// Builds a value limb by limb, dropping whatever lies beyond `size`.
    pub fn limbwise(&mut self, size: u8, mut limb: impl FnMut(&mut Self, usize) -> Value) -> Wide {
        let mut result = Wide::zero(size);
        for (index, (_, bytes)) in Wide::spans(size).enumerate() {
            let value = limb(self, index);
            result.limbs[index] = self.masked(value, mask(bytes));
        }
        result
    }

    /// `size` bytes from bit `start`, which is negative to shift left.
    pub fn window(&mut self, value: Wide, start: i64, size: u8) -> Wide {
        let (first, shift) = (start.div_euclid(64), start.rem_euclid(64) as u64);
        self.limbwise(size, |graph, index| {
            let index = first + index as i64;
            if shift == 0 {
                return value.limb(index);
            }
            let low = graph.immediate(Binary::Shr, value.limb(index), shift);
            let high = graph.immediate(Binary::Shl, value.limb(index + 1), 64 - shift);
            graph.or(low, high)
        })
    }

    /// Up to eight bytes from byte `start`.
    pub fn part(&mut self, value: Wide, start: u8, size: u8) -> Value {
        self.window(value, 8 * i64::from(start), size).low()
    }

    /// Puts up to eight bytes at byte `start`, where the value is still zero.
    pub fn deposit(&mut self, value: &mut Wide, start: u8, part: Value) {
        let (index, shift) = (usize::from(start / 8), 8 * u64::from(start % 8));
        let low = self.immediate(Binary::Shl, part, shift);
        value.limbs[index] = self.or(value.limbs[index], low);
        if shift != 0 && index + 1 < value.limbs.len() {
            let high = self.immediate(Binary::Shr, part, 64 - shift);
            value.limbs[index + 1] = self.or(value.limbs[index + 1], high);
        }
    }

    /// Builds a vector of `size` bytes from lanes of `lane` bytes, given by their numbers.
    pub fn lanes(&mut self, size: u8, lane: u8, mut make: impl FnMut(&mut Self, u8) -> Value) -> Wide {
        let mut result = Wide::zero(size);
        for index in 0..size / lane {
            let value = make(self, index);
            let value = self.masked(value, mask(lane));
            self.deposit(&mut result, index * lane, value);
        }
        result
    }

    /// Combines the corresponding lanes of two vectors.
    pub fn zip(
        &mut self,
        lane: u8,
        a: Wide,
        b: Wide,
        combine: impl Fn(&mut Self, Value, Value) -> Value,
    ) -> Wide {
        self.lanes(a.size, lane, |graph, index| {
            let (a, b) = (graph.part(a, index * lane, lane), graph.part(b, index * lane, lane));
            combine(graph, a, b)
        })
    }

    /// All ones in each lane where the comparison holds.
    pub fn compare_lanes(&mut self, op: Binary, lane: u8, a: Wide, b: Wide) -> Wide {
        self.zip(lane, a, b, |graph, a, b| {
            let holds = graph.binary(op, lane, a, b);
            graph.immediate(Binary::Mul, holds, mask(lane))
        })
    }

    /// The bits of `yes` where `choice` has ones, and those of `no` elsewhere.
    pub fn blend(&mut self, choice: Wide, yes: Wide, no: Wide) -> Option<Wide> {
        let differing = self.wide_binary(Binary::Xor, yes, no)?;
        let flipped = self.wide_binary(Binary::And, differing, choice)?;
        self.wide_binary(Binary::Xor, no, flipped)
    }

    /// The byte of a 16-byte vector that the low four bits of `index` give the number of.
    pub fn byte_at(&mut self, vector: Wide, index: Value) -> Value {
        let pick = |[low, high, index, _]: [u64; 4]| {
            (if index & 8 == 0 { low } else { high }) >> (8 * (index & 7)) & 0xff
        };
        self.help(pick, 0xff, &[vector.limbs[0], vector.limbs[1], index])
    }

    /// The first operand if the comparison holds, else the second.
    pub fn prefer(&mut self, op: Binary, size: u8, a: Value, b: Value) -> Value {
        let holds = self.binary(op, size, a, b);
        self.select(holds, a, b)
    }

    pub fn widen_signed(&mut self, value: Wide, size: u8) -> Wide {
        let top = usize::from((value.size - 1) / 8);
        let extended = self.sign_extend(value.limbs[top], value.size - 8 * top as u8, size.min(8));
        self.limbwise(size, |graph, index| match index.cmp(&top) {
            std::cmp::Ordering::Less => value.limbs[index],
            std::cmp::Ordering::Equal => extended,
            std::cmp::Ordering::Greater => graph.immediate(Binary::Sar, extended, 63),
        })
    }

    /// An operation on operands of more than eight bytes.
    pub fn wide_binary(&mut self, op: Binary, a: Wide, b: Wide) -> Option<Wide> {
        use Binary::*;
        let count = self.as_constant(b.low()).map(|count| count.min(1024) as i64);
        Some(match (op, count) {
            (And | Or | Xor, _) => {
                self.limbwise(a.size, |graph, i| graph.binary(op, 8, a.limbs[i], b.limbs[i]))
            }
            (Shl, Some(count)) => self.window(a, -count, a.size),
            (Shr, Some(count)) => self.window(a, count, a.size),
            (Eq | Ne, _) => {
                let differences = self.wide_binary(Xor, a, b)?.limbs;
                let any = differences.into_iter().fold(Self::FALSE, |any, limb| self.or(any, limb));
                Wide::new(1, self.binary(op, 8, any, Self::FALSE))
            }
            (Add, _) => self.double(double!(|a, b| a.wrapping_add(b)), a, b)?,
            (Sub, _) => self.double(double!(|a, b| a.wrapping_sub(b)), a, b)?,
            (Mul, _) => self.double(double!(|a, b| a.wrapping_mul(b)), a, b)?,
            (Shl, None) => self.double(double!(|a, b| if b < 128 { a << b } else { 0 }), a, b)?,
            (Shr, None) => self.double(double!(|a, b| if b < 128 { a >> b } else { 0 }), a, b)?,
            (Sar, _) => self.double_signed(double!(|a, b| (a as i128 >> b.min(127)) as u128), a, b)?,
            (Below, _) => self.double(double!(|a, b| u128::from(a < b)), a, b)?,
            (BelowEq, _) => self.double(double!(|a, b| u128::from(a <= b)), a, b)?,
            (Less, _) => self.double_signed(double!(|a, b| u128::from((a as i128) < b as i128)), a, b)?,
            (LessEq, _) => self.double_signed(double!(|a, b| u128::from(a as i128 <= b as i128)), a, b)?,
            _ => return None,
        })
    }

    /// Applies a pair of helpers from `double!` to operands of up to 16 bytes.
    pub fn double(&mut self, halves: [Helper; 2], a: Wide, b: Wide) -> Option<Wide> {
        let arguments = [a.limbs[0], a.limbs[1], b.limbs[0], b.limbs[1]];
        (a.size <= 16)
            .then(|| self.limbwise(a.size, |graph, index| graph.help(halves[index], u64::MAX, &arguments)))
    }

    /// As `double`, with both operands sign-extended first.
    pub fn double_signed(&mut self, halves: [Helper; 2], a: Wide, b: Wide) -> Option<Wide> {
        let size = Some(a.size).filter(|&size| size <= 16)?;
        let (a, b) = (self.widen_signed(a, 16), self.widen_signed(b, 16));
        self.double(halves, Wide { size, ..a }, b)
    }
}

/// The helpers that compute the low and the high half of a function of two `u128`s.
macro_rules! double {
    (|$a:ident, $b:ident| $body:expr) => {{
        fn whole([a0, a1, b0, b1]: [u64; 4]) -> u128 {
            let ($a, $b) = (u128::from(a1) << 64 | u128::from(a0), u128::from(b1) << 64 | u128::from(b0));
            $body
        }
        [|limbs| whole(limbs) as u64, |limbs| (whole(limbs) >> 64) as u64]
    }};
}
pub(super) use double;
