//! glibc bug 23844: a successful `pthread_rwlock_trywrlock` or `pthread_rwlock_tryrdlock` erases the mark
//! of a reader that has just gone to sleep, so nobody wakes it.

use super::calls::chosen;
use super::rwlock_mix::{self, Mix};
use super::setup::RwlockType;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Function, World};

pub const WORKLOAD: Workload = Workload {
    name: "rwlock-trylock-stall",
    groups: &[Group::Regressions, Group::Rwlock],
    summary: "mixes rwlock attempts with waits, all of which must end (glibc bug 23844)",
    race: rwlock_mix::RACE,
    parameters: &[Parameter::choice(
        "try",
        "which kind of hold is attempted before it is waited for",
        &["write", "read"],
    )],
    tests: &[
        Function::RwlockTrywrlock,
        Function::RwlockTryrdlock,
        Function::RwlockRdlock,
        Function::RwlockUnlock,
    ],
    threads: Threads::CROWD,
    words: |_| 1,
    role_name: |_, _| "contender",
    ..Workload::DEFAULTS
};

pub fn round<W: World>(world: &W) -> Round {
    let attempt = chosen(world, 0, &[Function::RwlockTrywrlock, Function::RwlockTryrdlock]);
    Mix { rwlock_type: RwlockType::Default, attempt: Some(attempt), searched_turns: 2 }.run(world)
}
