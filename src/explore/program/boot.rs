//! Runs a program up to the moment when it first starts a thread, and takes the snapshot there.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;

use super::calls::{Calls, RETURN_TRAMPOLINE};
use super::hooks::Hooks;
use super::{MAX_INSTRUCTIONS, environment};
use crate::emulator::boot::{Command, Executable, Setup};
use crate::emulator::cpu::{Abort, Stop, Tier, Trap};
use crate::emulator::kernel::{Fatal, File, Machine};
use crate::emulator::memory::{Owner, PAGE};
use crate::explore::roles::library;
use crate::plan::{Cell, Program};
use crate::record::Elision;
use crate::support::text::grouped;
use crate::verdict::Obstacle;

/// What `{dir}` stands for. Only the guest has it.
const SCRATCH: &str = "/lockrattle-dir";

/// How many instructions run between looks at the clock, and before the code is worth optimising.
const SLICE: i64 = 1 << 20;
const QUICK_START: u64 = 16 << 20;
const SYSTEM_CALL_COST: i64 = 200;

/// What all of a program's schedules start from, besides the machine.
pub struct Image {
    pub program: Program,
    pub file: File,
    pub is_static: bool,
    pub calls: Calls,
    pub output: Vec<u8>,
}

/// What decides how a program starts, besides its cell.
#[derive(Clone, Copy)]
pub struct Conditions<'a> {
    pub inherited: &'a BTreeMap<String, String>,
    pub seed: u64,
    pub must_stop: &'a dyn Fn() -> bool,
    /// See `Code::start_listing`.
    pub lists_instructions: bool,
}

pub fn boot(cell: &Cell, conditions: Conditions<'_>) -> Result<(Image, Machine), Obstacle> {
    let broken = |error: anyhow::Error| Obstacle::Broken(format!("cannot explore it: {error:#}"));
    let program = cell.program().context("the cell runs no program").map_err(broken)?;
    let fill =
        |text: &std::ffi::OsStr| Program::fill(text, cell.threads, conditions.seed, Some(Path::new(SCRATCH)));
    let mut env = conditions.inherited.clone();
    env.extend(
        cell.env.iter().map(|(name, value)| (name.clone(), fill(value.as_ref()).to_string_lossy().into())),
    );
    let preloads = &cell.preload.iter().map(library).collect::<Result<Vec<_>, _>>().map_err(broken)?;
    let elision = cell.elision == Elision::On;
    let setup =
        Setup { libc: &cell.libc, preloads, env: &env, elision, lse: false, lists_instructions: false };
    let executable = cell.executable().and_then(|path| Executable::read(setup, &path)).map_err(broken)?;

    let folder = std::path::absolute(program.directory.as_deref().unwrap_or(Path::new(".")));
    let folder = folder.context("there is no current folder").map_err(broken)?;
    let arguments: Vec<Vec<u8>> = program.command.iter().map(|word| fill(word).into_vec()).collect();
    let command = Command {
        arguments: &arguments,
        folder: &folder.to_string_lossy(),
        scratch: SCRATCH,
        seed: conditions.seed,
    };
    let start_at = |level| {
        let (machine, entry) = executable.start(command, level).map_err(broken)?;
        let calls = Calls::default();
        Ok::<_, Obstacle>((Start { cell, executable: &executable, machine, calls, is_loaded: false }, entry))
    };
    // Libraries' constructors run before the entry point. So a first run finds the hooks, and a second has them all along.
    let mut level = 0;
    let loaded = loop {
        let (mut start, entry) = start_at(level)?;
        start.machine.code.set_breakpoints([entry]);
        match start.run(conditions.must_stop) {
            Ok(()) => break start.machine,
            // A build for a newer processor says so, and exits.
            Err(_) if level + 1 < executable.levels() && start.machine.console().contains("CPU") => {
                level += 1
            }
            Err(obstacle) => return Err(obstacle),
        }
    };
    executable.check_preloads(&loaded).map_err(|error| Obstacle::Broken(error.to_string()))?;
    let hooks = Hooks::find(&loaded, &executable, &cell.libc, environment::withheld(&env));
    drop(loaded);
    let (mut start, _) = start_at(level)?;
    start.machine.code.set_breakpoints(hooks.at.keys().copied());
    if conditions.lists_instructions {
        start.machine.code.start_listing();
    }
    (start.calls.hooks, start.is_loaded) = (Arc::new(hooks), true);
    start.run(conditions.must_stop)?;
    Ok(start.snapshot(program))
}

/// A program with one thread.
struct Start<'a> {
    cell: &'a Cell,
    executable: &'a Executable,
    machine: Machine,
    calls: Calls,
    /// Whether it is known to load. Otherwise it runs no further than its entry point.
    is_loaded: bool,
}

impl Start<'_> {
    fn run(&mut self, must_stop: &dyn Fn() -> bool) -> Result<(), Obstacle> {
        for spent in (0..MAX_INSTRUCTIONS).step_by(SLICE as usize) {
            if must_stop() {
                return Err(Obstacle::Doubt("it had started no thread when its time was up".into()));
            } else if spent == QUICK_START {
                self.machine.code.reset(Tier::Optimised);
            }
            if self.run_slice()? {
                return Ok(());
            }
        }
        Err(Obstacle::Doubt(format!(
            "it had started no thread after {} instructions",
            grouped(MAX_INSTRUCTIONS)
        )))
    }

    /// Says whether it has gone far enough. Either way, it is between traces.
    fn run_slice(&mut self) -> Result<bool, Obstacle> {
        let mut fuel = SLICE;
        while fuel >= 0 || !self.machine.threads[0].cpu.is_between_traces() {
            let machine = &mut self.machine;
            if let Some(wait) = machine.threads[0].task.wait {
                wait.deadline
                    .ok_or_else(|| Obstacle::Doubt("it started no thread, and waits for ever".into()))?;
                machine.end_wait(0);
            }
            if machine.threads[0].has_signal() && machine.threads[0].cpu.is_between_traces() {
                machine.deliver_signal(0).map_err(|fatal| self.ended(&fatal))?;
            }
            let machine = &mut self.machine;
            let cpu = &mut machine.threads[0].cpu;
            let outcome = match cpu.run(&mut machine.code, &mut machine.memory, &mut fuel) {
                Stop::OutOfFuel => Ok(()),
                Stop::Access(access) => {
                    cpu.perform(&machine.code, &mut machine.memory, access).map(drop).map_err(Fatal::from)
                }
                Stop::Trap(Trap::SystemCall) if machine.is_starting_thread(0) => return Ok(true),
                Stop::Trap(Trap::SystemCall) => {
                    fuel -= SYSTEM_CALL_COST;
                    let outcome = machine.system_call(0, &mut |_| 0);
                    machine.effects.iter().for_each(|&effect| self.calls.review(0, effect));
                    outcome
                }
                Stop::Trap(Trap::Breakpoint) if !self.is_loaded => return Ok(true),
                Stop::Trap(Trap::Breakpoint) => {
                    // With one thread, a misuse is no race.
                    if self.calls.begin(&mut self.machine, 0).is_err() {
                        self.machine.threads[0].cpu.pass_breakpoint(&self.machine.code);
                    }
                    Ok(())
                }
                Stop::Trap(Trap::NotExecutable)
                    if machine.threads[0].cpu.pc(&machine.code) == RETURN_TRAMPOLINE.address() =>
                {
                    self.calls
                        .finish(machine, 0)
                        .then_some(())
                        .ok_or(Fatal::BadAccess(RETURN_TRAMPOLINE.address()))
                }
                Stop::Trap(Trap::BeginTransaction) => {
                    machine.abort_transaction(0, Abort::Conflict);
                    Ok(())
                }
                Stop::Trap(trap) => machine.odd_trap(0, trap),
            };
            outcome.map_err(|fatal| self.ended(&fatal))?;
        }
        Ok(false)
    }

    fn ended(&self, fatal: &Fatal) -> Obstacle {
        let what = self.machine.describe_fatal(0, fatal);
        let refusal =
            self.calls.refusals.last().map(|it| format!(", perhaps for want of {it}")).unwrap_or_default();
        match fatal {
            _ if self.machine.memory.is_exhausted() => Obstacle::Broken(Machine::exhaustion()),
            Fatal::Unsupported(_) => Obstacle::Broken(what),
            _ if !self.is_loaded => {
                Obstacle::Broken(format!("it did not load under {}: {what}", self.cell.libc.describe()))
            }
            Fatal::Exit(0) => Obstacle::Doubt("it started no thread, so there was nothing to explore".into()),
            _ => Obstacle::Doubt(format!("it started no thread, and failed{refusal}: {what}")),
        }
    }

    fn snapshot(self, program: &Program) -> (Image, Machine) {
        let Self { mut machine, mut calls, executable, .. } = self;
        machine.restart_system_call(0);
        machine.threads[0].cpu.reservation = None;
        // Any frame that is live now may have been handed to the new thread.
        let stack = machine.threads[0].cpu.get(machine.abi.stack_pointer);
        if let Some(start) = machine.memory.region(stack).map(|region| region.range.start) {
            machine.memory.assign(start..stack & !(PAGE - 1), Owner::thread(0));
        }
        let output = machine.output().to_vec();
        machine.code.make_precise();
        machine.snapshot();
        calls.heap.snapshot();
        let (file, is_static) = (executable.file.clone(), executable.is_static);
        (Image { program: program.clone(), file, is_static, calls, output }, machine)
    }
}
