//! Contention on a mutex.

use super::calls::{Hold, chosen, destroy};
use super::contention::{self, Contention, Holds};
use super::setup::MutexType;
use super::{Group, Round, Threads, Workload};
use crate::world::{Function, Storage, World};

pub const WORKLOAD: Workload = Workload {
    name: "mutex-contend",
    groups: &[Group::Core],
    summary: "checks a contended mutex for exclusion, lost updates and lost wake-ups",
    race: contention::RACE,
    parameters: &[contention::ACQUIRE, contention::START, contention::TURNS, MutexType::PARAMETER],
    observations: &[],
    tests: &[Function::MutexLock, Function::MutexTrylock, Function::MutexTimedlock, Function::MutexUnlock],
    parts: false,
    needs: &[],
    threads: Threads::CROWD,
    words: contention::words,
    role_name: contention::role_name,
};

pub fn round<W: World>(world: &W) -> Round {
    let mutex_type = chosen(world, 3, MutexType::ALL);
    world.with_object(mutex_type.spec(Storage::Stack), |mutex| {
        mutex_type.init(world, mutex)?;
        Contention::new(mutex, Holds::Exclusive(Hold::MUTEX)).run(world);
        destroy(world, Function::MutexDestroy, mutex);
        Ok(())
    })
}
