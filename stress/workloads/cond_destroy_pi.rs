//! LR-2: `pthread_cond_destroy` waits for a woken waiter to leave, while the kernel keeps that waiter until
//! it has the priority-inheriting mutex, which the destroying thread holds.
//!
//! After the broadcast nobody is blocked on the condition variable, so it may be destroyed, mutex held or not.

use super::calls::{Acquire, LockMode, destroy, join_others, must, spawn_others};
use super::cond_destroy::{RELEASED, WAITING, wait};
use super::setup::MutexType;
use super::{Group, Round, Threads, Workload};
use crate::world::{Arg, Function, ObjectSpec, Primitive, Role, Storage, World};

pub const WORKLOAD: Workload = Workload {
    name: "cond-destroy-pi",
    groups: &[Group::Regressions, Group::Cond],
    summary: "destroys a condition variable under its waiters' priority-inheriting mutex (LR-2)",
    race: "the condition variable was destroyed under the mutex, just after its sleeping waiters were woken",
    tests: &[
        Function::MutexattrSetprotocol,
        Function::CondWait,
        Function::CondBroadcast,
        Function::CondDestroy,
    ],
    threads: Threads::cast_of(2),
    words: |_| 2,
    role_name: |role, _| if role == 0 { "owner" } else { "waiter" },
    ..Workload::DEFAULTS
};

pub fn round<W: World>(world: &W) -> Round {
    let waiters = u64::from(world.roles() - 1);
    world.with_object(MutexType::PriorityInheriting.spec(Storage::Stack), |mutex| {
        MutexType::PriorityInheriting.init(world, mutex)?;
        world.with_object(ObjectSpec::local(Primitive::Cond), |cond| {
            must(world, Function::CondInit, &[cond.into(), Arg::NULL]);
            spawn_others(world, move |world, _| wait(world, cond, mutex, None, false));
            world.wait_until(WAITING, move |waiting| waiting == waiters);
            LockMode::MUTEX.take(world, mutex, Acquire::Block);
            if world.wait_asleep(Role(1)) {
                world.reached();
            }
            world.store_protected(RELEASED, 1);
            must(world, Function::CondBroadcast, &[cond.into()]);
            destroy(world, Function::CondDestroy, cond);
            LockMode::MUTEX.release(world, mutex);
            join_others(world);
        });
        destroy(world, Function::MutexDestroy, mutex);
        Ok(())
    })
}
