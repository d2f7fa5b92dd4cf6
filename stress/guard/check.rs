//! The `check` guard: reports what a program does to its locks that POSIX leaves undefined.
//!
//! A static initialiser makes a new lock without any call, so what the guard remembers can be stale. It
//! only ever acquits: an accusation also needs the object's own state, or memory that the guard keeps from reuse.

#![no_std]

#[allow(unused_macros)]
#[path = "../interpose.rs"]
mod interpose;
#[macro_use]
mod caller;
mod hash;
#[macro_use]
mod system;
#[macro_use]
#[path = "../numbered.rs"]
mod numbered;
mod counts;
mod evidence;
mod functions;
mod held;
mod object;
mod report;
mod stack_copy;
mod thread_log;

mod check {
    pub mod fork;
    pub mod heap;
    pub mod lifetime;
    pub mod locks;
    pub mod notes;
    pub mod quarantine;
    pub mod shadow;
    pub mod waiters;
    pub mod waits;
}

mod watch {
    pub use crate::check::lifetime::{destroy, init, read};
    pub use crate::check::locks::{lock, lock_quickly, unlock, unlock_quickly};
    pub use crate::check::waits::{barrier_wait, cond_wait, sem_wait, wake};
}

use check::notes::Notes;
use check::{fork, heap, waiters};
use thread_log::ThreadLog;

/// A lock and a fork.
const MOST_CALLS: usize = 2;

fn start() {
    heap::start();
    fork::start();
}

fn finish_starting() {
    heap::watch();
    fork::watch();
}

fn thread_appeared(log: &ThreadLog) {
    log.notes.budget.refill();
    fork::thread_appeared();
}

fn thread_ended(log: &ThreadLog) {
    waiters::leave(log);
}
