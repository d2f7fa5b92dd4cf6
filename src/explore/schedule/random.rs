//! Random schedules with long stalls.
//!
//! Switching at random alone keeps threads abreast. The deep bugs need one thread to stand still at
//! one instruction while the others do a great deal, so some preemptions also bar the thread for a while.
//! One profile *freezes* a thread instead: it is barred once, and for long enough that the others can finish.

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{Moment, Question, Scheduler, State, Turn};
use crate::emulator::kernel::{MAX_THREADS, ThreadId, members};

/// How one schedule behaves. Each number is the N of "one time in N", or zero for never.
#[derive(Clone, Copy)]
struct Profile {
    /// Of a thread's steps, how many are preempted.
    preempt: u32,
    /// Of the preemptions, how many stall the thread. With none, one thread is frozen.
    stall: u32,
    /// The longest stall, in decisions.
    longest_stall: u32,
    /// Of the decisions, how many end a wait by a time-out or spuriously.
    wake: u32,
    /// Of the transactions, how many abort.
    abort: u32,
}

const PROFILES: [Profile; 8] = [
    Profile { preempt: 3, stall: 8, longest_stall: 40, wake: 8, abort: 2 },
    Profile { preempt: 8, stall: 3, longest_stall: 30, wake: 16, abort: 2 },
    Profile { preempt: 15, stall: 2, longest_stall: 40, wake: 0, abort: 3 },
    Profile { preempt: 15, stall: 2, longest_stall: 40, wake: 0, abort: 1 },
    Profile { preempt: 15, stall: 2, longest_stall: 40, wake: 0, abort: 3 },
    Profile { preempt: 15, stall: 2, longest_stall: 40, wake: 0, abort: 1 },
    Profile { preempt: 15, stall: 2, longest_stall: 40, wake: 8, abort: 3 },
    Profile { preempt: 40, stall: 0, longest_stall: 0, wake: 32, abort: 8 },
];

/// The thread to freeze is one of the first few roles, and its step is below 2 to this power.
const FREEZABLE_ROLES: u32 = 3;
const FREEZE_STEP_BITS: u32 = 9;
/// In decisions. It has to end, since another thread may be busy-waiting for the frozen one.
const FREEZE_LENGTH: u32 = 1000;

pub struct Random {
    generator: Xoshiro256PlusPlus,
    profile: Profile,
    decisions: u32,
    stalled: u64,
    /// The decision at which each stalled thread may run again.
    stalled_until: [u32; MAX_THREADS],
    /// Where a thread is yet to be frozen.
    freeze: Option<Moment>,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        let mut generator = Xoshiro256PlusPlus::seed_from_u64(seed);
        let profile = PROFILES[generator.next_u32() as usize % PROFILES.len()];
        let mut random = Self {
            generator,
            profile,
            decisions: 0,
            stalled: 0,
            stalled_until: [0; MAX_THREADS],
            freeze: None,
        };
        if profile.stall == 0 {
            // Each order of magnitude is as likely as any other, since roles differ that much in length.
            let steps = 2 << random.below(FREEZE_STEP_BITS);
            let thread = 1 + random.below(FREEZABLE_ROLES) as ThreadId;
            random.freeze = Some(Moment { thread, step: random.below(steps) });
        }
        random
    }

    fn below(&mut self, limit: u32) -> u32 {
        ((u64::from(self.generator.next_u32()) * u64::from(limit)) >> 32) as u32
    }

    fn one_in(&mut self, times: u32) -> bool {
        times != 0 && self.below(times) == 0
    }

    fn any_of(&mut self, set: u64) -> Option<ThreadId> {
        members(set).nth(self.below(set.count_ones()) as usize)
    }
}

impl Scheduler for Random {
    fn turn(&mut self, turn: &Turn, _: &dyn Fn() -> State) -> Option<ThreadId> {
        self.decisions += 1;
        for thread in members(self.stalled) {
            self.stalled &= !(u64::from(self.stalled_until[thread] <= self.decisions) << thread);
        }
        let last = 1 << turn.at.thread;
        if turn.is_preemption && self.one_in(self.profile.stall) {
            self.stalled |= last;
            self.stalled_until[turn.at.thread] = self.decisions + 1 + self.below(self.profile.longest_stall);
        }
        if self.freeze.take_if(|at| at.thread == turn.at.thread && at.step <= turn.at.step).is_some() {
            self.stalled |= last;
            self.stalled_until[turn.at.thread] = self.decisions + FREEZE_LENGTH;
        }
        let waiting = turn.yielding | turn.asleep;
        let unstalled = turn.ready & !self.stalled;
        // A yielding thread often goes on at once, as it does when it has a CPU to itself.
        let candidates = if waiting != 0 && self.one_in(self.profile.wake) {
            waiting
        } else if turn.yielding != 0 && self.one_in(4) {
            turn.yielding
        } else {
            [unstalled & !last, unstalled, turn.ready].into_iter().find(|&set| set != 0).unwrap_or(0)
        };
        let thread = self.any_of(candidates).unwrap_or(turn.default);
        self.stalled &= !(1 << thread);
        Some(thread)
    }

    fn answer(&mut self, question: Question) -> u32 {
        match question.disturbs {
            true if self.one_in(self.profile.abort) => 1 + self.below(question.options - 1),
            true => 0,
            false => self.below(question.options),
        }
    }

    /// Only integers go into this, so that every host draws the same schedule.
    fn horizon(&mut self, now: Moment) -> u32 {
        let horizon = now.step + self.below(2 * self.profile.preempt);
        self.freeze
            .filter(|at| at.thread == now.thread)
            .map_or(horizon, |at| horizon.min(at.step.max(now.step)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The most decisions in a row that thread 1 goes without a turn, while thread 2 is always ready.
    fn longest_wait(seed: u64) -> u32 {
        let (mut random, mut steps) = (Random::new(seed), [0; 3]);
        let (mut thread, mut wait, mut longest) = (1, 0, 0);
        for _ in 0..4 * FREEZE_LENGTH {
            let at = Moment { thread, step: steps[thread] };
            steps[thread] += 1;
            let turn =
                Turn { at, ready: 0b110, yielding: 0, asleep: 0, default: thread, is_preemption: true };
            thread = random.turn(&turn, &State::default).unwrap();
            wait = if thread == 1 { 0 } else { wait + 1 };
            longest = longest.max(wait);
        }
        longest
    }

    #[test]
    fn a_frozen_thread_waits_long_but_not_for_ever() {
        assert_eq!((0..200).map(longest_wait).max(), Some(FREEZE_LENGTH));
    }
}
