//! Tells a deadlock from a lost wake-up.

use super::decide::{Readiness, SOLO_STEPS};
use super::world::RoleAction;
use super::{Control, Evidence, Flow, Next, ScheduleEnd, Simulation, StuckState, end};
use crate::emulator::kernel::ThreadId;
use crate::explore::schedule::Script;
use crate::world::{Function, Kind};

impl Simulation {
    /// No thread can go on. If one could after all when woken for no reason, its wake-up was lost.
    #[cold]
    pub(super) fn judge_stuck<T>(&mut self, control: &mut Control<'_>) -> Flow<T> {
        let threads: Vec<_> =
            (0..self.threads.len()).filter_map(|thread| Some((thread, self.stuck_state(thread)?))).collect();
        let blamed = |wanted: fn(&StuckState) -> Option<Function>| {
            threads.iter().find_map(|(_, stuck_state)| wanted(stuck_state))
        };
        let awaiting =
            blamed(|stuck_state| stuck_state.function().filter(|function| function.awaits_event()));
        // A loop that no other thread could end is the cause, and the rest only wait for it.
        let blind = blamed(|stuck_state| {
            stuck_state
                .function()
                .filter(|_| matches!(stuck_state, StuckState::Spinning { is_watching: false, .. }))
        });
        let Some(any) = blind.or(blamed(StuckState::function)) else {
            return end(ScheduleEnd::Error(
                "the workload's roles wait for each other outside the library".into(),
            ));
        };
        let trace = self.trace.take();
        let mut sleepers =
            threads.iter().filter(|(_, stuck_state)| matches!(stuck_state, StuckState::Asleep { .. }));
        let freed = sleepers.find(|(thread, _)| self.returns_if_nudged(*thread, control));
        self.trace = trace;
        let freed = freed.and_then(|(_, stuck_state)| stuck_state.function());
        let (kind, function) =
            freed.or(awaiting).map_or((Kind::Deadlock, any), |function| (Kind::LostWakeup, function));
        end(ScheduleEnd::Fault(Evidence::Stuck { kind, function, threads }))
    }

    /// The calls that are under way, and where each has come to.
    pub fn whereabouts(&self) -> Vec<(Function, String)> {
        let calls = self.threads.iter().zip(&self.machine.threads).filter_map(|(state, thread)| {
            Some((state.call?.function, self.machine.place(thread.cpu.pc(&self.machine.code)).to_string()))
        });
        calls.collect()
    }

    fn stuck_state(&self, thread: ThreadId) -> Option<StuckState> {
        let state = &self.threads[thread];
        let wait = self.machine.threads[thread].task.wait;
        Some(match (state.call, state.next) {
            (Some(call), Next::Suspended) => StuckState::Suspended(call.function),
            (Some(call), _) => match wait.and_then(|wait| wait.futex_address()) {
                Some(address) => StuckState::Asleep {
                    function: call.function,
                    address: Some(address),
                    on: self.spot(address),
                    holds: self.machine.memory.peek(address, 4),
                },
                None if wait.is_some() => {
                    StuckState::Asleep { function: call.function, address: None, on: None, holds: 0 }
                }
                None => {
                    let pc = self.machine.threads[thread].cpu.pc(&self.machine.code);
                    StuckState::Spinning {
                        function: call.function,
                        pc,
                        is_watching: state.spin.is_watching(),
                    }
                }
            },
            (None, Next::Act(RoleAction::BackOff)) => StuckState::Retrying(state.last_called?),
            (None, Next::Act(_)) => StuckState::Outside,
            _ => return None,
        })
    }

    fn returns_if_nudged(&mut self, thread: ThreadId, control: &mut Control<'_>) -> bool {
        if !self.machine.threads[thread]
            .task
            .wait
            .is_some_and(|wait| wait.may_end_spuriously() && wait.deadline.is_none())
        {
            return false;
        }
        (self.current, self.prefix, self.steps_left) = (thread, Some(Script::default()), SOLO_STEPS);
        self.touched |= 1 << thread;
        self.wake(thread);
        while self.threads[thread].call.is_some() {
            let outcome = match self.threads[thread].next {
                Next::Guest
                    if self.readiness(thread) != Readiness::Ready
                        || self.threads[thread].spin.is_parked() =>
                {
                    break;
                }
                Next::Guest => self.run_guest(thread, control),
                _ => self.spend_step().and_then(|()| self.step(thread, control)),
            };
            if outcome.is_err() {
                break;
            }
        }
        (self.transaction, self.late_read) = (None, None);
        self.threads[thread].call.is_none()
    }
}
