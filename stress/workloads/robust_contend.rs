//! Several threads ask at once for a robust mutex whose owner has died.
//!
//! From POSIX's page on `pthread_mutexattr_setrobust`: the next to get the mutex is told of the death, and holds
//! it. If that thread unlocks it without making it consistent, every later call fails with `ENOTRECOVERABLE`.

use super::calls::{Acquire, Hold, chosen, destroy, expect, join_others, must, spawn_others};
use super::contention::{self, Occupancy};
use super::pthread::Pthread;
use super::setup::{MutexType, with_local};
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Arg, Deadline, Errno, Function, Object, Primitive, Storage, Violation, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "robust-contend",
    partly_in: &[(Group::Mutex, &[0, 1, 2]), (Group::Cond, &[CONDWAIT])],
    summary: "checks that one of several rivals takes over a dead owner's mutex, and may give it up for good",
    race: "several threads asked for a dead owner's mutex",
    parameters: &[
        Parameter::choice("acquire", "how the mutex is taken", &["lock", "trylock", "timedlock", "condwait"]),
        Parameter::choice("type", "the mutex's attributes", &["robust", "robust-pi"]),
        Parameter::choice(
            "recovery",
            "what the next holder makes of the mutex",
            &["consistent", "unrecoverable"],
        ),
    ],
    tests: &[Function::MutexLock, Function::MutexUnlock, Function::MutexConsistent, Function::ThreadCreate],
    threads: Threads::cast_of(3),
    words: |_| 4,
    role_name: contention::role_name,
    ..Workload::DEFAULTS
};

const CONDWAIT: u64 = 3;

const INSIDE: Occupancy = Occupancy(Word(0));
/// These three change only under the mutex.
const DEATHS: Word = Word(1);
const IS_GIVEN_UP: Word = Word(2);
const WAITING: Word = Word(3);

pub fn round<W: World>(world: &W) -> Round {
    let mutex_type = chosen(world, 1, &[MutexType::Robust, MutexType::RobustInheriting]);
    world.with_object(mutex_type.spec(Storage::Stack), |mutex| {
        mutex_type.init(world, mutex)?;
        let result = match Acquire::from_number(world.parameter(0)) {
            Some(how) => abandon(world, mutex).map(|()| {
                spawn_others(world, move |world, _| visit(world, mutex, how));
                finish(world, mutex, how);
            }),
            None => with_local(world, Primitive::Cond, |cond| race_from_condvar(world, mutex, cond)),
        };
        destroy(world, Function::MutexDestroy, mutex);
        result
    })
}

fn abandon<W: World>(world: &W, mutex: Object) -> Round {
    Pthread::calling(world, Function::MutexLock, mutex.into()).map(|owner| owner.join(world))
}

fn race_from_condvar<W: World>(world: &W, mutex: Object, cond: Object) -> Round {
    spawn_others(world, move |world, _| {
        must(world, Function::MutexLock, &[mutex.into()]);
        world.add(WAITING, 1);
        let mut result = Errno::OK;
        while result == Errno::OK && world.load(DEATHS) == 0 {
            result = world.call(Function::CondWait, &[cond.into(), mutex.into()]);
        }
        leave(world, mutex, Function::CondWait, result);
    });
    let waiters = u64::from(world.roles() - 1);
    world.wait_until(WAITING, move |waiting| waiting == waiters);
    let died = abandon(world, mutex);
    if died.is_err() {
        must(world, Function::MutexLock, &[mutex.into()]);
        world.store(DEATHS, 1);
        Hold::MUTEX.release(world, mutex);
    }
    must(world, Function::CondBroadcast, &[cond.into()]);
    finish(world, mutex, Acquire::Block);
    died
}

/// The last visit shows whether the others have left the mutex fit for one.
fn finish<W: World>(world: &W, mutex: Object, how: Acquire) {
    world.reached();
    visit(world, mutex, how);
    join_others(world);
    visit(world, mutex, how);
    let deaths = world.load(DEATHS) as i64;
    if deaths != 1 {
        let wrong =
            Violation::wrong(Hold::MUTEX.function(how), "did not report an owner's death exactly once");
        world.report(Violation { expected: 1, observed: deaths, ..wrong });
    }
}

fn visit<W: World>(world: &W, mutex: Object, how: Acquire) {
    let function = Hold::MUTEX.function(how);
    loop {
        match world.call(function, &[mutex.into(), Arg::Deadline(Deadline::Distant)]) {
            Errno::BUSY if how == Acquire::Try => world.back_off(),
            result => return leave(world, mutex, function, result),
        }
    }
}

/// Judges what a call has returned, and releases the mutex if that gave it.
fn leave<W: World>(world: &W, mutex: Object, function: Function, result: Errno) {
    if world.load(IS_GIVEN_UP) != 0 {
        return expect(world, function, Errno::NOT_RECOVERABLE, result);
    } else if result != Errno::OWNER_DIED {
        expect(world, function, Errno::OK, result);
    }
    INSIDE.hold(world, function, || {
        if result == Errno::OWNER_DIED {
            world.add(DEATHS, 1);
            match world.parameter(2) {
                0 => must(world, Function::MutexConsistent, &[mutex.into()]),
                _ => world.store(IS_GIVEN_UP, 1),
            }
        }
    });
    Hold::MUTEX.release(world, mutex);
}
