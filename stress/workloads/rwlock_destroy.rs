//! The destroy race on a read-write lock.

use super::calls::{Acquire, LockMode, chosen};
use super::handoff::{self, Handoff};
use super::setup::RwlockType;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Function, Storage, World};

pub const WORKLOAD: Workload = Workload {
    name: "rwlock-destroy",
    groups: &[Group::Core, Group::Regressions, Group::Rwlock],
    summary: "destroys a rwlock while another thread is still unlocking it",
    race: handoff::RACE,
    parameters: &[
        Parameter::STORAGE,
        RwlockType::PARAMETER,
        Parameter::choice("acquire", "how the rwlock is taken", Acquire::NAMES),
        Parameter::choice(
            "order",
            "the finisher's hold, then the owner's",
            &["write-write", "read-write", "write-read"],
        ),
    ],
    tests: &[Function::RwlockRdlock, Function::RwlockWrlock, Function::RwlockUnlock],
    races_destroy: true,
    threads: Threads::PAIRS_OR_TRIO,
    words: handoff::words,
    role_name: handoff::role_name,
    ..Workload::DEFAULTS
};

const ORDERS: [(LockMode, LockMode); 3] = [
    (LockMode::WRITE, LockMode::WRITE),
    (LockMode::READ, LockMode::WRITE),
    (LockMode::WRITE, LockMode::READ),
];

pub fn round<W: World>(world: &W) -> Round {
    let rwlock_type = chosen(world, 1, RwlockType::ALL);
    let how = chosen(world, 2, Acquire::ALL);
    let (finishers, owner) = chosen(world, 3, &ORDERS);
    world.with_object(rwlock_type.spec(chosen(world, 0, Storage::ALL)), |rwlock| {
        rwlock_type.init(world, rwlock)?;
        Handoff { finishers, owner, how, destroy: Function::RwlockDestroy }.race(world, rwlock);
        Ok(())
    })
}
