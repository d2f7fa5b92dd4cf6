//! The workloads. Each is one file with a `WORKLOAD` and a `round`, and one line in the table here.

mod calls;
mod contention;
mod descriptor;
mod handoff;
mod pthread;
mod rwlock_mix;
mod setup;
mod variable;

pub use descriptor::{Group, Need, Parameter, Teams, Threads, Values, Workload};

use crate::world::{Unsupported, World};

/// How a round ends when it finds nothing.
pub type Round = Result<(), Unsupported>;

macro_rules! workloads {
    ($($module:ident,)+) => {
        /// Every workload, in the order in which they are listed and run.
        pub const ALL: &[&Workload] = &[$(&$module::WORKLOAD),+];

        /// The body of role 0 for `ALL[index]`, in the world `W`.
        pub fn round<W: World>(index: usize) -> fn(&W) -> Round {
            [$($module::round::<W> as fn(&W) -> Round),+][index]
        }
    };
}

mod adapt_count;
mod alloc_churn;
mod barrier_destroy;
mod cond_completion;
mod cond_destroy;
mod cond_lost_wakeup;
mod cond_stolen_signal;
mod fork_stdio_deadlock;
pub mod generated;
mod mutex_contend;
mod mutex_destroy;
mod mutex_elided_trylock;
mod mutex_first_lock;
mod robust_dead_owner;
mod rwlock_contend;
mod rwlock_destroy;
mod rwlock_expired_writer;
mod rwlock_overtaken_writer;
mod rwlock_prefer_writer;
mod rwlock_trylock_stall;
mod sem_contend;
mod sem_destroy;
mod sem_held_post;
mod sem_stale_post;
mod spin_contend;
mod spin_destroy;
mod thread_detach_exiting;
mod thread_kill_exited;
mod thread_kill_recycled;

workloads! {
    mutex_destroy,
    adapt_count,
    alloc_churn,
    rwlock_destroy,
    spin_destroy,
    sem_destroy,
    cond_destroy,
    barrier_destroy,
    mutex_contend,
    rwlock_contend,
    spin_contend,
    sem_contend,
    cond_completion,
    cond_lost_wakeup,
    cond_stolen_signal,
    rwlock_overtaken_writer,
    rwlock_expired_writer,
    rwlock_trylock_stall,
    rwlock_prefer_writer,
    robust_dead_owner,
    mutex_first_lock,
    mutex_elided_trylock,
    thread_kill_exited,
    thread_kill_recycled,
    thread_detach_exiting,
    fork_stdio_deadlock,
    sem_stale_post,
    sem_held_post,
    generated,
}

/// The position in `ALL` of the workload with this name.
pub fn position(name: &str) -> Option<usize> {
    ALL.iter().position(|workload| workload.name == name)
}
