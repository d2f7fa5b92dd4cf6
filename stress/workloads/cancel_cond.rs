//! Cancels a thread that waits on a condition variable, beside other waiters.
//!
//! POSIX's page on `pthread_cond_wait` makes it a cancellation point, has the mutex taken again before the first
//! clean-up handler, and forbids a cancelled waiter to consume a signal while other threads are blocked. Each waiter
//! needs one ticket, and each ticket comes with one signal, so a waiter that stays asleep has lost its signal. A wait
//! that times out may consume a signal, so those are made only while there is no ticket. After a broadcast
//! nobody is blocked, and the condition variable may be destroyed while the victim is still leaving it.
//!
//! In glibc bug 14652, the clean-up locks a priority-inheriting mutex that the kernel has already given to the waiter.

use super::calls::{Acquire, LockMode, chosen, destroy, expect, must};
use super::cancellation::{self, RETURN, Victim, clean_up, with_handler};
use super::setup::MutexType;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{
    Arg, Deadline, Errno, Function, Kind, Object, ObjectSpec, Primitive, Role, Storage, Violation, Word,
    World,
};

numbered! {
    /// What the canceller does to the condition variable.
    pub enum Meanwhile {
        /// One signal that some waiter needs.
        Signal = "signal",
        Destroy = "destroy",
        /// Signals and broadcasts that nobody needs.
        Signals = "signals",
        /// Waits of its own that time out.
        Waits = "waits",
    }
}

const TYPES: [MutexType; 5] = [
    MutexType::Default,
    MutexType::PriorityInheriting,
    MutexType::ErrorCheck,
    MutexType::Recursive,
    MutexType::Robust,
];

pub const WORKLOAD: Workload = Workload {
    name: "cancel-cond",
    groups: &[Group::Cond, Group::Thread, Group::Regressions],
    summary: "cancels a condition variable's waiter, which must get the mutex and take no signal (glibc bug 14652)",
    race: "a waiter was cancelled in its wait",
    parameters: &[
        Parameter::choice("meanwhile", "what the canceller does to the condition variable", Meanwhile::NAMES),
        Parameter::choice(
            "type",
            "the mutex's attributes",
            &["default", "pi", "errorcheck", "recursive", "robust"],
        ),
        Parameter::choice("wait", "how the victim waits", &["wait", "timedwait"]),
    ],
    tests: &[Function::ThreadCancel, Function::CleanupPush, Function::CondWait, Function::CondTimedwait],
    unwinds: true,
    shares: 3,
    threads: Threads::cast_of(3),
    words: |_| cancellation::WORDS + 2,
    role_name: |role, _| cancellation::role_name(role, "waiter"),
    ..Workload::DEFAULTS
};

/// How many of the other waiters have taken the mutex.
const WAITING: Word = Word(cancellation::WORDS);
/// The mutex protects it.
const TICKETS: Word = Word(cancellation::WORDS + 1);

#[derive(Clone, Copy)]
struct Counter {
    mutex: Object,
    cond: Object,
}

pub fn round<W: World>(world: &W) -> Round {
    let kind = chosen(world, 1, &TYPES);
    world.with_object(kind.spec(Storage::Stack), |mutex| {
        kind.init(world, mutex)?;
        let result = world.with_object(ObjectSpec::local(Primitive::Cond), |cond| {
            must(world, Function::CondInit, &[cond.into(), Arg::NULL]);
            Counter { mutex, cond }.run(world)
        });
        destroy(world, Function::MutexDestroy, mutex);
        result
    })
}

impl Counter {
    fn run<W: World>(self, world: &W) -> Round {
        let (meanwhile, waiters) = (chosen(world, 0, Meanwhile::ALL), 2..world.roles());
        let victim = Victim::start(world, move |world| {
            self.lock(world);
            let deadline = chosen(world, 2, &[None, Some(Deadline::Distant)]);
            with_handler(world, give_up, self.mutex.0, || self.await_ticket(world, deadline));
            LockMode::MUTEX.release(world, self.mutex);
            RETURN
        })
        .inspect_err(|_| destroy(world, Function::CondDestroy, self.cond))?;
        for role in waiters.clone() {
            world.spawn(Role(role), move |world| {
                self.lock(world);
                world.add(WAITING, 1);
                self.await_ticket(world, None);
                LockMode::MUTEX.release(world, self.mutex);
            });
        }
        let count = waiters.len() as u64;
        world.wait_until(WAITING, move |waiting| waiting == count);
        victim.await_any_moment(world);

        let issued = self.disturb(world, victim, meanwhile);
        let is_cancelled = victim.join(world);
        (issued..count + u64::from(!is_cancelled)).for_each(|_| self.issue(world, 1, Function::CondSignal));
        waiters.for_each(|role| world.join(Role(role)));
        if meanwhile != Meanwhile::Destroy {
            destroy(world, Function::CondDestroy, self.cond);
        }
        Ok(())
    }

    /// Cancels the victim, and says how many tickets it has issued meanwhile.
    fn disturb<W: World>(self, world: &W, victim: Victim, meanwhile: Meanwhile) -> u64 {
        let everybody = world.roles().into();
        match meanwhile {
            Meanwhile::Signal => {
                victim.cancel_around(world, || self.issue(world, 1, Function::CondSignal));
                return 1;
            }
            Meanwhile::Destroy => {
                victim.cancel_around(world, || self.issue(world, everybody, Function::CondBroadcast));
                destroy(world, Function::CondDestroy, self.cond);
                return everybody;
            }
            Meanwhile::Signals | Meanwhile::Waits => victim.cancel(world),
        }
        let wake = [Function::CondSignal, Function::CondBroadcast][world.choose(2) as usize];
        victim.while_unwinding(world, || match meanwhile {
            Meanwhile::Waits => {
                self.lock(world);
                self.wait(world, Some(Deadline::Imminent));
                LockMode::MUTEX.release(world, self.mutex);
            }
            _ => must(world, wake, &[self.cond.into()]),
        });
        0
    }

    fn lock<W: World>(self, world: &W) {
        LockMode::MUTEX.take(world, self.mutex, Acquire::Block);
    }

    fn issue<W: World>(self, world: &W, tickets: u64, wake: Function) {
        self.lock(world);
        world.store_protected(TICKETS, world.load_protected(TICKETS) + tickets);
        must(world, wake, &[self.cond.into()]);
        LockMode::MUTEX.release(world, self.mutex);
    }

    fn await_ticket<W: World>(self, world: &W, deadline: Option<Deadline>) {
        loop {
            match world.load_protected(TICKETS) {
                0 => self.wait(world, deadline),
                tickets => return world.store_protected(TICKETS, tickets - 1),
            }
        }
    }

    fn wait<W: World>(self, world: &W, deadline: Option<Deadline>) {
        let (cond, mutex, timed) = (self.cond.into(), self.mutex.into(), Function::CondTimedwait);
        let Some(deadline) = deadline else { return must(world, Function::CondWait, &[cond, mutex]) };
        match world.call(timed, &[cond, mutex, Arg::Deadline(deadline)]) {
            Errno::TIMED_OUT if deadline == Deadline::Imminent => {}
            result => expect(world, timed, Errno::OK, result),
        }
    }
}

/// The victim's handler, which must hold the mutex exactly once.
fn give_up<W: World>(world: &W, mutex: u64) {
    let mutex = Object(mutex);
    let accuse = |complaint| {
        let function = chosen(world, 2, &[Function::CondWait, Function::CondTimedwait]);
        world.report(Violation { kind: Kind::Exclusion, ..Violation::wrong(function, complaint) })
    };
    let unlocks = || world.call(Function::MutexUnlock, &[mutex.into()]) == Errno::OK;
    clean_up(world, || {
        world.reached();
        let kind = chosen(world, 1, &TYPES);
        // Only these are sure to refuse an unlock by a thread that does not hold them.
        let knows_owner = matches!(kind, MutexType::ErrorCheck | MutexType::Recursive | MutexType::Robust);
        let was_free = !knows_owner && LockMode::MUTEX.try_take(world, mutex) && {
            // A default mutex may be recursive.
            let nests = LockMode::MUTEX.try_take(world, mutex);
            !(nests && unlocks() && unlocks())
        };
        if was_free || !unlocks() {
            accuse("was cancelled, and left the clean-up handler without the mutex");
        } else if knows_owner && unlocks() {
            accuse("was cancelled, and left the mutex locked twice");
        }
    });
}
