//! LR-16: a signal is delayed before its futex wake, while a second signal hands that futex word on to later
//! waiters. The kernel wakes one of those, which has the higher priority, and the first waiter sleeps on.
//!
//! POSIX lets a thread signal without the mutex. Each signal here finds a waiter blocked, and a waiter that returns
//! waits again, so there must be two returns.

use super::calls::dawdle;
use super::priority::{as_peer, in_real_time};
use super::waiters::{self, Waiters};
use super::{Group, Round, Threads, Workload};
use crate::world::{Function, Role, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "cond-delayed-wake",
    groups: &[Group::Regressions, Group::Cond],
    summary: "checks that a delayed signal is not lost on a later waiter of higher priority (LR-16)",
    race: "a signal was sent while another was held inside its call",
    tests: &[Function::CondWait, Function::CondSignal, Function::CondBroadcast],
    threads: Threads::cast_of(5),
    has_fixed_roles: true,
    words: |_| waiters::WORDS + 2,
    role_name: |role, _| {
        ["owner", "waiter", "held signaller", "urgent waiter", "signaller"][role.min(4) as usize]
    },
    ..Workload::DEFAULTS
};

const WAITER: Role = Role(1);
const HELD_SIGNALLER: Role = Role(2);
const URGENT_WAITER: Role = Role(3);
const SIGNALLER: Role = Role(4);
const RETURNS: Word = Word(waiters::WORDS);
const SIGNALLING: Word = Word(waiters::WORDS + 1);

pub fn round<W: World>(world: &W) -> Round {
    in_real_time(world, || {})?;
    Waiters::with(world, 0, |waiters| {
        world.spawn(WAITER, move |world| waiters.attend(world, Some(RETURNS)));
        waiters.await_blocked(world, 1);
        world.wait_asleep(WAITER);
        world.spawn(HELD_SIGNALLER, move |world| {
            world.store(SIGNALLING, 1);
            dawdle(world, 160);
            waiters.signal(world);
        });
        world.wait_until(SIGNALLING, |signalling| signalling != 0);
        if world.suspend(HELD_SIGNALLER) {
            world.reached();
        }
        // Any of these may have to wait for the held signaller, so none is waited for.
        world.spawn(URGENT_WAITER, move |world| {
            as_peer(world, || waiters.attend(world, Some(RETURNS)));
        });
        world.wait_asleep(URGENT_WAITER);
        world.spawn(SIGNALLER, move |world| {
            waiters.await_blocked(world, 2);
            waiters.signal(world);
        });
        world.wait_asleep(SIGNALLER);
        world.wait_asleep(URGENT_WAITER);
        world.resume(HELD_SIGNALLER);
        world.wait_until(RETURNS, |returns| returns >= 2);
        waiters.dismiss(world);
        Ok(())
    })
}
