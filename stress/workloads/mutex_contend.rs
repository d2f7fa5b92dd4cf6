//! Contention on a mutex.

use super::calls::{LockMode, chosen, destroy};
use super::contention::{self, Contention, LockModes};
use super::setup::MutexType;
use super::{Group, Parameter, Round, Threads, Values, Workload};
use crate::world::{Function, Storage, World};

pub const WORKLOAD: Workload = Workload {
    name: "mutex-contend",
    groups: &[Group::Core, Group::Mutex],
    summary: "checks a contended mutex for exclusion, lost updates and lost wake-ups",
    race: contention::RACE,
    parameters: &[contention::ACQUIRE, contention::START, contention::TURNS, MutexType::PARAMETER, OWNERSHIP],
    tests: &[Function::MutexLock, Function::MutexTrylock, Function::MutexTimedlock, Function::MutexUnlock],
    shares: 3,
    threads: Threads::CROWD,
    words: contention::words,
    role_name: contention::role_name,
    times_lock: true,
    ..Workload::DEFAULTS
};

/// Off unless asked for: a preload that ignores mutex types would fail at once, and hide its other faults.
const OWNERSHIP: Parameter = Parameter {
    name: "ownership",
    help: "1 also checks that a recursive or error-checking mutex knows its holder",
    values: Values::Number { usual: &[0], least: 0, most: 1 },
};

pub fn round<W: World>(world: &W) -> Round {
    let mutex_type = chosen(world, 3, MutexType::ALL);
    let reentry = mutex_type.reentry().filter(|_| world.parameter(4) != 0);
    world.with_object(mutex_type.spec(Storage::Stack), |mutex| {
        mutex_type.init(world, mutex)?;
        Contention { reentry, ..Contention::new(world, mutex, LockModes::Exclusive(LockMode::MUTEX)) }
            .run(world);
        destroy(world, Function::MutexDestroy, mutex);
        Ok(())
    })
}
