//! Hashes for the guards' tables.

// Each guard uses its own part of this.
#![allow(dead_code)]

/// Spreads addresses over `0..1 << bits`.
#[inline(always)]
pub fn slot_of(address: usize, bits: u32) -> usize {
    address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - bits)
}

/// One step of SplitMix64.
#[inline(always)]
pub fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}
