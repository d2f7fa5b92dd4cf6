//! Contention on a read-write lock, each turn being a read or a write at random.

use super::calls::{chosen, destroy};
use super::contention::{self, Contention, Holds};
use super::setup::RwlockType;
use super::{Group, Round, Threads, Workload};
use crate::world::{Function, Storage, World};

pub const WORKLOAD: Workload = Workload {
    name: "rwlock-contend",
    groups: &[Group::Core],
    summary: "checks that a contended rwlock keeps writers alone and wakes everybody",
    race: contention::RACE,
    parameters: &[contention::ACQUIRE, contention::START, contention::TURNS, RwlockType::PARAMETER],
    observations: &[],
    tests: &[Function::RwlockRdlock, Function::RwlockWrlock, Function::RwlockUnlock],
    races_destroy: false,
    needs: &[],
    threads: Threads::CROWD,
    words: contention::words,
    role_name: contention::role_name,
};

pub fn round<W: World>(world: &W) -> Round {
    let rwlock_type = chosen(world, 3, RwlockType::ALL);
    world.with_object(rwlock_type.spec(Storage::Stack), |rwlock| {
        rwlock_type.init(world, rwlock)?;
        Contention::new(rwlock, Holds::ReadOrWrite).run(world);
        destroy(world, Function::RwlockDestroy, rwlock);
        Ok(())
    })
}
