//! Contention in which a signal handler interrupts a waiter's sleep. POSIX lets a semaphore's wait fail with
//! `EINTR`, having taken no token. A wait for a mutex or an rwlock must go on as if nothing had happened.

use super::calls::must;
use super::contention::{self, Contention, Style};
use super::pthread::HARMLESS_SIGNAL;
use super::{Parameter, Round, Threads, Workload};
use crate::world::{Arg, Function, World};

pub const WORKLOAD: Workload = Workload {
    name: "interrupt-contend",
    partly_in: contention::LOCK_GROUPS,
    summary: "checks contended locks while a signal handler interrupts a waiter",
    race: contention::RACE,
    parameters: &[
        contention::LOCK,
        Parameter::choice("acquire", "how the lock is taken", &["lock", "timedlock"]),
    ],
    tests: &[Function::MutexLock, Function::RwlockWrlock, Function::SemWait, Function::Siginterrupt],
    threads: Threads::CROWD,
    words: |roles| contention::words(roles) + 1,
    role_name: contention::role_name,
    ..Workload::DEFAULTS
};

pub fn round<W: World>(world: &W) -> Round {
    // The handler does nothing, and is async-signal-safe.
    world.call_for_value(Function::Signal, &[HARMLESS_SIGNAL, Arg::Function(Function::ThreadSelf)]);
    must(world, Function::Siginterrupt, &[HARMLESS_SIGNAL, Arg::Int(1)]);
    let style = if world.parameter(1) == 0 { Style::Block } else { Style::Timed };
    contention::on_chosen_lock(world, |contention| {
        Contention { style, interrupts: true, ..contention }.run(world);
    })
}
