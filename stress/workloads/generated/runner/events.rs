//! The steps on semaphores, condition variables, barriers and once controls.

use super::{Runner, word};
use crate::workloads::calls::{LockMode, destroy, destroy_barrier, expect, must};
use crate::workloads::generated::model::{Barrier, Cond, Lock, Once, Sem};
use crate::workloads::generated::program::*;
use crate::world::{Arg, Errno, Function, Word, World};

/// Counts the signals that have been decided on and have not returned.
fn unsent(cond: u8) -> Word {
    word(OBJECTS as u8 + cond)
}

impl<W: World> Runner<'_, W> {
    pub(super) fn take(&self, semaphore: u8, tokens: u8, patience: Patience) {
        let before = Sem { state: self.note(semaphore, Sem::begin_take()), tokens };
        self.reach_if(before.is_visited());
        let (function, granted) = self.attempt(semaphore, LockMode::TOKEN, patience);
        let succeeded = granted.is_some();
        let change = Sem::end_take(succeeded);
        let after = Sem { state: self.note(semaphore, change), tokens };
        let ruling = if succeeded { after.may_grant() } else { before.may_refuse(after) };
        self.enforce(function, ruling);
        self.destroy_if_spent_by(semaphore, after, change);
    }

    pub(super) fn post(&self, semaphore: u8, tokens: u8) {
        self.reach_if(Sem { state: self.note(semaphore, Sem::begin_post()), tokens }.is_visited());
        self.release(semaphore, LockMode::TOKEN);
        let found = Sem { state: self.note(semaphore, Sem::end_post()), tokens };
        self.destroy_if_spent_by(semaphore, found, Sem::end_post());
    }

    fn destroy_if_spent_by(&self, semaphore: u8, found: Sem, change: i64) {
        let (uses, left) =
            (self.program.uses(semaphore), Sem { state: found.state + change as u64, ..found });
        if left.is_spent(uses) && !found.is_spent(uses) {
            destroy(self.world, Function::SemDestroy, self.handle(semaphore));
        }
    }

    pub(super) fn wait(&self, cond: u8, mutex: u8, is_monotonic: bool, patience: Patience, mut times: Times) {
        let (world, [cond_arg, mutex_arg]) =
            (self.world, [cond, mutex].map(|object| self.handle(object).into()));
        let mut state = Cond::unpack(world.load(word(cond)));
        while !state.is_closed && times != Times::Exactly(0) {
            state.enter(self.thread);
            world.store(word(cond), state.pack());
            self.note(mutex, -Lock::hold(Mode::Mutex));
            let (function, result) = self.with_timing(cond, |timing| {
                let (function, [first, second]) = match (patience, timing) {
                    (Patience::Until(deadline), Timing::Timed) if is_monotonic => {
                        (Function::CondTimedwait, [Arg::MonotonicDeadline(deadline), Arg::NULL])
                    }
                    (Patience::Until(deadline), _) => {
                        (timing.function(Function::CondTimedwait), timing.arguments(deadline))
                    }
                    _ => (Function::CondWait, [Arg::NULL; 2]),
                };
                (function, world.releasing_call(function, &[cond_arg, mutex_arg, first, second]))
            });
            if !(patience.gives_up() && result == Errno::TIMED_OUT) {
                expect(world, function, Errno::OK, result);
            }
            self.enforce(function, Lock(self.note(mutex, Lock::hold(Mode::Mutex))).may_grant(Mode::Mutex));
            state = Cond::unpack(world.load(word(cond)));
            state.leave(self.thread);
            if let Times::Exactly(left) = &mut times {
                *left -= 1;
            }
        }
        world.store(word(cond), state.pack());
    }

    pub(super) fn notify(&self, cond: u8, reach: Reach, closes: bool) {
        let mut state = Cond::unpack(self.world.load(word(cond)));
        if !state.is_closed {
            self.reach_if(state.waiting() > 0);
            state.notify(reach);
            state.is_closed = closes;
            self.world.store(word(cond), state.pack());
            must(self.world, reach.function(), &[self.handle(cond).into()]);
        }
    }

    pub(super) fn decide(&mut self, cond: u8, reach: Reach) {
        let mut state = Cond::unpack(self.world.load(word(cond)));
        self.has_decided = !state.is_closed;
        if self.has_decided {
            self.reach_if(state.waiting() > 0);
            state.notify_late(reach);
            self.world.store(word(cond), state.pack());
            self.world.add(unsent(cond), 1);
        }
    }

    pub(super) fn notify_late(&self, cond: u8, reach: Reach) {
        if self.has_decided {
            must(self.world, reach.function(), &[self.handle(cond).into()]);
            self.world.add(unsent(cond), -1);
        }
    }

    pub(super) fn close(&self, cond: u8) {
        self.notify(cond, Reach::All, true);
        if self.program.steps.iter().any(|step| matches!(step.op, Op::Decide(_))) {
            self.world.wait_until(unsent(cond), |count| count == 0);
        }
        destroy(self.world, Function::CondDestroy, self.handle(cond));
    }

    pub(super) fn meet(&mut self, barrier: u8, members: u32) {
        let (world, handle, function) = (self.world, self.handle(barrier), Function::BarrierWait);
        self.meetings[usize::from(barrier)] += 1;
        let round = self.meetings[usize::from(barrier)];
        let is_last = u64::from(round * members) == self.program.uses(barrier);
        self.reach_if(members > 1);
        self.note(barrier, Barrier::ARRIVE);
        if self.later_uses(barrier).next().is_none() {
            world.approach(handle);
        }
        let result = match is_last {
            true => world.releasing_call(function, &[handle.into()]),
            false => world.call(function, &[handle.into()]),
        };
        let is_serial = result == Errno::SERIAL;
        let found = Barrier { state: self.note(barrier, i64::from(is_serial) * Barrier::BE_SERIAL), members };
        self.enforce(function, found.may_release(round));
        if !is_serial {
            return expect(world, function, Errno::OK, result);
        }
        // The last round's serial thread said so before it arrived for this one.
        self.enforce(function, found.has_named(round - 1));
        if is_last {
            destroy_barrier(world, handle);
        }
    }

    pub(super) fn once(&self, control: u8) {
        self.reach_if(Once(self.note(control, Once::begin_call())).is_visited());
        let result = self.world.once(self.handle(control), &|| {
            self.enforce(Function::Once, Once(self.note(control, Once::begin_run())).may_run());
            self.world.linger();
            self.note(control, Once::end_run());
        });
        expect(self.world, Function::Once, Errno::OK, result);
        self.enforce(Function::Once, Once(self.note(control, Once::end_call())).may_return());
    }
}
