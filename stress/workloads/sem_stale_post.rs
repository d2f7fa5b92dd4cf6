//! musl's lost semaphore wake-up: a `sem_post` that was delayed finds the value as it left it, and
//! trusts a count of waiters from before they came.
//!
//! There are as many tokens as waits, so every wait must return.

use super::calls::{Acquire, Hold, destroy, join_others};
use super::setup::Sharing;
use super::{Group, Round, Threads, Workload};
use crate::world::{Function, Primitive, Role, Storage, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "sem-stale-post",
    groups: &[Group::Regressions],
    summary: "checks that two overlapping posts wake two waiters (a musl bug)",
    race: "one post was made, with waiters about, before another had returned",
    parameters: &[],
    observations: &[],
    tests: &[Function::SemWait, Function::SemPost],
    parts: false,
    needs: &[],
    threads: Threads::cast_of(4),
    words: |_| 1,
    role_name: |role, _| ["taker", "slow poster", "waiter"][role.min(2) as usize],
};

/// 1 while the slow poster posts, then 2.
const POSTER: Word = Word(0);

pub fn round<W: World>(world: &W) -> Round {
    world.with_object(Sharing::Private.spec(Primitive::Sem, Storage::Stack), |semaphore| {
        Sharing::Private.init_semaphore(world, semaphore, 1)?;
        world.spawn(Role(1), move |world| {
            world.store(POSTER, 1);
            Hold::TOKEN.release(world, semaphore);
            world.store(POSTER, 2);
        });
        Hold::TOKEN.take(world, semaphore, Acquire::Block);
        for role in 2..world.roles() {
            world.spawn(Role(role), move |world| Hold::TOKEN.take(world, semaphore, Acquire::Block));
        }
        if W::SEARCHES {
            (2..world.roles()).for_each(|role| _ = world.wait_asleep(Role(role)));
        }
        if world.load(POSTER) != 2 {
            world.reached();
        }
        (3..world.roles()).for_each(|_| Hold::TOKEN.release(world, semaphore));
        join_others(world);
        destroy(world, Function::SemDestroy, semaphore);
        Ok(())
    })
}
