//! musl's lost semaphore wake-up: a `sem_post` that was delayed finds the value as it left it, and
//! trusts a count of waiters from before they came.
//!
//! There are as many tokens as waits, so every wait must return. As `sem_held_post` explains, that is so
//! even while a signal handler holds the slow post.

use super::calls::{Acquire, LockMode, dawdle, destroy, join_others};
use super::setup::Sharing;
use super::{Group, Round, Threads, Workload};
use crate::world::{Function, Object, Primitive, Role, Storage, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "sem-stale-post",
    groups: &[Group::Regressions, Group::Sem],
    summary: "checks that two overlapping posts wake two waiters (a musl bug)",
    race: "one post was made, with waiters about, before another had returned",
    tests: &[Function::SemWait, Function::SemPost],
    threads: Threads::cast_of(4),
    words: |_| 2,
    role_name: |role, _| ["taker", "slow poster", "waiter"][role.min(2) as usize],
    ..Workload::DEFAULTS
};

const SLOW_POSTER: Role = Role(1);
/// 1 while the slow poster posts, then 2.
const POSTING: Word = Word(0);
const IS_LAST_POST: Word = Word(1);

/// How often a signal is sent in the hope that it finds the slow poster inside a post.
const ATTEMPTS: u32 = 32;

pub fn round<W: World>(world: &W) -> Round {
    world.with_object(Sharing::Private.spec(Primitive::Sem, Storage::Stack), |semaphore| {
        Sharing::Private.init_semaphore(world, semaphore, 1)?;
        world.spawn(SLOW_POSTER, move |world| post_slowly(world, semaphore));
        let is_held = !W::SEARCHES && hold_poster(world);
        LockMode::TOKEN.take(world, semaphore, Acquire::Block);
        for role in 2..world.roles() {
            world.spawn(Role(role), move |world| LockMode::TOKEN.take(world, semaphore, Acquire::Block));
        }
        if W::SEARCHES || is_held {
            (2..world.roles()).for_each(|role| _ = world.wait_asleep(Role(role)));
        }
        if is_held || W::SEARCHES && world.load(POSTING) == 1 {
            world.reached();
        }
        (3..world.roles()).for_each(|_| LockMode::TOKEN.release(world, semaphore));
        if is_held {
            world.resume(SLOW_POSTER);
        }
        join_others(world);
        destroy(world, Function::SemDestroy, semaphore);
        Ok(())
    })
}

/// A real thread's post is over in nanoseconds, so it goes on posting and taking back until a signal stops it.
fn post_slowly<W: World>(world: &W, semaphore: Object) {
    loop {
        world.store(POSTING, 1);
        LockMode::TOKEN.release(world, semaphore);
        world.store(POSTING, 2);
        if W::SEARCHES || world.load(IS_LAST_POST) != 0 {
            return;
        }
        LockMode::TOKEN.take(world, semaphore, Acquire::Block);
    }
}

/// Says whether a signal handler now holds the slow poster inside its last post. If not, it has ended.
fn hold_poster<W: World>(world: &W) -> bool {
    world.wait_until(POSTING, |posting| posting != 0);
    let is_held = (0..ATTEMPTS).any(|_| {
        let is_held = world.suspend(SLOW_POSTER) && world.load(POSTING) == 1;
        if !is_held {
            world.resume(SLOW_POSTER);
            dawdle(world, 256);
        }
        is_held
    });
    world.store(IS_LAST_POST, 1);
    if !is_held {
        world.join(SLOW_POSTER);
    }
    is_held
}
