//! Several threads signal a condition variable without its mutex, while others come to wait.
//!
//! Each signaller first issues a ticket under the mutex, and each wait needs one. POSIX lets the signal follow
//! the unlock: whoever is blocked by then must be woken by it, and whoever comes later finds the ticket.

use super::calls::{chosen, join_others, must, spawn_others};
use super::waiters::{self, Waiters};
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Function, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "cond-contend",
    groups: &[Group::Cond],
    summary: "checks that signals sent without the mutex, by several threads at once, wake their waiters",
    race: "a signal was sent without the mutex after a thread had begun to wait",
    parameters: &[waiters::WAIT, Parameter::choice("wake", "how they are woken", &["signal", "broadcast"])],
    tests: &[Function::CondWait, Function::CondTimedwait, Function::CondSignal, Function::CondBroadcast],
    shares: 4,
    threads: Threads { searched: 4, stressed: 4, ..Threads::cast_of(2) },
    words: |_| 2,
    role_name: |role, _| if role % 2 == 0 { "signaller" } else { "waiter" },
    ..Workload::DEFAULTS
};

/// The mutex protects both.
const TICKETS: Word = Word(0);
const WAITS: Word = Word(1);

pub fn round<W: World>(world: &W) -> Round {
    Waiters::with(world, world.parameter(0), |waiters| {
        spawn_others(world, move |world, role| match role % 2 {
            0 => (0..tickets(role)).for_each(|_| issue(world, waiters)),
            _ => (0..tickets(role)).for_each(|_| take_ticket(world, waiters)),
        });
        issue(world, waiters);
        join_others(world);
        Ok(())
    })
}

/// How many a role issues or needs. A waiter can begin to wait during a signal only if it has just taken that
/// signal's ticket, and needs another.
fn tickets(role: u32) -> u32 {
    if role < 2 { 1 } else { 2 }
}

fn issue<W: World>(world: &W, waiters: Waiters) {
    waiters.locked(world, || {
        world.store_protected(TICKETS, world.load_protected(TICKETS) + 1);
        if world.load_protected(WAITS) > 0 {
            world.reached();
        }
    });
    must(world, chosen(world, 1, &[Function::CondSignal, Function::CondBroadcast]), &[waiters.cond.into()]);
}

fn take_ticket<W: World>(world: &W, waiters: Waiters) {
    waiters.locked(world, || {
        while world.load_protected(TICKETS) == 0 {
            world.store_protected(WAITS, world.load_protected(WAITS) + 1);
            waiters.wait(world);
        }
        world.store_protected(TICKETS, world.load_protected(TICKETS) - 1);
    });
}
