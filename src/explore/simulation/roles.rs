//! Answers the roles' requests.

use super::world::{MAX_ARGUMENTS, Request, RoleAction};
use super::{Call, Control, EventKind, Evidence, Flow, Next, ScheduleEnd, Simulation, end};
use crate::emulator::kernel::{self, Host, ThreadId};
use crate::emulator::memory::Fault;
use crate::world::{Arg, Deadline, Errno, Function};

const MILLISECOND: u64 = 1_000_000;
const DAY: u64 = 86_400_000 * MILLISECOND;

/// The room at the top of a role's stack for a `timespec`.
const DEADLINE_SIZE: u64 = 16;

impl Simulation {
    /// Resumes a thread's role, and deals with its next request as far as no other thread can tell.
    #[inline]
    pub(super) fn run_role(&mut self, thread: ThreadId, reply: u64, control: &mut Control<'_>) -> Flow {
        let role = self.threads[thread].role.expect("only a role's thread is resumed");
        self.add_history(thread, reply);
        let reply = match self.coroutines[role].resume(reply) {
            Request::Act(action) => {
                self.threads[thread].next = Next::Act(action);
                return Ok(());
            }
            Request::Call { function, arguments, is_releasing } => {
                // SAFETY: the role has just suspended itself with this request.
                return self.begin_call(
                    thread,
                    role,
                    function,
                    unsafe { arguments.get() },
                    is_releasing,
                    control,
                );
            }
            Request::LeaveRoutine => {
                let machine = &mut self.machine;
                machine.abi.leave(&mut machine.threads[thread].cpu, &machine.memory);
                self.threads[thread].next = Next::Guest;
                return Ok(());
            }
            Request::Choose(choices) => self.ask(choices, false, control).into(),
            Request::Spawn(spawned, body) => {
                self.forbid_transaction()?;
                let (role_thread, history) =
                    (self.role_threads[spawned.0 as usize], self.threads[thread].history);
                self.coroutines[spawned.0 as usize].follow(self.scenario, body);
                self.threads[role_thread.thread].next = Next::Role(0);
                self.add_history(role_thread.thread, history);
                0
            }
            Request::Track { primitive, block } => self.track(role, primitive, block)?,
            Request::AbortTransaction => self.forbid_transaction().map(|()| 0)?,
            Request::Reached => {
                self.stats.reached = true;
                0
            }
            Request::Observe(index) => {
                self.stats.observations.push(index);
                0
            }
            Request::Report(violation) => return end(ScheduleEnd::Fault(Evidence::Violation(*violation))),
            Request::Finish(round) => {
                self.forbid_transaction()?;
                if role == 0 && round.is_ok() && self.rounds_left > 1 {
                    self.rounds_left -= 1;
                    self.words.fill(0);
                    self.coroutines[0].lead(self.scenario, self.round);
                    self.threads[thread].next = Next::Role(0);
                    return Ok(());
                } else if role == 0 {
                    return end(round.map_or_else(ScheduleEnd::Declined, |()| ScheduleEnd::Clean));
                }
                (self.threads[thread].next, self.idleness) = (Next::Idle, 0);
                return Ok(());
            }
        };
        self.threads[thread].next = Next::Role(reply);
        Ok(())
    }

    pub(super) fn act(&mut self, thread: ThreadId, action: RoleAction) -> Flow {
        let memory = &mut self.machine.memory;
        let reply = match action {
            RoleAction::Load(word) | RoleAction::WaitUntil(word, _) => Ok(self.words[word.0 as usize]),
            RoleAction::Store(word, value) => {
                (self.words[word.0 as usize], self.idleness) = (value, 0);
                Ok(0)
            }
            RoleAction::Add(word, amount) => {
                let before = self.words[word.0 as usize];
                (self.words[word.0 as usize], self.idleness) = (before.wrapping_add_signed(amount), 0);
                Ok(before)
            }
            RoleAction::Peek(address) => memory.load(address, 2),
            RoleAction::Poke(address, value) => memory.store(address, 2, value.into()).map(|_| 0),
            RoleAction::Retire(object) => self.retire(thread, object.0).map(|()| 0),
            RoleAction::Release(object) => Ok(self.release(object.0)),
            RoleAction::WaitAsleep(role) => {
                let wait = self.machine.threads[self.role_threads[role.0 as usize].thread].task.wait;
                Ok(wait.and_then(|wait| wait.futex_address()).is_some().into())
            }
            RoleAction::Suspend(role) => Ok(self.suspend(self.role_threads[role.0 as usize].thread).into()),
            RoleAction::Resume(role) => {
                self.resume(self.role_threads[role.0 as usize].thread);
                Ok(0)
            }
            RoleAction::Join(_) | RoleAction::BackOff => Ok(0),
        };
        self.threads[thread].next = Next::Role(reply.or_else(|fault| self.fatal(thread, fault.into()))?);
        Ok(())
    }

    /// Says whether the thread is inside a call.
    fn suspend(&mut self, thread: ThreadId) -> bool {
        if self.machine.threads[thread].blocks_signals() {
            return false;
        }
        self.suspended.push((thread, std::mem::replace(&mut self.threads[thread].next, Next::Suspended)));
        self.add_history(thread, 0x6057);
        self.note(thread, EventKind::Suspended);
        self.threads[thread].call.is_some()
    }

    fn resume(&mut self, thread: ThreadId) {
        if let Some(index) = self.suspended.iter().position(|&(suspended, _)| suspended == thread) {
            self.threads[thread].next = self.suspended.swap_remove(index).1;
            self.add_history(thread, 0x7057);
        }
    }

    #[inline]
    fn begin_call(
        &mut self,
        thread: ThreadId,
        role: usize,
        function: Function,
        args: &[Arg],
        is_releasing: bool,
        control: &mut Control<'_>,
    ) -> Flow {
        let address = self.address_of(function);
        if address == 0 {
            self.threads[thread].next = Next::Role(
                self.conventions.translate(function, 0).unwrap_or(Errno::NO_SUCH_FUNCTION).0 as u64,
            );
            return Ok(());
        }
        let stack = self.role_threads[role].stack - DEADLINE_SIZE;
        let (threads_before, first_step) = (self.machine.threads.len() as u8, self.threads[thread].steps);
        let mut call = Call {
            function,
            is_releasing,
            objects: [0; 2],
            is_stale: [false; 2],
            threads_before,
            first_step,
            refusal: None,
        };
        match function {
            Function::Fork => self.machine.threads[thread].task.may_fork = true,
            Function::ThreadKill => self.add_history(thread, threads_before.into()),
            _ => {}
        }
        let mut arguments = [0; MAX_ARGUMENTS];
        for (argument, arg) in arguments.iter_mut().zip(args) {
            *argument = match *arg {
                Arg::Int(value) => value as u64,
                Arg::Object(object) => {
                    call.objects
                        .iter_mut()
                        .filter(|slot| **slot == 0)
                        .take(1)
                        .for_each(|slot| *slot = object.0);
                    object.0
                }
                Arg::Function(function) => self.address_of(function),
                Arg::Routine => Host::Callback.address(),
                Arg::Deadline(deadline) => {
                    self.put_deadline(thread, stack, deadline, control)
                        .or_else(|fault| self.fatal(thread, fault.into()))?;
                    stack
                }
            };
        }
        let mut count = args.len();
        if let Some(further) = self.conventions.further_arguments(function) {
            count = 1 + further.len();
            arguments[1..count].copy_from_slice(&further.map(|number| number as u64));
        }
        let state = &mut self.threads[thread];
        (state.call, state.last_called, state.next) = (Some(call), Some(function), Next::Guest);
        state.spin.reset();
        self.note(thread, EventKind::Called(function));
        let machine = &mut self.machine;
        let call = kernel::Call {
            function: address,
            arguments: &arguments[..count],
            stack,
            return_to: Host::Return,
        };
        let prepared = machine.abi.call(&mut machine.threads[thread].cpu, &mut machine.memory, call);
        prepared.or_else(|fault| self.fatal(thread, fault.into()))
    }

    fn put_deadline(
        &mut self,
        thread: ThreadId,
        address: u64,
        deadline: Deadline,
        control: &mut Control<'_>,
    ) -> Result<(), Fault> {
        let delay = match deadline {
            Deadline::Distant => DAY,
            // It may also have passed by the time the call looks at the clock.
            Deadline::Imminent => [MILLISECOND, 0][self.ask(2, true, control) as usize],
        };
        self.add_history(thread, self.machine.now);
        let [seconds, nanoseconds] = self.machine.real_time_in(delay);
        self.machine.memory.store(address, 8, seconds)?;
        self.machine.memory.store(address + 8, 8, nanoseconds).map(drop)
    }

    /// The thread's guest code has handed control back.
    #[inline]
    pub(super) fn returned(&mut self, thread: ThreadId) -> Flow {
        let state = &mut self.threads[thread];
        let (Some(call), Some(role)) = (state.call, state.role) else {
            state.next = Next::Idle;
            return Ok(());
        };
        let mut result = self.machine.threads[thread].cpu.get(self.machine.abi.result);
        if let Some(translated) = self.conventions.translate(call.function, result) {
            result = translated.0 as u64;
        } else if call.function.sets_errno() {
            let errno = || self.machine.memory.peek(self.role_threads[role].errno, 4) as i32;
            result = call.function.error(result as i32, errno).0 as u64;
        }
        // Until it has returned, another role can destroy the object and so reach the race.
        if call.is_releasing {
            state.next = Next::Return(result);
            return Ok(());
        }
        self.finish_call(thread, result)
    }

    #[inline]
    pub(super) fn finish_call(&mut self, thread: ThreadId, result: u64) -> Flow {
        if self.late_read.is_some() {
            return end(ScheduleEnd::Clean);
        }
        let state = &mut self.threads[thread];
        let function = state.call.take().map(|call| call.function);
        // Whatever else is in the register must not make states differ.
        let result = match function {
            Some(function) if function.returns_value() => result,
            Some(Function::Free) => 0,
            _ => u64::from(result as u32),
        };
        state.next = Next::Role(result);
        if result == 0 {
            self.idleness = 0;
        }
        if let Some(role) = state.role {
            self.machine
                .memory
                .reclaim(self.machine.threads[thread].cpu.owner, self.role_threads[role].stack);
        }
        let is_error_number =
            function.is_some_and(|function| !function.returns_value() && function != Function::Fork);
        self.note(thread, EventKind::Returned(if is_error_number { result as i32 } else { 0 }));
        Ok(())
    }
}
