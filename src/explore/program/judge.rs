//! Whether what a program has done is a failure, and which.

use super::failure::{Failure, ProgramFault, Use};
use super::heap::OVERREAD;
use super::{Ending, Flow, ProgramSimulation, UserProgram};
use crate::diagnose::messages;
use crate::emulator::cpu::{Access, AccessKind};
use crate::emulator::hash::mix_all;
use crate::emulator::kernel::{Fatal, SIGABRT, ThreadId};
use crate::explore::simulation::{ScheduleEnd, end};

impl ProgramSimulation {
    #[cold]
    pub(super) fn judge_use(&mut self, thread: ThreadId, access: Access, pc: u64) -> Flow {
        let (UserProgram { calls, image, .. }, machine) = (&self.subject, &self.machine);
        let Access { address, size, stored, kind, .. } = access;
        let Some(block) = calls.heap.freed_block(address).filter(|block| !block.is_empty()) else {
            return Ok(());
        };
        let is_kernels = machine.threads[thread].cpu.is_between_traces();
        let is_vector =
            || machine.code.disassemble(&machine.memory, pc).and_then(|it| it.access_size()) > Some(8);
        let may_be_overread = (size, stored, kind) == (8, None, AccessKind::Plain)
            && (address < block.start + OVERREAD || address + OVERREAD >= block.end)
            && (calls.hooks.is_in_library(pc) || (image.is_static && is_vector()));
        if is_kernels || may_be_overread || calls.return_address(thread).is_some() {
            return Ok(());
        }
        self.forbid_transaction()?;
        let how = if stored.is_some() { Use::Write(size) } else { Use::Read(size) };
        end(self.conclude(Failure::UseAfterFree { thread, pc, address, block, how }))
    }

    pub(super) fn matching_line(&self) -> Option<String> {
        let program = &self.subject.image.program;
        let output = if program.fail_on.is_empty() { return None } else { self.output() };
        let matches = |patterns: &[regex::bytes::Regex], line| patterns.iter().any(|it| it.is_match(line));
        let mut lines = output.split(|&byte| byte == b'\n');
        let line = lines.find(|line| matches(&program.fail_on, line) && !matches(&program.ignore, line))?;
        Some(String::from_utf8_lossy(line).into_owned())
    }

    #[cold]
    pub(super) fn conclude(&self, failure: Failure) -> Ending {
        let program = &self.subject;
        if let Some(harmless) = &program.harmless
            && let Some(refusal) = program.calls.refusals.iter().find(|it| !harmless.contains(it))
        {
            return ScheduleEnd::Error(self.excused(&failure, refusal));
        }
        let text = |text: &str| mix_all(0, messages::scrub(text).bytes().map(u64::from));
        let signature = match &failure {
            Failure::Fatal { fatal: Fatal::Exit(status), .. } => (*status).into(),
            // Every abort is in the same code.
            Failure::Fatal { fatal: Fatal::Signal(SIGABRT), .. } => {
                text(self.machine.console().lines().last().unwrap_or(""))
            }
            Failure::Fatal { thread, .. } => self.pc(*thread),
            Failure::Line(line) => text(line),
            Failure::Stuck { .. } => 0,
            Failure::UseAfterFree { pc, .. } => !pc,
            Failure::Misuse { misuse, .. } => !(*misuse as u64),
        };
        if !program.image.program.ignore.is_empty() {
            let is_ignored = || program.image.program.ignores(&self.describe(&failure), || self.output());
            // A pattern may match the stacks, or the last words before an exit or a hang.
            let said = if signature < 256 { text(&self.machine.console()) } else { 0 };
            let key = mix_all(signature, [said, self.hash_stacks(&failure)]);
            if *program.ignored.borrow_mut().entry(key).or_insert_with(is_ignored) {
                return ScheduleEnd::Declined(());
            }
        }
        ScheduleEnd::Fault(ProgramFault { failure, signature })
    }

    /// Unwinding is slow, so this takes every address of code on them, stale or not.
    fn hash_stacks(&self, failure: &Failure) -> u64 {
        let machine = &self.machine;
        let is_code =
            |word: &u64| machine.memory.region(*word).is_some_and(|it| it.protection.is_executable());
        let is_shown = |thread: &ThreadId| {
            !machine.threads[*thread].has_exited() && failure.thread().is_none_or(|it| it == *thread)
        };
        (0..machine.threads.len()).filter(is_shown).fold(0, |sum: u64, thread| {
            let (stack, cpu) = (self.copy_stack(thread).bytes, &machine.threads[thread].cpu);
            let words = stack.as_chunks::<8>().0.iter().map(|word| u64::from_le_bytes(*word));
            let words = words.chain([machine.abi.return_address(cpu, &machine.memory)]);
            sum.wrapping_add(mix_all(self.pc(thread), words.filter(is_code)))
        })
    }
}
