//! A condition variable is destroyed just after its waiters were woken, while they are still inside
//! their waits. POSIX allows this, since a woken thread is no longer blocked.

use super::calls::{Acquire, Hold, chosen, destroy, expect, join_others, must, spawn_others};
use super::setup::with_local;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Arg, Deadline, Errno, Function, Object, ObjectSpec, Primitive, Storage, Word, World};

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
            Hold::MUTEX.take(world, mutex, Acquire::Block);
            world.store_protected(RELEASED, 1);
            (0..calls).for_each(|_| must(world, wake, &[cond.into()]));
            Hold::MUTEX.release(world, mutex);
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
    mut deadline: Option<Deadline>,
    is_aimed_at: bool,
) {
    Hold::MUTEX.take(world, mutex, Acquire::Block);
    world.add(WAITING, 1);
    while world.load_protected(RELEASED) == 0 {
        let function = if deadline.is_some() { Function::CondTimedwait } else { Function::CondWait };
        let args = [cond.into(), mutex.into(), deadline.map_or(Arg::NULL, Arg::Deadline)];
        let result =
            if is_aimed_at { world.releasing_call(function, &args) } else { world.call(function, &args) };
        if deadline == Some(Deadline::Imminent) && result == Errno::TIMED_OUT {
            // Timing out for ever would make a search endless.
            deadline = Some(Deadline::Distant);
        } else {
            expect(world, function, Errno::OK, result);
        }
    }
    Hold::MUTEX.release(world, mutex);
}
