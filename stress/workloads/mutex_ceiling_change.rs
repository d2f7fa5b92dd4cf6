//! LR-17: if a mutex's ceiling changes while `pthread_mutex_setprioceiling` waits for the mutex, that call goes
//! ahead without it, and then releases it for its holder.
//!
//! POSIX has the call lock the mutex as `pthread_mutex_lock` does. So it must wait for a holder, and the holder of
//! a recursive mutex may make it too.

use super::calls::{Acquire, LockMode, destroy, join_others, spawn_others};
use super::contention::Occupancy;
use super::priority::{in_real_time, set_ceiling};
use super::setup::MutexType;
use super::{Group, Round, Threads, Workload};
use crate::world::{Function, Object, Role, Storage, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "mutex-ceiling-change",
    groups: &[Group::Regressions, Group::Mutex],
    summary: "checks that a change of ceiling waits for a holder that changes the ceiling too (LR-17)",
    race: "the holder changed the ceiling while another thread was waiting to",
    tests: &[Function::MutexLock, Function::MutexSetprioceiling],
    threads: Threads::cast_of(2),
    words: |_| 1,
    role_name: |role, _| if role == 0 { "holder" } else { "rival" },
    ..Workload::DEFAULTS
};

const INSIDE: Occupancy = Occupancy(Word(0));

pub fn round<W: World>(world: &W) -> Round {
    let mutex_type = MutexType::ProtectRecursive;
    world.with_object(mutex_type.spec(Storage::Stack), |mutex| {
        mutex_type.init(world, mutex)?;
        let result = in_real_time(world, || race(world, mutex));
        destroy(world, Function::MutexDestroy, mutex);
        result
    })
}

fn race<W: World>(world: &W, mutex: Object) {
    LockMode::MUTEX.take(world, mutex, Acquire::Block);
    INSIDE.hold(world, Function::MutexLock, || {
        spawn_others(world, move |world, _| {
            set_ceiling(world, mutex, 3);
            INSIDE.require_empty(world, Function::MutexSetprioceiling);
        });
        if world.wait_asleep(Role(1)) {
            world.reached();
        }
        set_ceiling(world, mutex, 2);
        world.wait_asleep(Role(1));
    });
    LockMode::MUTEX.release(world, mutex);
    join_others(world);
}
