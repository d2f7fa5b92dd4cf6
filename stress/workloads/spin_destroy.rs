//! The destroy race on a spinlock.

use super::calls::{Acquire, LockMode, chosen};
use super::handoff::{self, Handoff};
use super::setup::Sharing;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Function, Primitive, Storage, World};

pub const WORKLOAD: Workload = Workload {
    name: "spin-destroy",
    groups: &[Group::Core, Group::Spin],
    summary: "destroys a spinlock while another thread is still unlocking it",
    race: handoff::RACE,
    parameters: &[
        Parameter::STORAGE,
        Sharing::PARAMETER,
        Parameter::choice("acquire", "how the spinlock is taken", &["lock", "trylock"]),
    ],
    tests: &[Function::SpinLock, Function::SpinTrylock, Function::SpinUnlock],
    races_destroy: true,
    threads: Threads::PAIRS,
    words: handoff::words,
    role_name: handoff::role_name,
    ..Workload::DEFAULTS
};

pub fn round<W: World>(world: &W) -> Round {
    let sharing = chosen(world, 1, Sharing::ALL);
    let how = chosen(world, 2, Acquire::ALL);
    world.with_object(sharing.spec(Primitive::Spin, chosen(world, 0, Storage::ALL)), |lock| {
        sharing.init_spinlock(world, lock)?;
        Handoff { finishers: LockMode::SPIN, owner: LockMode::SPIN, how, destroy: Function::SpinDestroy }
            .race(world, lock);
        Ok(())
    })
}
