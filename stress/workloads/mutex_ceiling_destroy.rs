//! LR-12: the unlock of a contended priority-protect mutex reads the mutex's kind after the release. glibc mended
//! that for every other mutex as bug 13690.
//!
//! The owner holds the mutex first, so that the finisher gets it marked as contended. POSIX lets a mutex be
//! destroyed as soon as it is unlocked, whatever its protocol.

use super::calls::{Acquire, LockMode, chosen, destroy};
use super::handoff;
use super::priority::{as_peer, in_real_time};
use super::setup::MutexType;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Function, Object, Role, Storage, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "mutex-ceiling-destroy",
    groups: &[Group::Regressions, Group::Mutex],
    summary: "destroys a priority-protect mutex while another thread is still unlocking it (LR-12)",
    race: handoff::RACE,
    parameters: &[Parameter::STORAGE],
    tests: &[Function::MutexLock, Function::MutexUnlock],
    races_destroy: true,
    threads: Threads::cast_of(2),
    has_fixed_roles: true,
    words: |_| 1,
    role_name: handoff::role_name,
    ..Workload::DEFAULTS
};

const FINISHER: Role = Role(1);
const TAKEN: Word = Word(0);

pub fn round<W: World>(world: &W) -> Round {
    let mutex_type = MutexType::PriorityProtect;
    world.with_object(mutex_type.spec(chosen(world, 0, Storage::ALL)), |mutex| {
        mutex_type.init(world, mutex)?;
        in_real_time(world, || race(world, mutex))
            .inspect_err(|_| destroy(world, Function::MutexDestroy, mutex))
    })
}

fn race<W: World>(world: &W, mutex: Object) {
    LockMode::MUTEX.take(world, mutex, Acquire::Block);
    world.spawn(FINISHER, move |world| {
        let finish = || {
            LockMode::MUTEX.take(world, mutex, Acquire::Block);
            world.store(TAKEN, 1);
            LockMode::MUTEX.hand_over(world, mutex);
        };
        as_peer(world, finish);
    });
    world.wait_asleep(FINISHER);
    LockMode::MUTEX.release(world, mutex);
    world.wait_until(TAKEN, |taken| taken != 0);
    world.approach(mutex);
    LockMode::MUTEX.take(world, mutex, Acquire::Block);
    LockMode::MUTEX.release(world, mutex);
    destroy(world, Function::MutexDestroy, mutex);
    world.join(FINISHER);
}
