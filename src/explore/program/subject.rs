//! What the simulation asks of a program.

use super::failure::{Failure, ProgramFault};
use super::heap::OVERREAD;
use super::hooks::{Action, Hook};
use super::races::{RecordedAccess, WORD};
use super::{Ending, Flow, MAX_DELAY, MAX_INSTRUCTIONS, ProgramEvent, ProgramSimulation, UserProgram};
use crate::emulator::cpu::{Access, AccessKind, Order};
use crate::emulator::hash::{absorb, mix};
use crate::emulator::kernel::{Fatal, Syscall, SyscallEffect, ThreadId};
use crate::emulator::memory::PAGE;
use crate::explore::finding::Minimisable;
use crate::explore::schedule::{Site, SiteKind};
use crate::explore::simulation::{Control, EventKind, Next, Readiness, ScheduleEnd, Subject, end};
use crate::world::Kind;

/// How much of a freed block is compared with other threads' accesses.
const RACING_PART: u64 = 1024;
/// How far above the stack pointer an access is taken to be to the thread's own stack.
const OWN_STACK: u64 = 32 << 10;
/// No more accesses are added to a trace that is this long.
const MAX_EVENTS: usize = 2 << 20;

/// Whether all of a thread's accesses have to be seen.
#[derive(Default)]
pub struct IsFollowed(bool);

impl Subject for UserProgram {
    type Scenario = bool;
    type Thread = IsFollowed;
    /// The call that it is about to begin.
    type Step = Hook;
    type Fault = ProgramFault;
    /// A failure that `--ignore` matches.
    type Declined = ();
    type Place = u64;
    type Event = ProgramEvent;

    const MAX_STEPS: u32 = 60_000_000;
    const MAX_INSTRUCTIONS: u64 = MAX_INSTRUCTIONS;
    const MAX_DELAY: Option<u64> = Some(MAX_DELAY.as_nanos() as u64);

    fn is_weak(is_weak: bool) -> bool {
        is_weak
    }

    fn start(simulation: &mut ProgramSimulation, _: bool) -> ThreadId {
        let program = &mut simulation.subject;
        (program.calls, program.threads, program.accessing) = (program.image.calls.clone(), 1, None);
        program.races.iter_mut().for_each(|races| *races = Default::default());
        simulation.threads[0].own = IsFollowed(program.races.is_some());
        0
    }

    fn resume(_: &mut ProgramSimulation, _: ThreadId, _: u64, _: &mut Control<'_>) -> Flow {
        unreachable!("a program's threads run only guest code")
    }

    fn parked(simulation: &mut ProgramSimulation, thread: ThreadId) -> Flow {
        simulation.fatal(thread, Fatal::BadAccess(simulation.pc(thread)))
    }

    fn called_back(simulation: &mut ProgramSimulation, thread: ThreadId) -> Flow {
        if simulation.subject.calls.finish(&mut simulation.machine, thread) {
            Ok(())
        } else {
            Self::parked(simulation, thread)
        }
    }

    fn at_breakpoint(simulation: &mut ProgramSimulation, thread: ThreadId) -> Flow {
        match simulation.subject.calls.hook(&simulation.machine, thread) {
            Some(hook @ (Hook::Sync(_) | Hook::Free | Hook::Reallocate)) => {
                simulation.threads[thread].next = Next::Step(hook);
                Ok(())
            }
            _ => simulation.begin_call(thread),
        }
    }

    #[inline(always)]
    fn may_be_site(&self, pc: u64) -> bool {
        !self.sites.is_quiet(pc)
    }

    fn site(simulation: &ProgramSimulation, thread: ThreadId) -> Option<Site> {
        let (Self { sites, calls, .. }, machine) = (&simulation.subject, &simulation.machine);
        let (cpu, pc) = (&machine.threads[thread].cpu, simulation.pc(thread));
        let unless_in_library =
            |pc, kind| if calls.hooks.is_in_library(pc) { SiteKind::Library } else { kind };
        let access = |id: u64, pc, address| {
            let variable = || sites.racing.get(&id).copied().unwrap_or(address);
            (!sites.is_quiet(id)).then(|| Site {
                id,
                variable: variable(),
                address,
                kind: unless_in_library(pc, SiteKind::Access),
            })
        };
        match simulation.threads[thread].next {
            // A switch before a conditional store only makes it fail.
            Next::Access(Access { kind: AccessKind::Conditional, .. }) => None,
            Next::Access(Access { address, .. }) => access(pc, pc, address),
            Next::Step(hook) => {
                let (caller, address) =
                    (machine.abi.return_address(cpu, &machine.memory), machine.abi.arguments(cpu)[0]);
                let id = simulation.call_site(thread, caller);
                let Hook::Sync(function) = hook else { return access(id, caller, address) };
                let kind =
                    if function.action == Action::Create { SiteKind::Creation } else { SiteKind::Call };
                Some(Site { id, variable: address, address, kind: unless_in_library(caller, kind) })
            }
            Next::SystemCall => {
                use Syscall::*;
                let (syscall, [first, ..]) = machine.abi.syscall(cpu).ok()?;
                let kind = match syscall {
                    Futex | Munmap | Exit => SiteKind::Library,
                    Read | Write | Readv | Writev | Close | Open | Openat | Unlink | Unlinkat | Rename
                    | Renameat | ExitGroup | Tgkill | Kill | Poll | Ppoll | EpollCtl | EpollWait
                    | EpollPwait => SiteKind::Call,
                    _ => return None,
                };
                Some(Site { id: simulation.call_site(thread, pc), variable: first, address: first, kind })
            }
            Next::Idle | Next::Resume(_) | Next::Guest | Next::BeginTransaction => None,
        }
    }

    fn noted(simulation: &mut ProgramSimulation, thread: ThreadId) {
        let position = simulation.trace.as_ref().map_or(0, |trace| trace.len() - 1);
        if simulation.subject.recording.stacks.contains_key(&position) {
            let copy = simulation.copy_stack(thread);
            simulation.subject.recording.stacks.insert(position, Some(copy));
        }
    }

    fn readiness(_: &ProgramSimulation, _: Hook) -> Readiness {
        Readiness::Ready
    }

    fn commutes(_: Hook) -> bool {
        false
    }

    fn take_step(
        simulation: &mut ProgramSimulation,
        thread: ThreadId,
        hook: Hook,
        _: &mut Control<'_>,
    ) -> Flow {
        simulation.threads[thread].next = Next::Guest;
        // The handler runs first, and the thread then comes to the breakpoint again.
        if simulation.machine.threads[thread].has_signal() {
            return Ok(());
        }
        let (cpu, abi) = (&simulation.machine.threads[thread].cpu, &simulation.machine.abi);
        let (object, caller) = (abi.arguments(cpu)[0], abi.return_address(cpu, &simulation.machine.memory));
        simulation.threads[thread].add_history(caller);
        if let Hook::Sync(function) = hook {
            let is_own = !simulation.subject.calls.hooks.is_in_library(caller);
            simulation.note(thread, EventKind::Subject(ProgramEvent::Called { function, object, is_own }));
        } else if let Some(size) = simulation.subject.calls.heap.size_of(object) {
            simulation.note(thread, EventKind::Subject(ProgramEvent::Freed(object)));
            let id = simulation.call_site(thread, caller);
            let touch = RecordedAccess { thread, id, writes: true, is_atomic: false, is_on_own_stack: false };
            simulation
                .subject
                .races
                .iter_mut()
                .for_each(|races| races.add(touch, object, size.min(RACING_PART)));
        }
        simulation.begin_call(thread)
    }

    /// The threads' histories say which calls each has begun, and the locks' state follows from their order.
    fn hash(&self, hash: u64) -> u64 {
        absorb(hash, self.calls.heap.allocations)
    }

    fn place(&self, address: u64) -> Option<u64> {
        Some(address)
    }

    #[inline(always)]
    fn allows_store(&self, address: u64, _: u8) -> bool {
        self.allows_load(address)
    }

    #[inline(always)]
    fn allows_load(&self, address: u64) -> bool {
        !self.calls.heap.may_be_freed(address)
    }

    #[inline(always)]
    fn watches_loads(thread: &IsFollowed) -> bool {
        thread.0
    }

    fn judge_access(
        simulation: &mut ProgramSimulation,
        thread: ThreadId,
        access: Access,
        before: u64,
        pc: u64,
    ) -> Flow {
        let Access { address, size, kind, order, stored: after } = access;
        if let Some(races) = &mut simulation.subject.races {
            let stack = simulation.machine.threads[thread].cpu.get(simulation.machine.abi.stack_pointer);
            let is_atomic = kind != AccessKind::Plain || order != Order::Relaxed;
            let is_on_own_stack = address.wrapping_sub(stack).wrapping_add(OVERREAD) < OWN_STACK;
            races.add(
                RecordedAccess { thread, id: pc, writes: after.is_some(), is_atomic, is_on_own_stack },
                address,
                size.into(),
            );
        }
        simulation.subject.accessing = Some((thread, pc));
        if simulation.trace.as_ref().is_some_and(|trace| trace.len() < MAX_EVENTS)
            && simulation.subject.recording.words.contains(&(address / WORD))
        {
            simulation.note(
                thread,
                EventKind::Subject(ProgramEvent::Accessed { pc, address, size, before, after }),
            );
        }
        if !simulation.subject.allows_load(address) {
            simulation.judge_use(thread, access, pc)?;
        }
        simulation.subject.accessing = None;
        Ok(())
    }

    fn judge_effect(simulation: &mut ProgramSimulation, thread: ThreadId, effect: SyscallEffect) -> Flow {
        let program = &mut simulation.subject;
        program.calls.review(thread, effect);
        if let (SyscallEffect::Created(other) | SyscallEffect::Woke(other), Some(races)) =
            (effect, &mut program.races)
        {
            races.order(thread, other);
        }
        if let SyscallEffect::Created(child) = effect {
            program.threads += 1;
            simulation.threads[child].own = IsFollowed(program.races.is_some());
            simulation.stats.reached = true;
        }
        Ok(())
    }

    fn excuse(_: &IsFollowed) -> Option<Syscall> {
        None
    }

    /// A crash says more than a line that matches, and that says more than an exit status.
    fn judge_fatal(simulation: &ProgramSimulation, thread: ThreadId, fatal: Fatal) -> Ending {
        let line = matches!(fatal, Fatal::Exit(_)).then(|| simulation.matching_line()).flatten();
        match line {
            None if fatal == Fatal::Exit(0) => ScheduleEnd::Clean,
            _ => simulation.conclude(line.map_or(Failure::Fatal { thread, fatal }, Failure::Line)),
        }
    }

    fn judge_stuck(simulation: &mut ProgramSimulation, _: &mut Control<'_>) -> Ending {
        let is_proved = !simulation.has_idled_too_long();
        let failure = Failure::Stuck { is_proved };
        if simulation.machine.threads.iter().all(|thread| thread.has_exited()) {
            Self::judge_fatal(simulation, 0, Fatal::Exit(0))
        } else if is_proved || simulation.describe(&failure).kind == Kind::Deadlock {
            simulation.conclude(failure)
        } else {
            simulation
                .matching_line()
                .map_or(ScheduleEnd::TooLong, |line| simulation.conclude(Failure::Line(line)))
        }
    }

    fn outranks_provisional(_: &ProgramFault) -> bool {
        false
    }
}

impl Minimisable for UserProgram {
    const EFFORT: u64 = 120_000_000;

    fn is_same_fault(one: &ProgramFault, other: &ProgramFault) -> bool {
        one.signature == other.signature
    }

    fn simplify(is_weak: bool, _: bool, mut keeps_fault: impl FnMut(bool) -> bool) {
        if is_weak {
            keeps_fault(false);
        }
    }
}

impl ProgramSimulation {
    pub(super) fn pc(&self, thread: ThreadId) -> u64 {
        match self.subject.accessing {
            Some((accessor, pc)) if accessor == thread => pc,
            _ => self.machine.threads[thread].cpu.pc(&self.machine.code),
        }
    }

    /// The depth of the stack tells apart the callers of a wrapper.
    fn call_site(&self, thread: ThreadId, caller: u64) -> u64 {
        mix(caller, self.machine.threads[thread].cpu.get(self.machine.abi.stack_pointer) % PAGE)
    }

    fn begin_call(&mut self, thread: ThreadId) -> Flow {
        let Err(failure) = self.subject.calls.begin(&mut self.machine, thread) else { return Ok(()) };
        self.forbid_transaction()?;
        end(self.conclude(failure))
    }
}
