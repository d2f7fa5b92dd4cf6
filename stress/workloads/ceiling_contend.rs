//! Contention on a priority-protect mutex, beside the calls that change its ceiling or read a holder's priority.
//!
//! POSIX has `pthread_mutex_setprioceiling` lock and release the mutex, so it too must wait for a holder. It
//! leaves the priorities of `SCHED_OTHER` to the library, which may therefore refuse such a thread the mutex.

use super::calls::{Acquire, LockMode, chosen, destroy, expect, join_others, must, spawn_others};
use super::contention::{self, Occupancy};
use super::priority::{as_peer, enquire, in_real_time, own_id, set_ceiling};
use super::pthread::Pthread;
use super::setup::{MutexType, with_local};
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Arg, Ending, Errno, Function, Object, Primitive, Role, Storage, Word, World};

numbered! {
    /// What some threads do while others lock the mutex.
    pub enum Rival {
        SetsCeiling = "setprioceiling",
        /// Everybody takes the mutex by this call.
        Tries = "trylock",
        Enquires = "getschedparam",
        /// It asks for the mutex with no real-time priority, and the others read its priority.
        IsOrdinary = "ordinary",
        Locks = "lock",
        Waits = "condwait",
    }
}

pub const WORKLOAD: Workload = Workload {
    name: "ceiling-contend",
    partly_in: &[(Group::Mutex, &[0, 1, 2, 3, 4]), (Group::Cond, &[5])],
    summary: "checks a contended priority-protect mutex while its ceiling changes, or a holder's priority is read",
    race: "the mutex was used beside the rival's call",
    parameters: &[Parameter::choice("rival", "what some threads do meanwhile", Rival::NAMES)],
    tests: &[Function::MutexLock, Function::MutexSetprioceiling, Function::ThreadGetschedparam],
    shares: 2,
    threads: Threads::cast_of(3),
    words: |_| 2,
    role_name: contention::role_name,
    ..Workload::DEFAULTS
};

const RIVAL: Role = Role(1);
const INSIDE: Occupancy = Occupancy(Word(0));
/// How many threads wait on the condition variable, or the ID of the one that waits for its priority to be read.
const WAITING: Word = Word(1);

pub fn round<W: World>(world: &W) -> Round {
    let mutex_type = MutexType::PriorityProtect;
    world.with_object(mutex_type.spec(Storage::Stack), |mutex| {
        mutex_type.init(world, mutex)?;
        let result = match chosen(world, 0, Rival::ALL) {
            Rival::IsOrdinary => ask_as_ordinary_thread(world, mutex),
            Rival::Locks => in_real_time(world, || barge(world, mutex)),
            Rival::Waits => with_local(world, Primitive::Cond, |cond| {
                in_real_time(world, || barge_past_waiters(world, mutex, cond))
            }),
            rival => in_real_time(world, || contend(world, mutex, rival)),
        };
        destroy(world, Function::MutexDestroy, mutex);
        result.map(|()| world.reached())
    })
}

fn contend<W: World>(world: &W, mutex: Object, rival: Rival) {
    let (leader, how) = (own_id(world), if rival == Rival::Tries { Acquire::Try } else { Acquire::Block });
    spawn_others(world, move |world, _| match rival {
        Rival::Enquires => enquire(world, leader),
        _ => as_peer(world, || visit(world, mutex, how)),
    });
    if rival == Rival::SetsCeiling {
        set_ceiling(world, mutex, 2);
    } else {
        visit(world, mutex, how);
    }
    join_others(world);
    visit(world, mutex, how);
}

/// Role 0 asks for the mutex again as soon as its release has woken a rival.
fn barge<W: World>(world: &W, mutex: Object) {
    LockMode::MUTEX.take(world, mutex, Acquire::Block);
    spawn_others(world, move |world, _| as_peer(world, || visit(world, mutex, Acquire::Block)));
    release_and_return(world, mutex);
}

/// The same, with rivals that want the mutex back after a condition wait.
fn barge_past_waiters<W: World>(world: &W, mutex: Object, cond: Object) {
    spawn_others(world, move |world, _| {
        as_peer(world, || {
            LockMode::MUTEX.take(world, mutex, Acquire::Block);
            world.add(WAITING, 1);
            while world.load(WAITING) != 0 {
                must(world, Function::CondWait, &[cond.into(), mutex.into()]);
            }
            INSIDE.hold(world, Function::CondWait, || world.linger());
            LockMode::MUTEX.release(world, mutex);
        })
    });
    let waiters = u64::from(world.roles() - 1);
    world.wait_until(WAITING, move |waiting| waiting == waiters);
    LockMode::MUTEX.take(world, mutex, Acquire::Block);
    world.store(WAITING, 0);
    must(world, Function::CondBroadcast, &[cond.into()]);
    release_and_return(world, mutex);
}

fn release_and_return<W: World>(world: &W, mutex: Object) {
    world.wait_asleep(RIVAL);
    LockMode::MUTEX.release(world, mutex);
    visit(world, mutex, Acquire::Block);
    join_others(world);
}

fn visit<W: World>(world: &W, mutex: Object, how: Acquire) {
    LockMode::MUTEX.take(world, mutex, how);
    INSIDE.hold(world, LockMode::MUTEX.function(how), || world.linger());
    LockMode::MUTEX.release(world, mutex);
}

/// The thread is a new one, since glibc takes a thread that it has refused to be at the ceiling from then on.
fn ask_as_ordinary_thread<W: World>(world: &W, mutex: Object) -> Round {
    let thread = Pthread::playing(world, RIVAL, Arg::NULL, move |world| {
        world.store(WAITING, own_id(world) as u64);
        match world.call(Function::MutexLock, &[mutex.into()]) {
            Errno::INVALID | Errno::NOT_PERMITTED => {}
            result => {
                expect(world, Function::MutexLock, Errno::OK, result);
                LockMode::MUTEX.release(world, mutex);
            }
        }
        // It stays until its priority has been read.
        world.wait_until(WAITING, |id| id == 0);
        Ending::Return(0)
    })?;
    let read_priority = |world: &W| enquire(world, world.wait_until(WAITING, |id| id != 0) as i64);
    (2..world.roles()).for_each(|role| world.spawn(Role(role), read_priority));
    read_priority(world);
    (2..world.roles()).for_each(|role| world.join(Role(role)));
    world.store(WAITING, 0);
    thread.join(world);
    world.join(RIVAL);
    Ok(())
}
