//! LR-1, as a late write: the second writer destroys the rwlock before the reader's delayed store.
//!
//! By then the lock is free, and the timed writer is done with it. As for `rwlock-destroy`, destroying it
//! before the reader's unlock has returned rests on the analogy with mutexes.

use super::calls::{LockMode, destroy};
use super::expiring_writer::{self, ATTEMPT};
use super::{Group, Round, Threads, Workload, handoff};
use crate::world::{Function, Object, World};

pub const WORKLOAD: Workload = Workload {
    name: "rwlock-delayed-write",
    groups: &[Group::Regressions, Group::Rwlock],
    summary: "destroys a rwlock that a timed-out writer handed over during a reader's unlock (LR-1)",
    race: handoff::RACE,
    tests: expiring_writer::TESTS,
    races_destroy: true,
    threads: Threads::cast_of(3),
    has_fixed_roles: true,
    words: |_| 2,
    role_name: expiring_writer::role_name,
    unchecked: expiring_writer::UNCHECKED,
    ..Workload::DEFAULTS
};

pub fn round<W: World>(world: &W) -> Round {
    expiring_writer::run(world, |_, _| {}, release_and_destroy, |_, _| {})
}

fn release_and_destroy<W: World>(world: &W, rwlock: Object) {
    LockMode::WRITE.release(world, rwlock);
    world.wait_until(ATTEMPT, |attempt| attempt != 0);
    destroy(world, Function::RwlockDestroy, rwlock);
}
