//! Readers come all at once to an rwlock that a writer has left. No writer holds or wants it, so POSIX lets
//! none of them wait for long.

use super::calls::{Acquire, LockMode, chosen, destroy, join_others, spawn_others};
use super::setup::RwlockType;
use super::timing::Timing;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Function, Object, Storage, World};

pub const WORKLOAD: Workload = Workload {
    name: "rwlock-readers",
    groups: &[Group::Rwlock],
    summary: "checks that readers who come together after a writer all get in",
    race: "readers came together after a writer",
    parameters: &[Parameter::choice(
        "acquire",
        "how the first reader takes the lock",
        &["lock", "trylock", "timedlock", "clocklock"],
    )],
    tests: &[Function::RwlockRdlock, Function::RwlockTryrdlock, Function::RwlockTimedrdlock],
    shares: 3,
    threads: Threads::cast_of(3),
    role_name: |_, _| "reader",
    ..Workload::DEFAULTS
};

pub fn round<W: World>(world: &W) -> Round {
    world.with_object(RwlockType::Default.spec(Storage::Stack), |rwlock| {
        RwlockType::Default.init(world, rwlock)?;
        let result = read_together(world, rwlock);
        destroy(world, Function::RwlockDestroy, rwlock);
        result
    })
}

fn read_together<W: World>(world: &W, rwlock: Object) -> Round {
    let (how, timing) = chosen(
        world,
        0,
        &[
            (Acquire::Block, Timing::Timed),
            (Acquire::Try, Timing::Timed),
            (Acquire::Timed, Timing::Timed),
            (Acquire::Timed, Timing::Monotonic),
        ],
    );
    LockMode::READ.with(timing).require_timed(world, rwlock)?;
    LockMode::WRITE.take(world, rwlock, Acquire::Block);
    LockMode::WRITE.release(world, rwlock);
    spawn_others(world, move |world, _| {
        LockMode::READ.take(world, rwlock, Acquire::Block);
        LockMode::READ.release(world, rwlock);
    });
    LockMode::READ.with(timing).take(world, rwlock, how);
    world.reached();
    join_others(world);
    LockMode::READ.release(world, rwlock);
    Ok(())
}
