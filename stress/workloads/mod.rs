//! The workloads. Each is one file, and a line in each list here.
//!
//! A file such as `sem_destroy.rs` has a descriptive `WORKLOAD` and a `round`, which is role 0 and
//! spawns the others.
//! It is `no_std` and generic over `World`, so that stress, explore and loom run the same code. Roles therefore:
//!
//! - Share only `Word`s and `Object`s: no pointers, atomics, statics, clocks or values with `Drop`.
//! - Wait with `wait_until`, `join` or `back_off`, never a bare loop, and take randomness from `choose`.
//! - Use `releasing_call` where another role may then destroy the object, and `retire` as soon as the destroy returns.
//! - Call `reached` when a round has done its job. A `retire` during a releasing call does so itself.
//! - Outlive the round, unless `create` gives one a new thread (see `pthread.rs`). Use `set_handler` for
//!   destructors, `exit` with `needs_own_process`, `suspend` for a signal handler's hold, and `fork` for a child.
//! - List in `needs` what only an emulated kernel gives, and keep a round tiny when `World::SEARCHES`.

mod calls;
mod cancellation;
mod contention;
mod creators;
mod descriptor;
mod expiring_writer;
mod handoff;
mod priority;
mod pthread;
mod rwlock_mix;
mod setup;
mod shared_objects;
mod takeover;
mod timing;
mod variable;
mod waiters;

pub use descriptor::{Group, LeftOut, Need, Parameter, Processes, Teams, Threads, Values, Workload};
pub use setup::{MutexType, RwlockType};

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

pub mod adapt_count;
pub mod alloc_churn;
pub mod barrier_contend;
pub mod barrier_destroy;
pub mod cancel_cond;
pub mod cancel_late;
pub mod cancel_once;
pub mod cancel_sem;
pub mod cancel_thread;
pub mod ceiling_contend;
pub mod clock_contend;
pub mod cond_completion;
pub mod cond_contend;
pub mod cond_delayed_wake;
pub mod cond_destroy;
pub mod cond_destroy_pi;
pub mod cond_late_waiter;
pub mod cond_lost_wakeup;
pub mod cond_stolen_signal;
pub mod dlopen_tls;
pub mod exit_handlers;
pub mod exit_streams;
pub mod fork_locks;
pub mod fork_robust;
pub mod fork_stdio_deadlock;
mod forking;
pub mod generated;
pub mod interrupt_contend;
pub mod mutex_ceiling;
pub mod mutex_ceiling_change;
pub mod mutex_ceiling_destroy;
pub mod mutex_contend;
pub mod mutex_destroy;
pub mod mutex_elided_trylock;
pub mod mutex_first_lock;
pub mod mutex_types;
pub mod robust_contend;
pub mod robust_dead_owner;
pub mod robust_unrecoverable;
pub mod rwlock_contend;
pub mod rwlock_delayed_hang;
pub mod rwlock_delayed_write;
pub mod rwlock_destroy;
pub mod rwlock_expired_writer;
pub mod rwlock_expiring;
pub mod rwlock_overtaken_writer;
pub mod rwlock_prefer_writer;
pub mod rwlock_readers;
pub mod rwlock_timeout_spin;
pub mod rwlock_trylock_stall;
pub mod sem_contend;
pub mod sem_destroy;
pub mod sem_held_post;
pub mod sem_stale_post;
pub mod shared_contend;
pub mod shared_dead_owner;
pub mod shared_destroy;
pub mod spin_contend;
pub mod spin_destroy;
pub mod thread_churn;
pub mod thread_detach_exiting;
pub mod thread_exit;
pub mod thread_keys;
pub mod thread_kill_exited;
pub mod thread_kill_recycled;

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
    mutex_types,
    clock_contend,
    interrupt_contend,
    cond_contend,
    cond_late_waiter,
    barrier_contend,
    ceiling_contend,
    robust_contend,
    rwlock_readers,
    rwlock_expiring,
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
    thread_churn,
    thread_keys,
    thread_exit,
    dlopen_tls,
    exit_handlers,
    exit_streams,
    cancel_cond,
    cancel_sem,
    cancel_late,
    cancel_once,
    cancel_thread,
    fork_stdio_deadlock,
    sem_stale_post,
    sem_held_post,
    rwlock_delayed_write,
    rwlock_delayed_hang,
    cond_destroy_pi,
    cond_delayed_wake,
    rwlock_timeout_spin,
    mutex_ceiling,
    mutex_ceiling_destroy,
    mutex_ceiling_change,
    robust_unrecoverable,
    shared_contend,
    shared_destroy,
    shared_dead_owner,
    fork_locks,
    fork_robust,
    generated,
}

/// The position in `ALL` of the workload with this name.
pub fn position(name: &str) -> Option<usize> {
    ALL.iter().position(|workload| workload.name == name)
}
