//! The order in which combinations of parameter values take their turns.

use crate::shared_page::{MAX_PARAMETERS, Orders};

/// Visits every combination once a pass, in an order that mixes all parameters from the start.
pub struct Rotation {
    count: u64,
    /// Has no factor in common with `count`.
    stride: u64,
    current: u64,
    turns: u64,
}

impl Rotation {
    /// Starts with the plainest combination. `salt` varies the order.
    pub fn new(orders: &Orders, salt: u32) -> Self {
        let count: u64 =
            orders.value_counts[..orders.parameter_count as usize].iter().map(|n| u64::from(*n)).product();
        // Near the golden section, consecutive turns land far apart in every digit.
        let near = count * 55 / 100 + u64::from(salt) % (count / 8 + 1);
        let stride = (near..).find(|stride| greatest_common_divisor(*stride, count) == 1).unwrap_or(1);
        Self { count, stride, current: 0, turns: 0 }
    }

    /// How many whole passes have been made.
    pub fn pass(&self) -> u64 {
        self.turns / self.count
    }

    /// The next combination, as each parameter's position in its values.
    pub fn advance(&mut self, orders: &Orders) -> [u8; MAX_PARAMETERS] {
        let mut rest = self.current;
        self.current = (self.current + self.stride) % self.count;
        self.turns += 1;
        orders.value_counts.map(|values| {
            let values = u64::from(values.max(1));
            let position = rest % values;
            rest /= values;
            position as u8
        })
    }
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
