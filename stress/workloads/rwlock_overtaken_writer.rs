//! glibc bug 14958: a reader overtakes the writer that an unlock has woken, and the readers that were
//! queued stay asleep although only readers hold the lock.
//!
//! This is a matter of quality. POSIX lets a reader queue behind a waiting writer, but the default
//! rwlocks of glibc and musl prefer readers.

use super::calls::{Acquire, LockMode, destroy, join_others};
use super::setup::RwlockType;
use super::{Group, Round, Threads, Workload};
use crate::world::{Function, Role, Storage, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "rwlock-overtaken-writer",
    groups: &[Group::Regressions, Group::Rwlock],
    summary: "checks that queued readers wake when a reader overtakes a writer (glibc bug 14958)",
    race: "a reader got in ahead of a waiting writer",
    tests: &[Function::RwlockRdlock, Function::RwlockWrlock, Function::RwlockUnlock],
    threads: Threads::cast_of(3),
    words: |_| 2,
    role_name: |role, _| ["overtaker", "queued writer", "queued reader"][role.min(2) as usize],
    ..Workload::DEFAULTS
};

const WRITTEN: Word = Word(0);
const READERS_IN: Word = Word(1);

pub fn round<W: World>(world: &W) -> Round {
    world.with_object(RwlockType::Default.spec(Storage::Stack), |rwlock| {
        RwlockType::Default.init(world, rwlock)?;
        let pass = move |world: &W, hold: LockMode, count| {
            hold.take(world, rwlock, Acquire::Block);
            world.add(count, 1);
            hold.release(world, rwlock);
        };
        LockMode::WRITE.take(world, rwlock, Acquire::Block);
        for role in 1..world.roles() {
            let (hold, count) =
                if role == 1 { (LockMode::WRITE, WRITTEN) } else { (LockMode::READ, READERS_IN) };
            world.spawn(Role(role), move |world| pass(world, hold, count));
            world.wait_asleep(Role(role));
        }
        LockMode::WRITE.release(world, rwlock);

        LockMode::READ.take(world, rwlock, Acquire::Block);
        if world.load(WRITTEN) == 0 {
            world.reached();
        }
        let readers = u64::from(world.roles() - 2);
        world.wait_until(READERS_IN, move |readers_in| readers_in == readers);
        LockMode::READ.release(world, rwlock);
        join_others(world);
        destroy(world, Function::RwlockDestroy, rwlock);
        Ok(())
    })
}
