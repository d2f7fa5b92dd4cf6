//! glibc bug 23275: the first lock of a mutex switches it to elision. A thread that loses that race
//! records itself as the owner, and then unlocks as if it had elided, which leaves the record behind.
//!
//! Everybody has unlocked by the end, so the destroy must succeed. Attempts are left to
//! `mutex-elided-trylock`, whose bug has the same symptom.

use super::calls::{Acquire, LockMode, chosen, join_others, spawn_others};
use super::setup::with_local;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Function, Primitive, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "mutex-first-lock",
    groups: &[Group::Regressions, Group::Mutex],
    summary: "races for the first lock of a new mutex, then destroys it (glibc bug 23275)",
    race: "a thread asked for a new mutex before the first to ask had got it",
    parameters: &[Parameter::choice("acquire", "how the mutex is taken", &["lock", "timedlock"])],
    tests: &[Function::MutexLock, Function::MutexUnlock, Function::MutexDestroy],
    threads: Threads::CROWD,
    words: |_| 2,
    role_name: |_, _| "contender",
    ..Workload::DEFAULTS
};

const ASKED: Word = Word(0);
const TAKEN: Word = Word(1);

pub fn round<W: World>(world: &W) -> Round {
    with_local(world, Primitive::Mutex, |mutex| {
        let visit = move |world: &W| {
            if world.add(ASKED, 1) > 0 && world.load(TAKEN) == 0 {
                world.reached();
            }
            world.linger();
            LockMode::MUTEX.take(world, mutex, chosen(world, 0, &[Acquire::Block, Acquire::Timed]));
            world.store(TAKEN, 1);
            LockMode::MUTEX.release(world, mutex);
        };
        spawn_others(world, move |world, _| visit(world));
        visit(world);
        join_others(world);
    });
    Ok(())
}
