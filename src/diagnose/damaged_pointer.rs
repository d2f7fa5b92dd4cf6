//! Recognises the mark of a late write: a pointer, or null, with 16 aligned bits changed.

use std::ops::Range;

use crate::process::Maps;
use crate::record::Finding;

/// What `model:elision-sentinel` stores, as did the patch that proved the 2016 bug.
const SENTINEL: u16 = 0x1111;
/// A count that was raised or lowered changes by no more than this.
const SMALL_STEP: u16 = 3;
/// Where Linux puts programs and their heaps, and libraries and stacks, for a log that has no memory map.
const USUAL: [Range<u64>; 5] = [
    0x5500_0000_0000..0x5700_0000_0000,
    0x7000_0000_0000..0x8000_0000_0000,
    0x3ff0_0000_0000..0x4000_0000_0000,
    0xaaaa_0000_0000..0xaaac_0000_0000,
    0xfff0_0000_0000..0x1_0000_0000_0000,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Damage {
    /// Which 16 bits, from the least significant.
    halfword: u32,
    /// The value before the damage; for a halfword in the middle of a pointer, one of the possible ones.
    original: u64,
    found: u16,
}

fn halfword_of(value: u64, halfword: u32) -> u16 {
    (value >> (16 * halfword)) as u16
}

fn with_halfword(value: u64, halfword: u32, bits: u16) -> u64 {
    value & !(0xffff << (16 * halfword)) | u64::from(bits) << (16 * halfword)
}

/// How a value that points nowhere could have been a good one.
///
/// Nearly any wild value is one *middle* halfword away from some mapping, so there the change must also
/// look deliberate. So must that of a null, which could otherwise be an offset from null.
fn damage(value: u64, maps: &Maps) -> Option<Damage> {
    if maps.holding(value).is_some() {
        return None;
    }
    let damage = |halfword, original| Damage { halfword, original, found: halfword_of(value, halfword) };
    let from_null = (0..4)
        .find(|&halfword| with_halfword(value, halfword, 0) == 0)
        .filter(|&halfword| {
            let found = halfword_of(value, halfword);
            found == SENTINEL || halfword >= 2 && (1..=SMALL_STEP).contains(&found)
        })
        .map(|halfword| damage(halfword, 0));
    let is_usual = |good: u64| {
        let change = halfword_of(value, 3);
        let deliberate = change == SENTINEL || (1..=SMALL_STEP).contains(&change);
        maps.0.is_empty() && deliberate && USUAL.iter().any(|range| range.contains(&good))
    };
    let in_top_halfword = || {
        let good = with_halfword(value, 3, 0);
        (maps.holding(good).is_some() || is_usual(good)).then(|| damage(3, good))
    };
    let in_middle_halfword = |halfword| {
        let found = halfword_of(value, halfword);
        maps.0.iter().find_map(|mapping| {
            let bits = halfword_of(mapping.range.start, halfword);
            let deliberate = found == SENTINEL || halfword == 2 && found.abs_diff(bits) <= SMALL_STEP;
            let original = with_halfword(value, halfword, bits);
            (deliberate && mapping.range.contains(&original)).then(|| damage(halfword, original))
        })
    };
    from_null.or_else(in_top_halfword).or_else(|| in_middle_halfword(2)).or_else(|| in_middle_halfword(1))
}

/// Tells of the first of these values that is damaged. Each comes with what holds it, such as a register.
pub fn report(finding: &mut Finding, values: &[(String, u64)], maps: &Maps) {
    let describe = |(holder, value): &(String, u64)| Some(damage(*value, maps)?.describe(holder, *value));
    if let Some(hints) = values.iter().find_map(describe) {
        finding.hints.extend(hints);
        finding.points_at_library = true;
    }
}

impl Damage {
    fn describe(&self, holder: &str, value: u64) -> Vec<String> {
        let original = match self.original {
            0 => "null".into(),
            original => format!("the good pointer {original:#018x}"),
        };
        let sentinel = if self.found == SENTINEL { ", which is the elision sentinel" } else { "" };
        let (low, found) = (16 * self.halfword, self.found);
        vec![
            format!(
                "{holder} = {value:#018x} looks like {original} with one 16-bit part (bits {low}-{}) changed \
                 to {found:#06x}{sentinel}.",
                low + 15
            ),
            "A write to a freed mutex leaves such a mark. `--guard check` shows whether the program made one, \
             and the workloads mutex-destroy and adapt-count whether the library does."
                .into(),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn halfword(value: u64) -> Option<(u32, u64)> {
        let maps = Maps::parse(b"7ffc12340000-7ffc12361000 rw-p 00000000 00:00 0 [stack]\n");
        damage(value, &maps).map(|damage| (damage.halfword, damage.original))
    }

    #[test]
    fn one_changed_halfword_is_recognised() {
        assert_eq!(halfword(0x0001_0000_0000_0000), Some((3, 0)));
        assert_eq!(halfword(0x1111_0000), Some((1, 0)));
        assert_eq!(halfword(0x1111_7ffc_1234_5678), Some((3, 0x7ffc_1234_5678)));
        assert_eq!(halfword(0x7ffb_1234_5678), Some((2, 0x7ffc_1234_5678)));
        assert_eq!(halfword(0x7ffc_1111_5678), Some((1, 0x7ffc_1234_5678)));
    }

    #[test]
    fn other_bad_pointers_are_not() {
        for value in [
            0,
            0x18,
            0x1_0000,
            0x40_0000,
            0xdead << 48,
            0xdead_beef,
            0x4141_4141_4141_4141,
            0x7ffc_1236_1000,
            0x7ffc_1234_5678,
            u64::MAX,
        ] {
            assert_eq!(halfword(value), None, "{value:#x}");
        }
    }
}
