//! The `order` guard: reports lock orders that could deadlock, from a run that does not.
//!
//! A thread that holds some locks and asks for another makes a *dependency*. A cycle of them could
//! deadlock only if all their threads can be at those points at once.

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

mod order {
    pub mod clock;
    pub mod cycle;
    pub mod graph;
    pub mod handshakes;
    pub mod identity;
    pub mod threads;
    pub mod watch;
}

use core::sync::atomic::AtomicU64;

use order::threads::{thread_appeared, thread_ended};
use order::{clock, graph, handshakes, threads, watch};

const MOST_CALLS: usize = evidence::LONGEST_CYCLE;

struct Notes {
    /// The identities of the locks in the thread's list, by their positions.
    identities: [AtomicU64; held::MOST_HELD],
    start: threads::Start,
    handshakes: handshakes::Handshakes,
    time: clock::ThreadTime,
}

fn start() {}

fn finish_starting() {
    extern "C" fn in_child() {
        thread_log::after_fork();
        graph::after_fork();
    }
    threads::REPLACED.iter().chain(handshakes::REPLACED).for_each(|next| _ = next.look_up());
    system::at_fork(None, None, Some(in_child));
}
