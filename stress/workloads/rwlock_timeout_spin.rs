//! LR-3: a timed rwlock call expires just as the holder hands the lock to it. It then spins until the
//! hand-over is complete, and a compiler has moved the load out of that loop.
//!
//! The call may succeed or time out, but it must return.

use super::calls::{Acquire, LockMode, chosen, dawdle, destroy, join_others, spawn_others};
use super::setup::RwlockType;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Deadline, Function, Storage, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "rwlock-timeout-spin",
    groups: &[Group::Regressions, Group::Rwlock],
    summary: "checks that a timed rwlock call returns when it expires during an unlock (LR-3)",
    race: "the lock was released during a timed call that could expire at any moment",
    parameters: &[Parameter::choice("waiter", "what the timed call asks for", &["writer", "reader"])],
    tests: &[Function::RwlockTimedwrlock, Function::RwlockTimedrdlock, Function::RwlockUnlock],
    threads: Threads::cast_of(2),
    words: |_| 1,
    role_name: |role, _| if role == 0 { "holder" } else { "timed waiter" },
    ..Workload::DEFAULTS
};

/// How many roles are in their timed calls, and above that, how many have begun them.
const ASKING: Word = Word(0);
const BEGUN: i64 = 1 << 32;

pub fn round<W: World>(world: &W) -> Round {
    let (held, wanted) =
        chosen(world, 0, &[(LockMode::READ, LockMode::WRITE), (LockMode::WRITE, LockMode::READ)]);
    world.with_object(RwlockType::Default.spec(Storage::Stack), |rwlock| {
        RwlockType::Default.init(world, rwlock)?;
        held.take(world, rwlock, Acquire::Block);
        spawn_others(world, move |world, _| {
            world.add(ASKING, BEGUN + 1);
            let has_lock = wanted.take_by(world, rwlock, Deadline::Imminent);
            world.add(ASKING, -1);
            if has_lock {
                wanted.release(world, rwlock);
            }
        });
        world.wait_until(ASKING, |asking| asking != 0);
        dawdle(world, 256);
        if world.load(ASKING) as u32 != 0 {
            world.reached();
        }
        held.release(world, rwlock);
        join_others(world);
        destroy(world, Function::RwlockDestroy, rwlock);
        Ok(())
    })
}
