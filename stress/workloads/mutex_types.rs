//! Contention on the mutexes that `mutex-contend` leaves out: those with two attributes, and those with a
//! priority ceiling. One that knows its holder is also asked for by that thread, and unlocked by others.

use super::calls::{LockMode, destroy};
use super::contention::{self, Contention, LockModes};
use super::priority::in_real_time;
use super::setup::MutexType;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Function, Storage, World};

pub const WORKLOAD: Workload = Workload {
    name: "mutex-types",
    groups: &[Group::Mutex],
    summary: "checks contended mutexes that have a priority ceiling, or two attributes at once",
    race: contention::RACE,
    parameters: &[
        contention::ACQUIRE,
        contention::START,
        contention::STRESSED_TURNS,
        Parameter::choice(
            "type",
            "the mutex's attributes",
            MutexType::NAMES.split_at(MutexType::BASIC.len()).1,
        ),
    ],
    tests: &[Function::MutexLock, Function::MutexTrylock, Function::MutexTimedlock, Function::MutexUnlock],
    shares: 2,
    threads: Threads::CROWD,
    words: contention::words,
    role_name: contention::role_name,
    ..Workload::DEFAULTS
};

pub fn round<W: World>(world: &W) -> Round {
    let mutex_type = MutexType::ALL[MutexType::BASIC.len() + world.parameter(3) as usize];
    let (reentry, is_real_time) = (mutex_type.reentry(), mutex_type.has_ceiling());
    world.with_object(mutex_type.spec(Storage::Stack), |mutex| {
        mutex_type.init(world, mutex)?;
        let contention =
            Contention::new(world, mutex, LockModes::Exclusive(LockMode::MUTEX)).searched_once::<W>();
        let run = || Contention { reentry, is_real_time, ..contention }.run(world);
        let result = if is_real_time {
            in_real_time(world, run)
        } else {
            run();
            Ok(())
        };
        destroy(world, Function::MutexDestroy, mutex);
        result
    })
}
