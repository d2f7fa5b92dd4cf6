//! A role's calls of the library, from their arguments to their results.

use super::world::{MAX_ARGUMENTS, RUN_ROUTINE};
use super::{Call, Detail, Due, Flow, RoleEvent, RoleFault, RoleSimulation, RoleStep, loaded};
use crate::emulator::kernel::{self, Forking, HarnessEntry, ThreadId};
use crate::emulator::memory::{Fault, Memory};
use crate::explore::schedule::Footprint;
use crate::explore::simulation::{Control, EventKind, Next, ScheduleEnd, end};
use crate::world::{Arg, Deadline, Errno, Function, Kind, Violation};

const MILLISECOND: u64 = 1_000_000;
const DAY: u64 = 86_400_000 * MILLISECOND;

/// The room at the top of a role's stack for a `timespec`, or a path.
const DEADLINE_SIZE: u64 = 16;

impl RoleSimulation {
    #[inline]
    pub(super) fn new_call(&self, thread: ThreadId, function: Function, is_releasing: bool) -> Call {
        Call {
            function,
            is_releasing,
            objects: [0; 2],
            is_stale: [false; 2],
            threads_before: self.machine.threads.len() as u8,
            first_step: self.threads[thread].steps,
            refusal: None,
        }
    }

    #[inline]
    pub(super) fn begin_call(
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
            self.threads[thread].next = Next::Resume(
                self.subject.conventions.translate(function, 0).unwrap_or(Errno::NO_SUCH_FUNCTION).0 as u64,
            );
            return Ok(());
        }
        let stack = self.stack_of(thread, role) - DEADLINE_SIZE;
        let mut call = self.new_call(thread, function, is_releasing);
        match function {
            Function::ThreadKill => self.add_history(thread, call.threads_before.into()),
            Function::Exit => self.machine.threads[thread].task.may_exit = true,
            Function::Fork if self.machine.threads[thread].task.forking == Forking::Unexpected => {
                self.machine.threads[thread].task.forking = Forking::Pretended;
            }
            _ => {}
        }
        let mut arguments = [0; MAX_ARGUMENTS];
        for (argument, arg) in arguments.iter_mut().zip(args) {
            self.note_detail(thread, Detail::Argument(*arg));
            *argument = match *arg {
                Arg::Int(value) => value as u64,
                Arg::Object(object) => {
                    call.objects
                        .iter_mut()
                        .filter(|slot| **slot == 0)
                        .take(1)
                        .for_each(|slot| *slot = object.0);
                    Memory::alias(object.0, self.machine.threads[thread].task.process.alias)
                }
                Arg::Function(function) => self.address_of(function),
                Arg::Routine => HarnessEntry::Callback.address(),
                Arg::Handler => HarnessEntry::Handler.address(),
                Arg::Path(library) => {
                    let path = format!("{}\0", loaded::path_of(library));
                    let written = self.machine.memory.write(stack, path.as_bytes());
                    written.or_else(|fault| self.fatal(thread, fault.into()))?;
                    stack
                }
                Arg::Deadline(deadline) | Arg::MonotonicDeadline(deadline) => {
                    let clock =
                        if matches!(arg, Arg::Deadline(_)) { kernel::REALTIME } else { kernel::MONOTONIC };
                    self.put_deadline(thread, stack, (clock, deadline), control)
                        .or_else(|fault| self.fatal(thread, fault.into()))?;
                    stack
                }
            };
        }
        let mut count = args.len();
        if let Some(further) = self.subject.conventions.further_arguments(function) {
            count = 1 + further.len();
            arguments[1..count].copy_from_slice(&further.map(|number| number as u64));
        }
        if self.weak.is_on {
            self.promise_before(function, call.objects, args);
        }
        let state = &mut self.threads[thread];
        (state.own.call, state.own.last_called, state.next) = (Some(call), Some(function), Next::Guest);
        state.spin.reset();
        self.note(thread, EventKind::Subject(RoleEvent::Called(function)));
        let machine = &mut self.machine;
        let call = kernel::Call {
            function: address,
            arguments: &arguments[..count],
            stack,
            return_to: HarnessEntry::Return,
        };
        let prepared = machine.abi.call(&mut machine.threads[thread].cpu, &mut machine.memory, call);
        prepared.or_else(|fault| self.fatal(thread, fault.into()))
    }

    fn put_deadline(
        &mut self,
        thread: ThreadId,
        address: u64,
        (clock, deadline): (u64, Deadline),
        control: &mut Control<'_>,
    ) -> Result<(), Fault> {
        let delay = match deadline {
            Deadline::Distant => DAY,
            // It may also have passed by the time the call looks at the clock.
            Deadline::Imminent => [MILLISECOND, 0][self.ask_for_call(2, true, control) as usize],
        };
        if delay == 0 {
            self.note_detail(thread, Detail::DeadlinePassed);
        }
        self.threads[thread].add_history(self.machine.now);
        let time = self.machine.time_in(clock, delay);
        self.machine.put_time(thread, address, time)
    }

    /// The thread's guest code has handed control back.
    #[inline]
    pub(super) fn returned(&mut self, thread: ThreadId) -> Flow {
        let state = &mut self.threads[thread];
        let (Some(call), Some(role)) = (state.own.call, state.own.role) else {
            state.next = Next::Idle;
            return Ok(());
        };
        let mut result = self.machine.threads[thread].cpu.get(self.machine.abi.result);
        if let Some(translated) = self.subject.conventions.translate(call.function, result) {
            result = translated.0 as u64;
        } else if call.function.sets_errno() {
            let errno = || self.machine.memory.peek(self.errno_of(thread, role), 4) as i32;
            result = call.function.error(result as i32, errno).0 as u64;
        }
        if call.function == Function::Exit {
            self.end_process(thread);
        }
        // Until it has returned, another role can destroy the object and so reach the race.
        if call.is_releasing {
            self.threads[thread].next = Next::Step(RoleStep::Return(result));
            return Ok(());
        }
        self.finish_call(thread, result)
    }

    #[inline]
    pub(super) fn finish_call(&mut self, thread: ThreadId, result: u64) -> Flow {
        if self.is_running_alone() {
            return end(ScheduleEnd::Clean);
        } else if self.is_polling(thread) {
            // `wait_asleep` can tell that it has stopped.
            self.touch(Footprint::EVERYTHING);
        }
        let state = &mut self.threads[thread];
        let call = state.own.call.take();
        let function = call.map(|call| call.function);
        // Whatever else is in the register must not make states differ.
        let result = match function {
            Some(function) if function.returns_value() => result,
            Some(function) if function.returns_nothing() => 0,
            _ => u64::from(result as u32),
        };
        state.next = Next::Resume(result);
        if result == 0 {
            self.note_progress();
        }
        if let Some(Call { function, objects, .. }) = call.filter(|_| self.weak.is_on) {
            self.threads[thread].own.due =
                Some(Due::Return { function, objects, result: Errno(result as i32) });
            self.log_return(function.returns_value());
        }
        if let Some(role) = self.role_of(thread) {
            let stack = self.stack_of(thread, role);
            // Only a shared store can be weak, such as one to a queue's node that the next call publishes.
            if !self.weak.is_on {
                self.machine.memory.reclaim(self.machine.threads[thread].cpu.owner, stack);
            }
            self.forget_call(thread, stack);
        }
        let is_error_number =
            function.is_some_and(|function| !function.returns_value() && function != Function::Fork);
        self.note(
            thread,
            EventKind::Subject(RoleEvent::Returned(if is_error_number { result as i32 } else { 0 })),
        );
        Ok(())
    }

    pub(super) fn enter_routine(&mut self, thread: ThreadId) -> Flow {
        if self.threads[thread].own.call.is_none_or(|call| call.function != Function::Once) {
            return end(ScheduleEnd::Error(
                "the library ran a once routine outside the call that it was given to".into(),
            ));
        }
        self.threads[thread].next = Next::Resume(RUN_ROUTINE);
        self.note(thread, EventKind::Subject(RoleEvent::RanRoutine));
        Ok(())
    }

    /// The thread that `pthread_kill` is asked to signal exists before the call begins.
    #[cold]
    pub(super) fn review_signal(&mut self, thread: ThreadId, target: Option<ThreadId>) -> Flow {
        match (self.threads[thread].own.call, target) {
            (Some(call), Some(target))
                if call.function == Function::ThreadKill && target >= call.threads_before.into() =>
            {
                end(ScheduleEnd::Fault(RoleFault::Violation(Violation {
                    kind: Kind::WrongResult,
                    function: call.function,
                    complaint: "signalled a newer thread, which had been given the ID of the one that it was meant for",
                    expected: 0,
                    observed: 1,
                })))
            }
            _ => Ok(()),
        }
    }
}
