//! Follows up what a system call did: for the subject, the histories and the trace.

use super::{EventKind, Flow, Simulation, Subject};
use crate::emulator::cpu::{Access, AccessKind};
use crate::emulator::kernel::{SyscallEffect, ThreadId};

impl<S: Subject> Simulation<S> {
    /// `pc` is the address of the system call that the thread has just made.
    #[inline]
    pub(super) fn review_effects(&mut self, thread: ThreadId, pc: u64) -> Flow<S> {
        for index in 0..self.machine.effects.len() {
            let effect = self.machine.effects[index];
            match effect {
                SyscallEffect::Touched { address, before, after } => {
                    let access = Access {
                        kind: AccessKind::Atomic,
                        ..Access::plain(address, 4, after.map(u64::from))
                    };
                    S::judge_access(self, thread, access, before.into(), pc)?;
                }
                SyscallEffect::Notified { address, woken } if self.trace.is_some() => {
                    self.note_at(thread, pc, EventKind::Notified(self.subject.place(address), woken))
                }
                SyscallEffect::Notified { .. } => {}
                SyscallEffect::Woke(woken) => {
                    self.touched |= 1 << woken;
                    self.threads[woken]
                        .add_history(self.machine.threads[woken].cpu.get(self.machine.abi.result));
                }
                SyscallEffect::Signalled(target) => self.note(thread, EventKind::Signalled(target)),
                SyscallEffect::Refused(_) | SyscallEffect::Ended(_) | SyscallEffect::Fenced => {}
                SyscallEffect::Created(child) => {
                    if self.threads[child].steps > 0 {
                        self.threads[child].replace();
                    }
                    self.note(child, EventKind::Started);
                }
                SyscallEffect::Unmapped { length } => self.note(thread, EventKind::Unmapped(length)),
            }
            S::judge_effect(self, thread, effect)?;
        }
        if let (Some(_), Some(wait)) = (&self.trace, self.machine.threads[thread].task.wait) {
            wait.futex_address()
                .inspect(|&address| self.note_at(thread, pc, EventKind::Slept(self.subject.place(address))));
            if self.machine.threads[thread].has_exited() {
                self.note(thread, EventKind::Exited);
            }
        }
        Ok(())
    }
}
