//! Boots a library under its own loader, into a process whose functions can be called. `executable` starts a user's
//! program instead.

mod exec;
mod executable;
mod libraries;
mod program;
mod settle;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::cpu::Model;
use super::kernel::{Forking, HarnessEntry, Machine, ThreadId};
use super::memory::{Owner, PAGE, Region};
use crate::libc::{Flavour, Libc};
pub use executable::{Command, Executable};
use libraries::Libraries;

/// What to boot.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub libc: &'a Libc,
    pub preloads: &'a [Library],
    pub env: &'a BTreeMap<String, String>,
    pub elision: bool,
    /// See `Model::lse`.
    pub lse: bool,
    /// Whether to list the instructions that run; see `Code::start_listing`.
    pub lists_instructions: bool,
}

/// A shared object to load ahead of the libc.
#[derive(PartialEq)]
pub struct Library {
    /// As users know it.
    pub name: String,
    pub contents: Cow<'static, [u8]>,
    pub host_path: Option<PathBuf>,
}

/// A thread that waits for the harness to call a function on it.
#[derive(Clone, Copy, Debug)]
pub struct ParkedThread {
    pub id: ThreadId,
    /// Calls may use the stack below this.
    pub stack: u64,
    /// The address of its `errno`.
    pub errno: u64,
}

/// The addresses of the functions that it takes to start a thread.
#[derive(Clone, Copy)]
pub struct ThreadFunctions([u64; 4]);

pub fn boot(setup: Setup<'_>) -> Result<Process> {
    let libraries = Libraries::gather(setup, Vec::new())?;
    let platform = super::arch::of(setup.libc.arch);
    let mut level = 0;
    loop {
        let model = Model { level, transactions: setup.elision, lse: setup.lse };
        let mut machine = Machine::new(platform, model, Arc::clone(&libraries.files));
        if setup.lists_instructions {
            machine.code.start_listing();
        }
        let layout = exec::exec(
            &mut machine,
            model,
            &libraries.loader,
            &libraries.needed(),
            &libraries.environment(setup),
            // musl does not unwind, and would search it in the middle of a schedule.
            platform.signal_frame.unwind_rules.is_some() && setup.libc.flavour == Flavour::Glibc,
        )?;
        match machine.settle(0) {
            Ok(_) => return Process::new(machine, &layout)?.initialise(setup, &libraries, &layout),
            // A build for a newer processor says so, and exits.
            Err(_) if level + 1 < platform.isa.levels && machine.console().contains("CPU") => level += 1,
            Err(error) => return Err(error.context(format!("{} did not load", setup.libc.name))),
        }
    }
}

/// A process whose loader has finished.
#[derive(Clone)]
pub struct Process {
    pub machine: Machine,
    /// The main thread's stack pointer.
    stack: u64,
    /// A page for arguments.
    scratch: u64,
    imports: [u64; program::SYMBOLS.len()],
}

impl Process {
    fn new(mut machine: Machine, layout: &exec::Layout) -> Result<Self> {
        let scratch = machine.allocate(PAGE).context("the guest is out of memory")?.start;
        let imports = std::array::from_fn(|index| {
            machine.memory.peek(layout.program + program::IMPORTS + 8 * index as u64, 8)
        });
        Ok(Self { stack: machine.threads[0].cpu.get(machine.abi.stack_pointer), machine, scratch, imports })
    }

    fn initialise(mut self, setup: Setup<'_>, libraries: &Libraries, layout: &exec::Layout) -> Result<Self> {
        libraries.check_preloads(&self.machine)?;
        if setup.libc.flavour == Flavour::Musl {
            // Only here does musl run constructors.
            let arguments = [HarnessEntry::Start.address(), 1, layout.stack + 8];
            self.machine.call(0, self.stack, self.imports[1], &arguments).context("a constructor failed")?;
            self.stack = self.machine.threads[0].cpu.get(self.machine.abi.stack_pointer);
        }
        Ok(self)
    }

    /// The words of live data in which another load of the same files differs, each with its value there.
    pub fn differences(&self, other: &Self) -> Vec<(u64, u64)> {
        /// Larger regions are reserves of address space.
        const LARGEST: u64 = 4 << 20;
        let (mut ours, mut theirs) = (self.machine.memory.clone(), other.machine.memory.clone());
        let data = self.machine.memory.regions().iter().filter(|region| !region.protection.is_executable());
        let live = data.map(|Region { range, .. }| match range.contains(&self.stack) {
            true => self.stack..range.end,
            false => range.clone(),
        });
        let words = live.filter(|range| range.end - range.start <= LARGEST).flat_map(|it| it.step_by(8));
        words
            .filter_map(|address| match (ours.load(address, 8), theirs.load(address, 8)) {
                (Ok(ours), Ok(theirs)) if ours != theirs => Some((address, theirs)),
                _ => None,
            })
            .collect()
    }

    /// Lets every thread come to rest, and takes the snapshot.
    pub fn snapshot(mut self) -> Result<Machine> {
        self.machine.quiesce()?;
        self.machine.snapshot();
        Ok(self.machine)
    }

    /// The address that a program linked today would bind to, or zero.
    pub fn find(&mut self, name: &str) -> Result<u64> {
        const RTLD_DEFAULT: u64 = 0;
        if self.imports[0] == 0 {
            bail!("the library has no dlsym");
        }
        self.machine
            .memory
            .write(self.scratch, &[name.as_bytes(), &[0]].concat())
            .ok()
            .context("the guest unmapped our page")?;
        self.machine
            .call(0, self.stack, self.imports[0], &[RTLD_DEFAULT, self.scratch])
            .with_context(|| format!("cannot look up {name}"))
    }

    fn require(&mut self, name: &str) -> Result<u64> {
        Some(self.find(name)?)
            .filter(|&address| address != 0)
            .with_context(|| format!("the library has no {name}"))
    }

    pub fn thread_functions(&mut self) -> Result<ThreadFunctions> {
        let [create, errno, malloc, free] =
            ["pthread_create", "__errno_location", "malloc", "free"].map(|name| self.require(name));
        Ok(ThreadFunctions([create?, errno?, malloc?, free?]))
    }

    /// Has a thread exit. glibc loads libgcc_s for the first that does, which no schedule should have to repeat.
    pub fn load_unwinder(&mut self) -> Result<()> {
        let [create, exit, join] =
            ["pthread_create", "pthread_exit", "pthread_join"].map(|name| self.require(name));
        let error = self.machine.call(0, self.stack, create?, &[self.scratch, 0, exit?, 0])? as i32;
        if error != 0 {
            bail!("pthread_create failed with error {error}");
        }
        let thread = self.machine.memory.peek(self.scratch, 8);
        self.machine.call(0, self.stack, join?, &[thread, 0]).map(drop)
    }

    /// Starts a thread through the library, with a stack that is its own memory.
    pub fn start_thread(&mut self, functions: ThreadFunctions) -> Result<ParkedThread> {
        let ThreadFunctions([create, ..]) = functions;
        let machine = &mut self.machine;
        let first_new = machine.threads.len();
        let error =
            machine.call(0, self.stack, create, &[self.scratch, 0, HarnessEntry::Start.address(), 0])? as i32;
        if error != 0 {
            bail!("pthread_create failed with error {error}");
        }
        let thread = machine.await_new_thread(first_new)?;
        let stack = machine.threads[thread].cpu.get(machine.abi.stack_pointer);
        self.park(thread, stack, functions)
    }

    /// Makes so many processes of one thread, each with its own alias of `Memory::ALIASED`. The first is
    /// this one, and the library forks the others.
    pub fn start_processes(&mut self, count: usize, functions: ThreadFunctions) -> Result<Vec<ParkedThread>> {
        let (fork, mut threads) = (self.require("fork")?, vec![0]);
        for alias in 1..count {
            let machine = &mut self.machine;
            let first_new = machine.threads.len();
            machine.threads[0].task.forking = Forking::Real;
            if machine.call(0, self.stack, fork, &[])? as i32 <= 0 {
                bail!("fork failed");
            }
            let child = machine.await_new_thread(first_new)?;
            machine.move_alias(child, alias as u8);
            threads.push(child);
        }
        threads.into_iter().map(|thread| self.park(thread, self.stack, functions)).collect()
    }

    fn park(&mut self, thread: ThreadId, stack: u64, functions: ThreadFunctions) -> Result<ParkedThread> {
        let (ThreadFunctions([_, errno, malloc, free]), machine) = (functions, &mut self.machine);
        let errno = machine.call(thread, stack, errno, &[])?;
        // An allocator sets itself up for a thread on first use, which no schedule should have to repeat.
        let block = machine.call(thread, stack, malloc, &[64])?;
        machine.call(thread, stack, free, &[block])?;
        let range = machine.memory.region(stack).context("the thread has no stack")?.range.clone();
        machine.memory.assign(range, Owner::thread(thread));
        Ok(ParkedThread { id: thread, stack, errno })
    }
}
