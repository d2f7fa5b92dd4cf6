//! A condition variable is destroyed just after its waiters were woken, while they are still inside
//! their waits. POSIX allows this, since a woken thread is no longer blocked.

use super::calls::{Acquire, LockMode, chosen, destroy, join_others, must, spawn_others};
use super::setup::with_local;
use super::waiters::wait_on;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Arg, Deadline, Function, Object, ObjectSpec, Primitive, Storage, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "cond-destroy",
    groups: &[Group::Core, Group::Cond],
    summary: "destroys a condition variable while its woken waiters are still leaving",
    race: "the condition variable was destroyed while a woken thread was still inside its wait",
    parameters: &[
        Parameter::STORAGE,
        Parameter::choice(
            "wake",
            "whether one call wakes all waiters, or each gets a signal",
            &["broadcast", "signal"],
        ),
        Parameter::choice("wait", "how the waiters wait", &["wait", "timedwait", "expiring"]),
    ],
    tests: &[Function::CondWait, Function::CondTimedwait, Function::CondSignal, Function::CondBroadcast],
    races_destroy: true,
    threads: Threads { stressed: 3, ..Threads::PAIRS_OR_TRIO },
    words: |_| 2,
    role_name: |role, _| if role == 0 { "owner" } else { "waiter" },
    ..Workload::DEFAULTS
};

pub(super) const WAITING: Word = Word(0);
pub(super) const RELEASED: Word = Word(1);

pub fn round<W: World>(world: &W) -> Round {
    let waiters = u64::from(world.roles() - 1);
    let (wake, calls) = chosen(world, 1, &[(Function::CondBroadcast, 1), (Function::CondSignal, waiters)]);
    let spec = ObjectSpec { storage: chosen(world, 0, Storage::ALL), ..ObjectSpec::local(Primitive::Cond) };
    with_local(world, Primitive::Mutex, |mutex| {
        world.with_object(spec, |cond| {
            must(world, Function::CondInit, &[cond.into(), Arg::NULL]);
            let deadline = chosen(world, 2, &[None, Some(Deadline::Distant), Some(Deadline::Imminent)]);
            spawn_others(world, move |world, _| wait(world, cond, mutex, deadline, true));
            world.wait_until(WAITING, move |waiting| waiting == waiters);
            world.approach(cond);
            LockMode::MUTEX.take(world, mutex, Acquire::Block);
            world.store_protected(RELEASED, 1);
            (0..calls).for_each(|_| must(world, wake, &[cond.into()]));
            LockMode::MUTEX.release(world, mutex);
            destroy(world, Function::CondDestroy, cond);
            join_others(world);
        });
    });
    Ok(())
}

/// A waiter's part. `is_aimed_at` makes its waits releasing calls.
pub(super) fn wait<W: World>(
    world: &W,
    cond: Object,
    mutex: Object,
    deadline: Option<Deadline>,
    is_aimed_at: bool,
) {
    LockMode::MUTEX.take(world, mutex, Acquire::Block);
    world.add(WAITING, 1);
    wait_on(world, [cond, mutex], deadline, is_aimed_at, || world.load_protected(RELEASED) != 0);
    LockMode::MUTEX.release(world, mutex);
}
