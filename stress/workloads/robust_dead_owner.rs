//! glibc bug 20973: taking over a robust mutex from a dead owner forgets that others are waiting for it.
//!
//! An unlock wakes one of the waiters, but a new thread takes the mutex first and exits with it. Exactly one
//! later lock must say so, and every waiter must still get its turn.

use super::calls::{LockMode, dawdle, destroy, expect, join_others, must, spawn_others};
use super::pthread::Pthread;
use super::setup::MutexType;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Arg, Deadline, Errno, Function, Kind, Object, Role, Storage, Violation, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "robust-dead-owner",
    groups: &[Group::Regressions, Group::Mutex],
    summary: "checks that a robust mutex wakes every waiter after its owner has died (glibc bug 20973)",
    race: "the owner died before any of the waiters had had the mutex",
    parameters: &[Parameter::choice("acquire", "how the waiters take the mutex", &["lock", "timedlock"])],
    tests: &[Function::MutexLock, Function::MutexUnlock, Function::MutexConsistent, Function::ThreadCreate],
    threads: Threads::cast_of(3),
    words: |_| 2,
    role_name: |role, _| if role == 0 { "holder" } else { "waiter" },
    ..Workload::DEFAULTS
};

/// Both change only under the mutex.
const SERVED: Word = Word(0);
const DEATHS: Word = Word(1);

pub fn round<W: World>(world: &W) -> Round {
    world.with_object(MutexType::Robust.spec(Storage::Stack), |mutex| {
        MutexType::Robust.init(world, mutex)?;
        must(world, Function::MutexLock, &[mutex.into()]);
        spawn_others(world, move |world, _| visit(world, mutex));
        (1..world.roles()).for_each(|role| _ = world.wait_asleep(Role(role)));
        let doomed = Pthread::calling(world, Function::MutexLock, mutex.into());
        dawdle(world, 256);
        LockMode::MUTEX.release(world, mutex);
        let died = doomed.map(|doomed| doomed.join(world));
        join_others(world);

        visit(world, mutex);
        let (expected, observed) = (died.is_ok().into(), world.load(DEATHS) as i64);
        if observed != expected {
            let complaint = "did not report an owner's death exactly once";
            world.report(Violation {
                kind: Kind::WrongResult,
                function: lock_function(world),
                complaint,
                expected,
                observed,
            });
        }
        destroy(world, Function::MutexDestroy, mutex);
        died
    })
}

fn lock_function<W: World>(world: &W) -> Function {
    [Function::MutexLock, Function::MutexTimedlock][world.parameter(0) as usize]
}

fn visit<W: World>(world: &W, mutex: Object) {
    let function = lock_function(world);
    match world.call(function, &[mutex.into(), Arg::Deadline(Deadline::Distant)]) {
        Errno::OWNER_DIED => {
            if world.load(SERVED) == 0 {
                world.reached();
            }
            world.add(DEATHS, 1);
            must(world, Function::MutexConsistent, &[mutex.into()]);
        }
        result => expect(world, function, Errno::OK, result),
    }
    world.add(SERVED, 1);
    LockMode::MUTEX.release(world, mutex);
}
