//! What a guest is booted from.

use std::collections::BTreeMap;

use crate::libc::Libc;
use crate::plan::{Lock, Preload};

#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub libc: &'a Libc,
    pub preload: &'a [Preload],
    pub lock: Option<&'a Lock>,
    pub env: &'a BTreeMap<String, String>,
    pub elision: bool,
    /// Whether some schedules are to have AArch64's LSE atomics.
    pub lse: bool,
    pub roles: usize,
    /// Whether threads will be cancelled or call `pthread_exit`.
    pub unwinds: bool,
    /// Whether each role is a process, and not a thread.
    pub separates_roles: bool,
    /// Whether to list the instructions that run; see `Code::start_listing`.
    pub lists_instructions: bool,
}
