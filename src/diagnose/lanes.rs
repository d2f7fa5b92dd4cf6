//! Recognises the mark of a late write: a pointer, or null, with one 16-bit lane changed.

use crate::process::Maps;

/// What `model:elision-sentinel` stores, as did the patch that proved the 2016 bug.
const SENTINEL: u16 = 0x1111;
/// A count that was raised or lowered moves a lane by no more than this.
const SMALL_STEP: u16 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damage {
    /// From the least significant.
    lane: u32,
    /// The value before the damage; for a lane in the middle of a pointer, one of the possible ones.
    original: u64,
    found: u16,
}

fn lane_of(value: u64, lane: u32) -> u16 {
    (value >> (16 * lane)) as u16
}

fn with_lane(value: u64, lane: u32, bits: u16) -> u64 {
    value & !(0xffff << (16 * lane)) | u64::from(bits) << (16 * lane)
}

/// How a value that points nowhere could have been a good one.
///
/// Nearly any wild value is one *middle* lane away from some mapping, so there the change must also
/// look deliberate. A small number is an offset from null, not a damaged null.
pub fn damage(value: u64, maps: &Maps) -> Option<Damage> {
    if maps.holding(value).is_some() {
        return None;
    }
    let damage = |lane, original| Damage { lane, original, found: lane_of(value, lane) };
    let from_null = (0..4)
        .find(|&lane| with_lane(value, lane, 0) == 0)
        .filter(|&lane| lane > 0 || value == u64::from(SENTINEL))
        .map(|lane| damage(lane, 0));
    let in_top_lane = || maps.holding(with_lane(value, 3, 0)).map(|_| damage(3, with_lane(value, 3, 0)));
    let in_middle_lane = |lane| {
        let found = lane_of(value, lane);
        maps.0.iter().find_map(|mapping| {
            let bits = lane_of(mapping.range.start, lane);
            let deliberate = found == SENTINEL || lane == 2 && found.abs_diff(bits) <= SMALL_STEP;
            let original = with_lane(value, lane, bits);
            (deliberate && mapping.range.contains(&original)).then(|| damage(lane, original))
        })
    };
    from_null.or_else(in_top_lane).or_else(|| in_middle_lane(2)).or_else(|| in_middle_lane(1))
}

impl Damage {
    /// Sentences about `holder`, such as a register, which has the damaged `value`.
    pub fn describe(&self, holder: &str, value: u64) -> Vec<String> {
        let original = match self.original {
            0 => "null".into(),
            original => format!("the good pointer {original:#018x}"),
        };
        let sentinel = if self.found == SENTINEL { ", which is the elision sentinel" } else { "" };
        let (low, found) = (16 * self.lane, self.found);
        vec![
            format!(
                "{holder} = {value:#018x} looks like {original} with one 16-bit lane (bits {low}-{}) changed \
                 to {found:#06x}{sentinel}.",
                low + 15
            ),
            "A late write into a destroyed mutex leaves such a mark. Test this library for one with \
             `lockrattle run mutex-destroy adapt-count`."
                .into(),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lane(value: u64) -> Option<(u32, u64)> {
        let maps = Maps::parse(b"7ffc12340000-7ffc12361000 rw-p 00000000 00:00 0 [stack]\n");
        damage(value, &maps).map(|damage| (damage.lane, damage.original))
    }

    #[test]
    fn one_changed_lane_is_recognised() {
        assert_eq!(lane(0x0001_0000_0000_0000), Some((3, 0)));
        assert_eq!(lane(0x1111_0000), Some((1, 0)));
        assert_eq!(lane(0x1111_7ffc_1234_5678), Some((3, 0x7ffc_1234_5678)));
        assert_eq!(lane(0x7ffb_1234_5678), Some((2, 0x7ffc_1234_5678)));
        assert_eq!(lane(0x7ffc_1111_5678), Some((1, 0x7ffc_1234_5678)));
    }

    #[test]
    fn other_bad_pointers_are_not() {
        for value in
            [0, 0x18, 0xdead_beef, 0x4141_4141_4141_4141, 0x7ffc_1236_1000, 0x7ffc_1234_5678, u64::MAX]
        {
            assert_eq!(lane(value), None, "{value:#x}");
        }
    }
}
