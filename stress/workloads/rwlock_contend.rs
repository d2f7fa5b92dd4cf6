//! Contention on a read-write lock, each turn being a read or a write at random.

use super::calls::{chosen, destroy};
use super::contention::{self, Contention, LockModes, Style};
use super::setup::RwlockType;
use super::{Group, LeftOut, Round, Threads, Workload};
use crate::world::{Function, Storage, World};

pub const WORKLOAD: Workload = Workload {
    name: "rwlock-contend",
    groups: &[Group::Core, Group::Rwlock],
    summary: "checks that a contended rwlock keeps writers alone and wakes everybody",
    race: contention::RACE,
    parameters: &[contention::ACQUIRE, contention::START, contention::TURNS, RwlockType::PARAMETER],
    tests: &[Function::RwlockRdlock, Function::RwlockWrlock, Function::RwlockUnlock],
    threads: Threads::CROWD,
    words: contention::words,
    role_name: contention::role_name,
    times_lock: true,
    left_out: Some(EXPIRING_WRITERS),
    ..Workload::DEFAULTS
};

const EXPIRING_WRITERS: LeftOut = LeftOut {
    values: &[(0, &[Style::Expiring as u64, Style::Mixed as u64]), (3, &[RwlockType::PreferWriter as u64])],
    note: "Left out: rwlocks that prefer writers, with time-outs. There glibc 2.28 to 2.43 hang now and then \
           (LR-1). `regressions` tests that, and --set type=prefer-writer brings it back here.",
};

pub fn round<W: World>(world: &W) -> Round {
    let rwlock_type = chosen(world, 3, RwlockType::ALL);
    world.with_object(rwlock_type.spec(Storage::Stack), |rwlock| {
        rwlock_type.init(world, rwlock)?;
        Contention::new(world, rwlock, LockModes::ReadOrWrite).run(world);
        destroy(world, Function::RwlockDestroy, rwlock);
        Ok(())
    })
}
