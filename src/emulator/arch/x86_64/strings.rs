//! `pcmpistri` on bytes, in the two modes that `strcspn` and `strcmp` use. A build for x86-64-v2 or later
//! may have it in its loader, which then cannot read `LD_PRELOAD` without it.

use crate::emulator::cpu::lift::{Lifted, Lifter, Unsupported};
use crate::emulator::cpu::op::{Binary, Helper};
use crate::emulator::cpu::wide::Wide;

/// The bits of the outcome from which each flag comes. The index lies below them.
const FLAGS: [(&str, u64); 6] = [("CF", 8), ("ZF", 9), ("SF", 10), ("OF", 11), ("AF", 12), ("PF", 12)];

pub fn compare(lifter: &mut Lifter, first: Wide, second: Wide, control: u64) -> Lifted {
    let matches: Helper = match control & 0xd {
        0 => |limbs| match_by(limbs, |set, text, at| text.get(at).is_some_and(|byte| set.contains(byte))),
        8 => |limbs| match_by(limbs, |first, second, at| first.get(at) == second.get(at)),
        _ => return Err(Unsupported),
    };
    let limbs = [first.limbs[0], first.limbs[1], second.limbs[0], second.limbs[1]];
    let arguments = [lifter.graph.help(matches, 0xffff_ffff, &limbs), lifter.graph.constant(control)];
    let outcome = lifter.graph.help(conclude, 0xfff, &arguments);
    let index = lifter.graph.masked(outcome, 0xff);
    lifter.set("RCX", index)?;
    FLAGS.into_iter().try_for_each(|(flag, bit)| {
        let shifted = lifter.graph.immediate(Binary::Shr, outcome, bit);
        let value = lifter.graph.masked(shifted, 1);
        lifter.set(flag, value)
    })
}

/// A bit for each position that matches, and above those a byte for each string's length.
fn match_by([a, b, c, d]: [u64; 4], is_match: fn(&[u8], &[u8], usize) -> bool) -> u64 {
    let vectors = [[a, b], [c, d]].map(|limbs| limbs.map(u64::to_le_bytes));
    let [first, second] = vectors
        .each_ref()
        .map(|bytes| bytes.as_flattened().split(|byte| *byte == 0).next().unwrap_or_default());
    let bits: u64 = (0..16).map(|at| u64::from(is_match(first, second, at)) << at).sum();
    bits | (first.len() as u64) << 16 | (second.len() as u64) << 24
}

fn conclude([matches, control, ..]: [u64; 4]) -> u64 {
    let (first_length, second_length) = (matches >> 16 & 0xff, matches >> 24);
    let negated = [0, 0xffff, 0, (1u64 << second_length) - 1][control as usize >> 4 & 3];
    let bits = (matches ^ negated) as u16;
    let index = if control & 0x40 == 0 { bits.trailing_zeros() } else { bits.checked_ilog2().unwrap_or(16) };
    let flags = [bits != 0, second_length < 16, first_length < 16, bits & 1 != 0];
    flags
        .into_iter()
        .zip(FLAGS)
        .fold(index.into(), |outcome, (is_set, (_, bit))| outcome | u64::from(is_set) << bit)
}
