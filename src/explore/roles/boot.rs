//! Boots a library up to a snapshot in which every role has a parked thread.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::loaded::{self, Loaded};
pub use super::setup::Setup;
use crate::emulator::boot::{ParkedThread, Process, ThreadFunctions};
use crate::emulator::kernel::{Machine, ThreadId};
use crate::emulator::memory::{Memory, PAGE};
use crate::libc::unwinder;
use crate::plan::Lock;
use crate::world::Conventions;

/// The guest thread on which a role's calls run.
#[derive(Clone, Copy, Debug)]
pub struct RoleThread {
    pub thread: ThreadId,
    /// Calls may use the stack below this.
    pub stack: u64,
    pub errno: u64,
    /// A page for the role's objects.
    pub objects: u64,
}

/// A booted process. Each worker has its own copy.
#[derive(Clone)]
pub struct Guest {
    pub machine: Machine,
    /// The address of each `Function`, or zero.
    pub functions: Vec<u64>,
    pub conventions: Conventions,
    pub role_threads: Vec<RoleThread>,
    /// See `Loaded::lse`.
    pub lse: Arc<[(u64, u64)]>,
}

pub fn boot(setup: Setup<'_>) -> Result<Guest> {
    let Setup { libc, lock, env, roles, unwinds, separates_roles, .. } = setup;
    let Loaded { mut process, functions, lse } = loaded::get(setup)?;
    let conventions = lock.map_or(Conventions::POSIX, Lock::conventions);
    let thread_functions = process.thread_functions()?;
    let role_threads = match separates_roles {
        true => start_processes(&mut process, roles, thread_functions).context("cannot start a process")?,
        false => (0..roles)
            .map(|_| process.start_thread(thread_functions).and_then(|thread| equip(&mut process, thread)))
            .collect::<Result<_>>()
            .context("cannot start a thread")?,
    };
    poison(&mut process.machine, Memory::ALIASED)?;
    if unwinds && unwinder::find(libc, env).is_some() {
        process.load_unwinder().context("cannot end a thread with pthread_exit")?;
    }
    Ok(Guest { machine: process.snapshot()?, functions, conventions, role_threads, lse })
}

fn start_processes(
    process: &mut Process,
    roles: usize,
    functions: ThreadFunctions,
) -> Result<Vec<RoleThread>> {
    process.start_processes(roles, functions)?.into_iter().map(|thread| equip(process, thread)).collect()
}

fn equip(
    process: &mut Process,
    ParkedThread { id: thread, stack, errno }: ParkedThread,
) -> Result<RoleThread> {
    let machine = &mut process.machine;
    machine.enter(thread);
    let objects = machine.allocate(PAGE).context("the guest is out of memory")?.start;
    poison(machine, objects)?;
    Ok(RoleThread { thread, stack, errno, objects })
}

/// Memory that a program hands to an init function need not be zero.
fn poison(machine: &mut Machine, page: u64) -> Result<()> {
    machine.memory.write(page, &[0x11; PAGE as usize]).ok().context("the guest is out of memory")
}
