//! Checks the sizes in an RPM file's two headers. The rpm crate trusts them, and would otherwise panic or
//! ask for gigabytes on a damaged file.

use std::fs::File;
use std::os::unix::fs::FileExt;

const LEAD: u64 = 96;

/// The size of a header's introduction, and of each entry of its index.
const ROW: u64 = 16;

/// Real headers have about a hundred entries, and a few megabytes at most.
const MAX_ENTRIES: u64 = 0xffff;
const MAX_DATA: u64 = 128 << 20;

pub(super) fn are_in_bounds(file: &File) -> bool {
    let signatures_end = end_of_header(file, LEAD);
    signatures_end.and_then(|end| end_of_header(file, end.next_multiple_of(8))).is_some()
}

/// `None` unless the header at `start` is inside the file, and each of its entries inside its data.
fn end_of_header(file: &File, start: u64) -> Option<u64> {
    let [entries, data] = last_two_numbers(file, start)?;
    let end = start + ROW * (1 + entries) + data;
    // Every item takes at least a byte.
    let fits =
        |entry| last_two_numbers(file, start + ROW * entry).is_some_and(|[at, items]| at + items <= data);
    let is_whole = entries <= MAX_ENTRIES && data <= MAX_DATA && end <= file.metadata().ok()?.len();
    (is_whole && (1..=entries).all(fits)).then_some(end)
}

fn last_two_numbers(file: &File, row: u64) -> Option<[u64; 2]> {
    let mut numbers = [[0; 4]; 2];
    file.read_exact_at(numbers.as_flattened_mut(), row + 8).ok()?;
    Some(numbers.map(|bytes| u32::from_be_bytes(bytes).into()))
}
