//! Why a process died.

use super::frame::{self, Frame};
use super::module::{Modules, Process};
use super::python::PythonStacks;
use super::unwind::{Origin, RawFrame, unwind};
use super::{Snapshot, exception, fault, messages, misuse};
use crate::process::signal_name;
use crate::record::Finding;
use crate::world::Kind;

/// How many of the last lines of output can be about a death.
const LAST_WORDS: usize = 6;

/// Whether death by this signal is a failure in any process, and not just how another one ended it.
pub fn is_fault_signal(signal: i32) -> bool {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS].contains(&signal)
}

fn last_words(output: &str) -> &str {
    output.rmatch_indices('\n').nth(LAST_WORDS).map_or(output, |(start, _)| &output[start + 1..])
}

/// Diagnoses a snapshot whose first thread took a fatal signal. `output` is the end of what it printed.
pub fn death(snapshot: &Snapshot, modules: &Modules, output: &str) -> Finding {
    let process = Process { snapshot, modules };
    let number = snapshot.signal.map_or(libc::SIGABRT, |signal| signal.number);
    let Some((signal, (thread, raw_frames))) = snapshot.signal.zip(first_thread(process)) else {
        return death_unseen(number, output);
    };
    if let Some(finding) = handled_fault(process, thread, &raw_frames, &signal_name(number)) {
        return finding;
    }
    let frames = frame::name(process, &raw_frames);
    if let Some(finding) =
        (number == libc::SIGABRT).then(|| misuse::describe(process, thread, &frames)).flatten()
    {
        return finding;
    }
    let mut finding = match signal.is_fault() && !is_smashed(&frames) {
        true => fault::describe(process, signal, &raw_frames[0].registers, &frames),
        false => without_fault(number, &frames, || abort(process, &raw_frames, &frames, output)),
    };
    add_stacks(&mut finding, snapshot, thread, &frames);
    finding
}

/// musl ends a smashed stack with a fault and no message.
pub(super) fn is_smashed(frames: &[Frame]) -> bool {
    frames.iter().take(8).any(|frame| frame.function().as_deref() == Some("__stack_chk_fail"))
}

/// A death that no faulting instruction explains. `abort` says why it aborted, if it did.
pub(super) fn without_fault(signal: i32, frames: &[Frame], abort: impl FnOnce() -> Finding) -> Finding {
    let mut finding = match signal {
        _ if is_smashed(frames) => messages::stack_smash(),
        libc::SIGABRT => abort(),
        _ => killed(signal),
    };
    finding.signature = finding.signature.map(|signature| signature + &frame::trail(frames));
    frame::blame(&mut finding, frame::innermost_own(frames));
    finding
}

/// The fault behind an exit, if the snapshot's first thread made it from inside a crash handler.
pub fn exit_from_handler(snapshot: &Snapshot, modules: &Modules, status: i32) -> Option<Finding> {
    let process = Process { snapshot, modules };
    let (thread, raw_frames) = first_thread(process)?;
    handled_fault(process, thread, &raw_frames, &format!("exit status {status}"))
}

/// What can be said of a death from the signal and the output alone.
pub fn death_unseen(signal: i32, output: &str) -> Finding {
    let explained = || {
        (misuse::from_output(output))
            .or_else(|| messages::reported_fault(output).map(killed))
            .or_else(|| messages::abort_cause(last_words(output)))
    };
    (signal == libc::SIGABRT).then(explained).flatten().unwrap_or_else(|| killed(signal))
}

fn first_thread(process: Process) -> Option<(u32, Vec<RawFrame>)> {
    let thread = process.threads.first()?;
    Some((thread.id, unwind(process, thread.registers?)))
}

fn add_stacks(finding: &mut Finding, snapshot: &Snapshot, thread: u32, frames: &[Frame]) {
    finding.stacks.push(frame::stack(format!("thread {thread} of {}", snapshot.name), frames));
    let mut python = PythonStacks::default();
    python.read(snapshot, frames);
    finding.stacks.extend(python.take([thread].into_iter()));
    python.finish(finding);
}

/// The first fault, if the thread is still inside a handler for one. The handler chose the `ending`.
fn handled_fault(process: Process, thread: u32, raw_frames: &[RawFrame], ending: &str) -> Option<Finding> {
    let (depth, signal) = raw_frames.iter().enumerate().rev().find_map(|(depth, raw)| match raw.origin {
        Origin::Interrupted(fault) => Some((depth, fault?)),
        _ => None,
    })?;
    let (handler, frames) =
        (frame::name(process, &raw_frames[..depth]), frame::name(process, &raw_frames[depth..]));
    let mut finding = fault::describe(process, signal, &raw_frames[depth].registers, &frames);
    let owner = frame::innermost_own(&handler).and_then(Frame::module_name).unwrap_or("the program");
    finding.hints.push(format!("A signal handler in {owner} caught this and turned it into {ending}."));
    add_stacks(&mut finding, process.snapshot, thread, &frames);
    Some(finding)
}

fn abort(process: Process, raw_frames: &[RawFrame], frames: &[Frame], output: &str) -> Finding {
    // glibc keeps its own last words. Since 2.15 their size comes first.
    let kept =
        raw_frames.iter().take(4).find_map(|raw| process.word(process.variable(raw.place(), "__abort_msg")?));
    let kept = kept
        .and_then(|at| process.text(if process.u32_at(at)? % 4096 == 0 { at.wrapping_add(4) } else { at }));
    if let Some(text) = kept {
        return messages::abort_cause(&text).unwrap_or_else(|| messages::aborted_with(&text));
    }
    let is_terminating = frames.iter().any(|frame| frame.function().as_deref() == Some("std::terminate"));
    let thrown = || {
        exception::in_flight(process, raw_frames)
            .map(|(name, text)| messages::uncaught(&name, text.as_deref()))
    };
    (messages::abort_cause(last_words(output)))
        .or_else(|| is_terminating.then(thrown).flatten())
        .unwrap_or_else(|| killed(libc::SIGABRT))
}

fn killed(signal: i32) -> Finding {
    let name = signal_name(signal);
    let kind = match signal {
        libc::SIGABRT => Kind::Abort,
        libc::SIGILL => Kind::IllegalInstruction,
        _ if is_fault_signal(signal) => Kind::Crash,
        _ => Kind::ExitStatus,
    };
    let message =
        if kind == Kind::Abort { format!("Aborted ({name}).") } else { format!("Killed by {name}.") };
    let mut finding = Finding { signature: Some(format!("{kind} {name}")), ..Finding::new(kind, message) };
    if signal == libc::SIGKILL {
        finding.hints.push("lockrattle did not send it. The kernel does when memory runs out.".into());
    }
    finding
}
