//! Contention on a priority-protect mutex, beside the calls that change its ceiling or read a holder's priority.
//!
//! POSIX has `pthread_mutex_setprioceiling` lock and release the mutex, so it too must wait for a holder. It
//! leaves the priorities of `SCHED_OTHER` to the library, which may therefore refuse such a thread the mutex.

use super::calls::{Acquire, Hold, chosen, destroy, expect, join_others, must, spawn_others};
use super::contention::{self, Occupancy};
use super::priority::{enquire, in_real_time, own_id};
use super::pthread::Pthread;
use super::setup::MutexType;
use super::variable::with_variable;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Arg, Ending, Errno, Function, Object, Role, Storage, Word, World};

numbered! {
    /// What one thread does beside those that lock the mutex.
    pub enum Rival {
        SetsCeiling = "setprioceiling",
        /// Everybody takes the mutex by this call.
        Tries = "trylock",
        Enquires = "getschedparam",
        /// It asks for the mutex with no real-time priority, and role 0 reads its priority.
        IsOrdinary = "ordinary",
    }
}

pub const WORKLOAD: Workload = Workload {
    name: "ceiling-contend",
    groups: &[Group::Mutex],
    summary: "checks a contended priority-protect mutex while its ceiling changes, or a holder's priority is read",
    race: "the mutex was used beside the rival's call",
    parameters: &[Parameter::choice("rival", "what one thread does meanwhile", Rival::NAMES)],
    tests: &[Function::MutexLock, Function::MutexSetprioceiling, Function::ThreadGetschedparam],
    shares: 6,
    threads: Threads::cast_of(3),
    words: |_| 1,
    role_name: contention::role_name,
    ..Workload::DEFAULTS
};

const RIVAL: Role = Role(1);
const INSIDE: Occupancy = Occupancy(Word(0));

pub fn round<W: World>(world: &W) -> Round {
    let mutex_type = MutexType::PriorityProtect;
    world.with_object(mutex_type.spec(Storage::Stack), |mutex| {
        mutex_type.init(world, mutex)?;
        let result = match chosen(world, 0, Rival::ALL) {
            Rival::IsOrdinary => ask_as_ordinary_thread(world, mutex),
            rival => in_real_time(world, || contend(world, mutex, rival)),
        };
        destroy(world, Function::MutexDestroy, mutex);
        result.map(|()| world.reached())
    })
}

fn contend<W: World>(world: &W, mutex: Object, rival: Rival) {
    let (leader, how) = (own_id(world), if rival == Rival::Tries { Acquire::Try } else { Acquire::Block });
    let visit = move |world: &W| {
        Hold::MUTEX.take(world, mutex, how);
        INSIDE.hold(world, Hold::MUTEX.function(how), || world.linger());
        Hold::MUTEX.release(world, mutex);
    };
    spawn_others(world, move |world, role| match (Role(role), rival) {
        (RIVAL, Rival::Enquires) => enquire(world, leader),
        _ => in_real_time(world, || visit(world)).expect("role 0 has that priority"),
    });
    if rival == Rival::SetsCeiling {
        with_variable(world, None, |old| {
            must(world, Function::MutexSetprioceiling, &[mutex.into(), Arg::Int(2), old.into()]);
        });
    } else {
        visit(world);
    }
    join_others(world);
    visit(world);
}

/// The thread is a new one, since glibc takes a thread that it has refused to be at the ceiling from then on.
fn ask_as_ordinary_thread<W: World>(world: &W, mutex: Object) -> Round {
    let thread = Pthread::playing(world, RIVAL, Arg::NULL, move |world| {
        match world.call(Function::MutexLock, &[mutex.into()]) {
            Errno::INVALID | Errno::NOT_PERMITTED => {}
            result => {
                expect(world, Function::MutexLock, Errno::OK, result);
                Hold::MUTEX.release(world, mutex);
            }
        }
        // It stays until its priority has been read.
        world.wait_until(INSIDE.0, |has_read| has_read != 0);
        Ending::Return(0)
    })?;
    enquire(world, thread.number() as i64);
    world.store(INSIDE.0, 1);
    thread.join(world);
    world.join(RIVAL);
    Ok(())
}
