//! A process forks while it holds a process-shared robust mutex, and its child takes another (glibc bug 19402).
//!
//! POSIX's page on `fork` says that a process-shared lock which the parent holds is not held by the child, and an
//! unlock of a robust mutex by any other thread must give `EPERM`. The parent has no other thread, so its child
//! may call anything.
//!
//! A library that leaves the child its parent's list of robust mutexes links the two mutexes together. The parent
//! then never gets its own off its list, and writes to it after the destroy.

use super::calls::{chosen, destroy, expect, must};
use super::shared_objects::{Shared, release_after_child};
use super::{Group, Parameter, Processes, Round, Threads, Workload};
use crate::world::{Errno, Function, Kind, Object, Unsupported, Violation, World};

pub const WORKLOAD: Workload = Workload {
    name: "fork-robust",
    groups: &[Group::Regressions, Group::Process],
    summary: "checks that a child has no part in its parent's robust mutex (glibc bug 19402)",
    race: "a child came and went while its parent held a robust mutex",
    parameters: &[
        Parameter::choice("child", "what it does with a mutex of its own", &["unlocks", "keeps"]),
        Shared::ROBUST_PARAMETER,
    ],
    tests: &[Function::Fork, Function::MutexLock, Function::MutexUnlock, Function::MutexConsistent],
    threads: Threads::cast_of(2),
    has_fixed_roles: true,
    processes: Processes { has_child: true, ..Processes::FOR_EACH_ROLE },
    role_name: |role, roles| match role {
        0 => "parent",
        _ if role + 1 == roles => "child",
        _ => "idle process",
    },
    ..Workload::DEFAULTS
};

pub fn round<W: World>(world: &W) -> Round {
    let (keeps, robust) = (world.parameter(0) == 1, chosen(world, 1, &Shared::ROBUST));
    robust.with(world, |childs| {
        robust.with_new(world, |parents| {
            must(world, Function::MutexLock, &[parents.into()]);
            let has_forked = world.fork_child(move |world| {
                expect_no_hold(world, parents);
                must(world, Function::MutexLock, &[childs.into()]);
                if !keeps {
                    must(world, Function::MutexUnlock, &[childs.into()]);
                }
            });
            if has_forked {
                world.join_child();
                world.reached();
            }
            release_after_child(world, parents);
            destroy(world, Function::MutexDestroy, parents);

            let result = world.call(Function::MutexLock, &[childs.into()]);
            expect(
                world,
                Function::MutexLock,
                if has_forked && keeps { Errno::OWNER_DIED } else { Errno::OK },
                result,
            );
            if result == Errno::OWNER_DIED {
                must(world, Function::MutexConsistent, &[childs.into()]);
            }
            must(world, Function::MutexUnlock, &[childs.into()]);
            has_forked.then_some(()).ok_or(Unsupported { function: Function::Fork, error: Errno::AGAIN })
        })
    })
}

fn expect_no_hold<W: World>(world: &W, parents: Object) {
    for (function, expected) in
        [(Function::MutexTrylock, Errno::BUSY), (Function::MutexUnlock, Errno::NOT_PERMITTED)]
    {
        let (expected, observed) = (expected.0.into(), world.call(function, &[parents.into()]).0.into());
        if observed != expected {
            let complaint =
                "did not tell a child that the robust mutex which its parent holds is not its own";
            world.report(Violation { kind: Kind::WrongResult, function, complaint, expected, observed });
        }
    }
}
