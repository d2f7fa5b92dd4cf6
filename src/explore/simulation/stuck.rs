//! Looks into threads that cannot go on.

use super::{Control, Next, Readiness, SOLO_STEPS, Simulation, Subject};
use crate::emulator::kernel::ThreadId;
use crate::explore::schedule::Script;

/// Why a thread in guest code gets no further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    /// On the futex word at this address, if on any.
    Asleep(Option<u64>),
    /// In a loop at `pc`, which `is_watching` some shared memory or else none.
    Spinning { pc: u64, is_watching: bool },
}

impl<S: Subject> Simulation<S> {
    /// Means something only in `Subject::judge_stuck`, for a thread in guest code.
    pub fn halt(&self, thread: ThreadId) -> Halt {
        let guest = &self.machine.threads[thread];
        match guest.task.wait {
            Some(wait) => Halt::Asleep(wait.futex_address()),
            None => Halt::Spinning {
                pc: guest.cpu.pc(&self.machine.code),
                is_watching: self.threads[thread].spin.is_watching(),
            },
        }
    }

    /// Wakes a sleeper for no reason, runs it alone, and says whether it gets far enough. If so, its
    /// wake-up was lost. The schedule cannot go on afterwards.
    pub fn gets_on_if_woken(
        &mut self,
        thread: ThreadId,
        is_far_enough: impl Fn(&S::Thread) -> bool,
        control: &mut Control<'_>,
    ) -> bool {
        let wait = self.machine.threads[thread].task.wait;
        if !wait.is_some_and(|wait| wait.may_end_spuriously() && wait.deadline.is_none()) {
            return false;
        }
        let trace = self.trace.take();
        (self.current, self.prefix, self.steps_left) = (thread, Some(Script::default()), SOLO_STEPS);
        self.touched |= 1 << thread;
        self.machine.enter(thread);
        self.wake(thread);
        while !is_far_enough(&self.threads[thread].own) {
            let outcome = match self.threads[thread].next {
                Next::Guest
                    if self.readiness(thread) != Readiness::Ready
                        || self.threads[thread].spin.is_parked() =>
                {
                    break;
                }
                Next::Guest => self.run_guest(thread, control),
                _ => self.spend_step().and_then(|()| self.step(thread, control)),
            };
            if outcome.is_err() {
                break;
            }
        }
        (self.transaction, self.provisional, self.trace) = (None, None, trace);
        is_far_enough(&self.threads[thread].own)
    }
}
