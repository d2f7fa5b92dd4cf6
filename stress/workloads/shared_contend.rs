//! Contention on a process-shared object, between processes that each have it at an address of their own.
//!
//! This is ordinary use. Every process is forked from one that has no other thread, so it may call anything.
//! A library that sleeps on a private futex loses a wake-up here, and one that keeps a pointer in the object,
//! or part of its state outside it, crashes or lets two in.

use super::calls::{Acquire, LockMode, chosen, expect, join_others, must, spawn_others};
use super::contention::{self, Contention, LockModes};
use super::shared_objects::Shared;
use super::waiters::wait_on;
use super::{Group, Parameter, Processes, Round, Threads, Workload};
use crate::world::{Deadline, Errno, Function, Kind, Object, Violation, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "shared-contend",
    groups: &[Group::Process],
    summary: "checks process-shared objects for exclusion and lost wake-ups, between real processes",
    race: "a process had to wait for another",
    parameters: &[
        Parameter::choice("acquire", "how a process waits", &["lock", "trylock", "timedlock", "expiring"]),
        contention::START,
        contention::STRESSED_TURNS,
        Shared::PARAMETER,
    ],
    tests: &[
        Function::Fork,
        Function::MutexLock,
        Function::RwlockWrlock,
        Function::SpinLock,
        Function::SemWait,
        Function::CondWait,
        Function::BarrierWait,
    ],
    threads: Threads::CROWD,
    processes: Processes::FOR_EACH_ROLE,
    words: contention::words,
    role_name: |_, _| "process",
    ..Workload::DEFAULTS
};

/// How often a role has come to a meeting, and how many meetings have been closed.
const ARRIVED: Word = Word(0);
const CLOSED: Word = Word(1);

pub fn round<W: World>(world: &W) -> Round {
    let shared = chosen(world, 3, Shared::ALL);
    shared.with(world, |object| {
        let mut contention =
            Contention::new(world, object, LockModes::Exclusive(shared.exclusive())).searched_once::<W>();
        match shared {
            Shared::Cond => return meet_on_conds(world, object),
            Shared::Barrier => return meet_at_barrier(world, object),
            Shared::Rwlock => contention.holds = LockModes::ReadOrWrite,
            Shared::Spin => contention.first_polling_role = 16,
            Shared::Sem => LockMode::TOKEN.release(world, object),
            _ => {}
        }
        contention.run(world);
        Ok(())
    })
}

fn meetings<W: World>(world: &W) -> core::ops::RangeInclusive<u64> {
    1..=if W::SEARCHES { 2 } else { world.parameter(2) }
}

/// The others each signal role 0, the only waiter on `arrival`, and wait for its broadcast.
fn meet_on_conds<W: World>(world: &W, arrival: Object) -> Round {
    let deadline = chosen(world, 0, &[None, None, Some(Deadline::Distant), Some(Deadline::Imminent)]);
    Shared::Cond.with(world, |closing| {
        Shared::Mutex.with(world, |mutex| {
            spawn_others(world, move |world, _| {
                for meeting in meetings(world) {
                    LockMode::MUTEX.take(world, mutex, Acquire::Block);
                    world.store_protected(ARRIVED, world.load_protected(ARRIVED) + 1);
                    must(world, Function::CondSignal, &[arrival.into()]);
                    wait_on(world, [closing, mutex], deadline, false, || {
                        world.load_protected(CLOSED) >= meeting
                    });
                    LockMode::MUTEX.release(world, mutex);
                }
            });
            for meeting in meetings(world) {
                let everybody = meeting * u64::from(world.roles() - 1);
                LockMode::MUTEX.take(world, mutex, Acquire::Block);
                wait_on(world, [arrival, mutex], deadline, false, || {
                    world.load_protected(ARRIVED) >= everybody
                });
                world.store_protected(CLOSED, meeting);
                must(world, Function::CondBroadcast, &[closing.into()]);
                LockMode::MUTEX.release(world, mutex);
            }
            world.reached();
            join_others(world);
            Ok(())
        })
    })
}

fn meet_at_barrier<W: World>(world: &W, barrier: Object) -> Round {
    let report = |world: &W, complaint, expected: u64, observed: u64| {
        let (function, expected, observed) = (Function::BarrierWait, expected as i64, observed as i64);
        world.report(Violation { kind: Kind::WrongResult, function, complaint, expected, observed })
    };
    let attend = move |world: &W| {
        for everybody in meetings(world).map(|meeting| meeting * u64::from(world.roles())) {
            world.add(ARRIVED, 1);
            match world.call(Function::BarrierWait, &[barrier.into()]) {
                Errno::SERIAL => _ = world.add(CLOSED, 1),
                result => expect(world, Function::BarrierWait, Errno::OK, result),
            }
            if let Some(arrived) = Some(world.load(ARRIVED)).filter(|arrived| *arrived < everybody) {
                report(world, "returned before all processes had arrived", everybody, arrived);
            }
        }
    };
    spawn_others(world, move |world, _| attend(world));
    attend(world);
    world.reached();
    join_others(world);
    let (expected, observed) = (*meetings(world).end(), world.load(CLOSED));
    if observed != expected {
        report(world, "named the wrong number of serial threads", expected, observed);
    }
    Ok(())
}
