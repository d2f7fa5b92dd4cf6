//! The hash that tells states of the guest apart.

/// Folds `value` into `state`. Every bit of both affects every bit of the result.
#[inline(always)]
pub fn mix(state: u64, value: u64) -> u64 {
    let fold = |a: u64, b: u64| {
        let product = u128::from(a) * u128::from(b);
        (product >> 64) as u64 ^ product as u64
    };
    let state = fold(state ^ 0x243f_6a88_85a3_08d3, 0x9e37_79b9_7f4a_7c15);
    fold(state ^ value, 0xd6e8_feb8_6659_fd93)
}

pub fn mix_all(state: u64, values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(state, mix)
}

/// A cheaper `mix` for a state that is already a hash, as one that started at zero soon is. The value must not
/// be the state itself, or both are lost.
#[inline(always)]
pub fn absorb(state: u64, value: u64) -> u64 {
    let product = u128::from(state ^ value ^ 0x243f_6a88_85a3_08d3) * 0xd6e8_feb8_6659_fd93;
    (product >> 64) as u64 ^ product as u64
}
