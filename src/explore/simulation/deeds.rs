//! Judges what a system call did, and notes it for the trace.

use super::{Ending, Evidence, Flow, Happening, Simulation, end};
use crate::emulator::cpu::{Access, AccessKind};
use crate::emulator::kernel::{Deed, ThreadId};
use crate::world::{Function, Kind, Violation};

impl Simulation {
    /// `pc` is the address of the system call that the thread has just made.
    #[inline]
    pub(super) fn review_deeds(&mut self, thread: ThreadId, pc: u64) -> Flow {
        for index in 0..self.machine.deeds.len() {
            match self.machine.deeds[index] {
                Deed::Touched { address, before, after } => {
                    let access =
                        Access { address, size: 4, kind: AccessKind::Atomic, stored: after.map(u64::from) };
                    self.inspect(thread, access, before.into(), pc)?;
                }
                Deed::Notified { address, woken } if self.trace.is_some() => {
                    self.note(thread, Happening::Notified(self.spot(address), woken))
                }
                Deed::Notified { .. } => {}
                Deed::Woke(woken) => {
                    self.touched |= 1 << woken;
                    self.witness(woken, self.machine.threads[woken].cpu.get(self.machine.abi.result));
                }
                Deed::Signalled(target) => self.review_signal(thread, target)?,
                Deed::Refused(syscall) => {
                    self.strands[thread].call.iter_mut().for_each(|call| call.refusal = Some(syscall));
                }
                Deed::Created(child) => self.note(child, Happening::Started),
                Deed::Unmapped { length } => self.note(thread, Happening::Unmapped(length)),
            }
        }
        if let (Some(_), Some(wait)) = (&self.trace, self.machine.threads[thread].task.wait) {
            wait.futex_address().inspect(|&address| self.note(thread, Happening::Slept(self.spot(address))));
            if self.machine.threads[thread].has_exited() {
                self.note(thread, Happening::Exited);
            }
        }
        Ok(())
    }

    /// The thread that `pthread_kill` is asked to signal exists before the call begins.
    #[cold]
    fn review_signal(&mut self, thread: ThreadId, target: Option<ThreadId>) -> Flow {
        self.note(thread, Happening::Signalled(target));
        match (self.strands[thread].call, target) {
            (Some(call), Some(target))
                if call.function == Function::ThreadKill && target >= call.elders.into() =>
            {
                end(Ending::Fault(Evidence::Violation(Violation {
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
