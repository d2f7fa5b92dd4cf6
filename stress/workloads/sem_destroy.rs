//! A semaphore is destroyed as soon as its last post has been received. Nobody is blocked by then.

use super::calls::{Acquire, LockMode, chosen, destroy, join_others, spawn_others};
use super::setup::Sharing;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Function, Primitive, Storage, World};

pub const WORKLOAD: Workload = Workload {
    name: "sem-destroy",
    groups: &[Group::Core, Group::Regressions, Group::Sem],
    summary: "destroys a semaphore while another thread is still posting it",
    race: "the semaphore was destroyed while another thread was still inside sem_post",
    parameters: &[
        Parameter::STORAGE,
        Sharing::PARAMETER,
        Parameter::choice("acquire", "how the owner waits", &["wait", "trywait", "timedwait"]),
    ],
    tests: &[Function::SemWait, Function::SemTrywait, Function::SemTimedwait, Function::SemPost],
    races_destroy: true,
    threads: Threads::PAIRS,
    words: |_| 0,
    role_name: |role, _| if role == 0 { "owner" } else { "poster" },
    ..Workload::DEFAULTS
};

pub fn round<W: World>(world: &W) -> Round {
    let sharing = chosen(world, 1, Sharing::ALL);
    world.with_object(sharing.spec(Primitive::Sem, chosen(world, 0, Storage::ALL)), |semaphore| {
        sharing.init_semaphore(world, semaphore, 0)?;
        spawn_others(world, move |world, _| LockMode::TOKEN.hand_over(world, semaphore));
        world.approach(semaphore);
        for _ in 1..world.roles() {
            LockMode::TOKEN.take(world, semaphore, chosen(world, 2, Acquire::ALL));
        }
        destroy(world, Function::SemDestroy, semaphore);
        join_others(world);
        Ok(())
    })
}
