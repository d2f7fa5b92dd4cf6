//! The 2016 race: a mutex is destroyed while another thread is still inside `pthread_mutex_unlock`.

use super::calls::{Acquire, LockMode, chosen, destroy, join_others, must, spawn_others};
use super::handoff::{self, Handoff};
use super::setup::{MutexType, with_local};
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Function, Object, Primitive, Storage, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "mutex-destroy",
    groups: &[Group::Core, Group::Regressions, Group::Mutex],
    summary: "destroys a mutex while another thread is still unlocking it",
    race: handoff::RACE,
    parameters: &[
        Parameter::STORAGE,
        MutexType::PARAMETER,
        Parameter::choice("acquire", "how the mutex is taken", &["lock", "trylock", "timedlock", "condwait"]),
    ],
    tests: &[Function::MutexLock, Function::MutexTrylock, Function::MutexTimedlock, Function::MutexUnlock],
    races_destroy: true,
    threads: Threads::PAIRS,
    words: handoff::words,
    role_name: handoff::role_name,
    ..Workload::DEFAULTS
};

const FINISHED: Word = Word(0);

pub fn round<W: World>(world: &W) -> Round {
    let mutex_type = chosen(world, 1, MutexType::ALL);
    world.with_object(mutex_type.spec(chosen(world, 0, Storage::ALL)), |mutex| {
        mutex_type.init(world, mutex)?;
        match Acquire::from_number(world.parameter(2)) {
            Some(how) => Handoff {
                finishers: LockMode::MUTEX,
                owner: LockMode::MUTEX,
                how,
                destroy: Function::MutexDestroy,
            }
            .race(world, mutex),
            None => race_from_condvar(world, mutex),
        }
        Ok(())
    })
}

/// The owner gets the mutex back by returning from a wait, which the last finisher ends.
fn race_from_condvar<W: World>(world: &W, mutex: Object) {
    let finishers = u64::from(world.roles() - 1);
    with_local(world, Primitive::Cond, |cond| {
        LockMode::MUTEX.take(world, mutex, Acquire::Block);
        spawn_others(world, move |world, _| {
            LockMode::MUTEX.take(world, mutex, Acquire::Block);
            if world.add(FINISHED, 1) + 1 == finishers {
                must(world, Function::CondSignal, &[cond.into()]);
            }
            LockMode::MUTEX.hand_over(world, mutex);
        });
        while world.load(FINISHED) != finishers {
            must(world, Function::CondWait, &[cond.into(), mutex.into()]);
        }
        LockMode::MUTEX.release(world, mutex);
        destroy(world, Function::MutexDestroy, mutex);
        join_others(world);
    });
}
