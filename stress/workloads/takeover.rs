//! Several threads ask at once for a robust mutex whose owner has died.
//!
//! From POSIX's page on `pthread_mutexattr_setrobust`: the next to get the mutex is told of the death, and holds
//! it. If that thread unlocks it without making it consistent, every later call fails with `ENOTRECOVERABLE`.

use super::calls::{Acquire, LockMode, destroy, expect, join_others, must, spawn_others};
use super::contention::{self, Occupancy};
use super::pthread::Pthread;
use super::setup::{MutexType, with_local};
use super::{Parameter, Round, Threads, Workload};
use crate::world::{
    Arg, Deadline, Ending, Errno, Function, Object, Primitive, Role, Storage, Violation, Word, World,
};

pub const ACQUIRE: Parameter =
    Parameter::choice("acquire", "how the mutex is taken", &["lock", "trylock", "timedlock", "condwait"]);
pub const TYPE: Parameter = Parameter::choice("type", "the mutex's attributes", &["robust", "robust-pi"]);
pub const DEATH: Parameter =
    Parameter::choice("death", "when the owner dies, against the others' calls", &["before", "meanwhile"]);

/// What the workloads that use `race` have in common.
pub const DEFAULTS: Workload = Workload {
    race: "several threads asked for a dead owner's mutex",
    tests: &[Function::MutexLock, Function::MutexUnlock, Function::MutexConsistent, Function::ThreadCreate],
    shares: 2,
    threads: Threads::cast_of(3),
    words: |_| 5,
    role_name: contention::role_name,
    ..Workload::DEFAULTS
};

/// What the next holder makes of the mutex.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recovery {
    Consistent,
    Unrecoverable,
}

#[derive(Clone, Copy)]
struct Takeover {
    mutex: Object,
    recovery: Recovery,
}

const INSIDE: Occupancy = Occupancy(Word(0));
/// These three change only under the mutex.
const DEATHS: Word = Word(1);
const IS_GIVEN_UP: Word = Word(2);
const WAITING: Word = Word(3);
/// 1 once an owner that dies meanwhile has the mutex, and 2 once it may die.
const DYING: Word = Word(4);
const OWNER: Role = Role(1);

/// `acquire` and `mutex_type` are values of `ACQUIRE` and `TYPE`. With `is_meanwhile`, role 1 is the owner.
pub fn race<W: World>(
    world: &W,
    acquire: u64,
    mutex_type: u64,
    is_meanwhile: bool,
    recovery: Recovery,
) -> Round {
    let mutex_type = [MutexType::Robust, MutexType::RobustInheriting][mutex_type as usize];
    world.with_object(mutex_type.spec(Storage::Stack), |mutex| {
        mutex_type.init(world, mutex)?;
        let takeover = Takeover { mutex, recovery };
        let result = match Acquire::from_number(acquire) {
            Some(how) if is_meanwhile => takeover.race_the_death(world, how, None),
            None if is_meanwhile => with_local(world, Primitive::Cond, |cond| {
                takeover.race_the_death(world, Acquire::Block, Some(cond))
            }),
            Some(how) => takeover.abandon(world).map(|()| {
                // Attempts alone would never have the kernel mark the mutex as awaited.
                let has_blocker = how == Acquire::Try && recovery == Recovery::Consistent;
                spawn_others(world, move |world, role| {
                    takeover.visit(world, if has_blocker && role == 2 { Acquire::Block } else { how })
                });
                takeover.finish(world, how, || join_others(world));
            }),
            None => with_local(world, Primitive::Cond, |cond| takeover.race_from_condvar(world, cond)),
        };
        destroy(world, Function::MutexDestroy, mutex);
        result
    })
}

impl Takeover {
    fn abandon<W: World>(self, world: &W) -> Round {
        Pthread::calling(world, Function::MutexLock, self.mutex.into()).map(|owner| owner.join(world))
    }

    fn wait<W: World>(self, world: &W, cond: Object) {
        must(world, Function::MutexLock, &[self.mutex.into()]);
        world.add(WAITING, 1);
        let mut result = Errno::OK;
        while result == Errno::OK && world.load(DEATHS) == 0 {
            result = world.call(Function::CondWait, &[cond.into(), self.mutex.into()]);
        }
        self.leave(world, Function::CondWait, result);
    }

    /// With `cond`, the rivals wait on that, and the owner wakes them as its last act.
    fn race_the_death<W: World>(self, world: &W, how: Acquire, cond: Option<Object>) -> Round {
        let rivals = 2..world.roles();
        let waiters = cond.map_or(0, |_| rivals.len() as u64);
        let owner = Pthread::playing(world, OWNER, Arg::NULL, move |world| {
            world.wait_until(WAITING, move |waiting| waiting == waiters);
            must(world, Function::MutexLock, &[self.mutex.into()]);
            world.store(DYING, 1);
            world.wait_until(DYING, |dying| dying == 2);
            cond.inspect(|&cond| must(world, Function::CondBroadcast, &[cond.into()]));
            Ending::Return(0)
        })?;
        let await_owner = |world: &W| world.wait_until(DYING, |dying| dying > 0);
        for role in rivals.clone() {
            world.spawn(Role(role), move |world| match cond {
                Some(cond) => self.wait(world, cond),
                None => {
                    await_owner(world);
                    self.visit(world, how);
                }
            });
        }
        await_owner(world);
        world.store(DYING, 2);
        self.finish(world, how, || {
            rivals.for_each(|role| world.join(Role(role)));
            owner.join(world);
            world.join(OWNER);
        });
        Ok(())
    }

    fn race_from_condvar<W: World>(self, world: &W, cond: Object) -> Round {
        spawn_others(world, move |world, _| self.wait(world, cond));
        let waiters = u64::from(world.roles() - 1);
        world.wait_until(WAITING, move |waiting| waiting == waiters);
        let died = self.abandon(world);
        if died.is_err() {
            must(world, Function::MutexLock, &[self.mutex.into()]);
            world.store(DEATHS, 1);
            LockMode::MUTEX.release(world, self.mutex);
        }
        must(world, Function::CondBroadcast, &[cond.into()]);
        self.finish(world, Acquire::Block, || join_others(world));
        died
    }

    /// The last visit shows whether the others have left the mutex fit for one.
    fn finish<W: World>(self, world: &W, how: Acquire, join: impl FnOnce()) {
        world.reached();
        self.visit(world, how);
        join();
        let function = LockMode::MUTEX.function(how);
        self.leave(world, function, self.ask(world, function));
        let deaths = world.load(DEATHS) as i64;
        if deaths != 1 {
            let wrong = Violation::wrong(function, "did not report an owner's death exactly once");
            world.report(Violation { expected: 1, observed: deaths, ..wrong });
        }
    }

    fn ask<W: World>(self, world: &W, function: Function) -> Errno {
        world.call(function, &[self.mutex.into(), Arg::Deadline(Deadline::Distant)])
    }

    fn visit<W: World>(self, world: &W, how: Acquire) {
        let function = LockMode::MUTEX.function(how);
        loop {
            match self.ask(world, function) {
                Errno::BUSY if how == Acquire::Try && world.load(IS_GIVEN_UP) == 0 => world.back_off(),
                // A rival may hold it for a moment, to learn that it is unrecoverable.
                Errno::BUSY if how == Acquire::Try => return,
                result => return self.leave(world, function, result),
            }
        }
    }

    /// Judges what a call has returned, and releases the mutex if that gave it.
    fn leave<W: World>(self, world: &W, function: Function, result: Errno) {
        if world.load(IS_GIVEN_UP) != 0 {
            return expect(world, function, Errno::NOT_RECOVERABLE, result);
        } else if result != Errno::OWNER_DIED {
            expect(world, function, Errno::OK, result);
        }
        INSIDE.hold(world, function, || {
            if result == Errno::OWNER_DIED {
                world.add(DEATHS, 1);
                match self.recovery {
                    Recovery::Consistent => must(world, Function::MutexConsistent, &[self.mutex.into()]),
                    Recovery::Unrecoverable => world.store(IS_GIVEN_UP, 1),
                }
            }
        });
        LockMode::MUTEX.release(world, self.mutex);
    }
}
