//! Virtual time for a subject with a `MAX_DELAY`, whose time-outs must not fire just because it is emulated.
//!
//! Time jumps to the first deadline when no thread has anything to do. A schedule may also let a later one come
//! while some thread could run, but only for so long in all. Nothing here depends on a turn at which the running
//! thread simply goes on, since a replay has no such turns.

use super::thread::Polling;
use super::{Simulation, Subject};
use crate::emulator::hash::{mix, mix_all};
use crate::emulator::kernel::{ThreadId, ThreadSet, members};
use crate::explore::schedule::Turn;

/// The nanoseconds that pass with a switch, a yield, a time slice, and thousands of turns of a spin.
const SWITCH: u64 = 1000;
const YIELD: u64 = 10_000;
const SLICE: u64 = 100_000;
const SPIN: u64 = 250_000;

/// A pause is slow to emulate, so it counts as this many steps.
const PAUSE_STEPS: u32 = 64;
/// After this many pauses that look alike, it is worth comparing all of a thread's state.
const FIRST_PROOF: u32 = 4;

#[derive(Clone, Copy, Default)]
pub(super) struct Clock {
    /// For how long threads have been kept from running.
    pub held: u64,
    /// When the first thread that does more than poll can run, as of the last turn.
    earliest: Option<u64>,
    /// How many threads in a row have polled, undisturbed, while none did more.
    laps: u32,
}

impl<S: Subject> Simulation<S> {
    pub(super) fn deadline(&self, thread: ThreadId) -> Option<u64> {
        self.machine.threads[thread].task.wait?.deadline
    }

    /// A hash of all that a thread could poll for.
    fn surroundings(&self) -> u64 {
        mix(self.machine.memory.digest, self.machine.history)
    }

    /// The thread has begun a wait that has a deadline.
    pub(super) fn note_pause(&mut self, thread: ThreadId) {
        self.steps_left = self.steps_left.saturating_sub(PAUSE_STEPS);
        let (guest, surroundings) = (&self.machine.threads[thread], self.surroundings());
        let registers = guest.cpu.general(self.machine.abi.registers).iter().copied();
        let quick_hash = mix_all(surroundings, registers.chain([guest.task.readings.into()]));
        let mut polling = self.threads[thread].polling;
        polling.repeats += 1;
        if quick_hash != polling.quick_hash {
            polling = Polling { quick_hash, ..Polling::default() };
        } else if polling.proof.is_none() && polling.repeats >= FIRST_PROOF {
            if polling.repeats.is_power_of_two() {
                polling.fingerprint = self.fingerprint(thread);
            } else if (polling.repeats - 1).is_power_of_two()
                && polling.fingerprint == self.fingerprint(thread)
            {
                polling.proof = Some(surroundings);
            }
        }
        self.threads[thread].polling = polling;
    }

    /// Makes threads ready whose deadlines have passed, and takes out those whose deadlines are too far off.
    /// Returns those among which the default lies if none is ready.
    pub(super) fn apply_deadlines(
        &mut self,
        longest_hold: u64,
        can_go_on: bool,
        ready: &mut ThreadSet,
        yielding: &mut ThreadSet,
    ) -> ThreadSet {
        if *yielding == 0 {
            self.clock.earliest = Some(0);
            return 0;
        }
        let (now, proof) = (self.machine.now, Some(self.surroundings()));
        let due = |thread| self.deadline(thread).unwrap_or(now);
        let among = |set: ThreadSet, is_wanted: &dyn Fn(ThreadId) -> bool| {
            members(set)
                .filter(|&thread| is_wanted(thread))
                .fold(0, |set: ThreadSet, thread| set | 1 << thread)
        };
        let pollers = among(*yielding, &|thread| {
            self.deadline(thread).is_some() && self.threads[thread].polling.proof == proof
        });
        let overdue = among(*yielding & !pollers, &|thread| due(thread) < now);
        (*ready, *yielding) = (*ready | overdue, *yielding & !overdue);
        let others = *yielding & !pollers;
        let earliest = if *ready != 0 || can_go_on { Some(now) } else { members(others).map(due).min() };
        let first = match earliest {
            Some(earliest) => {
                let limit = earliest + longest_hold.saturating_sub(self.clock.held);
                *yielding = among(*yielding, &|thread| due(thread) <= limit);
                among(others, &|thread| due(thread) <= earliest)
            }
            // Each has had two more laps, and nothing has come of them.
            None if self.clock.laps > 2 * pollers.count_ones() => 0,
            None => pollers,
        };
        self.clock.earliest = earliest;
        first
    }

    /// `thread` has been chosen.
    pub(super) fn pass_time(&mut self, turn: &Turn, can_go_on: bool, thread: ThreadId) {
        if turn.is_preemption && thread == turn.at.thread {
            return;
        }
        let (now, deadline) = (self.machine.now, self.deadline(thread));
        match self.clock.earliest {
            None if thread == turn.default => self.clock.laps += 1,
            None => self.clock.laps = 0,
            Some(earliest) => {
                self.clock.held += deadline.unwrap_or(0).saturating_sub(earliest.max(now));
                self.clock.laps = 0;
            }
        }
        if turn.ready >> thread & 1 != 0 && deadline.is_none() && !self.threads[thread].spin.is_parked() {
            self.note_progress();
        }
        // While nothing waits for the time, it stands still, so that more states are the same.
        if (0..self.threads.len()).any(|other| self.deadline(other).is_some()) {
            self.machine.now += match deadline {
                _ if can_go_on && !turn.is_preemption => SLICE,
                _ if turn.ready != 0 => SWITCH,
                Some(_) => YIELD,
                None => SPIN,
            };
        }
    }
}
