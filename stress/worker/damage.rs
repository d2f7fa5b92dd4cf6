//! Canaries around an object and the sentinel over a destroyed one: painting them, and reading the damage.
//!
//! The caller makes sure that the memory is accessible.

use core::ops::Range;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;

use crate::shared_page::{Detector, EVIDENCE, Report};
use crate::slot::{MARGIN, Slot, Trap};
use crate::world::{Kind, Primitive, Storage};

/// Sizes and addresses are multiples of four, and nearly all of eight. Most of a plain round's own work is here,
/// so margins and the usual objects take no loop, and the rest takes wide steps with no call.
#[inline(always)]
fn for_each_unit(range: Range<usize>, mut wide: impl FnMut(usize), mut narrow: impl FnMut(usize)) {
    const WIDE: usize = size_of::<u128>();
    compiler_fence(SeqCst);
    if range.len() == MARGIN {
        (0..MARGIN / WIDE).for_each(|index| wide(range.start + index * WIDE));
    } else if (2 * WIDE..=3 * WIDE).contains(&range.len()) {
        [range.start, range.start + WIDE, range.end - WIDE].into_iter().for_each(&mut wide);
    } else if range.len() >= WIDE {
        let mut address = range.start;
        while address + WIDE < range.end {
            wide(address);
            address += WIDE;
        }
        wide(range.end - WIDE);
    } else {
        range.step_by(4).for_each(&mut narrow);
    }
    compiler_fence(SeqCst);
}

#[inline(always)]
fn write<T>(address: usize, value: T) {
    // SAFETY: the place is within a slot's memory. A faulty library may race with this; that is the test.
    unsafe { (address as *mut T).write_unaligned(value) }
}

#[inline(always)]
fn read<T>(address: usize) -> T {
    // SAFETY: as in `write`, and only numbers are read.
    unsafe { (address as *const T).read_unaligned() }
}

fn repeated(pattern: u16) -> u64 {
    u64::from(pattern) * 0x1_0001_0001_0001
}

#[inline(always)]
fn fill(range: Range<usize>, pattern: u16) {
    for_each_unit(range, |address| write(address, [pattern; 8]), |address| write(address, [pattern; 2]));
}

#[inline(always)]
fn holds(range: Range<usize>, pattern: u16) -> bool {
    let (pattern, mut wide, mut narrow) = (repeated(pattern), [0; 2], 0);
    let in_wide = |address| {
        let [low, high]: [u64; 2] = read(address);
        wide = [wide[0] | (low ^ pattern), wide[1] | (high ^ pattern)];
    };
    for_each_unit(range, in_wide, |address| narrow |= read::<u32>(address) ^ pattern as u32);
    wide[0] | wide[1] | u64::from(narrow) == 0
}

fn byte_at(address: usize) -> u8 {
    // SAFETY: as in `write`.
    unsafe { (address as *const u8).read_volatile() }
}

/// In front of the object, behind it, and at the far end of its block's padding.
#[inline(always)]
fn margins(slot: &Slot) -> [Range<usize>; 3] {
    let (object, padding) = (slot.object(), slot.memory.get().padding);
    let area = Slot::area_around(&object);
    let block_end = area.end + padding;
    [area.start..object.start, object.end..area.end, block_end - padding.min(MARGIN)..block_end]
}

#[inline(always)]
pub fn paint_margins(slot: &Slot) {
    let ([front, back, far], canary) = (margins(slot), slot.memory.get().canary);
    fill(front, canary);
    fill(back, canary);
    if !far.is_empty() {
        fill(far, canary);
    }
}

#[inline(always)]
fn has_whole_margins(slot: &Slot) -> bool {
    let ([front, back, far], canary) = (margins(slot), slot.memory.get().canary);
    holds(front, canary) && holds(back, canary) && (far.is_empty() || holds(far, canary))
}

/// The object too, so that it starts as garbage. A custom lock may rely on zeroes.
#[inline(always)]
pub fn paint_canaries(slot: &Slot) {
    let memory = slot.memory.get();
    paint_margins(slot);
    fill(slot.object(), if memory.primitive == Primitive::CustomLock { 0 } else { memory.canary });
}

#[inline(always)]
pub fn paint_sentinel(slot: &Slot) {
    fill(slot.object(), slot.memory.get().sentinel);
}

/// A number that changes when the object does.
pub fn fingerprint(slot: &Slot) -> u64 {
    slot.object()
        .fold(0, |hash: u64, address| (hash ^ u64::from(byte_at(address))).wrapping_mul(0x100_0000_01b3))
}

/// Looks for a write outside a live object, or anywhere in a bystander.
#[inline(always)]
pub fn in_canaries(slot: &Slot) -> Option<Report> {
    let is_bystander = slot.memory.get().primitive == Primitive::Plain;
    if !is_bystander && has_whole_margins(slot) { None } else { find_in_canaries(slot) }
}

#[inline(never)]
fn find_in_canaries(slot: &Slot) -> Option<Report> {
    let memory = slot.memory.get();
    let kind = if memory.storage == Storage::Stack { Kind::StackSmash } else { Kind::HeapCorruption };
    let inside = (memory.primitive == Primitive::Plain).then(|| slot.object());
    let damaged =
        margins(slot).into_iter().chain(inside).find(|range| !holds(range.clone(), memory.canary))?;
    from_pattern(slot, kind, damaged, memory.canary)
}

#[inline(always)]
pub fn is_as_retired(slot: &Slot) -> bool {
    holds(slot.object(), slot.memory.get().sentinel) && has_whole_margins(slot)
}

/// Looks for a write since the object was retired.
pub fn after_retirement(slot: &Slot) -> Option<Report> {
    let memory = slot.memory.get();
    let patterns = margins(slot).map(|margin| (margin, memory.canary));
    let mut patterns = [(slot.object(), memory.sentinel)].into_iter().chain(patterns);
    let (damaged, pattern) = patterns.find(|(range, pattern)| !holds(range.clone(), *pattern))?;
    // With no call under way on the object, something else has written to the block.
    let kind =
        if slot.calls().function.get().is_some() { Kind::WriteAfterDestroy } else { Kind::HeapCorruption };
    from_pattern(slot, kind, damaged, pattern)
}

/// The next write to a retired object after that of `report`, if the bytes between them could hold a store.
#[cold]
pub fn further_on(slot: &Slot, report: &Report) -> Option<Report> {
    const WIDEST_STORE: usize = 8;
    let (object, sentinel) = (slot.object(), slot.memory.get().sentinel);
    let start = object.start + usize::try_from(report.offset).ok()?;
    let is_intact = |address: &usize| byte_at(*address) == sentinel.to_le_bytes()[address % 2];
    let gap = (start..object.end.saturating_sub(WIDEST_STORE))
        .find(|&at| (at..at + WIDEST_STORE).all(|it| is_intact(&it)))?;
    from_pattern(slot, Kind::WriteAfterDestroy, gap..object.end, sentinel)
}

#[cold]
fn from_pattern(slot: &Slot, kind: Kind, range: Range<usize>, pattern: u16) -> Option<Report> {
    let expected = |address: usize| pattern.to_le_bytes()[address % 2];
    let mut changed = range.clone().filter(|address| byte_at(*address) != expected(*address));
    let first = changed.next()?;
    let last = changed.next_back().unwrap_or(first);
    let function = slot.calls().function.get().filter(|_| kind == Kind::WriteAfterDestroy);
    let report =
        Report { changed: (last + 1 - first) as u32, ..Report::new(kind, Detector::Pattern, function) };
    Some(with_bytes(report, slot, first..range.end, expected))
}

#[cold]
pub fn from_trap(slot: &Slot, trap: Trap) -> Report {
    let (memory, object, area) = (slot.memory.get(), slot.object(), slot.area());
    let kind = if trap.wrote { Kind::WriteAfterDestroy } else { Kind::ReadAfterDestroy };
    let report = Report {
        instruction_address: trap.instruction,
        fault_address: trap.address as u64,
        ..Report::new(kind, Detector::Trap, Some(trap.function))
    };
    let expected = |address: usize| {
        (if object.contains(&address) { memory.sentinel } else { memory.canary }).to_le_bytes()[address % 2]
    };
    let readable = memory.storage.is_mapped() && area.contains(&trap.address);
    let mut report =
        with_bytes(report, slot, trap.address..if readable { area.end } else { trap.address }, expected);
    let changed = |index: &usize| report.before[*index] != report.after[*index];
    report.changed = (0..8).rfind(changed).map_or(0, |last| last as u32 + 1);
    report
}

fn with_bytes(
    mut report: Report,
    slot: &Slot,
    range: Range<usize>,
    expected: impl Fn(usize) -> u8,
) -> Report {
    report.primitive = slot.memory.get().primitive as u32;
    report.offset = range.start as i64 - slot.address() as i64;
    report.shown = range.len().min(EVIDENCE) as u32;
    for (index, address) in range.take(EVIDENCE).enumerate() {
        (report.before[index], report.after[index]) = (expected(address), byte_at(address));
    }
    report
}
