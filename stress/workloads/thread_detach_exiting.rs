//! glibc bug 19951: `pthread_detach` marks a thread as detached and then reads its descriptor, which the
//! thread may have freed by exiting in between.
//!
//! The descriptor lies in the thread's stack. glibc caches up to 40 MiB of those, so this one is larger,
//! and the next thread to be joined gets it unmapped. The fault then shows as a crash.

use super::calls::expect;
use super::pthread::{HUGE_STACK, Pthread};
use super::{Group, Round, Threads, Workload};
use crate::world::{Errno, Function, ObjectSpec, Primitive, Role, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "thread-detach-exiting",
    groups: &[Group::Regressions, Group::Thread],
    summary: "detaches a thread as it exits and its stack is freed (glibc bug 19951)",
    race: "another thread came and went while pthread_detach was under way",
    tests: &[Function::ThreadCreate, Function::ThreadDetach, Function::ThreadJoin],
    races_destroy: true,
    threads: Threads::PAIRS,
    words: |_| 1,
    role_name: |role, _| if role == 0 { "creator" } else { "detacher" },
    ..Workload::DEFAULTS
};

const DETACHING: Word = Word(0);

const SMALL_STACK: i64 = 256 << 10;

pub fn round<W: World>(world: &W) -> Round {
    world.with_object(ObjectSpec::local(Primitive::Thread), |life| {
        // With a CPU to spare, a thread that exits at once is gone before any detach.
        let life_span = if W::SEARCHES { 0 } else { 100 * i64::from(world.choose(4)) };
        let target = Pthread::lasting(world, HUGE_STACK, life_span)?;
        world.spawn(Role(1), move |world| {
            world.store(DETACHING, 1);
            let result = world.releasing_call(Function::ThreadDetach, &[target.id(), life.into()]);
            expect(world, Function::ThreadDetach, Errno::OK, result);
        });
        world.wait_until(DETACHING, |detaching| detaching != 0);
        world.approach(life);
        let sweeper = Pthread::lasting(world, SMALL_STACK, life_span).map(|sweeper| sweeper.join(world));
        world.retire(life);
        world.join(Role(1));
        sweeper
    })
}
