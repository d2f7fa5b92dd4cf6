//! glibc bug 25847: a signal that is sent while a thread is blocked wakes nobody.
//!
//! The waiters give the mutex up only by waiting, so whenever the signaller holds it, all of them are
//! inside a wait. It counts the wake-ups that it is owed, and signals only while there are more
//! waiters than that. Each return from a wait pays one off. So the count never exceeds the number of
//! waiters that a correct library has unblocked, however many it wakes spuriously, and it must get
//! back to zero.

use super::calls::{Acquire, LockMode, join_others, must, spawn_others};
use super::setup::with_local;
use super::{Group, Parameter, Round, Teams, Threads, Values, Workload};
use crate::world::{Function, Object, Primitive, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "cond-lost-wakeup",
    groups: &[Group::Regressions, Group::Cond],
    summary: "checks that each signal wakes one of several waiters (glibc bug 25847)",
    race: "a signal was sent while an earlier one's waiter was still on its way out",
    parameters: &[Parameter {
        name: "signals",
        help: "how many signals a round sends",
        values: Values::Number { usual: &[10], least: 1, most: 100_000 },
    }],
    tests: &[Function::CondWait, Function::CondSignal, Function::CondBroadcast],
    depth: 3,
    threads: Threads { least: 3, stressed: 4, searched: 4, teams: Teams::One },
    words: |_| 2,
    role_name: |role, _| if role == 0 { "signaller" } else { "waiter" },
    ..Workload::DEFAULTS
};

const ARRIVED: Word = Word(0);
/// Changed only under the mutex.
const OWED: Word = Word(1);
/// In `OWED`, tells the waiters to leave.
const FINISHED: u64 = u64::MAX;

pub fn round<W: World>(world: &W) -> Round {
    let waiters = u64::from(world.roles() - 1);
    with_local(world, Primitive::Mutex, |mutex| {
        with_local(world, Primitive::Cond, |cond| {
            spawn_others(world, move |world, _| wait(world, cond, mutex));
            world.wait_until(ARRIVED, move |arrived| arrived == waiters);
            for _ in 0..world.parameter(0) {
                world.wait_until(OWED, move |owed| owed < waiters);
                LockMode::MUTEX.take(world, mutex, Acquire::Block);
                if world.add(OWED, 1) > 0 {
                    world.reached();
                }
                must(world, Function::CondSignal, &[cond.into()]);
                LockMode::MUTEX.release(world, mutex);
            }
            world.wait_until(OWED, |owed| owed == 0);

            LockMode::MUTEX.take(world, mutex, Acquire::Block);
            world.store(OWED, FINISHED);
            must(world, Function::CondBroadcast, &[cond.into()]);
            LockMode::MUTEX.release(world, mutex);
            join_others(world);
        });
    });
    Ok(())
}

fn wait<W: World>(world: &W, cond: Object, mutex: Object) {
    LockMode::MUTEX.take(world, mutex, Acquire::Block);
    world.add(ARRIVED, 1);
    loop {
        must(world, Function::CondWait, &[cond.into(), mutex.into()]);
        match world.load(OWED) {
            FINISHED => break,
            0 => {}
            owed => world.store(OWED, owed - 1),
        }
    }
    LockMode::MUTEX.release(world, mutex);
}
