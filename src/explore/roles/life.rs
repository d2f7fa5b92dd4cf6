//! Roles that the library calls back: on a thread that the round has created, and in a handler.

use super::world::{LifeRequest, RUN_HANDLER};
use super::{Call, Due, Flow, RoleEvent, RoleFault, RoleSimulation};
use crate::emulator::kernel::ThreadId;
use crate::emulator::memory::PAGE;
use crate::explore::simulation::{Control, EventKind, Next, ScheduleEnd, end};
use crate::world::{Arg, Ending, Function, Role, Violation};

/// A function of the harness's that the library has called, and that has not returned.
#[derive(Clone, Copy)]
pub struct Callback {
    interrupted: Option<Call>,
    argument: u64,
    /// Where it returns to, and the stack pointer then.
    pc: u64,
    stack: u64,
}

/// The room above a callback's calls for a clean-up handler's record. An unwinder runs the handler when it
/// passes that address.
const CLEANUP_BUFFER: u64 = 64;

/// The roles that created threads play.
#[derive(Default)]
pub struct Created {
    /// Those whose threads have yet to start, each with its creator's history.
    expected: Vec<(usize, u64)>,
    /// A bit for each whose body has not ended.
    unfinished: u64,
    /// A bit for each.
    ever: u64,
}

impl Created {
    pub fn clear(&mut self) {
        self.expected.clear();
        (self.unfinished, self.ever) = (0, 0);
    }

    pub fn has_finished(&self, role: Role) -> bool {
        self.unfinished >> role.0 & 1 == 0
    }

    pub fn expects_any(&self) -> bool {
        !self.expected.is_empty()
    }

    fn take(&mut self, role: usize) -> Option<u64> {
        let position = self.expected.iter().position(|(expected, _)| *expected == role)?;
        Some(self.expected.swap_remove(position).1)
    }
}

impl RoleSimulation {
    /// Where the frames of the thread's calls begin. A new thread's first page holds its descriptor too, and
    /// so is shared.
    #[inline]
    pub(super) fn stack_of(&self, thread: ThreadId, role: usize) -> u64 {
        let callback = self.threads[thread].own.callbacks.last();
        callback.map_or(self.subject.role_threads[role].stack, |callback| {
            (callback.stack & !(PAGE - 1)) - CLEANUP_BUFFER
        })
    }

    /// The thread that plays a role at present, or did so last.
    pub(super) fn player_of(&self, role: Role) -> ThreadId {
        if self.subject.created.ever >> role.0 & 1 == 0 {
            return self.thread_of(role);
        }
        let plays_it = |thread: &ThreadId| self.role_of(*thread) == Some(role.0 as usize);
        (0..self.threads.len()).rfind(plays_it).unwrap_or(self.thread_of(role))
    }

    /// It is equally far from every thread's pointer.
    pub(super) fn errno_of(&self, thread: ThreadId, role: usize) -> u64 {
        let pointer =
            |thread: ThreadId| self.machine.threads[thread].cpu.get(self.machine.abi.thread_pointer);
        let parked = self.subject.role_threads[role];
        parked.errno.wrapping_add(pointer(thread).wrapping_sub(pointer(parked.thread)))
    }

    #[cold]
    pub(super) fn answer_life(
        &mut self,
        thread: ThreadId,
        role: usize,
        request: LifeRequest,
        control: &mut Control<'_>,
    ) -> Flow {
        self.forbid_transaction()?;
        self.threads[thread].next = Next::Resume(0);
        match request {
            LifeRequest::Expect(Role(created), body) => {
                let created = created as usize;
                // A detached thread may still be on its way out of this role.
                let earlier = (0..self.threads.len()).rfind(|&other| self.role_of(other) == Some(created));
                if let Some(earlier) = earlier.filter(|&earlier| self.birth_order(earlier).is_some()) {
                    self.threads[earlier].own.role = None;
                }
                self.subject.coroutines[created].follow(self.subject.scenario, body);
                self.subject.created.expected.push((created, self.threads[thread].lasting_history));
                self.subject.created.unfinished |= 1 << created;
                self.subject.created.ever |= 1 << created;
            }
            LifeRequest::Forget(Role(created)) => {
                self.subject.created.take(created as usize);
                self.subject.created.unfinished &= !(1 << created);
            }
            LifeRequest::End(ending) => {
                self.subject.created.unfinished &= !(1 << role);
                self.note_progress();
                if self.weak.is_on {
                    self.synchronise(thread);
                    self.promise_before_exit();
                }
                match ending {
                    Ending::Exit(value) => {
                        let args = [Arg::Int(value as i64)];
                        return self.begin_call(thread, role, Function::ThreadExit, &args, false, control);
                    }
                    Ending::Return(value) => {
                        self.leave_callback(thread, value);
                        // POSIX calls what follows an implicit `pthread_exit`.
                        self.threads[thread].own.call =
                            Some(self.new_call(thread, Function::ThreadExit, false));
                    }
                }
            }
            LifeRequest::CleanupBuffer => {
                self.threads[thread].next = Next::Resume(self.stack_of(thread, role))
            }
            LifeRequest::HandlerArgument => {
                let argument = self.threads[thread].own.callbacks.last().map_or(0, |it| it.argument);
                self.threads[thread].next = Next::Resume(argument);
            }
            LifeRequest::LeaveHandler => self.leave_callback(thread, 0),
        }
        Ok(())
    }

    /// The thread has come to `HarnessEntry::ThreadStart`, with a role's number as its argument.
    pub(super) fn start_created(&mut self, thread: ThreadId) -> Flow {
        let role = self.enter_callback(thread) as usize;
        let Some(history) = self.subject.created.take(role).filter(|_| self.role_of(thread).is_none()) else {
            return end(ScheduleEnd::Fault(RoleFault::Violation(Violation::STARTED_TWICE)));
        };
        self.add_history(thread, history);
        (self.threads[thread].own.role, self.threads[thread].next) = (Some(role), Next::Resume(0));
        self.threads[thread].own.due = self.weak.is_on.then_some(Due::Start);
        Ok(())
    }

    pub(super) fn enter_handler(&mut self, thread: ThreadId) -> Flow {
        if self.role_of(thread).is_none() {
            return end(ScheduleEnd::Fault(RoleFault::Violation(Violation::STRAY_HANDLER)));
        }
        self.enter_callback(thread);
        if self.threads[thread].own.callbacks.last().is_some_and(|callback| callback.stack % 16 != 0) {
            return end(ScheduleEnd::Fault(RoleFault::Violation(Violation::MISALIGNED_HANDLER)));
        }
        self.threads[thread].next = Next::Resume(RUN_HANDLER);
        self.note(thread, EventKind::Subject(RoleEvent::RanHandler));
        Ok(())
    }

    /// Returns its argument. The calls that the role makes meanwhile keep the registers that a callee must.
    fn enter_callback(&mut self, thread: ThreadId) -> u64 {
        let machine = &mut self.machine;
        let cpu = &mut machine.threads[thread].cpu;
        let argument = machine.abi.arguments(cpu)[0];
        machine.abi.leave(cpu, &machine.memory);
        let (pc, stack) = (cpu.pc(&machine.code), cpu.get(machine.abi.stack_pointer));
        let own = &mut self.threads[thread].own;
        own.callbacks.push(Callback { interrupted: own.call.take(), argument, pc, stack });
        argument
    }

    fn leave_callback(&mut self, thread: ThreadId, result: u64) {
        let state = &mut self.threads[thread];
        let callback = state.own.callbacks.pop().expect("a role leaves only the callback that it is in");
        (state.own.call, state.next) = (callback.interrupted, Next::Guest);
        state.spin.reset();
        let (abi, cpu) = (&self.machine.abi, &mut self.machine.threads[thread].cpu);
        cpu.set(abi.stack_pointer, callback.stack);
        cpu.set(abi.result, result);
        cpu.jump(callback.pc);
    }

    /// The thread's `exit` has ended the process. Only its role goes on, to judge what is left.
    pub(super) fn end_process(&mut self, thread: ThreadId) {
        for (_, state) in self.threads.iter_mut().enumerate().filter(|(other, _)| *other != thread) {
            (state.own.call, state.next) = (None, Next::Idle);
        }
        self.subject.rounds_left = 1;
    }
}
