//! Judges what a system call did, and notes it for the trace.

use super::{EventKind, Evidence, Flow, ScheduleEnd, Simulation, end};
use crate::emulator::cpu::{Access, AccessKind};
use crate::emulator::kernel::{SyscallEffect, ThreadId};
use crate::world::{Function, Kind, Violation};

impl Simulation {
    /// `pc` is the address of the system call that the thread has just made.
    #[inline]
    pub(super) fn review_effects(&mut self, thread: ThreadId, pc: u64) -> Flow {
        for index in 0..self.machine.effects.len() {
            match self.machine.effects[index] {
                SyscallEffect::Touched { address, before, after } => {
                    let access =
                        Access { address, size: 4, kind: AccessKind::Atomic, stored: after.map(u64::from) };
                    self.inspect(thread, access, before.into(), pc)?;
                }
                SyscallEffect::Notified { address, woken } if self.trace.is_some() => {
                    self.note(thread, EventKind::Notified(self.spot(address), woken))
                }
                SyscallEffect::Notified { .. } => {}
                SyscallEffect::Woke(woken) => {
                    self.touched |= 1 << woken;
                    self.add_history(woken, self.machine.threads[woken].cpu.get(self.machine.abi.result));
                }
                SyscallEffect::Signalled(target) => self.review_signal(thread, target)?,
                SyscallEffect::Refused(syscall) => {
                    self.threads[thread].call.iter_mut().for_each(|call| call.refusal = Some(syscall));
                }
                SyscallEffect::Created(child) => self.note(child, EventKind::Started),
                SyscallEffect::Unmapped { length } => self.note(thread, EventKind::Unmapped(length)),
            }
        }
        if let (Some(_), Some(wait)) = (&self.trace, self.machine.threads[thread].task.wait) {
            wait.futex_address().inspect(|&address| self.note(thread, EventKind::Slept(self.spot(address))));
            if self.machine.threads[thread].has_exited() {
                self.note(thread, EventKind::Exited);
            }
        }
        Ok(())
    }

    /// The thread that `pthread_kill` is asked to signal exists before the call begins.
    #[cold]
    fn review_signal(&mut self, thread: ThreadId, target: Option<ThreadId>) -> Flow {
        self.note(thread, EventKind::Signalled(target));
        match (self.threads[thread].call, target) {
            (Some(call), Some(target))
                if call.function == Function::ThreadKill && target >= call.threads_before.into() =>
            {
                end(ScheduleEnd::Fault(Evidence::Violation(Violation {
                    kind: Kind::WrongResult,
                    function: call.function,
                    complaint: "signalled a newer thread, which had been given the ID of the one that it was meant for",
                    expected: 0,
                    observed: 1,
                })))
            }
            _ => Ok(()),
        }
    }
}
