//! LR-1, as a hang: the reader's delayed store lands after the next read phase has begun, and tells a
//! waiting reader that a writer has the lock. Nothing is destroyed early, and every holder unlocks, so every
//! call must return.

use super::calls::{Acquire, LockMode, destroy};
use super::expiring_writer::{self, ATTEMPT, Attempt, TIMED_WRITER, UNLOCKED};
use super::{Group, Round, Threads, Workload};
use crate::world::{Function, Object, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "rwlock-delayed-hang",
    groups: &[Group::Regressions, Group::Rwlock],
    summary: "checks that a reader gets in after a timed-out writer has handed over (LR-1)",
    race: "a writer timed out, and the next had the lock before the last reader's unlock had returned",
    tests: expiring_writer::TESTS,
    races_destroy: true,
    threads: Threads::cast_of(3),
    has_fixed_roles: true,
    words: |_| 3,
    role_name: expiring_writer::role_name,
    unchecked: expiring_writer::UNCHECKED,
    ..Workload::DEFAULTS
};

/// 1 once the second writer has the lock.
const WRITING: Word = Word(2);

pub fn round<W: World>(world: &W) -> Round {
    let at_end = |world: &W, rwlock| destroy(world, Function::RwlockDestroy, rwlock);
    expiring_writer::run(world, come_back_to_read, write, at_end)
}

fn come_back_to_read<W: World>(world: &W, rwlock: Object) {
    world.wait_until(WRITING, |writing| writing != 0);
    LockMode::READ.take(world, rwlock, Acquire::Block);
    LockMode::READ.release(world, rwlock);
}

fn write<W: World>(world: &W, rwlock: Object) {
    let is_early = world.load(UNLOCKED) == 0;
    world.store(WRITING, 1);
    world.wait_asleep(TIMED_WRITER);
    if is_early && world.load(ATTEMPT) == Attempt::TimedOut as u64 {
        world.reached();
    }
    LockMode::WRITE.release(world, rwlock);
}
