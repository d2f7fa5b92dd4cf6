//! glibc bug 18324: a writer whose wait times out leaves the readers behind it asleep.
//!
//! Once it has returned, no writer holds or wants the lock, so every reader must get in.

use super::calls::{Acquire, LockMode, chosen, destroy, join_others, spawn_others};
use super::setup::RwlockType;
use super::{Group, Round, Threads, Workload};
use crate::world::{Deadline, Errno, Function, Kind, Object, Storage, Violation, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "rwlock-expired-writer",
    groups: &[Group::Regressions, Group::Rwlock],
    summary: "checks that readers wake when the writer ahead of them times out (glibc bug 18324)",
    race: "a reader asked for the lock while a timed writer was waiting",
    parameters: &[RwlockType::PARAMETER],
    tests: &[Function::RwlockRdlock, Function::RwlockTimedwrlock, Function::RwlockUnlock],
    threads: Threads::cast_of(3),
    words: |_| 2,
    role_name: |role, _| ["holder", "timed writer", "reader"][role.min(2) as usize],
    ..Workload::DEFAULTS
};

/// 1 while the writer waits, then 2.
const WRITER: Word = Word(0);
const DONE: Word = Word(1);

pub fn round<W: World>(world: &W) -> Round {
    let rwlock_type = chosen(world, 0, RwlockType::ALL);
    world.with_object(rwlock_type.spec(Storage::Stack), |rwlock| {
        rwlock_type.init(world, rwlock)?;
        LockMode::READ.take(world, rwlock, Acquire::Block);
        spawn_others(world, move |world, role| {
            if role == 1 {
                time_out(world, rwlock)
            } else {
                read(world, rwlock)
            }
            world.add(DONE, 1);
        });
        let others = u64::from(world.roles() - 1);
        world.wait_until(DONE, move |done| done == others);
        LockMode::READ.release(world, rwlock);
        join_others(world);
        destroy(world, Function::RwlockDestroy, rwlock);
        Ok(())
    })
}

fn time_out<W: World>(world: &W, rwlock: Object) {
    world.store(WRITER, 1);
    if LockMode::WRITE.take_by(world, rwlock, Deadline::Imminent) {
        world.report(Violation {
            kind: Kind::Exclusion,
            function: Function::RwlockTimedwrlock,
            complaint: "succeeded while a reader held the lock",
            expected: Errno::TIMED_OUT.0.into(),
            observed: 0,
        });
    }
    world.store(WRITER, 2);
}

fn read<W: World>(world: &W, rwlock: Object) {
    if world.wait_until(WRITER, |writer| writer != 0) == 1 {
        world.reached();
    }
    world.linger();
    LockMode::READ.take(world, rwlock, Acquire::Block);
    LockMode::READ.release(world, rwlock);
}
