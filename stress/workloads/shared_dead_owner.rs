//! A child process takes a process-shared robust mutex and then exits, or is killed, while others wait for it.
//!
//! POSIX promises `EOWNERDEAD` to the next thread to acquire a robust mutex if the process that contains its
//! owner terminates. The parent has no other thread, so its child may call anything.
//!
//! It says nothing of a wake-up that dies with a process which does not hold the mutex, having just released it
//! or been woken. So nobody waits while the child may be killed inside a call.

use super::calls::{Acquire, LockMode, chosen, dawdle, must};
use super::shared_objects::Shared;
use super::{Group, LeftOut, Parameter, Processes, Round, Threads, Workload};
use crate::world::{Arg, Deadline, Errno, Function, Kind, Object, Role, Unsupported, Violation, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "shared-dead-owner",
    groups: &[Group::Process],
    summary: "checks who is told what when a process exits or is killed with a robust mutex",
    race: "a process died holding the mutex, or inside a call on it",
    parameters: &[
        Parameter::choice("death", "how the child ends", Death::NAMES),
        Shared::ROBUST_PARAMETER,
        Parameter::choice("acquire", "how the mutex is taken", Acquire::NAMES),
        Parameter::choice("waiters", "how many processes wait for the child's mutex", &["one", "all"]),
    ],
    tests: &[Function::Fork, Function::MutexLock, Function::MutexUnlock, Function::MutexConsistent],
    left_out: Some(LeftOut {
        values: &[(1, &[1]), (3, &[1])],
        note: "Left out: priority inheritance with several waiters. There musl lets two in now and then (LR-7). \
               --set type=robust-pi brings it back.",
    }),
    threads: Threads { least: 3, ..Threads::cast_of(4) },
    processes: Processes { has_child: true, ..Processes::FOR_EACH_ROLE },
    words: |_| 4,
    role_name: |role, roles| match role {
        0 => "parent",
        _ if role + 1 == roles => "child",
        _ => "waiter",
    },
    ..Workload::DEFAULTS
};

numbered! {
    pub enum Death {
        Exit = "exit",
        /// While it holds the mutex, and is outside the library.
        Kill = "kill",
        /// At any instruction of its lock or unlock, or between the two.
        KillAnywhere = "kill-anywhere",
    }
}

/// Where the child is with the mutex.
const STAGE: Word = Word(0);
const IN_CALL: u64 = 1;
const HOLDING: u64 = 2;
const RELEASED: u64 = 3;

const MAY_EXIT: Word = Word(1);
/// These change only under the mutex.
const DEATHS: Word = Word(2);
const INSIDE: Word = Word(3);

pub fn round<W: World>(world: &W) -> Round {
    chosen(world, 1, &Shared::ROBUST).with(world, |mutex| {
        if !world.fork_child(move |world| live(world, mutex)) {
            return Err(Unsupported { function: Function::Fork, error: Errno::AGAIN });
        }
        outlive_child(world, mutex);
        visit(world, mutex);
        let (stage, observed) = (world.load(STAGE), world.load(DEATHS) as i64);
        let expected = if stage == IN_CALL { observed.min(1) } else { (stage == HOLDING).into() };
        if observed != expected {
            let (function, complaint) =
                (lock_function(world), "reported a dead owner the wrong number of times");
            world.report(Violation { kind: Kind::WrongResult, function, complaint, expected, observed });
        } else if stage != RELEASED {
            world.reached();
        }
        Ok(())
    })
}

fn outlive_child<W: World>(world: &W, mutex: Object) {
    let death = chosen(world, 0, Death::ALL);
    let (stage, waiters) = match death {
        Death::KillAnywhere => (IN_CALL, 0),
        Death::Exit | Death::Kill => (HOLDING, chosen(world, 3, &[1, world.roles() - 2])),
    };
    world.wait_until(STAGE, move |now| now >= stage);
    (1..=waiters).for_each(|role| world.spawn(Role(role), move |world| visit(world, mutex)));
    if waiters > 0 && world.choose(2) == 0 {
        world.wait_asleep(Role(1));
    }
    dawdle(world, 64);
    if death == Death::Exit {
        world.store(MAY_EXIT, 1);
        world.join_child();
    } else {
        world.kill_child();
    }
    (1..=waiters).for_each(|role| world.join(Role(role)));
}

fn live<W: World>(world: &W, mutex: Object) {
    loop {
        world.store(STAGE, IN_CALL);
        LockMode::MUTEX.take(world, mutex, chosen(world, 2, Acquire::ALL));
        world.store(STAGE, HOLDING);
        if chosen(world, 0, Death::ALL) != Death::KillAnywhere {
            break;
        }
        world.store(STAGE, IN_CALL);
        LockMode::MUTEX.release(world, mutex);
        world.store(STAGE, RELEASED);
        if W::SEARCHES {
            break;
        }
    }
    world.wait_until(MAY_EXIT, |may_exit| may_exit != 0);
}

fn lock_function<W: World>(world: &W) -> Function {
    LockMode::MUTEX.function(chosen(world, 2, Acquire::ALL))
}

fn visit<W: World>(world: &W, mutex: Object) {
    let function = lock_function(world);
    loop {
        match world.call(function, &[mutex.into(), Arg::Deadline(Deadline::Distant)]) {
            Errno::OWNER_DIED => {
                world.add(DEATHS, 1);
                break must(world, Function::MutexConsistent, &[mutex.into()]);
            }
            result if LockMode::MUTEX.outcome(world, function, None, result) => break,
            _ => world.back_off(),
        }
    }
    if let observed @ 1.. = world.add(INSIDE, 1) as i64 {
        let complaint = "succeeded while other processes held the mutex";
        world.report(Violation { kind: Kind::Exclusion, function, complaint, expected: 0, observed });
    }
    world.add(INSIDE, -1);
    LockMode::MUTEX.release(world, mutex);
}
