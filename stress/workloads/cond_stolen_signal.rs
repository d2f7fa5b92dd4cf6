//! glibc bug 13165: threads that begin to wait after a signal was sent take that signal away.
//!
//! The first waiter is the only one when the first signal is sent, under the mutex. So that signal is
//! its own, and it must return whatever the later waiters do.

use super::calls::{Acquire, LockMode, join_others, must};
use super::setup::with_local;
use super::{Group, Round, Threads, Workload};
use crate::world::{Function, Object, Primitive, Role, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "cond-stolen-signal",
    groups: &[Group::Regressions, Group::Cond],
    summary: "checks that later waiters cannot take an earlier waiter's signal (glibc bug 13165)",
    race: "later waiters were signalled before the first had left its wait",
    tests: &[Function::CondWait, Function::CondSignal, Function::CondBroadcast],
    threads: Threads::cast_of(4),
    words: |_| 3,
    role_name: |role, _| ["signaller", "first waiter", "later waiter"][role.min(2) as usize],
    ..Workload::DEFAULTS
};

/// How many waiters have taken the mutex and not yet left.
const WAITING: Word = Word(0);
const FIRST_MAY_GO: Word = Word(1);
const ALL_MAY_GO: Word = Word(2);

pub fn round<W: World>(world: &W) -> Round {
    with_local(world, Primitive::Mutex, |mutex| {
        with_local(world, Primitive::Cond, |cond| {
            let wake = |function, change: &dyn Fn()| {
                LockMode::MUTEX.take(world, mutex, Acquire::Block);
                change();
                must(world, function, &[cond.into()]);
                LockMode::MUTEX.release(world, mutex);
            };
            world.spawn(Role(1), move |world| wait_for(world, FIRST_MAY_GO, cond, mutex, FIRST));
            world.wait_until(WAITING, |waiting| waiting != 0);
            let start_later_waiters = || {
                for role in 2..world.roles() {
                    world.spawn(Role(role), move |world| wait_for(world, ALL_MAY_GO, cond, mutex, 1));
                }
            };
            wake(Function::CondSignal, &|| {
                world.store_protected(FIRST_MAY_GO, 1);
                // Real threads need a head start on the first waiter. The mutex keeps them behind the signal.
                if !W::SEARCHES {
                    start_later_waiters();
                    (2..world.roles()).for_each(|role| _ = world.wait_asleep(Role(role)));
                }
            });
            if W::SEARCHES {
                start_later_waiters();
            }

            let later = world.roles() - 2;
            world.wait_until(WAITING, move |waiting| waiting as u32 == later);
            wake(Function::CondSignal, &|| {
                if world.load(WAITING) >= FIRST as u64 {
                    world.reached();
                }
            });

            world.wait_until(WAITING, |waiting| waiting < FIRST as u64);
            wake(Function::CondBroadcast, &|| world.store_protected(ALL_MAY_GO, 1));
            join_others(world);
        });
    });
    Ok(())
}

/// What the first waiter counts for in `WAITING`.
const FIRST: i64 = 1 << 32;

fn wait_for<W: World>(world: &W, permission: Word, cond: Object, mutex: Object, weight: i64) {
    LockMode::MUTEX.take(world, mutex, Acquire::Block);
    world.add(WAITING, weight);
    while world.load_protected(permission) == 0 {
        must(world, Function::CondWait, &[cond.into(), mutex.into()]);
    }
    world.add(WAITING, -weight);
    LockMode::MUTEX.release(world, mutex);
}
