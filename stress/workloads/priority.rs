//! Real-time priority, without which a thread cannot take a priority-protect mutex.

use super::Round;
use super::calls::{must, set};
use super::variable::{value_of, with_variable};
use crate::world::{Arg, Function, Object, Unsupported, World};

const SCHED_OTHER: i64 = 0;
const SCHED_RR: i64 = 2;

/// The lowest, and so below or at every ceiling.
pub const PRIORITY: u64 = 1;

/// Runs `body` at real-time priority, unless the host forbids that.
pub fn in_real_time<W: World, R>(world: &W, body: impl FnOnce() -> R) -> Result<R, Unsupported> {
    schedule(world, SCHED_RR, PRIORITY)?;
    let result = body();
    // A library that takes the thread to be at a ceiling still refuses this. `mutex-ceiling` tests for that.
    if schedule(world, SCHED_OTHER, 0).is_err() {
        with_variable(world, Some(0), |parameters| {
            world.call(Function::SchedSetscheduler, &[Arg::Int(0), Arg::Int(SCHED_OTHER), parameters.into()]);
        });
    }
    Ok(result)
}

/// The same for a role that role 0 has spawned, having had that priority itself.
pub fn as_peer<W: World>(world: &W, work: impl FnOnce()) {
    in_real_time(world, work).expect("role 0 has had that priority");
}

fn schedule<W: World>(world: &W, policy: i64, priority: u64) -> Round {
    let (function, own) = (Function::ThreadSetschedparam, Arg::Int(own_id(world)));
    with_variable(world, Some(priority), |parameters| {
        set(world, function, &[own, Arg::Int(policy), parameters.into()])
    })
}

/// The priority at which the kernel runs this role.
pub fn effective_priority<W: World>(world: &W) -> i64 {
    with_variable(world, Some(0), |parameters| {
        must(world, Function::SchedGetparam, &[Arg::Int(0), parameters.into()]);
        value_of(world, parameters)
    })
}

pub fn own_id<W: World>(world: &W) -> i64 {
    world.call_for_value(Function::ThreadSelf, &[])
}

/// Asks for a living thread's priority, while that thread may be changing it by taking a mutex.
pub fn enquire<W: World>(world: &W, thread: i64) {
    with_variable(world, None, |policy| {
        with_variable(world, None, |parameters| {
            must(world, Function::ThreadGetschedparam, &[Arg::Int(thread), policy.into(), parameters.into()]);
        });
    });
}

pub fn set_ceiling<W: World>(world: &W, mutex: Object, ceiling: i64) {
    with_variable(world, None, |old| {
        must(world, Function::MutexSetprioceiling, &[mutex.into(), Arg::Int(ceiling), old.into()]);
    });
}
