//! A condition variable is destroyed just after its waiters were woken, while they are still inside
//! their waits. POSIX allows this, since a woken thread is no longer blocked.

use super::calls::{Acquire, Hold, chosen, destroy, expect, join_others, must, spawn_others};
use super::setup::with_local;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Arg, Deadline, Errno, Function, Object, ObjectSpec, Primitive, Storage, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "cond-destroy",
    groups: &[Group::Core],
    summary: "destroys a condition variable while its woken waiters are still leaving",
    race: "the condition variable was destroyed while a woken thread was still inside its wait",
    parameters: &[
        Parameter::STORAGE,
        Parameter::choice(
            "wake",
            "how a lone waiter is woken; several get a broadcast",
            &["broadcast", "signal"],
        ),
        Parameter::choice("wait", "how the waiters wait", &["wait", "timedwait"]),
    ],
    observations: &[],
    tests: &[Function::CondWait, Function::CondTimedwait, Function::CondSignal, Function::CondBroadcast],
    parts: true,
    needs: &[],
    threads: Threads::PAIRS,
    words: |_| 2,
    role_name: |role, _| if role == 0 { "owner" } else { "waiter" },
};

const WAITING: Word = Word(0);
const RELEASED: Word = Word(1);

pub fn round<W: World>(world: &W) -> Round {
    let waiters = u64::from(world.roles() - 1);
    let wake = match waiters {
        1 => chosen(world, 1, &[Function::CondBroadcast, Function::CondSignal]),
        _ => Function::CondBroadcast,
    };
    let spec = ObjectSpec { storage: chosen(world, 0, Storage::ALL), ..ObjectSpec::local(Primitive::Cond) };
    with_local(world, Primitive::Mutex, |mutex| {
        world.with_object(spec, |cond| {
            must(world, Function::CondInit, &[cond.into(), Arg::NULL]);
            spawn_others(world, move |world, _| wait(world, cond, mutex));
            world.wait_until(WAITING, move |waiting| waiting == waiters);
            world.approach(cond);
            Hold::MUTEX.take(world, mutex, Acquire::Block);
            world.store_protected(RELEASED, 1);
            must(world, wake, &[cond.into()]);
            Hold::MUTEX.release(world, mutex);
            destroy(world, Function::CondDestroy, cond);
            join_others(world);
        });
    });
    Ok(())
}

fn wait<W: World>(world: &W, cond: Object, mutex: Object) {
    let args = [cond.into(), mutex.into(), Arg::Deadline(Deadline::Distant)];
    let (function, args) = match world.parameter(2) {
        0 => (Function::CondWait, &args[..2]),
        _ => (Function::CondTimedwait, &args[..]),
    };
    Hold::MUTEX.take(world, mutex, Acquire::Block);
    world.add(WAITING, 1);
    while world.load_protected(RELEASED) == 0 {
        expect(world, function, Errno::OK, world.parting_call(function, args));
    }
    Hold::MUTEX.release(world, mutex);
}
