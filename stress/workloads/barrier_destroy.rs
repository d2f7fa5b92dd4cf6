//! The serial thread destroys a barrier as soon as its own wait returns. The round is over by then,
//! so nobody is blocked.

use super::calls::{chosen, destroy_barrier, expect, join_others, must, spawn_others};
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{
    Arg, Errno, Function, Kind, Object, ObjectSpec, Primitive, Storage, Violation, Word, World,
};

pub const WORKLOAD: Workload = Workload {
    name: "barrier-destroy",
    groups: &[Group::Core, Group::Regressions, Group::Barrier],
    summary: "destroys a barrier while other threads are still leaving it",
    race: "the barrier was destroyed while another thread was still inside its wait",
    parameters: &[Parameter::STORAGE],
    tests: &[Function::BarrierWait, Function::BarrierDestroy],
    races_destroy: true,
    threads: Threads::PAIRS_OR_TRIO,
    words: |_| 2,
    role_name: |_, _| "waiter",
    unchecked: Some((
        Function::BarrierWait,
        Errno::SERIAL,
        "Left out: what the serial thread sees of memory, which musl gets wrong (LR-22). `barrier-contend` checks it.",
    )),
    ..Workload::DEFAULTS
};

const ARRIVED: Word = Word(0);
const SERIAL_THREADS: Word = Word(1);

pub fn round<W: World>(world: &W) -> Round {
    let spec =
        ObjectSpec { storage: chosen(world, 0, Storage::ALL), ..ObjectSpec::local(Primitive::Barrier) };
    world.with_object(spec, |barrier| {
        must(world, Function::BarrierInit, &[barrier.into(), Arg::NULL, Arg::Int(world.roles().into())]);
        race(world, barrier);
    });
    Ok(())
}

/// Runs the race on a barrier for all the roles.
pub(super) fn race<W: World>(world: &W, barrier: Object) {
    spawn_others(world, move |world, _| pass(world, barrier));
    world.approach(barrier);
    pass(world, barrier);
    join_others(world);
    expect_one_serial_thread(world, world.load(SERIAL_THREADS));
}

fn pass<W: World>(world: &W, barrier: Object) {
    world.add(ARRIVED, 1);
    let result = world.releasing_call(Function::BarrierWait, &[barrier.into()]);
    let arrived = world.load(ARRIVED);
    if arrived != u64::from(world.roles()) {
        world.report(Violation {
            kind: Kind::WrongResult,
            function: Function::BarrierWait,
            complaint: "returned before all threads had arrived",
            expected: world.roles().into(),
            observed: arrived as i64,
        });
    }
    if result != Errno::SERIAL {
        return expect(world, Function::BarrierWait, Errno::OK, result);
    }
    expect_one_serial_thread(world, world.add(SERIAL_THREADS, 1) + 1);
    destroy_barrier(world, barrier);
}

fn expect_one_serial_thread<W: World>(world: &W, serial_threads: u64) {
    if serial_threads != 1 {
        world.report(Violation {
            kind: Kind::WrongResult,
            function: Function::BarrierWait,
            complaint: "named the wrong number of serial threads",
            expected: 1,
            observed: serial_threads as i64,
        });
    }
}
