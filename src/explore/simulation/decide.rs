//! Which threads can run, and asking the scheduler.

use super::state::Lap;
use super::{Control, EventKind, Flow, Next, Readiness, SOLO_STEPS, ScheduleEnd, Simulation, Subject, end};
use crate::emulator::kernel::{Machine, ThreadId, ThreadSet, WaitKind, members};
use crate::explore::schedule::{
    Deviation, Footprint, Moment, Question, Scheduler, Script, State, TIME_SLICE, Turn, Watch, Watched,
};

/// How often threads may yield or time out, with no other ready and nothing achieved, before they
/// count as stuck.
const MAX_IDLENESS: u32 = 200_000;

/// What resuming a spinning thread adds to that. It then spins thousands of times.
const SPIN_IDLENESS: u32 = 100;

/// The first thread of a set after `last`, going round.
pub(super) fn following(set: ThreadSet, last: ThreadId) -> Option<ThreadId> {
    let later = set & (!1 << last);
    members(if later != 0 { later } else { set }).next()
}

impl<S: Subject> Simulation<S> {
    #[inline(always)]
    pub fn readiness(&self, thread: ThreadId) -> Readiness {
        use Readiness::*;
        let state = &self.threads[thread];
        match state.next {
            Next::Idle => Blocked,
            Next::Guest => match self.machine.threads[thread].task.wait {
                Some(wait) if wait.deadline.is_some() => Yielding,
                Some(wait) if wait.may_end_spuriously() => Asleep,
                Some(_) => Blocked,
                None if !state.spin.is_parked() || state.spin.sees_change(&self.machine, thread) => Ready,
                None if state.spin.is_endless(&self.machine.memory) => Blocked,
                None => Yielding,
            },
            Next::Step(step) => S::readiness(self, step),
            Next::Resume(_) | Next::Access(_) | Next::SystemCall | Next::BeginTransaction => Ready,
        }
    }

    /// Whether a thread that has just advanced is at a step that it can take.
    #[inline]
    pub(super) fn can_step(&self, thread: ThreadId) -> bool {
        match self.threads[thread].next {
            Next::Access(_) => true,
            Next::Guest => false,
            _ => self.readiness(thread) == Readiness::Ready,
        }
    }

    /// Whether the running thread takes its next step without the scheduler being asked.
    #[inline]
    pub(super) fn goes_on_unasked(&mut self, thread: ThreadId) -> Flow<S, bool> {
        self.spend_step()?;
        let is_watched = self.watched(thread).is_some();
        let state = &mut self.threads[thread];
        let is_trivial = matches!(state.next, Next::Step(step) if S::commutes(step));
        if is_trivial || self.transaction.is_some() || self.provisional.is_some() {
            return Ok(true);
        }
        let is_unasked =
            state.steps < self.horizon && state.steps % TIME_SLICE != TIME_SLICE - 1 && !is_watched;
        state.steps += u32::from(is_unasked);
        Ok(is_unasked)
    }

    #[inline(always)]
    fn watched(&self, thread: ThreadId) -> Option<Watched> {
        let state = &self.threads[thread];
        if self.watch.sites {
            return S::site(self, thread).map(Watched::Site);
        }
        let Next::Access(access) = state.next else { return None };
        let is_update = access.stored.is_some() && state.would_update(access.address, access.kind);
        self.watch.catches(access.address, is_update)
    }

    /// Up to which step `FastPath` may act for a thread: as far as `goes_on_unasked` would count steps,
    /// provided that no access needs a closer look.
    #[inline(always)]
    pub(super) fn fast_path_limit(&self, thread: ThreadId) -> u32 {
        let state = &self.threads[thread];
        let is_unusual = S::watches_loads(&state.own)
            || self.is_granted
            || self.transaction.is_some()
            || self.trace.is_some();
        if is_unusual { 0 } else { self.horizon.min(state.steps | (TIME_SLICE - 1)) }
    }

    #[inline]
    pub(super) fn spend_step(&mut self) -> Flow<S> {
        self.steps_left = self.steps_left.saturating_sub(1);
        if self.steps_left == 0 { end(ScheduleEnd::TooLong) } else { Ok(()) }
    }

    fn moment(&mut self) -> Moment {
        let steps = &mut self.threads[self.current].steps;
        *steps += 1;
        Moment { thread: self.current, step: *steps - 1 }
    }

    pub(super) fn refresh_horizon(&mut self, control: &mut Control<'_>) {
        let now = Moment { thread: self.current, step: self.threads[self.current].steps };
        (self.horizon, self.watch) = match &mut self.prefix {
            Some(script) => (script.horizon(now), Watch::NOTHING),
            None => (control.scheduler.horizon(now), control.scheduler.watch()),
        };
    }

    /// Those that are ready, yielding and asleep.
    #[inline(always)]
    pub(super) fn sort_threads(&self) -> (ThreadSet, ThreadSet, ThreadSet) {
        let (mut ready, mut yielding, mut asleep) = (0, 0, 0);
        for thread in 0..self.threads.len() {
            match self.readiness(thread) {
                Readiness::Ready => ready |= 1 << thread,
                Readiness::Yielding => yielding |= 1 << thread,
                Readiness::Asleep => asleep |= 1 << thread,
                Readiness::Blocked => {}
            }
        }
        (ready, yielding, asleep)
    }

    /// Picks the thread to take the next step, and says whether it has yet to come to that step.
    pub(super) fn switch(&mut self, can_go_on: bool, control: &mut Control<'_>) -> Flow<S, bool> {
        self.forbid_transaction()?;
        self.spend_step()?;
        if self.provisional.is_some() {
            return self.resume_alone().map(|()| false);
        }
        let at = self.moment();
        let (mut ready, mut yielding, asleep) = self.sort_threads();
        let asleep = if self.machine.wakes_in_order { 0 } else { asleep };
        let is_preemption = can_go_on && !at.ends_time_slice();
        if can_go_on && !is_preemption {
            (ready, yielding) = (ready & !(1 << at.thread), yielding | 1 << at.thread);
        }
        let mut first = yielding;
        if let Some(longest) = S::MAX_DELAY {
            first = self.apply_deadlines(longest, can_go_on, &mut ready, &mut yielding);
        }
        let default = if is_preemption {
            Some(at.thread)
        } else {
            following(ready, at.thread).or(following(first, at.thread))
        };
        let Some(default) = default.filter(|_| !self.has_idled_too_long()) else {
            return end(S::judge_stuck(self, control));
        };

        let watched = self.watched(at.thread).filter(|_| is_preemption);
        let turn = Turn { at, ready, yielding, asleep, default, is_preemption, watched };
        let steps = self.take_footprint();
        if self.is_reducing && self.has_come_round(&turn, steps) {
            // A switch anywhere in the loop has been offered already.
            self.touch(steps);
            self.horizon = u32::MAX;
            return Ok(false);
        }
        let thread = match &mut self.prefix {
            Some(script) => script.turn(&turn, &State::default),
            None => control.scheduler.turn(&turn, &|| self.state(is_preemption.into(), steps)),
        };
        let Some(thread) = thread else { return end(ScheduleEnd::Pruned) };
        if thread != default && self.prefix.is_none() {
            self.deviations.push(Deviation { at, choice: thread as u32 });
            self.stats.preemptions += u32::from(turn.free() >> thread & 1 == 0);
        }
        if thread != at.thread {
            self.lap = Lap::default();
            if is_preemption {
                self.note(at.thread, EventKind::Preempted);
            }
            // As on a real CPU, a thread that loses its CPU loses its reservation.
            if self.machine.threads[at.thread].cpu.reservation.take().is_some() {
                self.threads[at.thread].add_history(0x1057);
            }
        }
        if S::MAX_DELAY.is_some() {
            self.pass_time(&turn, can_go_on, thread);
        }
        if ready == 0 && !can_go_on {
            self.idleness += if self.threads[thread].spin.is_parked() { SPIN_IDLENESS } else { 1 };
        }
        self.catch_up();
        self.current = thread;
        self.machine.enter(thread);
        self.touched |= 1 << thread;
        self.refresh_horizon(control);
        let was_waiting = self.wake(thread);
        Ok(!was_waiting && matches!(self.threads[thread].next, Next::Resume(_) | Next::Guest))
    }

    /// If so, `Subject::judge_stuck` is asked although some thread could still run.
    pub fn has_idled_too_long(&self) -> bool {
        self.idleness >= MAX_IDLENESS
    }

    /// Ends whatever a thread is waiting for in guest code, and says whether the kernel had it waiting.
    pub(super) fn wake(&mut self, thread: ThreadId) -> bool {
        self.threads[thread].spin.unpark();
        let Some(wait) = self.machine.threads[thread].task.wait else { return false };
        if !matches!(wait.kind, WaitKind::Sleep | WaitKind::Poll) {
            self.note(
                thread,
                if wait.deadline.is_some() { EventKind::TimedOut } else { EventKind::WokeSpuriously },
            );
        }
        let now = self.machine.now;
        self.machine.end_wait(thread);
        self.synchronise(thread);
        if self.machine.now != now {
            self.touch(Footprint::SETS_CLOCK);
        }
        // It has left the word's queue, which is part of the word.
        let queue = wait.futex_address().map(|word| Footprint::memory(word, 4, true));
        self.touch(Footprint::READS_CLOCK | queue.unwrap_or_default());
        self.threads[thread].add_history(0x2057);
        true
    }

    /// Lets the thread that runs on alone get over a mere pause. Anything else ends the schedule.
    fn resume_alone(&mut self) -> Flow<S> {
        self.steps_left = self.steps_left.min(SOLO_STEPS);
        let wait = self.machine.threads[self.current].task.wait;
        if !wait.is_some_and(|wait| wait.kind == WaitKind::Sleep && wait.deadline.is_some()) {
            return end(ScheduleEnd::Clean);
        }
        self.wake(self.current);
        Ok(())
    }

    /// Asks the scheduler for a number below `options` on behalf of the running thread.
    pub fn ask(&mut self, options: u32, disturbs: bool, control: &mut Control<'_>) -> u32 {
        let choice = self.ask_for_call(options, disturbs, control);
        self.add_history(self.current, choice.into());
        choice
    }

    /// As `ask`, for what matters only to the call that the thread is making.
    pub fn ask_for_call(&mut self, options: u32, disturbs: bool, control: &mut Control<'_>) -> u32 {
        let choice = self.split(control).1.ask(options, disturbs);
        self.threads[self.current].add_history(choice.into());
        self.refresh_horizon(control);
        choice
    }

    /// Asks whether the running thread's access is weak, and in which of the other `options`.
    pub(super) fn ask_weak(&mut self, options: u32, disturbs: bool, control: &mut Control<'_>) -> u32 {
        let state = &mut self.threads[self.current];
        state.last_weak_decision =
            (Moment::WEAK | state.steps << 8).max(state.last_weak_decision.saturating_add(1));
        let at = Moment { thread: self.current, step: state.last_weak_decision };
        let choice = self.split(control).1.put(Question { at, options, disturbs });
        if choice != 0 {
            self.refresh_horizon(control);
        }
        choice
    }

    /// The machine, and what it needs to put questions to the scheduler.
    pub(super) fn split<'a>(&'a mut self, control: &'a mut Control<'_>) -> (&'a mut Machine, Asker<'a>) {
        let asker = Asker {
            thread: self.current,
            steps: &mut self.threads[self.current].steps,
            scheduler: self.provisional.is_none().then_some(&mut *control.scheduler),
            prefix: &mut self.prefix,
            deviations: &mut self.deviations,
            preemptions: &mut self.stats.preemptions,
        };
        (&mut self.machine, asker)
    }
}

/// Puts questions to the scheduler, or to the prefix that is being repeated. A thread that runs on alone
/// gets first options.
pub struct Asker<'a> {
    thread: ThreadId,
    steps: &'a mut u32,
    scheduler: Option<&'a mut dyn Scheduler>,
    prefix: &'a mut Option<Script>,
    deviations: &'a mut Vec<Deviation>,
    preemptions: &'a mut u32,
}

impl Asker<'_> {
    pub fn steps(&self) -> u32 {
        *self.steps
    }

    pub fn ask(&mut self, options: u32, disturbs: bool) -> u32 {
        if options <= 1 {
            return 0;
        }
        let question = Question { at: Moment { thread: self.thread, step: *self.steps }, options, disturbs };
        *self.steps += 1;
        self.put(question)
    }

    fn put(&mut self, question: Question) -> u32 {
        if let Some(script) = self.prefix {
            return script.answer(question);
        }
        let choice = self.scheduler.as_mut().map_or(0, |scheduler| scheduler.answer(question));
        if choice != 0 {
            self.deviations.push(Deviation { at: question.at, choice });
            *self.preemptions += u32::from(question.disturbs && !question.at.is_weak());
        }
        choice
    }
}
