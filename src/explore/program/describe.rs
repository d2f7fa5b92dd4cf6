//! A program's failure as a finding, from the guest as the schedule left it.

use super::failure::{Failure, Use};
use super::{ProgramSimulation, Refusal};
use crate::diagnose::frame::{self, Frame};
use crate::diagnose::unwind::unwind;
use crate::diagnose::{self, HangBasis, Modules, Process, Signal, Snapshot, messages, misuse};
use crate::emulator::kernel::Fatal;
use crate::record::Finding;
use crate::support::text::counted;
use crate::world::Kind;

/// How much of the end of the output is searched for last words.
const RECENT: usize = 16 << 10;

/// `si_code` for an address that is not mapped or a division by zero, and for a signal that a thread sent.
const FROM_INSTRUCTION: i32 = 1;
const FROM_THREAD: i32 = -6;

impl ProgramSimulation {
    /// The finding, without its timeline.
    pub(super) fn describe(&self, failure: &Failure) -> Finding {
        self.describe_with(failure, &self.snapshot_of(failure), &Modules::default())
    }

    /// Why a failure is no finding.
    pub(super) fn excused(&self, failure: &Failure, refusal: &Refusal) -> String {
        let message = self.describe(failure).message;
        format!("it failed, but explore had refused it {refusal}: {}", message.trim_end_matches('.'))
    }

    pub(super) fn snapshot_of(&self, failure: &Failure) -> Snapshot {
        let signal = match *failure {
            Failure::Fatal { fatal: Fatal::BadAccess(address), .. } => {
                Some(Signal { number: libc::SIGSEGV, code: FROM_INSTRUCTION, address })
            }
            Failure::Fatal { thread, fatal: Fatal::Signal(number) } => {
                let is_fault = [libc::SIGILL, libc::SIGFPE].contains(&number.into());
                let code = if is_fault { FROM_INSTRUCTION } else { FROM_THREAD };
                Some(Signal { number: number.into(), code, address: self.pc(thread) })
            }
            _ => None,
        };
        self.snapshot(failure.thread(), signal)
    }

    pub(super) fn recent_output(&self) -> String {
        let output = self.output();
        String::from_utf8_lossy(&output[output.len().saturating_sub(RECENT)..]).into_owned()
    }

    pub(super) fn describe_with(&self, failure: &Failure, snapshot: &Snapshot, modules: &Modules) -> Finding {
        let process = Process { snapshot, modules };
        let frames = || {
            let registers = snapshot.threads.first().and_then(|thread| thread.registers);
            frame::name(process, &registers.map(|at| unwind(process, at)).unwrap_or_default())
        };
        let with_stack = |mut finding: Finding, frames: Vec<Frame>| {
            finding.signature = finding.signature.map(|signature| signature + &frame::trail(&frames));
            finding.stacks.push(frame::stack(format!("thread {} is here", snapshot.threads[0].id), &frames));
            frame::blame(&mut finding, frame::innermost_own(&frames));
            finding
        };
        match *failure {
            Failure::Fatal { fatal: Fatal::Exit(status), .. } => {
                diagnose::exit_from_handler(snapshot, modules, status.into())
                    .unwrap_or_else(|| messages::exit_status(status.into(), &self.recent_output()))
            }
            Failure::Fatal { .. } => diagnose::death(snapshot, modules, &self.recent_output()),
            Failure::Line(ref line) => messages::matching_line(line),
            Failure::Stuck { is_proved } => {
                let symptom =
                    match snapshot.threads.iter().all(|it| it.activity == diagnose::Activity::Asleep) {
                        true => HangBasis::Proved,
                        false if is_proved => HangBasis::Seen(
                            "The threads that still run are the same each time round their loops.",
                        ),
                        false => HangBasis::Seen("The other threads only sleep and wake."),
                    };
                diagnose::hang(std::slice::from_ref(snapshot), modules, symptom)
            }
            Failure::Misuse { misuse, primitive, object, .. } => {
                let name = format!(" ({})", process.object_name(primitive.name(), object));
                with_stack(misuse::finding(misuse, primitive, &name), frames())
            }
            Failure::UseAfterFree { pc, address, ref block, how, .. } => {
                let bytes = |count: u64| counted(count, "byte");
                let (block, offset) =
                    (format!("a block of {}", bytes(block.end - block.start)), address - block.start);
                let (deed, size) = match how {
                    Use::Read(size) => {
                        (format!("read {} at offset {offset} of {block}", bytes(size.into())), Some(size))
                    }
                    Use::Write(size) => {
                        (format!("wrote {} at offset {offset} of {block}", bytes(size.into())), Some(size))
                    }
                    Use::Free => (format!("freed {block}"), None),
                    Use::Call(function) => (format!("called {function} on offset {offset} of {block}"), None),
                };
                let (thread, kind) = (snapshot.threads[0].id, Kind::UseAfterFree);
                let mut finding = Finding {
                    signature: Some(kind.to_string()),
                    size: size.map(Into::into),
                    address: Some(format!("{address:#x}")),
                    ..Finding::new(
                        kind,
                        format!("Use after free: thread {thread} {deed} that had been freed."),
                    )
                };
                let frames = frames();
                let called = frames.iter().take_while(|it| it.is_in_libc()).last().and_then(Frame::function);
                let releases = |name: &String| ["unlock", "sem_post"].iter().any(|part| name.contains(part));
                if let Some(name) = called.filter(releases).filter(|_| size.is_some()) {
                    finding.points_at_library = true;
                    finding.hints.push(format!(
                        "The access is the library's own, at {}, in a call of {name} that began before the block was freed. If the \
                         thread that freed it had been let in by that call, POSIX allows it, and the library is at fault.",
                        self.machine.place(pc)
                    ));
                }
                with_stack(finding, frames)
            }
        }
    }
}
