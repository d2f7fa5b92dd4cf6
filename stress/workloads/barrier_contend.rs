//! More threads come to a barrier than it waits for, so that its rounds overlap. POSIX resets a barrier as soon
//! as enough threads have come, so each pair passes, and has one serial thread.

use super::calls::{destroy_barrier, expect, join_others, must, spawn_others};
use super::{Group, Round, Threads, Workload};
use crate::world::{Arg, Errno, Function, Object, ObjectSpec, Primitive, Violation, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "barrier-contend",
    groups: &[Group::Barrier, Group::Regressions],
    summary: "checks a barrier for two that more threads come to at once (LR-22)",
    race: "more threads came to the barrier than it waits for",
    tests: &[Function::BarrierWait],
    threads: Threads::cast_of(4),
    words: |_| 1,
    role_name: |_, _| "waiter",
    ..Workload::DEFAULTS
};

const SERIAL_THREADS: Word = Word(0);

pub fn round<W: World>(world: &W) -> Round {
    world.with_object(ObjectSpec::local(Primitive::Barrier), |barrier| {
        must(world, Function::BarrierInit, &[barrier.into(), Arg::NULL, Arg::Int(2)]);
        let pairs = world.roles() / 2;
        spawn_others(world, move |world, role| {
            if role < 2 * pairs {
                pass(world, barrier);
            }
        });
        pass(world, barrier);
        join_others(world);
        world.reached();
        let (expected, observed) = (pairs.into(), world.load(SERIAL_THREADS) as i64);
        if observed != expected {
            let wrong = Violation::wrong(Function::BarrierWait, "named the wrong number of serial threads");
            world.report(Violation { expected, observed, ..wrong });
        }
        destroy_barrier(world, barrier);
    });
    Ok(())
}

fn pass<W: World>(world: &W, barrier: Object) {
    match world.call(Function::BarrierWait, &[barrier.into()]) {
        Errno::SERIAL => _ = world.add(SERIAL_THREADS, 1),
        result => expect(world, Function::BarrierWait, Errno::OK, result),
    }
}
