//! Boots a library under its own loader, up to a snapshot in which every role has a parked thread.

mod exec;
mod libraries;
mod program;
mod settle;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::arch::Model;
use super::kernel::{Host, Machine, ThreadId};
use super::memory::{Backing, Owner, PAGE};
use crate::libc::{Flavour, Libc};
use crate::plan::{Lock, Preload};
use crate::world::{Conventions, Function};
use libraries::Libraries;

/// What to boot.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub libc: &'a Libc,
    pub preload: &'a [Preload],
    pub lock: Option<&'a Lock>,
    pub env: &'a BTreeMap<String, String>,
    pub elision: bool,
    pub roles: usize,
    /// Whether to list the instructions that run; see `Code::take_census`.
    pub census: bool,
}

/// The guest thread on which a role's calls run.
#[derive(Clone, Copy, Debug)]
pub struct Seat {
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
    pub seats: Vec<Seat>,
}

pub fn boot(setup: Setup<'_>) -> Result<Guest> {
    let libraries = Libraries::gather(setup)?;
    let levels = super::arch::of(setup.libc.arch).levels;
    let mut level = 0;
    loop {
        let model = Model { level, transactions: setup.elision };
        let mut machine = Machine::new(setup.libc.arch, model, Arc::clone(&libraries.files));
        if setup.census {
            machine.code.take_census();
        }
        let layout = exec::exec(
            &mut machine,
            model,
            &libraries.loader,
            &libraries.needed(),
            &libraries.environment(setup),
        )?;
        match machine.settle(0) {
            Ok(_) => return Booting::new(machine, &layout)?.finish(setup, &libraries, &layout),
            // A build for a newer processor says so, and exits.
            Err(_) if level + 1 < levels && machine.console().contains("CPU") => level += 1,
            Err(error) => return Err(error.context(format!("{} did not load", setup.libc.name))),
        }
    }
}

/// A process whose loader has finished.
struct Booting {
    machine: Machine,
    /// The main thread's stack pointer.
    stack: u64,
    /// A page for arguments.
    scratch: u64,
    imports: [u64; program::SYMBOLS.len()],
}

impl Booting {
    fn new(mut machine: Machine, layout: &exec::Layout) -> Result<Self> {
        let scratch = machine.allocate(PAGE).context("the guest is out of memory")?.start;
        let imports = std::array::from_fn(|index| {
            machine.memory.peek(layout.program + program::IMPORTS + 8 * index as u64, 8)
        });
        Ok(Self { stack: machine.threads[0].cpu.get(machine.abi.stack_pointer), machine, scratch, imports })
    }

    fn finish(mut self, setup: Setup<'_>, libraries: &Libraries, layout: &exec::Layout) -> Result<Guest> {
        self.check_preloads(libraries)?;
        if setup.libc.flavour == Flavour::Musl {
            // Only here does musl run constructors.
            let arguments = [Host::Start.address(), 1, layout.stack + 8];
            self.machine.call(0, self.stack, self.imports[1], &arguments).context("a constructor failed")?;
            self.stack = self.machine.threads[0].cpu.get(self.machine.abi.stack_pointer);
        }
        let symbols = Function::ALL.iter().map(|function| Lock::symbol_for(setup.lock, *function));
        let functions =
            symbols.map(|symbol| symbol.map_or(Ok(0), |name| self.find(name))).collect::<Result<_>>()?;
        let conventions = setup.lock.map_or(Conventions::POSIX, Lock::conventions);
        let [create, errno, malloc, free] =
            ["pthread_create", "__errno_location", "malloc", "free"].map(|name| self.require(name));
        let helpers = [create?, errno?, malloc?, free?];
        let seats = (0..setup.roles)
            .map(|_| self.seat(helpers))
            .collect::<Result<_>>()
            .context("cannot start a thread")?;
        self.machine.quiesce()?;
        self.machine.snapshot();
        Ok(Guest { machine: self.machine, functions, conventions, seats })
    }

    /// A loader passes over a preload that it cannot use, with at most a warning.
    fn check_preloads(&self, libraries: &Libraries) -> Result<()> {
        for preload in &libraries.preloads {
            let maps_it =
                |backing: &Backing| matches!(backing, Backing::File { name, .. } if *name == preload.path);
            if !self.machine.memory.regions().iter().any(|region| maps_it(&region.backing)) {
                bail!(
                    "the loader did not load the preload {}. It said: {}",
                    preload.source,
                    self.machine.console()
                );
            }
        }
        Ok(())
    }

    /// The address that a program linked today would bind to, or zero.
    fn find(&mut self, name: &str) -> Result<u64> {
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

    fn seat(&mut self, [create, errno, malloc, free]: [u64; 4]) -> Result<Seat> {
        let machine = &mut self.machine;
        let first_new = machine.threads.len();
        let error = machine.call(0, self.stack, create, &[self.scratch, 0, Host::Start.address(), 0])? as i32;
        if error != 0 {
            bail!("pthread_create failed with error {error}");
        }
        let thread = machine.await_new_thread(first_new)?;
        let stack = machine.threads[thread].cpu.get(machine.abi.stack_pointer);
        let errno = machine.call(thread, stack, errno, &[])?;
        // An allocator sets itself up for a thread on first use, which no schedule should have to repeat.
        let block = machine.call(thread, stack, malloc, &[64])?;
        machine.call(thread, stack, free, &[block])?;
        let range = machine.memory.region(stack).context("the thread has no stack")?.range.clone();
        machine.memory.assign(range, Owner::thread(thread));
        let objects = machine.allocate(PAGE).context("the guest is out of memory")?.start;
        // Memory that a program hands to an init function need not be zero.
        machine.memory.write(objects, &[0x11; PAGE as usize]).ok().context("the guest is out of memory")?;
        Ok(Seat { thread, stack, errno, objects })
    }
}
