//! One thread begins to wait during a signal that is sent without the mutex, and another after it.
//!
//! POSIX has the signal unblock a thread that is blocked during the call. A first waiter always is, and the
//! second may be. The third never is, so its return does not count.

use super::calls::dawdle;
use super::waiters::{self, Waiters};
use super::{Group, Round, Threads, Workload};
use crate::world::{Function, Role, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "cond-late-waiter",
    groups: &[Group::Cond],
    summary: "checks that a signal sent without the mutex goes to a thread that waits before it returns",
    race: "a thread began to wait before a signal had had its effect",
    parameters: &[waiters::WAIT],
    tests: &[Function::CondWait, Function::CondTimedwait, Function::CondSignal, Function::CondBroadcast],
    shares: 5,
    threads: Threads::cast_of(4),
    words: |_| waiters::WORDS + 1,
    role_name: |role, _| ["signaller", "first waiter", "second waiter", "late waiter"][role.min(3) as usize],
    ..Workload::DEFAULTS
};

/// Of the first two waiters.
const RETURNS: Word = Word(waiters::WORDS);

pub fn round<W: World>(world: &W) -> Round {
    Waiters::with(world, world.parameter(0), |waiters| {
        world.spawn(Role(1), move |world| waiters.attend(world, Some(RETURNS)));
        waiters.await_blocked(world, 1);
        world.spawn(Role(2), move |world| waiters.attend(world, Some(RETURNS)));
        world.wait_until(waiters::ARRIVED, |arrived| arrived == 2);
        dawdle(world, 64);
        waiters.signal(world);
        for role in 3..world.roles() {
            world.spawn(Role(role), move |world| waiters.attend(world, None));
        }
        if world.load(RETURNS) == 0 {
            world.reached();
        }
        world.wait_until(RETURNS, |returns| returns > 0);
        waiters.dismiss(world);
        Ok(())
    })
}
