//! The steps on mutexes, rwlocks and spinlocks.

use super::{Runner, word};
use crate::workloads::calls::{Acquire, LockMode, destroy, expect, must};
use crate::workloads::generated::model::Lock;
use crate::workloads::generated::program::*;
use crate::workloads::pthread::Pthread;
use crate::workloads::variable::with_variable;
use crate::world::{Arg, Errno, Function, World};

impl<W: World> Runner<'_, W> {
    pub(super) fn lock(&mut self, lock: u8, mode: Mode, patience: Patience) {
        let before = Lock(self.note(lock, Lock::ask(mode, patience)));
        self.reach_if(before.is_visited());
        let (function, granted) = self.attempt(lock, mode.hold(), patience);
        if let Some(result) = granted {
            let found = Lock(self.note(lock, Lock::grant(mode, patience)));
            self.enforce(function, found.may_grant(mode));
            self.recover(lock, found, function, result);
            self.holds[usize::from(lock)] = true;
            self.world.linger();
            return;
        }
        let after = Lock(self.note(lock, Lock::refuse(mode, patience)));
        self.enforce(function, before.may_refuse(after, mode));
        if after.is_last(self.program.uses(lock)) {
            self.destroy_lock(lock, mode, false);
        }
    }

    pub(super) fn unlock(&mut self, lock: u8, mode: Mode) {
        if !core::mem::take(&mut self.holds[usize::from(lock)]) {
            return;
        }
        let is_last = Lock(self.note(lock, Lock::let_go(mode))).is_last(self.program.uses(lock));
        if is_last {
            mode.hold().release(self.world, self.handle(lock));
            self.destroy_lock(lock, mode, mode != Mode::Read);
        } else {
            self.release(lock, mode.hold());
            self.note(lock, Lock::leave(mode));
        }
    }

    /// Judges what a granted call has said of the last holder, and takes over from one that has died.
    fn recover(&self, lock: u8, found: Lock, function: Function, result: Errno) {
        self.enforce(function, found.may_report(result == Errno::OWNER_DIED));
        if result == Errno::OWNER_DIED {
            self.note(lock, Lock::RECOVERED);
            must(self.world, Function::MutexConsistent, &[self.handle(lock).into()]);
        }
    }

    pub(super) fn reenter(&self, mutex: u8, mutex_type: MutexType, patience: Patience) {
        let how = match patience {
            Patience::Block => Acquire::Block,
            Patience::Try => Acquire::Try,
            Patience::Until(_) => Acquire::Timed,
        };
        if let Some(reentry) = mutex_type.reentry().filter(|_| self.holds[usize::from(mutex)]) {
            reentry.check(self.world, LockMode::MUTEX, self.handle(mutex), how);
        }
    }

    /// A visit during which the mutex is held for a while that the model cannot see.
    fn visit_unseen(&self, mutex: u8, before: i64, visit: impl FnOnce() -> i64) {
        self.reach_if(Lock(self.note(mutex, Lock::ask(Mode::Mutex, Patience::Block) + before)).is_visited());
        let after = visit();
        let found = Lock(self.note(mutex, Lock::refuse(Mode::Mutex, Patience::Block) + after));
        if found.is_last(self.program.uses(mutex)) {
            self.destroy_lock(mutex, Mode::Mutex, false);
        }
    }

    pub(super) fn abandon(&self, mutex: u8) {
        self.visit_unseen(mutex, Lock::DOOMED, || {
            let doomed = Pthread::calling(self.world, Function::MutexLock, self.handle(mutex).into());
            doomed.map(|doomed| doomed.join(self.world)).map_or(0, |()| Lock::DEAD)
        });
    }

    pub(super) fn set_ceiling(&self, mutex: u8) {
        let ceiling = Arg::Int(1 + self.position as i64 % 3);
        self.visit_unseen(mutex, 0, || {
            with_variable(self.world, None, |old| {
                must(
                    self.world,
                    Function::MutexSetprioceiling,
                    &[self.handle(mutex).into(), ceiling, old.into()],
                );
            });
            0
        });
    }

    /// Nobody will ask for the lock again. Unless this thread was its only holder, it takes it once more
    /// to know that the others have let go. A mutex with a ceiling outlives the threads, or LR-12 would fail
    /// the cell now and then.
    fn destroy_lock(&self, lock: u8, mode: Mode, was_only_holder: bool) {
        if self.program.variety(lock).is_some_and(Variety::has_ceiling) {
            return;
        }
        let (exclusive, function) = match mode {
            Mode::Mutex => (LockMode::MUTEX, Function::MutexDestroy),
            Mode::Spin => (LockMode::SPIN, Function::SpinDestroy),
            Mode::Read | Mode::Write => (LockMode::WRITE, Function::RwlockDestroy),
        };
        if !was_only_holder {
            if self.program.steps.iter().any(|step| step.object == lock && step.op == Op::Abandon) {
                let result = self.world.call(exclusive.block, &[self.handle(lock).into()]);
                if result != Errno::OWNER_DIED {
                    expect(self.world, exclusive.block, Errno::OK, result);
                }
                self.recover(lock, Lock(self.world.load(word(lock))), exclusive.block, result);
            } else {
                exclusive.take(self.world, self.handle(lock), Acquire::Block);
            }
            exclusive.release(self.world, self.handle(lock));
        }
        destroy(self.world, function, self.handle(lock));
    }
}
