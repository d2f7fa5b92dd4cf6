//! `thread-keys`, with threads that end by `pthread_exit`. POSIX says the same of both ways to end.
//!
//! It is a workload of its own so that a glibc with no libgcc_s can still run the other.

use super::{Group, Round, Workload, thread_keys};
use crate::world::{Ending, Function, World};

pub const WORKLOAD: Workload = Workload {
    name: "thread-exit",
    groups: &[Group::Thread],
    summary: "does what thread-keys does, with threads that call pthread_exit",
    tests: &[
        Function::ThreadExit,
        Function::ThreadCreate,
        Function::ThreadJoin,
        Function::KeyCreate,
        Function::KeyDelete,
    ],
    unwinds: true,
    ..thread_keys::WORKLOAD
};

pub fn round<W: World>(world: &W) -> Round {
    thread_keys::ending_by(world, Ending::Exit)
}
