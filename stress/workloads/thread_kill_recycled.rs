//! glibc bug 12889: `pthread_kill` reads its target's kernel ID, the target exits, and the signal goes
//! to a new thread that has been given the same ID.
//!
//! The world sees who gets the signal. That nobody does is fine.

use super::calls::{LockMode, expect, join_others, spawn_others};
use super::pthread::Pthread;
use super::setup::with_semaphore;
use super::{Group, Need, Round, Threads, Workload};
use crate::world::{Arg, Errno, Function, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "thread-kill-recycled",
    groups: &[Group::Regressions, Group::Thread],
    summary: "checks that a signal for an exiting thread reaches no other (glibc bug 12889)",
    race: "a thread was created while an exiting one was being signalled",
    tests: &[Function::ThreadCreate, Function::ThreadKill, Function::ThreadJoin],
    needs: &[Need::ReusedThreadIds],
    threads: Threads::cast_of(2),
    words: |_| 1,
    role_name: |role, _| if role == 0 { "creator" } else { "killer" },
    ..Workload::DEFAULTS
};

/// How many roles are inside `pthread_kill`, and above that, how many have begun.
const KILLING: Word = Word(0);
const BEGUN: i64 = 1 << 32;

pub fn round<W: World>(world: &W) -> Round {
    with_semaphore(world, |may_exit| {
        let target = Pthread::calling(world, Function::ThreadSelf, Arg::NULL)?;
        spawn_others(world, move |world, _| {
            world.add(KILLING, BEGUN + 1);
            match target.signal(world) {
                // `thread-kill-exited` judges that.
                Errno::NO_SUCH_THREAD => {}
                result => expect(world, Function::ThreadKill, Errno::OK, result),
            }
            world.add(KILLING, -1);
        });
        world.wait_until(KILLING, |killing| killing != 0);
        let bystander = Pthread::calling(world, Function::SemWait, may_exit.into());
        if world.load(KILLING) as u32 != 0 {
            world.reached();
        }
        join_others(world);
        target.join(world);
        LockMode::TOKEN.release(world, may_exit);
        bystander.map(|bystander| bystander.join(world))
    })
}
