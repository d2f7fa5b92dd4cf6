//! Answers the roles' requests.

use super::world::{Request, RoleAction};
use super::{Detail, Flow, RoleEvent, RoleFault, RoleSimulation, RoleStep};
use crate::emulator::hash::absorb;
use crate::emulator::kernel::ThreadId;
use crate::explore::schedule::TIME_SLICE;
use crate::explore::simulation::{Control, EventKind, Next, Readiness, ScheduleEnd, end};
use crate::world::Role;

impl RoleSimulation {
    /// Starts the first role, and returns its thread.
    #[inline]
    pub(super) fn start_round(&mut self) -> ThreadId {
        self.subject.words.fill(0);
        self.subject.coroutines[0].lead(self.subject.scenario, self.subject.round);
        let thread = self.thread_of(Role(0));
        self.threads[thread].next = Next::Resume(0);
        thread
    }

    /// Resumes a thread's role, and deals with its next request as far as no other thread can tell.
    #[inline]
    pub(super) fn run_role(&mut self, thread: ThreadId, reply: u64, control: &mut Control<'_>) -> Flow {
        let role = self.threads[thread].own.role.expect("only a role's thread is resumed");
        self.add_history(thread, reply);
        if let Some(due) = self.threads[thread].own.due.take() {
            self.check_promise(due, role, control)?;
        }
        let request = self.subject.coroutines[role].resume(reply);
        // SAFETY: the role has just suspended itself with this request.
        self.touch(unsafe { request.footprint() });
        let reply = match request {
            Request::Act(action) => {
                self.threads[thread].next = Next::Step(RoleStep::Act(action));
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
                if self.weak.is_on {
                    self.promise_before_leaving_routine();
                }
                let machine = &mut self.machine;
                machine.abi.leave(&mut machine.threads[thread].cpu, &machine.memory);
                self.threads[thread].next = Next::Guest;
                return Ok(());
            }
            Request::Life(request) => return self.answer_life(thread, role, request, control),
            Request::Choose(choices) => {
                self.stop_if_known(control)?;
                self.ask(choices, false, control).into()
            }
            // The reply is added to the history, which its own value would cancel.
            Request::Mark => absorb(self.threads[thread].lasting_history, 0xa057),
            Request::Forget(kept) => {
                // The history still moves on, or a loop would seem to have come back to a known state.
                self.forget_all_but(absorb(kept, 0x8057), thread);
                0
            }
            Request::Spawn(spawned, body) => {
                self.forbid_transaction()?;
                let (role_thread, history) =
                    (self.subject.role_threads[spawned.0 as usize], self.threads[thread].lasting_history);
                self.subject.coroutines[spawned.0 as usize].follow(self.subject.scenario, body);
                self.threads[role_thread.thread].next = Next::Resume(0);
                self.add_history(role_thread.thread, history);
                [thread, role_thread.thread].into_iter().for_each(|it| self.synchronise(it));
                0
            }
            Request::Track { primitive, block } => {
                self.track_in(self.subject.role_threads[role].objects, primitive, block)?
            }
            Request::Process(request) => self.answer_about_processes(thread, request)?,
            Request::AbortTransaction => {
                self.forbid_transaction()?;
                self.synchronise(thread);
                0
            }
            Request::Reached => {
                self.stats.reached = true;
                0
            }
            Request::Observe(index) => {
                self.subject.observations.push(index);
                0
            }
            Request::Report(violation) => return end(ScheduleEnd::Fault(RoleFault::Violation(*violation))),
            Request::Finish(round) => {
                self.forbid_transaction()?;
                if role == 0 && round.is_ok() && self.subject.rounds_left > 1 {
                    self.subject.rounds_left -= 1;
                    self.settle_all();
                    self.start_round();
                    return Ok(());
                } else if role == 0 {
                    return end(round.map_or_else(ScheduleEnd::Declined, |()| ScheduleEnd::Clean));
                }
                self.threads[thread].next = Next::Idle;
                self.synchronise(thread);
                self.forget_all_but(0x9057, thread);
                self.note_progress();
                return Ok(());
            }
        };
        self.threads[thread].next = Next::Resume(reply);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn readiness_for(&self, action: RoleAction) -> Readiness {
        let is_ready = match action {
            // SAFETY: the role is suspended in this request until the step is taken.
            RoleAction::WaitUntil(word, condition) => unsafe {
                condition.holds(self.subject.words[word.0 as usize])
            },
            RoleAction::Join(role) => {
                matches!(self.threads[self.thread_of(role)].next, Next::Idle)
                    && self.subject.created.has_finished(role)
            }
            RoleAction::Release(object) => !self.is_being_released(object.0),
            RoleAction::WaitAsleep(role) => self.has_come_to_rest(self.player_of(role)),
            RoleAction::BackOff => return Readiness::Yielding,
            _ => true,
        };
        if is_ready { Readiness::Ready } else { Readiness::Blocked }
    }

    #[inline(never)]
    pub(super) fn has_come_to_rest(&self, thread: ThreadId) -> bool {
        let state = &self.threads[thread];
        matches!(state.next, Next::Step(RoleStep::Act(RoleAction::WaitAsleep(_))))
            || self.is_polling(thread)
            || self.readiness(thread) != Readiness::Ready
    }

    /// A loop that counts its turns or reads a clock is not recognised as spinning.
    #[inline(always)]
    pub(super) fn is_polling(&self, thread: ThreadId) -> bool {
        let state = &self.threads[thread];
        state.own.call.is_some_and(|call| state.steps >= call.first_step + TIME_SLICE / 8)
    }

    pub(super) fn act(&mut self, thread: ThreadId, action: RoleAction, control: &mut Control<'_>) -> Flow {
        if self.weak.is_on {
            self.order(thread, action);
        }
        let memory = &mut self.machine.memory;
        let reply = match action {
            RoleAction::Load(word) | RoleAction::WaitUntil(word, _) => {
                Ok(self.update_word_in_order(word, |_| None))
            }
            RoleAction::ReachedIfSet(word) => {
                self.stats.reached |= self.subject.words[word.0 as usize] != 0;
                Ok(0)
            }
            RoleAction::Store(word, value) => {
                self.update_word_in_order(word, |_| Some(value));
                Ok(0)
            }
            RoleAction::Add(word, amount) => {
                Ok(self.update_word_in_order(word, |it| Some(it.wrapping_add_signed(amount))))
            }
            RoleAction::Count(word, amount) => {
                Ok(self.update_word(word, |it| Some(it.wrapping_add_signed(amount))))
            }
            RoleAction::Protected(word, stored) => Ok(self.access_protected(word, stored, control)),
            RoleAction::Peek(address) => memory.load(address, 2),
            RoleAction::Poke(address, value) => memory.store(address, 2, value.into()).map(|_| 0),
            RoleAction::Retire(object) => {
                self.await_stores(object.0, control)?;
                self.retire(thread, object.0).map(|()| 0)
            }
            RoleAction::Release(object) => Ok(self.release(object.0)),
            RoleAction::WaitAsleep(role) => {
                let wait = self.machine.threads[self.player_of(role)].task.wait;
                Ok(wait.is_some_and(|wait| wait.is_for_an_event()).into())
            }
            RoleAction::Suspend(role) => Ok(self.suspend(self.thread_of(role)).into()),
            RoleAction::Resume(role) => {
                self.resume(self.thread_of(role));
                Ok(0)
            }
            RoleAction::Join(_) | RoleAction::BackOff => Ok(0),
        };
        let reply = reply.or_else(|fault| self.fatal(thread, fault.into()))?;
        match action {
            RoleAction::Peek(address) => self.note_detail(thread, Detail::Peeked(address, reply as u16)),
            RoleAction::Poke(address, value) => self.note_detail(thread, Detail::Poked(address, value)),
            _ => {}
        }
        self.threads[thread].next = Next::Resume(reply);
        Ok(())
    }

    /// Whatever tells a role how far another has come must also order the two.
    fn order(&mut self, thread: ThreadId, action: RoleAction) {
        match action {
            RoleAction::Join(_) => self.synchronise(thread),
            RoleAction::WaitAsleep(role) | RoleAction::Suspend(role) | RoleAction::Resume(role) => {
                let other = self.player_of(role);
                [thread, other, thread].into_iter().for_each(|it| self.synchronise(it));
            }
            RoleAction::Peek(_) | RoleAction::Poke(..) => self.settle_all(),
            _ => {}
        }
    }

    /// Says whether the thread is inside a call.
    fn suspend(&mut self, thread: ThreadId) -> bool {
        if self.machine.threads[thread].blocks_signals() {
            return false;
        }
        self.subject.suspended.push((
            thread,
            std::mem::replace(&mut self.threads[thread].next, Next::Step(RoleStep::Suspended)),
        ));
        self.add_history(thread, 0x6057);
        self.note(thread, EventKind::Subject(RoleEvent::Suspended));
        self.threads[thread].own.call.is_some()
    }

    fn resume(&mut self, thread: ThreadId) {
        if let Some(index) = self.subject.suspended.iter().position(|&(suspended, _)| suspended == thread) {
            self.threads[thread].next = self.subject.suspended.swap_remove(index).1;
            self.add_history(thread, 0x7057);
        }
    }
}
