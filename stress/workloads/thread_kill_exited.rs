//! glibc bug 19193: `pthread_kill` says that there is no such thread when its target has exited.
//!
//! A joinable thread's ID lives until the join. The signal need not be delivered.

use super::calls::{Acquire, LockMode, expect, join_others, spawn_others};
use super::pthread::Pthread;
use super::setup::with_semaphore;
use super::{Group, Round, Threads, Workload};
use crate::world::{Errno, Function, World};

pub const WORKLOAD: Workload = Workload {
    name: "thread-kill-exited",
    groups: &[Group::Regressions, Group::Thread],
    summary: "signals a thread that is exiting and has not been joined (glibc bug 19193)",
    race: "a thread that had done its work was signalled before it was joined",
    tests: &[Function::ThreadCreate, Function::ThreadKill, Function::ThreadJoin],
    threads: Threads::cast_of(2),
    words: |_| 0,
    role_name: |role, _| if role == 0 { "creator" } else { "killer" },
    ..Workload::DEFAULTS
};

pub fn round<W: World>(world: &W) -> Round {
    with_semaphore(world, |finished| {
        let target = Pthread::calling(world, Function::SemPost, finished.into())?;
        LockMode::TOKEN.take(world, finished, Acquire::Block);
        spawn_others(world, move |world, _| {
            for _ in 0..if W::SEARCHES { 1 } else { 32 } {
                expect(world, Function::ThreadKill, Errno::OK, target.signal(world));
                world.linger();
            }
            world.reached();
        });
        join_others(world);
        target.join(world);
        Ok(())
    })
}
