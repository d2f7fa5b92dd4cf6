//! Requests that are acted on too late, as glibc's signal does until 2.41. In bug 12683 that is just after the system
//! call has done its work, which is then lost. It may also be after the victim has disabled cancellation, which is
//! a scene of `cancel-thread`.
//!
//! By POSIX's section 2.9.5.2, a call that is cancelled while suspended has the effects of one that fails with `EINTR`.
//! If its event comes too, the library may either act on the request or return. A `read` that fails with `EINTR`
//! has taken no byte, and a `sem_wait` that does so has not kept a post from the other waiters. The victim is seen to be
//! suspended first, and a round in which it is not accuses nobody of a lost byte.

use super::calls::{Acquire, LockMode, expect, must};
use super::cancel_thread::{self, Doing};
use super::cancellation::{self, RETURN, Victim, nothing_to_undo, with_handler};
use super::setup::with_semaphore;
use super::variable::{value_of, with_variable};
use super::{Group, Parameter, Round, Workload};
use crate::world::{Arg, Errno, Function, Object, Role, Unsupported, Violation, World};

pub const WORKLOAD: Workload = Workload {
    name: "cancel-late",
    groups: &[Group::Thread, Group::Regressions],
    summary: "cancels a thread just as its call succeeds, which must lose no byte and no wake-up (glibc bug 12683)",
    race: "a request came together with what the victim's call was for",
    parameters: &[Parameter::choice("after", "the victim's call", &["read", "sem-wait", "setcancelstate"])],
    tests: &[
        Function::ThreadCancel,
        Function::CleanupPush,
        Function::Read,
        Function::SemWait,
        Function::Setcancelstate,
    ],
    role_name: |role, _| cancellation::role_name(role, "bystander"),
    ..cancel_thread::WORKLOAD
};

pub fn round<W: World>(world: &W) -> Round {
    match world.parameter(0) {
        0 => with_variable(world, Some(0), |buffer| reading(world, buffer)),
        1 => with_semaphore(world, |semaphore| waiting(world, semaphore)),
        _ => cancel_thread::cancel_while(world, Doing::Shielding),
    }
}

fn reading<W: World>(world: &W, buffer: Object) -> Round {
    match world.call(Function::Pipe, &[buffer.into()]) {
        Errno::OK => {}
        // The host's limits are no fault of the library.
        error => return Err(Unsupported { function: Function::Pipe, error }),
    }
    let ends = value_of(world, buffer);
    let (source, sink) = (Arg::Int(ends & 0xffff_ffff), Arg::Int(ends >> 32));
    let one_byte =
        move |world: &W, function, end| world.call_for_value(function, &[end, buffer.into(), Arg::Int(1)]);

    let victim = Victim::start(world, move |world| {
        with_handler(world, nothing_to_undo, 0, || while one_byte(world, Function::Read, source) < 0 {});
        RETURN
    });
    let outcome = victim.map(|victim| {
        let was_asleep = victim.await_sleep(world);
        victim.cancel_around(world, || {
            expect(world, Function::Write, Errno(1), Errno(one_byte(world, Function::Write, sink) as i32));
        });
        (was_asleep, victim.join(world))
    });
    must(world, Function::Close, &[sink]);
    if let Ok((true, is_cancelled)) = outcome {
        world.reached();
        if is_cancelled && one_byte(world, Function::Read, source) == 0 {
            world.report(Violation::wrong(
                Function::Read,
                "was cancelled after it had taken a byte, which is lost",
            ));
        }
    }
    must(world, Function::Close, &[source]);
    outcome.map(drop)
}

fn waiting<W: World>(world: &W, semaphore: Object) -> Round {
    let take = move |world: &W| LockMode::TOKEN.take(world, semaphore, Acquire::Block);
    let post = || LockMode::TOKEN.release(world, semaphore);
    let victim = Victim::start(world, move |world| {
        with_handler(world, nothing_to_undo, 0, || take(world));
        RETURN
    })?;
    // Linux wakes the earliest sleeper.
    let was_asleep = victim.await_sleep(world);
    let waiters = 2..world.roles();
    waiters.clone().for_each(|role| world.spawn(Role(role), take));
    if world.wait_asleep(Role(2)) && was_asleep {
        world.reached();
    }
    victim.cancel_around(world, post);
    let takers = waiters.len() + usize::from(!victim.join(world));
    (1..takers).for_each(|_| post());
    waiters.for_each(|role| world.join(Role(role)));
    Ok(())
}
