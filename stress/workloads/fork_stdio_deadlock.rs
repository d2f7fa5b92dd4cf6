//! glibc bug 19431: `fork` takes the allocator's locks and then the list of streams. `fflush(NULL)` takes
//! that list and then each stream, and `getdelim` takes its stream and then allocates, which closes a cycle.
//!
//! The child only exits, so nothing here is unsafe after a fork.

use super::calls::{join_others, must, spawn_others};
use super::forking::{self, fork_among, keep_on};
use super::variable::{value_of, with_variable};
use super::{Group, Round, Threads, Workload};
use crate::world::{Arg, Errno, Function, Object, Unsupported, World};

pub const WORKLOAD: Workload = Workload {
    name: "fork-stdio-deadlock",
    groups: &[Group::Regressions, Group::Process],
    summary: "forks while one thread flushes every stream and another reads a line (glibc bug 19431)",
    race: "a fork was made while a flush and a read were under way",
    tests: &[Function::Fork, Function::Fflush, Function::Getdelim, Function::Fmemopen],
    threads: Threads::cast_of(3),
    words: |_| forking::WORDS,
    role_name: |role, _| ["forker", "flusher", "reader"][role.min(2) as usize],
    ..Workload::DEFAULTS
};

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
