//! What a search that reduces is told: which states are the same, and which steps commute.
//!
//! A state is known by shared memory and each thread's *history*, a hash of all that it has seen. Once a
//! call has returned, its frames and registers are dead, and what it saw can be forgotten.

use super::{Control, Flow, Next, ScheduleEnd, Simulation, Subject, end};
use crate::emulator::cpu::TICKS;
use crate::emulator::hash::{absorb, mix};
use crate::emulator::kernel::{SyscallScope, ThreadId};
use crate::explore::schedule::{Footprint, Moment, State, Turn};

/// After this many turns in which a thread has only read, it may be in a loop.
const FIRST_LAP: u32 = 8;

/// Finds a loop that `SpinDetector` has missed, by Brent's method.
#[derive(Clone, Copy, Default)]
pub(super) struct Lap {
    /// How many turns in a row the running thread has only read.
    turns: u32,
    /// Where it was when that number was last a power of two, and a hash of its whole state there.
    start: Option<(u64, u64)>,
}

impl<S: Subject> Simulation<S> {
    /// Adds to what the running thread's step has touched.
    #[inline(always)]
    pub fn touch(&mut self, footprint: Footprint) {
        if self.is_reducing {
            self.threads[self.current].footprint |= footprint;
        }
    }

    /// Something has happened whose reach is not known. It conflicts with every step, and may leave more
    /// behind than `forget_call` knows of.
    pub(super) fn touch_unknown(&mut self) {
        self.touch(Footprint::EVERYTHING);
        self.may_forget = false;
    }

    /// Notes the system call that the thread is about to make.
    pub(super) fn touch_kernel(&mut self, thread: ThreadId) {
        match self.machine.system_call_scope(thread) {
            SyscallScope::Thread => self.touch(Footprint::READS_CLOCK),
            SyscallScope::Clock => self.touch(Footprint::SETS_CLOCK),
            SyscallScope::Futex(word) => {
                self.touch(Footprint::READS_CLOCK | Footprint::memory(word, 4, true))
            }
            SyscallScope::Unknown => self.touch_unknown(),
        }
    }

    /// What the running thread has touched since this was last asked.
    #[inline(always)]
    pub(super) fn take_footprint(&mut self) -> Footprint {
        if !self.is_reducing {
            return Footprint::EVERYTHING;
        }
        let footprint = std::mem::take(&mut self.threads[self.current].footprint);
        // Private accesses are in no footprint, so nothing is known when memory changes hands.
        let sharing = (self.machine.memory.loans_digest(), self.machine.memory.foreign_accesses);
        let is_known = std::mem::replace(&mut self.sharing, sharing) == sharing && S::HAS_FOOTPRINTS;
        if is_known { footprint } else { Footprint::EVERYTHING }
    }

    /// The thread's call has returned, so nothing below `stack` matters, nor any register. Its history becomes
    /// what the subject has added to it, and what its calls have left in its thread-local variables.
    #[inline(always)]
    pub fn forget_call(&mut self, thread: ThreadId, stack: u64) {
        if self.may_forget {
            let (variables, state) = (self.machine.memory.digest_above(stack), &mut self.threads[thread]);
            (self.may_forget, state.variables) = (variables.is_some(), variables.unwrap_or(0));
            self.forget_all_but(self.threads[thread].lasting_history, thread);
        }
    }

    /// `kept` takes the place of all that the subject has added to the history of a thread that is in no call.
    #[inline(always)]
    pub fn forget_all_but(&mut self, kept: u64, thread: ThreadId) {
        let state = &mut self.threads[thread];
        state.lasting_history = kept;
        if self.may_forget {
            state.history = mix(kept, state.variables);
        }
    }

    /// Whether the running thread is exactly as it was at an earlier turn, with nothing changed in between.
    pub(super) fn has_come_round(&mut self, turn: &Turn, steps: Footprint) -> bool {
        if !turn.is_preemption || !steps.only_reads() {
            self.lap = Lap::default();
            return false;
        }
        self.lap.turns += 1;
        let thread = turn.at.thread;
        let pc = self.machine.threads[thread].cpu.pc(&self.machine.code);
        let whole = || mix(self.fingerprint(thread), self.threads[thread].lasting_history);
        if self.lap.start.is_some_and(|(start, state)| start == pc && state == whole()) {
            return true;
        } else if self.lap.turns >= FIRST_LAP && self.lap.turns.is_power_of_two() {
            self.lap.start = Some((pc, whole()));
        }
        false
    }

    /// Ends the schedule if the scheduler has seen all that can follow. Before a choice, that saves a schedule
    /// for each option.
    #[inline]
    pub fn stop_if_known(&mut self, control: &mut Control<'_>) -> Flow<S> {
        if !self.is_reducing || self.transaction.is_some() || self.prefix.is_some() || self.is_running_alone()
        {
            return Ok(());
        }
        let (at, steps) =
            (Moment { thread: self.current, step: self.threads[self.current].steps }, self.take_footprint());
        let (ready, yielding, asleep) = self.sort_threads();
        let turn =
            Turn { at, ready, yielding, asleep, default: at.thread, is_preemption: false, watched: None };
        self.lap = Lap::default();
        let is_new = control.scheduler.is_new(&turn, &|| self.state(2 + u64::from(self.is_granted), steps));
        if is_new { Ok(()) } else { end(ScheduleEnd::Pruned) }
    }

    /// `occasion` is below 4, and tells the kinds of turn apart. `steps` is the footprint of those that led here.
    pub(super) fn state(&self, occasion: u64, steps: Footprint) -> State {
        let machine = &self.machine;
        let cpu = &machine.threads[self.current].cpu;
        let mut hash = mix(machine.memory.digest, 4 * self.current as u64 + occasion);
        hash = [machine.history, machine.now, cpu.get(TICKS), self.sharing.0].into_iter().fold(hash, absorb);
        hash = self.subject.hash(hash);
        if S::MAX_DELAY.is_some() {
            hash = absorb(hash, self.clock.held);
        }
        let mut awaited = Footprint::NOTHING;
        for (state, thread) in self.threads.iter().zip(&machine.threads) {
            let waits_on = thread.task.wait.map_or(0, |wait| {
                wait.futex_address().unwrap_or(1) ^ u64::from(wait.lock_owner().unwrap_or(0)) << 47
            });
            let phase = match state.next {
                Next::Idle => 0,
                Next::Resume(_) => 1,
                Next::Guest if state.spin.is_endless(&machine.memory) => 5,
                Next::Guest => 2 + u64::from(state.spin.is_parked()),
                _ => 4,
            };
            hash = absorb(absorb(hash, state.history), waits_on << 3 | phase);
            awaited |= match state.next {
                Next::Step(step) => S::awaited(self, step),
                _ => state.spin.awaited(),
            };
        }
        let views = if self.weak.is_on { self.weak.views.hash() | 1 } else { 0 };
        State { hash, views, steps, awaited, has_reservation: cpu.reservation.is_some() }
    }
}
