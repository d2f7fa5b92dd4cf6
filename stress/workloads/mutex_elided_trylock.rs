//! What lock elision must not change about `pthread_mutex_trylock`.
//!
//! An elided mutex looks free even to its holder, whose own attempt must fail all the same. And in glibc
//! bug 16657, an attempt elided a new mutex without marking it, so the unlock took the plain path and the
//! destroy then found it in use.

use super::calls::{Acquire, LockMode, chosen, join_others, spawn_others};
use super::setup::with_local;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Errno, Function, Kind, Primitive, Violation, World};

pub const WORKLOAD: Workload = Workload {
    name: "mutex-elided-trylock",
    groups: &[Group::Regressions, Group::Mutex],
    summary: "checks trylock on a new mutex and on one's own, as elision must leave them (glibc bug 16657)",
    race: "a thread tried to take a mutex that it held",
    parameters: &[Parameter::choice("acquire", "how the mutex is taken", &["trylock", "lock", "timedlock"])],
    tests: &[Function::MutexTrylock, Function::MutexUnlock, Function::MutexDestroy],
    threads: Threads::PAIRS,
    words: |_| 0,
    role_name: |role, _| if role == 0 { "first holder" } else { "later holder" },
    ..Workload::DEFAULTS
};

pub fn round<W: World>(world: &W) -> Round {
    with_local(world, Primitive::Mutex, |mutex| {
        let how = chosen(world, 0, &[Acquire::Try, Acquire::Block, Acquire::Timed]);
        // A second attempt would mark the mutex, so the first hold makes none.
        LockMode::MUTEX.take(world, mutex, how);
        LockMode::MUTEX.release(world, mutex);
        spawn_others(world, move |world, _| {
            LockMode::MUTEX.take(world, mutex, how);
            if LockMode::MUTEX.try_take(world, mutex) {
                world.report(Violation {
                    kind: Kind::Exclusion,
                    function: Function::MutexTrylock,
                    complaint: "succeeded on a mutex that the same thread held",
                    expected: Errno::BUSY.0.into(),
                    observed: 0,
                });
            }
            world.reached();
            LockMode::MUTEX.release(world, mutex);
        });
        join_others(world);
    });
    Ok(())
}
