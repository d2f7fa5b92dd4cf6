//! Contention through the calls that take a clock, which a library may compile apart from the timed ones.

use super::calls::{Hold, chosen, destroy};
use super::contention::{self, Contention, Holds, Style};
use super::setup::{MutexType, RwlockType, Sharing};
use super::timing::Timing;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Function, Object, ObjectSpec, Primitive, World};

pub const WORKLOAD: Workload = Workload {
    name: "clock-contend",
    partly_in: &[(Group::Mutex, &[0]), (Group::Rwlock, &[1]), (Group::Sem, &[2])],
    summary: "checks contended locks through the calls that take a clock, as C++'s timed calls do",
    race: contention::RACE,
    parameters: &[
        Parameter::choice("lock", "what the threads contend for", &["mutex", "rwlock", "sem"]),
        Parameter::choice("acquire", "how the lock is taken", Style::NAMES.split_at(Style::Timed as usize).1),
        contention::START,
        contention::TURNS,
        Parameter::choice("clock", "which clock the deadlines are on", Timing::NAMES.split_at(2).0),
    ],
    tests: &[
        Function::MutexClocklock,
        Function::RwlockClockrdlock,
        Function::RwlockClockwrlock,
        Function::SemClockwait,
    ],
    threads: Threads::CROWD,
    words: contention::words,
    role_name: contention::role_name,
    ..Workload::DEFAULTS
};

pub fn round<W: World>(world: &W) -> Round {
    let (primitive, holds, destroyer) = chosen(
        world,
        0,
        &[
            (Primitive::Mutex, Holds::Exclusive(Hold::MUTEX), Function::MutexDestroy),
            (Primitive::Rwlock, Holds::ReadOrWrite, Function::RwlockDestroy),
            (Primitive::Sem, Holds::Tokens(1), Function::SemDestroy),
        ],
    );
    world.with_object(ObjectSpec::local(primitive), |lock: Object| {
        match primitive {
            Primitive::Mutex => MutexType::Default.init(world, lock)?,
            Primitive::Rwlock => RwlockType::Default.init(world, lock)?,
            _ => Sharing::Private.init_semaphore(world, lock, 1)?,
        }
        let timing = chosen(world, 4, Timing::ALL);
        Contention { timing, acquire: (1, Style::Timed), ..Contention::new(lock, holds) }.run(world);
        destroy(world, destroyer, lock);
        Ok(())
    })
}
