//! The order of package versions.

use std::cmp::Ordering;

/// Compares `[EPOCH:]UPSTREAM[-REVISION]` by Debian's rules, which also order RPM and Alpine releases.
pub fn compare(a: &str, b: &str) -> Ordering {
    let mut pairs = parts(a).into_iter().zip(parts(b));
    pairs.find_map(|(a, b)| Some(natural(a, b)).filter(|order| order.is_ne())).unwrap_or(Ordering::Equal)
}

fn parts(version: &str) -> [&str; 3] {
    let (epoch, rest) = version.split_once(':').unwrap_or(("", version));
    let (upstream, revision) = rest.rsplit_once('-').unwrap_or((rest, ""));
    [epoch, upstream, revision]
}

/// Compares runs of digits as numbers, and the text between them with `~` before even the end.
pub fn natural(mut a: &str, mut b: &str) -> Ordering {
    while !a.is_empty() || !b.is_empty() {
        let order = next_run(&mut a).cmp(&next_run(&mut b));
        if order.is_ne() {
            return order;
        }
    }
    Ordering::Equal
}

/// Takes some text and the number after it off the front, as a key that sorts them.
fn next_run<'a>(rest: &mut &'a str) -> (Vec<i32>, usize, &'a str) {
    let (text, tail) = rest.split_at(rest.find(|c: char| c.is_ascii_digit()).unwrap_or(rest.len()));
    let (digits, tail) = tail.split_at(tail.find(|c: char| !c.is_ascii_digit()).unwrap_or(tail.len()));
    *rest = tail;
    let weight = |byte: u8| match byte {
        b'~' => -1,
        _ if byte.is_ascii_alphabetic() => i32::from(byte),
        _ => i32::from(byte) + 256,
    };
    let digits = digits.trim_start_matches('0');
    (text.bytes().map(weight).chain([0]).collect(), digits.len(), digits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orders_real_versions() {
        let ascending = [
            "2.9",
            "2.17-55.el7",
            "2.17-326.el7",
            "2.17-326.el7_9",
            "2.23~rc1-1",
            "2.23",
            "2.23-0ubuntu3",
            "2.23-0ubuntu11.3",
            "2.36-9~bpo1",
            "2.36-9",
            "2.36-9+deb12u4",
            "2.36-9+deb12u14",
            "2.36-10",
            "2.36.9000-1",
            "1:2.0-1",
        ];
        for (i, a) in ascending.iter().enumerate() {
            for (j, b) in ascending.iter().enumerate() {
                assert_eq!(compare(a, b), i.cmp(&j), "{a} against {b}");
            }
        }
    }

    #[test]
    fn any_texts_are_in_one_order() {
        let version = || crate::fuzz::text(&["1:2.36-9+deb12u4", "2.36~rc1-09", "2.36"]);
        crate::fuzz::check(2000, [version(), version(), version()], |mut versions| {
            versions.sort_by(|a, b| compare(a, b));
            let [low, _, high] = &versions;
            assert!(compare(low, high).is_le() && compare(high, low) == compare(low, high).reverse());
            compare(low, high).is_lt()
        });
    }
}
