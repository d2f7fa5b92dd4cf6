//! Says what went wrong in a user's process, from a snapshot of it and from what it printed.
//!
//! A traced run, a live process, a core file and an emulated program all become a `Snapshot`, so they get the same diagnosis.

pub mod core_file;
mod damaged_pointer;
mod deadlock;
mod death;
mod examined;
mod exception;
mod fault;
pub mod frame;
mod hang;
mod illegal;
pub mod live;
pub mod log;
pub mod messages;
pub mod misuse;
mod module;
pub mod ptrace;
mod python;
pub mod registers;
mod snapshot;
pub mod unwind;
mod waits;

#[path = "../../stress/guard/evidence.rs"]
pub mod evidence;

pub use death::{death, death_unseen, exit_from_handler, is_fault_signal};
pub use hang::{HangBasis, hang};
pub use module::{Modules, Process};
pub use snapshot::{Activity, Memory, Signal, Snapshot, Thread};
