//! Boots a library up to a snapshot in which every role has a parked thread.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::arch::tls_library;
use crate::emulator::boot::{self, Library, ParkedThread, Process, ThreadFunctions};
use crate::emulator::kernel::{Machine, ThreadId};
use crate::emulator::memory::{Memory, PAGE};
use crate::libc::{Libc, unwinder};
use crate::plan::{Lock, Preload};
use crate::world::{Conventions, Function, TlsLibrary};

/// What to boot.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub libc: &'a Libc,
    pub preload: &'a [Preload],
    pub lock: Option<&'a Lock>,
    pub env: &'a BTreeMap<String, String>,
    pub elision: bool,
    pub roles: usize,
    /// Whether threads will be cancelled or call `pthread_exit`.
    pub unwinds: bool,
    /// Whether each role is a process, and not a thread.
    pub separates_roles: bool,
    /// Whether to list the instructions that run; see `Code::start_listing`.
    pub lists_instructions: bool,
}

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
}

pub fn boot(
    Setup { libc, preload, lock, env, elision, roles, unwinds, separates_roles, lists_instructions }: Setup<
        '_,
    >,
) -> Result<Guest> {
    let preloads = Lock::after_preloads(lock, preload, libc.arch);
    let preloads = &preloads.iter().map(library).collect::<Result<Vec<_>>>()?;
    let mut process = boot::boot(boot::Setup { libc, preloads, env, elision, lists_instructions })?;
    for &library in TlsLibrary::ALL {
        let path = path_of(library);
        process.machine.files.add(&path, &tls_library(libc.arch, library), &path, None);
    }
    let symbols = Function::ALL.iter().map(|function| Lock::symbol_for(lock, *function));
    let mut functions: Vec<u64> =
        symbols.map(|symbol| symbol.map_or(Ok(0), |name| process.find(name))).collect::<Result<_>>()?;
    // A preload with locks of its own may lack the calls that take a clock, and the libc's would break those locks.
    for (timed, clocked) in Function::CLOCKED {
        let file =
            |function: Function| process.machine.file_at(functions[function as usize]).map(|file| file.path);
        if file(timed) != file(clocked) {
            functions[clocked as usize] = 0;
        }
    }
    let conventions = lock.map_or(Conventions::POSIX, Lock::conventions);
    let thread_functions = process.thread_functions()?;
    let role_threads = match separates_roles {
        true => start_processes(&mut process, roles, thread_functions).context("cannot start a process")?,
        false => (0..roles)
            .map(|_| process.start_thread(thread_functions).and_then(|thread| equip(&mut process, thread)))
            .collect::<Result<_>>()
            .context("cannot start a thread")?,
    };
    spoil(&mut process.machine, Memory::ALIASED)?;
    if unwinds && unwinder::find(libc, env).is_some() {
        process.load_unwinder().context("cannot end a thread with pthread_exit")?;
    }
    Ok(Guest { machine: process.snapshot()?, functions, conventions, role_threads })
}

/// Short enough for the room that a call has for it.
pub fn path_of(library: TlsLibrary) -> String {
    format!("/tls/{library}.so")
}

fn library(preload: &Preload) -> Result<Library> {
    let host_path = match preload {
        Preload::File(path) => Some(path.clone()),
        Preload::Model(_) => None,
    };
    Ok(Library { name: preload.name(), contents: preload.image()?, host_path })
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
    spoil(machine, objects)?;
    Ok(RoleThread { thread, stack, errno, objects })
}

/// Memory that a program hands to an init function need not be zero.
fn spoil(machine: &mut Machine, page: u64) -> Result<()> {
    machine.memory.write(page, &[0x11; PAGE as usize]).ok().context("the guest is out of memory")
}
