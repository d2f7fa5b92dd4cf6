//! Contention on a spinlock.

use super::calls::{LockMode, chosen, destroy};
use super::contention::{self, Contention, LockModes};
use super::setup::Sharing;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Function, Primitive, Storage, World};

pub const WORKLOAD: Workload = Workload {
    name: "spin-contend",
    groups: &[Group::Core, Group::Spin],
    summary: "checks a contended spinlock for exclusion and lost updates",
    race: contention::RACE,
    parameters: &[
        Parameter::choice("acquire", "how the lock is taken", &["lock", "trylock"]),
        Parameter::choice(
            "start",
            "whether a waiter has arrived before the first release",
            &["waiting", "running"],
        ),
        contention::TURNS,
        Sharing::PARAMETER,
    ],
    tests: &[Function::SpinLock, Function::SpinTrylock, Function::SpinUnlock],
    threads: Threads::CROWD,
    words: contention::words,
    role_name: contention::role_name,
    times_lock: true,
    ..Workload::DEFAULTS
};

pub fn round<W: World>(world: &W) -> Round {
    let sharing = chosen(world, 3, Sharing::ALL);
    world.with_object(sharing.spec(Primitive::Spin, Storage::Stack), |lock| {
        sharing.init_spinlock(world, lock)?;
        Contention {
            first_polling_role: 16,
            ..Contention::new(world, lock, LockModes::Exclusive(LockMode::SPIN))
        }
        .run(world);
        destroy(world, Function::SpinDestroy, lock);
        Ok(())
    })
}
