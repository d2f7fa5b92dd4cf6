//! musl's second semaphore bug: one `sem_post` clears the mark that there is a waiter, and is then held
//! up before its wake. Later posts see no mark, and wake nobody.
//!
//! A signal handler may hold a thread for as long as it likes, and `sem_post` may be called from one. So
//! the waiter must return after the second post, however long the first stands still.

use super::calls::{Acquire, LockMode, dawdle};
use super::setup::with_semaphore;
use super::{Group, Round, Threads, Workload};
use crate::world::{Function, Role, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "sem-held-post",
    groups: &[Group::Regressions, Group::Sem],
    summary: "checks that a post wakes a waiter while a signal handler holds another post (a musl bug)",
    race: "a post was made while another was held inside its call",
    tests: &[Function::SemWait, Function::SemPost],
    threads: Threads::cast_of(3),
    has_fixed_roles: true,
    words: |_| 1,
    role_name: |role, _| ["poster", "held poster", "waiter"][role.min(2) as usize],
    ..Workload::DEFAULTS
};

const HELD_POSTER: Role = Role(1);
const WAITER: Role = Role(2);
const POSTING: Word = Word(0);

pub fn round<W: World>(world: &W) -> Round {
    with_semaphore(world, |semaphore| {
        world.spawn(WAITER, move |world| LockMode::TOKEN.take(world, semaphore, Acquire::Block));
        world.wait_asleep(WAITER);
        world.spawn(HELD_POSTER, move |world| {
            world.store(POSTING, 1);
            dawdle(world, 160);
            LockMode::TOKEN.release(world, semaphore);
        });
        world.wait_until(POSTING, |posting| posting != 0);
        if world.suspend(HELD_POSTER) {
            world.reached();
        }
        LockMode::TOKEN.release(world, semaphore);
        world.join(WAITER);
        world.resume(HELD_POSTER);
        world.join(HELD_POSTER);
        Ok(())
    })
}
