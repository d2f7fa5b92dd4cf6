//! The workloads. Each is one file with a `WORKLOAD` and a `round`, and one line in the table here.

mod calls;
mod contention;
mod descriptor;
mod handoff;
mod setup;

pub use descriptor::{Group, Parameter, Teams, Threads, Values, Workload};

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
mod mutex_contend;
mod mutex_destroy;
mod rwlock_contend;
mod rwlock_destroy;
mod rwlock_expired_writer;
mod rwlock_overtaken_writer;
mod sem_contend;
mod sem_destroy;
mod sem_stale_post;
mod spin_contend;
mod spin_destroy;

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
    sem_stale_post,
}

/// The position in `ALL` of the workload with this name.
pub fn position(name: &str) -> Option<usize> {
    ALL.iter().position(|workload| workload.name == name)
}
