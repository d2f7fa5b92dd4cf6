//! Turns what the `check` guard left in memory into a finding with both stacks.

use super::evidence::{self, Evidence, Misuse};
use super::frame::{self, Frame};
use super::module::Process;
use super::registers::Registers;
use super::unwind::unwind_copy;
use crate::record::Finding;
use crate::world::Kind;

/// `frames` are those of the thread that aborted. `None` unless the guard made it do so.
pub fn describe(process: Process, thread: u32, frames: &[Frame]) -> Option<Finding> {
    // The guard is known by its symbol, since users may give its file any name.
    let (depth, address) = (frames.iter().enumerate().take(12).rev())
        .find_map(|(depth, frame)| Some((depth, process.variable(frame.pc, evidence::SYMBOL)?)))?;
    let bytes: [u8; size_of::<Evidence>()] = process.bytes(address, size_of::<Evidence>()).try_into().ok()?;
    // SAFETY: `Evidence` is made of integers, so any bytes are one.
    let Evidence { misuse, mutex, earlier } = unsafe { bytes.as_ptr().cast::<Evidence>().read_unaligned() };
    let misuse = Misuse::from_number(misuse.checked_sub(1)?)?;

    let frames = &frames[depth + 1..];
    let mut finding = finding(misuse, Some(&process.object_name("mutex", mutex)));
    finding.signature = finding.signature.map(|signature| signature + &frame::trail(frames));
    frame::blame(&mut finding, frame::innermost_own(frames));
    finding.stacks.push(frame::stack(format!("thread {thread} is here"), frames));
    if earlier.pc != 0 {
        let mut registers = Registers::new(process.arch, earlier.pc, earlier.sp);
        registers.set(registers.layout().fp, Some(earlier.fp));
        let raw_frames = unwind_copy(process, registers, earlier.stack.get(..earlier.length as usize)?);
        let title = format!("thread {} had {} it here", earlier.thread, misuse.earlier_verb());
        finding.stacks.push(frame::stack(title, &frame::name(process, &raw_frames)));
    }
    Some(finding)
}

/// The same from the guard's printed report, where the process itself cannot be seen.
pub fn from_output(output: &str) -> Option<Finding> {
    let (_, report) = output.rsplit_once(evidence::PREFIX)?;
    Some(finding(*Misuse::ALL.iter().find(|misuse| report.starts_with(misuse.name()))?, None))
}

fn finding(misuse: Misuse, mutex: Option<&str>) -> Finding {
    let mutex = mutex.map(|mutex| format!(" ({mutex})")).unwrap_or_default();
    Finding {
        signature: Some(format!("{} {misuse}", Kind::Misuse)),
        hints: vec!["This is the program's own fault. It may go unnoticed until locks are elided.".into()],
        ..Finding::new(Kind::Misuse, format!("Mutex misuse, {misuse}: {}{mutex}.", misuse.explanation()))
    }
}
