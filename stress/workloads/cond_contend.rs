//! Several threads signal a condition variable without its mutex, while others come to wait.
//!
//! Each signaller first issues a ticket under the mutex, and each wait needs one. POSIX lets the signal follow
//! the unlock: whoever is blocked by then must be woken by it, and whoever comes later finds the ticket.

use super::calls::{Acquire, Hold, chosen, expect, join_others, must, spawn_others};
use super::setup::with_local;
use super::timing::Timing;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Arg, Deadline, Errno, Function, Object, Primitive, Unsupported, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "cond-contend",
    groups: &[Group::Cond],
    summary: "checks that signals sent without the mutex, by several threads at once, wake their waiters",
    race: "a signal was sent without the mutex after a thread had begun to wait",
    parameters: &[
        Parameter::choice("wait", "how the waiters wait", &["wait", "timedwait", "clockwait"]),
        Parameter::choice("wake", "how they are woken", &["signal", "broadcast"]),
    ],
    tests: &[Function::CondWait, Function::CondTimedwait, Function::CondSignal, Function::CondBroadcast],
    shares: 6,
    threads: Threads { searched: 4, stressed: 4, ..Threads::cast_of(2) },
    words: |_| 2,
    role_name: |role, _| if role % 2 == 0 { "signaller" } else { "waiter" },
    ..Workload::DEFAULTS
};

/// The mutex protects both.
const TICKETS: Word = Word(0);
const WAITS: Word = Word(1);

#[derive(Clone, Copy)]
struct Counter {
    mutex: Object,
    cond: Object,
}

pub fn round<W: World>(world: &W) -> Round {
    with_local(world, Primitive::Mutex, |mutex| {
        with_local(world, Primitive::Cond, |cond| {
            let counter = Counter { mutex, cond };
            counter.require_wait(world)?;
            spawn_others(world, move |world, role| match role % 2 {
                0 => (0..tickets(role)).for_each(|_| counter.issue(world)),
                _ => (0..tickets(role)).for_each(|_| counter.take_ticket(world)),
            });
            counter.issue(world);
            join_others(world);
            Ok(())
        })
    })
}

/// How many a role issues or needs. A waiter can begin to wait during a signal only if it has just taken that
/// signal's ticket, and needs another.
fn tickets(role: u32) -> u32 {
    if role < 2 { 1 } else { 2 }
}

impl Counter {
    /// Declines `pthread_cond_clockwait` where the library lacks it.
    fn require_wait<W: World>(self, world: &W) -> Round {
        if world.parameter(0) != 2 {
            return Ok(());
        }
        Hold::MUTEX.take(world, self.mutex, Acquire::Block);
        let (function, error) = self.wait(world, Deadline::Imminent);
        Hold::MUTEX.release(world, self.mutex);
        if error == Errno::NO_SUCH_FUNCTION { Err(Unsupported { function, error }) } else { Ok(()) }
    }

    fn wait<W: World>(self, world: &W, deadline: Deadline) -> (Function, Errno) {
        let (function, [first, second]) = match world.parameter(0) {
            0 => (Function::CondWait, [Arg::NULL; 2]),
            1 => (Function::CondTimedwait, Timing::Timed.arguments(deadline)),
            _ => (Function::CondClockwait, Timing::Monotonic.arguments(deadline)),
        };
        (function, world.call(function, &[self.cond.into(), self.mutex.into(), first, second]))
    }

    fn issue<W: World>(self, world: &W) {
        Hold::MUTEX.take(world, self.mutex, Acquire::Block);
        world.store_protected(TICKETS, world.load_protected(TICKETS) + 1);
        if world.load_protected(WAITS) > 0 {
            world.reached();
        }
        Hold::MUTEX.release(world, self.mutex);
        must(world, chosen(world, 1, &[Function::CondSignal, Function::CondBroadcast]), &[self.cond.into()]);
    }

    fn take_ticket<W: World>(self, world: &W) {
        Hold::MUTEX.take(world, self.mutex, Acquire::Block);
        while world.load_protected(TICKETS) == 0 {
            world.store_protected(WAITS, world.load_protected(WAITS) + 1);
            let (function, result) = self.wait(world, Deadline::Distant);
            expect(world, function, Errno::OK, result);
        }
        world.store_protected(TICKETS, world.load_protected(TICKETS) - 1);
        Hold::MUTEX.release(world, self.mutex);
    }
}
