//! Random schedules with long stalls.
//!
//! Switching at random alone keeps threads abreast. The deep bugs need one thread to stand still at
//! one instruction while the others do a great deal, so some preemptions also bar the thread for a while.
//! One profile *freezes* a thread instead: it is barred once, and for long enough that the others can finish.
//!
//! Some also try for a lost update. They freeze a thread between its load and its store of one address, and let it
//! store soon after another thread has come to that word.

use super::dice::Dice;
use super::{Moment, Question, Scheduler, State, Turn, Watch, Watched};
use crate::emulator::kernel::{MAX_THREADS, ThreadId, ThreadSet, members};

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

/// Of the turns, after how many the next update is interrupted. Most lie under a lock, where that is harmless,
/// and a thread that always stood still there would keep the others from all but their contended paths.
const INTERRUPT: [u32; 8] = [0, 0, 0, 2, 4, 4, 4, 12];
/// The store follows within 2 to this power steps of the other thread's access.
const RESUME_STEP_BITS: u32 = 6;

/// Of the accesses that could be weak, how many are. A weak one often takes a thread off the path to the fault.
pub(super) const WEAK: [u32; 4] = [2, 4, 12, 48];

/// A thread that is frozen between the load and the store of an update.
#[derive(Clone, Copy)]
struct Interrupted {
    thread: ThreadId,
    address: u64,
    /// How many more steps the running thread takes, once one has come to the word.
    resume_after: Option<u32>,
}

pub struct Random {
    dice: Dice,
    profile: Profile,
    decisions: u32,
    stalled: ThreadSet,
    /// The decision at which each stalled thread may run again.
    stalled_until: [u32; MAX_THREADS],
    /// Where a thread is yet to be frozen.
    freeze: Option<Moment>,
    interrupt: u32,
    weak: u32,
    awaits_update: bool,
    interrupted: Option<Interrupted>,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        let mut dice = Dice::new(seed);
        let draw = dice.any() as usize;
        let profile = PROFILES[draw % PROFILES.len()];
        let mut random = Self {
            dice,
            profile,
            decisions: 0,
            stalled: 0,
            stalled_until: [0; MAX_THREADS],
            freeze: None,
            interrupt: INTERRUPT[draw / PROFILES.len() % INTERRUPT.len()],
            weak: WEAK[(draw >> 16) % WEAK.len()],
            awaits_update: false,
            interrupted: None,
        };
        if profile.stall == 0 {
            // Roles differ in length by orders of magnitude.
            let thread = 1 + random.dice.below(FREEZABLE_ROLES) as ThreadId;
            random.freeze = Some(Moment { thread, step: random.dice.below_power(FREEZE_STEP_BITS) });
        }
        random
    }

    fn freeze(&mut self, thread: ThreadId) {
        self.stalled |= 1 << thread;
        self.stalled_until[thread] = self.decisions + FREEZE_LENGTH;
    }

    /// The thread to run, if the try for a lost update settles that.
    fn pursue_update(&mut self, turn: &Turn) -> Option<ThreadId> {
        match (turn.watched, self.interrupted) {
            (Some(Watched::Update { address }), _) => {
                self.interrupted = Some(Interrupted { thread: turn.at.thread, address, resume_after: None });
                None
            }
            (Some(Watched::Word), Some(it)) if self.dice.one_in(2) => {
                let resume_after = Some(self.dice.below_power(RESUME_STEP_BITS));
                self.interrupted = Some(Interrupted { resume_after, ..it });
                Some(turn.default)
            }
            (Some(_), _) => Some(turn.default),
            (None, Some(Interrupted { thread, resume_after: Some(_), .. })) => {
                self.interrupted = None;
                Some(thread).filter(|thread| turn.ready >> thread & 1 != 0)
            }
            (None, _) => None,
        }
    }

    fn pick(&mut self, turn: &Turn) -> ThreadId {
        self.decisions += 1;
        for thread in members(self.stalled) {
            self.stalled &= !(ThreadSet::from(self.stalled_until[thread] <= self.decisions) << thread);
        }
        let last = 1 << turn.at.thread;
        if turn.is_preemption && self.dice.one_in(self.profile.stall) {
            self.stalled |= last;
            self.stalled_until[turn.at.thread] =
                self.decisions + 1 + self.dice.below(self.profile.longest_stall);
        }
        let is_due =
            self.freeze.take_if(|at| at.thread == turn.at.thread && at.step <= turn.at.step).is_some();
        if is_due || turn.watched.is_some() {
            self.freeze(turn.at.thread);
        }
        let waiting = turn.yielding | turn.asleep;
        let unstalled = turn.ready & !self.stalled;
        // A yielding thread often goes on at once, as it does when it has a CPU to itself.
        let candidates = if waiting != 0 && self.dice.one_in(self.profile.wake) {
            waiting
        } else if turn.yielding != 0 && self.dice.one_in(4) {
            turn.yielding
        } else {
            [unstalled & !last, unstalled, turn.ready].into_iter().find(|&set| set != 0).unwrap_or(0)
        };
        self.dice.any_of(candidates).unwrap_or(turn.default)
    }
}

impl Scheduler for Random {
    fn turn(&mut self, turn: &Turn, _: &dyn Fn() -> State) -> Option<ThreadId> {
        let thread = self.pursue_update(turn).unwrap_or_else(|| self.pick(turn));
        self.stalled &= !(1 << thread);
        self.interrupted.take_if(|it| it.thread == thread);
        Some(thread)
    }

    fn answer(&mut self, question: Question) -> u32 {
        let rarity = match (question.at.is_weak(), question.disturbs) {
            (false, false) => return self.dice.below(question.options),
            (false, true) => self.profile.abort,
            (true, true) => self.weak,
            // Always to take these would hide all that follows, if the architecture forbids them.
            (true, false) => 2,
        };
        if self.dice.one_in(rarity) { 1 + self.dice.below(question.options - 1) } else { 0 }
    }

    fn horizon(&mut self, now: Moment) -> u32 {
        self.awaits_update = self.dice.one_in(self.interrupt);
        let resume_after = self.interrupted.and_then(|it| it.resume_after);
        let horizon = now.step + resume_after.unwrap_or_else(|| self.dice.below(2 * self.profile.preempt));
        self.freeze
            .filter(|at| at.thread == now.thread)
            .map_or(horizon, |at| horizon.min(at.step.max(now.step)))
    }

    fn watch(&self) -> Watch {
        match self.interrupted {
            Some(Interrupted { address, resume_after: None, .. }) => Watch::word_at(address),
            None if self.awaits_update => Watch::UPDATES,
            _ => Watch::NOTHING,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn both_ready(at: Moment, watched: Option<Watched>) -> Turn {
        Turn { at, ready: 0b110, yielding: 0, asleep: 0, default: at.thread, is_preemption: true, watched }
    }

    /// Whether thread 2's only access to a word, at its step 100, comes inside thread 1's update of it, and
    /// the store then follows before thread 2 is at step 200.
    fn loses_the_update(mut random: Random) -> bool {
        const WORD: u64 = 0x1000;
        let (mut thread, mut steps, mut horizon) = (1, [0; 3], 0);
        loop {
            let at = Moment { thread, step: steps[thread] };
            let is_access = [(1, 5), (2, 100)].contains(&(thread, at.step));
            let watched = random.watch().catches(WORD, thread == 1).filter(|_| is_access);
            if watched.is_some() || at.step >= horizon {
                thread = random.turn(&both_ready(at, watched), &State::default).unwrap();
                horizon = random.horizon(Moment { thread, step: steps[thread] + 1 });
            }
            match (thread, steps) {
                (1, [_, 5, other]) => return other > 100,
                (2, [_, own, 100]) if own != 5 => return false,
                (2, [.., 200]) => return false,
                _ => steps[thread] += 1,
            }
        }
    }

    #[test]
    fn interrupting_updates_loses_many_more_of_them() {
        let count = |interrupt| {
            (0..4000).filter(|seed| loses_the_update(Random { interrupt, ..Random::new(*seed) })).count()
        };
        let (by_chance, on_purpose) = (count(0), count(2));
        assert!(on_purpose > 200 && on_purpose > 5 * by_chance, "{by_chance}, {on_purpose}");
    }

    /// The most decisions in a row that thread 1 goes without a turn, while thread 2 is always ready.
    fn longest_wait(seed: u64) -> u32 {
        let (mut random, mut steps) = (Random::new(seed), [0; 3]);
        let (mut thread, mut wait, mut longest) = (1, 0, 0);
        for _ in 0..4 * FREEZE_LENGTH {
            let at = Moment { thread, step: steps[thread] };
            steps[thread] += 1;
            thread = random.turn(&both_ready(at, None), &State::default).unwrap();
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
