//! Floating-point operations that p-code has no words for. A `size` is 4 or 8 bytes.

use super::graph::{Graph, Value};
use super::op::{Binary, mask};

#[derive(Clone, Copy)]
pub enum Rounding {
    Down,
    Up,
    TowardsZero,
    TiesAway,
    TiesToEven,
}

pub fn number(bits: u64, size: u64) -> f64 {
    if size == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

pub fn bits(number: f64, size: u64) -> u64 {
    if size == 4 { (number as f32).to_bits().into() } else { number.to_bits() }
}

impl Graph {
    pub fn float_negate(&mut self, size: u8, a: Value) -> Value {
        self.immediate(Binary::Xor, a, 1 << (8 * size - 1))
    }

    /// `a * b + c`, rounded once.
    pub fn float_fused(&mut self, size: u8, operands: [Value; 3]) -> Value {
        let single = |[a, b, c, _]: [u64; 4]| {
            let [a, b, c] = [a, b, c].map(|bits| f32::from_bits(bits as u32));
            a.mul_add(b, c).to_bits().into()
        };
        let double = |[a, b, c, _]: [u64; 4]| {
            f64::from_bits(a).mul_add(f64::from_bits(b), f64::from_bits(c)).to_bits()
        };
        self.help(if size == 4 { single } else { double }, mask(size), &operands)
    }

    pub fn float_less(&mut self, size: u8, a: Value, b: Value) -> Value {
        let size = self.constant(size.into());
        self.help(|[a, b, size, _]| (number(a, size) < number(b, size)).into(), 1, &[a, b, size])
    }

    /// Rounds to a whole number, which stays a float.
    pub fn float_round(&mut self, size: u8, rounding: Rounding, a: Value) -> Value {
        const WAYS: [fn(f64) -> f64; 5] =
            [f64::floor, f64::ceil, f64::trunc, f64::round, f64::round_ties_even];
        let arguments = [a, self.constant(size.into()), self.constant(rounding as u64)];
        self.help(|[a, size, way, _]| bits(WAYS[way as usize](number(a, size)), size), mask(size), &arguments)
    }

    /// Truncates to the nearest integer that `to` bytes can hold. A NaN gives zero.
    pub fn float_saturate(&mut self, size: u8, to: u8, signed: bool, a: Value) -> Value {
        let arguments =
            [a, self.constant(size.into()), self.constant(to.into()), self.constant(signed.into())];
        let convert = |[a, size, to, signed]: [u64; 4]| match (number(a, size), to, signed != 0) {
            (a, 4, true) => u64::from(a as i32 as u32),
            (a, 4, false) => u64::from(a as u32),
            (a, _, true) => a as i64 as u64,
            (a, _, false) => a as u64,
        };
        self.help(convert, mask(to), &arguments)
    }

    /// The nearest float to an integer of `from` bytes.
    pub fn float_from_integer(&mut self, size: u8, from: u8, signed: bool, a: Value) -> Value {
        let a = if signed { self.sign_extend(a, from, 8) } else { a };
        let arguments = [a, self.constant(size.into()), self.constant(signed.into())];
        let convert = |[a, size, signed, _]: [u64; 4]| {
            let a = if signed != 0 { i128::from(a as i64) } else { a.into() };
            if size == 4 { (a as f32).to_bits().into() } else { (a as f64).to_bits() }
        };
        self.help(convert, mask(size), &arguments)
    }
}
