//! A thread forks while it holds a process-shared robust mutex, and others are inside the library's own locks.
//!
//! The child of a process with threads may call only what is async-signal-safe, so this one calls `sem_post` and
//! `_exit`, and its fork handlers call nothing. POSIX's page on `fork` says that it does not hold its parent's
//! mutex, so its exit is no owner's death. The page on `pthread_atfork` has prepare handlers run in the opposite
//! order to their registration, and the others in that order. It does not say what becomes of handlers that are
//! registered during a fork, so those are null.

use super::calls::{Acquire, LockMode, chosen, dawdle, expect, must};
use super::forking::{self, fork_among, keep_on};
use super::shared_objects::{Shared, release_after_child};
use super::variable::with_variable;
use super::{Group, Parameter, Processes, Round, Threads, Workload};
use crate::world::{Arg, Errno, Function, Kind, Object, Role, Unsupported, Violation, World};

pub const WORKLOAD: Workload = Workload {
    name: "fork-locks",
    groups: &[Group::Process],
    summary: "forks while locks are held, and checks the child, the fork handlers and a robust mutex",
    race: "a fork was made while other threads were busy in the library",
    parameters: &[Parameter::choice("busy", "what the other threads are doing", Busy::NAMES)],
    observations: &["no more fork handlers were added, so malloc stood in"],
    tests: &[Function::Fork, Function::Malloc, Function::Fmemopen, Function::MutexLock, Function::SemPost],
    threads: Threads::cast_of(3),
    processes: Processes { has_child: true, ..Processes::ONE },
    words: |_| forking::WORDS,
    role_name: |role, roles| match role {
        0 => "forker",
        _ if role + 1 == roles => "child",
        _ => "busy thread",
    },
    ..Workload::DEFAULTS
};

numbered! {
    pub enum Busy {
        Malloc = "malloc",
        Stdio = "stdio",
        Atfork = "atfork",
        /// The child's post must not wait for one that it has inherited half done.
        SemPost = "sem-post",
    }
}

/// The prepare, parent and child handlers, in the order of their registration, and how they must run.
const HANDLERS: [[u8; 3]; 3] = [[1, 2, 3], [4, 5, 6], [7, 8, 9]];
const IN_PARENT: u64 = 741_258;
const IN_CHILD: u64 = 741_369;

/// Handlers stay for good and slow every later fork, so no more are added after this many forks.
const FORKS_WITH_NEW_HANDLERS: u32 = 2000;

/// Too large for a thread's cache, so that it takes an arena's lock.
const BLOCK: Arg = Arg::Int(2000);

pub fn round<W: World>(world: &W) -> Round {
    Shared::Sem.with(world, |semaphore| {
        Shared::Robust.with(world, |mutex| {
            if world.children_forked() == 0 {
                HANDLERS
                    .iter()
                    .try_for_each(|set| register(world, set.map(|number| world.fork_handler(number))))?;
            }
            must(world, Function::MutexLock, &[mutex.into()]);
            let result = fork(world, semaphore);
            release_after_child(world, mutex);
            result
        })
    })
}

fn fork<W: World>(world: &W, semaphore: Object) -> Round {
    let busy = match chosen(world, 0, Busy::ALL) {
        Busy::Atfork if world.children_forked() >= FORKS_WITH_NEW_HANDLERS => {
            world.observe(0);
            Busy::Malloc
        }
        busy => busy,
    };
    let others = 1..world.roles() - 1;
    others.clone().for_each(|role| world.spawn(Role(role), move |world| work(world, busy, semaphore)));
    let has_forked = fork_among(world, others.len() as u64, || {
        world.fork_child(move |world| {
            expect_handlers(world, IN_CHILD, "ran the handlers numbered 1 to 9 out of turn, in the child");
            LockMode::TOKEN.release(world, semaphore);
        })
    });
    others.for_each(|role| world.join(Role(role)));
    if !has_forked {
        world.take_handlers_run();
        return Err(Unsupported { function: Function::Fork, error: Errno::AGAIN });
    }
    expect_handlers(world, IN_PARENT, "ran the handlers numbered 1 to 9 out of turn, in the parent");
    world.join_child();
    must(world, Function::SemTrywait, &[semaphore.into()]);
    Ok(())
}

fn expect_handlers<W: World>(world: &W, expected: u64, complaint: &'static str) {
    let (expected, observed) = (expected as i64, world.take_handlers_run() as i64);
    if observed != expected {
        world.report(Violation {
            kind: Kind::WrongResult,
            function: Function::Fork,
            complaint,
            expected,
            observed,
        });
    }
}

fn register<W: World>(world: &W, [prepare, parent, child]: [Arg; 3]) -> Round {
    for function in [Function::Atfork, Function::RegisterAtfork] {
        let result = world.call(function, &[prepare, parent, child, Arg::NULL]);
        if result != Errno::NO_SUCH_FUNCTION {
            expect(world, function, Errno::OK, result);
            return Ok(());
        }
    }
    Err(Unsupported { function: Function::Atfork, error: Errno::NO_SUCH_FUNCTION })
}

fn work<W: World>(world: &W, busy: Busy, semaphore: Object) {
    let may_register = core::cell::Cell::new(true);
    keep_on(world, || match busy {
        Busy::Malloc => {
            let block = world.call_for_value(Function::Malloc, &[BLOCK]);
            world.call_for_value(Function::Free, &[Arg::Int(block)]);
        }
        Busy::Stdio => with_variable(world, Some(b'r'.into()), |text| {
            if let stream @ 1.. =
                world.call_for_value(Function::Fmemopen, &[text.into(), Arg::Int(1), text.into()])
            {
                must(world, Function::Fflush, &[Arg::NULL]);
                must(world, Function::Fclose, &[Arg::Int(stream)]);
            }
        }),
        Busy::Atfork if may_register.replace(false) => {
            dawdle(world, 256);
            _ = register(world, [Arg::NULL; 3]);
        }
        Busy::Atfork => {}
        Busy::SemPost => {
            LockMode::TOKEN.release(world, semaphore);
            LockMode::TOKEN.take(world, semaphore, Acquire::Block);
        }
    });
}
