//! Canaries around an object and the sentinel over a destroyed one: painting them, and reading the damage.
//!
//! The caller makes sure that the memory is accessible.

use core::ops::Range;

use crate::shared_page::{Detector, EVIDENCE, Report};
use crate::slot::{MARGIN, Slot, Trap};
use crate::world::{Kind, Primitive, Storage};

/// Object sizes and addresses are multiples of four, so the patterns are handled in such units.
fn fill(range: Range<usize>, pattern: u16) {
    // SAFETY: the range is within a slot's memory. A faulty library may race with this; that is the test.
    unsafe { core::slice::from_raw_parts_mut(range.start as *mut u32, range.len() / 4) }
        .fill(u32::from(pattern) * 0x1_0001);
    core::sync::atomic::compiler_fence(core::sync::atomic::Ordering::SeqCst);
}

fn holds(range: Range<usize>, pattern: u16) -> bool {
    core::sync::atomic::compiler_fence(core::sync::atomic::Ordering::SeqCst);
    // SAFETY: as in `fill`.
    let units = unsafe { core::slice::from_raw_parts(range.start as *const u32, range.len() / 4) };
    units.iter().fold(0, |difference, unit| difference | (unit ^ (u32::from(pattern) * 0x1_0001))) == 0
}

fn byte_at(address: usize) -> u8 {
    // SAFETY: as in `fill`.
    unsafe { (address as *const u8).read_volatile() }
}

/// In front of the object, behind it, and at the far end of its block's padding.
fn margins(slot: &Slot) -> [Range<usize>; 3] {
    let (area, object, padding) = (slot.area(), slot.object(), slot.memory.get().padding);
    let block_end = area.end + padding;
    [area.start..object.start, object.end..area.end, block_end - padding.min(MARGIN)..block_end]
}

pub fn paint_margins(slot: &Slot) {
    margins(slot).into_iter().for_each(|margin| fill(margin, slot.memory.get().canary));
}

/// The object too, so that it starts as garbage. A custom lock may rely on zeroes.
pub fn paint_canaries(slot: &Slot) {
    let memory = slot.memory.get();
    paint_margins(slot);
    fill(slot.object(), if memory.primitive == Primitive::CustomLock { 0 } else { memory.canary });
}

pub fn paint_sentinel(slot: &Slot) {
    fill(slot.object(), slot.memory.get().sentinel);
}

/// A number that changes when the object does.
pub fn fingerprint(slot: &Slot) -> u64 {
    slot.object()
        .fold(0, |hash: u64, address| (hash ^ u64::from(byte_at(address))).wrapping_mul(0x100_0000_01b3))
}

/// Looks for a write outside a live object, or anywhere in a bystander.
pub fn in_canaries(slot: &Slot) -> Option<Report> {
    let memory = slot.memory.get();
    let kind = if memory.storage == Storage::Stack { Kind::StackSmash } else { Kind::HeapCorruption };
    let inside = (memory.primitive == Primitive::Plain).then(|| slot.object());
    let damaged =
        margins(slot).into_iter().chain(inside).find(|range| !holds(range.clone(), memory.canary))?;
    from_pattern(slot, kind, damaged, memory.canary)
}

/// Looks for a write since the object was retired.
pub fn after_retirement(slot: &Slot) -> Option<Report> {
    let memory = slot.memory.get();
    let patterns = margins(slot).map(|margin| (margin, memory.canary));
    let mut patterns = [(slot.object(), memory.sentinel)].into_iter().chain(patterns);
    let (damaged, pattern) = patterns.find(|(range, pattern)| !holds(range.clone(), *pattern))?;
    // With no call under way on the object, something else has written to the block.
    let kind =
        if slot.calls.function.get().is_some() { Kind::WriteAfterDestroy } else { Kind::HeapCorruption };
    from_pattern(slot, kind, damaged, pattern)
}

#[cold]
fn from_pattern(slot: &Slot, kind: Kind, range: Range<usize>, pattern: u16) -> Option<Report> {
    let expected = |address: usize| pattern.to_le_bytes()[address % 2];
    let mut changed = range.clone().filter(|address| byte_at(*address) != expected(*address));
    let first = changed.next()?;
    let last = changed.next_back().unwrap_or(first);
    let function = slot.calls.function.get().filter(|_| kind == Kind::WriteAfterDestroy);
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
