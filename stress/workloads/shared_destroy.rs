//! The destroy races, between processes: one destroys a process-shared object, reuses its memory and takes its
//! own mapping away, while another is still inside the call that handed the object over.
//!
//! Each is legal for the same reason as between threads: nobody holds the object, wants it or is blocked on it.
//! POSIX's pages on destroying make no exception for other processes.

use super::barrier_destroy;
use super::calls::{Acquire, LockMode, chosen, destroy, join_others, must, spawn_others};
use super::cond_destroy::{RELEASED, WAITING, wait};
use super::handoff::Handoff;
use super::shared_objects::Shared;
use super::{Group, Parameter, Processes, Round, Teams, Threads, Workload};
use crate::world::{Deadline, Function, Object, World};

pub const WORKLOAD: Workload = Workload {
    name: "shared-destroy",
    groups: &[Group::Process],
    partly_in: &[
        (Group::Mutex, &[0, 1, 2, 3, 4]),
        (Group::Rwlock, &[Shared::Rwlock as u64]),
        (Group::Spin, &[Shared::Spin as u64]),
        (Group::Sem, &[Shared::Sem as u64]),
        (Group::Cond, &[Shared::Cond as u64]),
        (Group::Barrier, &[Shared::Barrier as u64]),
    ],
    summary: "destroys and unmaps a process-shared object while another process is still handing it over",
    race: "the object was destroyed while another process was still inside its call",
    parameters: &[Shared::PARAMETER, Parameter::choice("acquire", "how a process waits", Acquire::NAMES)],
    tests: &[
        Function::Fork,
        Function::MutexUnlock,
        Function::RwlockUnlock,
        Function::SpinUnlock,
        Function::SemPost,
        Function::CondWait,
        Function::BarrierWait,
    ],
    races_destroy: true,
    threads: Threads { teams: Teams::One, ..Threads::PAIRS },
    processes: Processes::FOR_EACH_ROLE,
    words: |_| 2,
    role_name: |role, _| if role == 0 { "owning process" } else { "other process" },
    ..Workload::DEFAULTS
};

pub fn round<W: World>(world: &W) -> Round {
    let (shared, how) = (chosen(world, 0, Shared::ALL), chosen(world, 1, Acquire::ALL));
    let handoff = Handoff {
        finishers: shared.exclusive(),
        owner: shared.exclusive(),
        how,
        destroy: shared.destroyer(),
    };
    shared.with_new(world, |object| {
        match shared {
            Shared::Cond => return Shared::Mutex.with(world, |mutex| race_on_cond(world, [object, mutex])),
            Shared::Barrier => barrier_destroy::race(world, object),
            Shared::Rwlock if world.choose(2) == 0 => {
                Handoff { finishers: LockMode::READ, ..handoff }.race(world, object)
            }
            Shared::Sem => {
                LockMode::TOKEN.release(world, object);
                handoff.race(world, object);
            }
            _ => handoff.race(world, object),
        }
        Ok(())
    })
}

/// The broadcast has returned before the destroy, and has unblocked every waiter.
fn race_on_cond<W: World>(world: &W, [cond, mutex]: [Object; 2]) -> Round {
    let deadline = chosen(world, 1, &[None, Some(Deadline::Imminent), Some(Deadline::Distant)]);
    spawn_others(world, move |world, _| wait(world, cond, mutex, deadline, true));
    let waiters = u64::from(world.roles() - 1);
    world.wait_until(WAITING, move |waiting| waiting == waiters);
    world.approach(cond);
    LockMode::MUTEX.take(world, mutex, Acquire::Block);
    world.store_protected(RELEASED, 1);
    must(world, Function::CondBroadcast, &[cond.into()]);
    LockMode::MUTEX.release(world, mutex);
    destroy(world, Function::CondDestroy, cond);
    join_others(world);
    Ok(())
}
