//! Cancels a thread that waits on a semaphore, while others post it or wait on it.
//!
//! `sem_wait`, `sem_timedwait` and `sem_clockwait` are cancellation points. By POSIX's section 2.9.5.2, a cancelled call has the effects
//! of one that fails with `EINTR`, which leaves the semaphore unchanged. So every token is accounted for. Once the victim
//! is gone, each other waiter gets a post of its own, which must wake it. Whether a post that races with the request
//! does so is for `cancel-late` to judge.

use super::calls::{Acquire, LockMode, chosen, destroy};
use super::cancellation::{self, RETURN, Victim, nothing_to_undo, with_handler};
use super::setup::Sharing;
use super::timing::Timing;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Deadline, Function, Kind, Object, Primitive, Role, Storage, Violation, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "cancel-sem",
    groups: &[Group::Sem, Group::Thread],
    summary: "cancels a semaphore's waiter, which must neither lose nor invent a token, nor strand other waiters",
    race: "a waiter was cancelled while another thread used the semaphore",
    parameters: &[
        Parameter::choice("meanwhile", "what the canceller does to the semaphore", &["posts", "waits"]),
        Parameter::choice("acquire", "how the victim waits", &["wait", "timedwait", "clockwait"]),
        Sharing::PARAMETER,
    ],
    tests: &[Function::ThreadCancel, Function::CleanupPush, Function::SemWait, Function::SemTimedwait],
    unwinds: true,
    threads: Threads::cast_of(3),
    words: |_| cancellation::WORDS + 1,
    role_name: |role, _| cancellation::role_name(role, "waiter"),
    ..Workload::DEFAULTS
};

/// How many tokens the victim has taken.
const TAKEN: Word = Word(cancellation::WORDS);

pub fn round<W: World>(world: &W) -> Round {
    let sharing = chosen(world, 2, Sharing::ALL);
    world.with_object(sharing.spec(Primitive::Sem, Storage::Stack), |semaphore| {
        sharing.init_semaphore(world, semaphore, 0)?;
        let result = run(world, semaphore);
        destroy(world, Function::SemDestroy, semaphore);
        result
    })
}

fn run<W: World>(world: &W, semaphore: Object) -> Round {
    let ((hold, acquire), waiters) = (victims_wait(world), 2..world.roles());
    if world.parameter(1) == 2 {
        hold.release(world, semaphore);
        hold.take_free(world, semaphore)?;
    }
    let victim = Victim::start(world, move |world| {
        with_handler(world, nothing_to_undo, 0, || {
            loop {
                hold.take(world, semaphore, acquire);
                world.add(TAKEN, 1);
            }
        });
        RETURN
    })?;
    for role in waiters.clone() {
        world.spawn(Role(role), move |world| LockMode::TOKEN.take(world, semaphore, Acquire::Block));
    }
    victim.await_any_moment(world);

    let post = || LockMode::TOKEN.release(world, semaphore);
    let (turns, posted) = if world.parameter(0) == 0 {
        victim.cancel_around(world, post);
        let turns = victim.while_unwinding(world, post);
        (turns, 1 + turns)
    } else {
        victim.cancel(world);
        let wait = || count(world, 0, hold.take_by(world, semaphore, Deadline::Imminent).into());
        (victim.while_unwinding(world, wait), 0)
    };
    if victim.join(world) && turns > 0 {
        world.reached();
    }

    waiters.clone().for_each(|_| post());
    waiters.for_each(|role| world.join(Role(role)));
    let left = (0..=posted).take_while(|_| LockMode::TOKEN.try_take(world, semaphore)).count();
    count(world, posted, world.load(TAKEN) + left as u64);
    Ok(())
}

fn victims_wait<W: World>(world: &W) -> (LockMode, Acquire) {
    let by_clock = LockMode::TOKEN.with(Timing::Monotonic);
    chosen(
        world,
        1,
        &[(LockMode::TOKEN, Acquire::Block), (LockMode::TOKEN, Acquire::Timed), (by_clock, Acquire::Timed)],
    )
}

fn count<W: World>(world: &W, posted: u64, found: u64) {
    if found != posted {
        let (hold, acquire) = victims_wait(world);
        world.report(Violation {
            kind: Kind::WrongResult,
            function: hold.function(acquire),
            complaint: "was cancelled, and left the wrong number of tokens",
            expected: posted as i64,
            observed: found as i64,
        });
    }
}
