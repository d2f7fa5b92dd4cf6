//! glibc bug 19431: `fork` takes the allocator's locks and then the list of streams. `fflush(NULL)` takes
//! that list and then each stream, and `getdelim` takes its stream and then allocates, which closes a cycle.
//!
//! The child only exits, so nothing here is unsafe after a fork.

use super::calls::{join_others, must, spawn_others};
use super::variable::{value_of, with_variable};
use super::{Group, Round, Threads, Workload};
use crate::world::{Arg, Errno, Function, Object, Unsupported, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "fork-stdio-deadlock",
    groups: &[Group::Regressions, Group::Process],
    summary: "forks while one thread flushes every stream and another reads a line (glibc bug 19431)",
    race: "a fork was made while a flush and a read were under way",
    tests: &[Function::Fork, Function::Fflush, Function::Getdelim, Function::Fmemopen],
    threads: Threads::cast_of(3),
    words: |_| 3,
    role_name: |role, _| ["forker", "flusher", "reader"][role.min(2) as usize],
    ..Workload::DEFAULTS
};

/// How many roles have begun their calls, and how many have ended them.
const BEGUN: Word = Word(0);
const ENDED: Word = Word(1);
const FORKED: Word = Word(2);

pub fn round<W: World>(world: &W) -> Round {
    let text = |bytes: &[u8; 8]| Some(u64::from_le_bytes(*bytes));
    with_variable(world, text(b"line\n\0\0\0"), |contents| {
        let open = |mode: Object| {
            world.call_for_value(Function::Fmemopen, &[contents.into(), Arg::Int(5), mode.into()])
        };
        let stream = match with_variable(world, text(b"r\0\0\0\0\0\0\0"), open) {
            0 => return Err(Unsupported { function: Function::Fmemopen, error: Errno::NO_MEMORY }),
            stream => Arg::Int(stream),
        };
        spawn_others(world, move |world, role| {
            if role == 1 {
                keep_on(world, || must(world, Function::Fflush, &[Arg::NULL]))
            } else {
                keep_on(world, || read_line(world, stream))
            }
        });
        let forked = fork_among(world, (world.roles() - 1).into(), || world.fork());
        join_others(world);
        must(world, Function::Fclose, &[stream]);
        forked.then_some(()).ok_or(Unsupported { function: Function::Fork, error: Errno::AGAIN })
    })
}

/// Forks once so many other roles are in `keep_on`.
pub(super) fn fork_among<W: World>(world: &W, others: u64, fork: impl FnOnce() -> bool) -> bool {
    world.wait_until(BEGUN, move |begun| begun == others);
    let overlaps = world.load(ENDED) == 0;
    let forked = fork();
    if overlaps {
        world.reached();
    }
    world.store(FORKED, 1);
    forked
}

/// Real threads repeat their call until the fork is over. A search finds its own moment for one call.
pub(super) fn keep_on<W: World>(world: &W, call: impl Fn()) {
    world.add(BEGUN, 1);
    call();
    while !W::SEARCHES && world.load(FORKED) == 0 {
        world.linger();
        call();
    }
    world.add(ENDED, 1);
}

/// With no buffer yet, `getdelim` allocates one, even at the end of the stream.
fn read_line<W: World>(world: &W, stream: Arg) {
    with_variable(world, Some(0), |line| {
        with_variable(world, Some(0), |capacity| {
            world.call_for_value(
                Function::Getdelim,
                &[line.into(), capacity.into(), Arg::Int(b'\n'.into()), stream],
            );
        });
        world.call_for_value(Function::Free, &[Arg::Int(value_of(world, line))]);
    });
}
