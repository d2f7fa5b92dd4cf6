//! A thread runs at a priority-protect mutex's ceiling while it holds the mutex, and at its own priority
//! once it has released it or failed to get it. POSIX says the first under `pthread_mutexattr_setprotocol`,
//! and lets nothing else raise a thread's priority.

use super::calls::{Acquire, LockMode, chosen, destroy, join_others, spawn_others};
use super::priority::{PRIORITY, as_peer, effective_priority, in_real_time};
use super::setup::init_mutex_with_ceiling;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Deadline, Function, Kind, Object, ObjectSpec, Primitive, Role, Violation, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "mutex-ceiling",
    groups: &[Group::Regressions, Group::Mutex],
    summary: "checks that a thread is at a mutex's priority ceiling only while it holds it (LR-11)",
    race: "a thread asked for the mutex while another held it",
    parameters: &[Parameter::choice(
        "acquire",
        "how the rivals ask for the mutex",
        &["lock", "trylock", "expiring"],
    )],
    tests: &[Function::MutexattrSetprioceiling, Function::MutexLock, Function::MutexTimedlock],
    threads: Threads::cast_of(2),
    words: |_| 1,
    role_name: |role, _| if role == 0 { "holder" } else { "rival" },
    ..Workload::DEFAULTS
};

const CEILING: i64 = 3;
const ASKING: Word = Word(0);

pub fn round<W: World>(world: &W) -> Round {
    world.with_object(ObjectSpec::local(Primitive::Mutex), |mutex| {
        init_mutex_with_ceiling(world, mutex, CEILING)?;
        let result = in_real_time(world, || {
            LockMode::MUTEX.take(world, mutex, Acquire::Block);
            spawn_others(world, move |world, _| as_peer(world, || ask(world, mutex)));
            world.wait_until(ASKING, |rivals| rivals > 0);
            world.reached();
            world.wait_asleep(Role(1));
            release(world, mutex, Function::MutexLock);
        });
        if result.is_ok() {
            join_others(world);
        }
        destroy(world, Function::MutexDestroy, mutex);
        result
    })
}

fn ask<W: World>(world: &W, mutex: Object) {
    let how = chosen(world, 0, Acquire::ALL);
    world.add(ASKING, 1);
    let is_taken = match how {
        Acquire::Block => {
            LockMode::MUTEX.take(world, mutex, how);
            true
        }
        Acquire::Try => LockMode::MUTEX.try_take(world, mutex),
        Acquire::Timed => LockMode::MUTEX.take_by(world, mutex, Deadline::Imminent),
    };
    match is_taken {
        true => release(world, mutex, LockMode::MUTEX.function(how)),
        false => require(
            world,
            LockMode::MUTEX.function(how),
            PRIORITY as i64,
            "failed, and left its thread at another priority",
        ),
    }
}

fn release<W: World>(world: &W, mutex: Object, taken_by: Function) {
    require(world, taken_by, CEILING, "did not raise its thread's priority to the ceiling");
    LockMode::MUTEX.release(world, mutex);
    require(world, Function::MutexUnlock, PRIORITY as i64, "did not restore its thread's priority");
}

fn require<W: World>(world: &W, function: Function, expected: i64, complaint: &'static str) {
    let observed = effective_priority(world);
    if observed != expected {
        world.report(Violation { kind: Kind::WrongResult, function, complaint, expected, observed });
    }
}
