//! glibc bug 23861: a reader that gives way to a waiting writer sleeps on a stale copy of the lock's
//! state. If the lock comes back to that state first, the reader sleeps unmarked, and for ever.
//!
//! Being starved by writers is fine. These writers all finish.

use super::rwlock_mix::{self, Mix};
use super::setup::RwlockType;
use super::{Group, Round, Threads, Workload};
use crate::world::{Function, World};

pub const WORKLOAD: Workload = Workload {
    name: "rwlock-prefer-writer",
    groups: &[Group::Regressions, Group::Rwlock],
    summary: "checks that a reader which gives way to writers gets in once they are done (glibc bug 23861)",
    race: rwlock_mix::RACE,
    tests: &[
        Function::RwlockattrSetkind,
        Function::RwlockRdlock,
        Function::RwlockWrlock,
        Function::RwlockUnlock,
    ],
    threads: Threads::cast_of(3),
    words: |_| 1,
    role_name: |_, _| "contender",
    ..Workload::DEFAULTS
};

pub fn round<W: World>(world: &W) -> Round {
    Mix { rwlock_type: RwlockType::PreferWriter, attempt: None, searched_turns: 3 }.run(world)
}
