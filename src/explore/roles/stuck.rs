//! Tells a deadlock from a lost wake-up.

use super::world::RoleAction;
use super::{Call, Caller, RoleFault, RoleSimulation, RoleStep, RoundEnd, StuckState};
use crate::emulator::kernel::{ThreadId, WaitKind};
use crate::evidence::Missing;
use crate::explore::simulation::{Control, Halt, Next, ScheduleEnd};
use crate::world::{Function, Kind};

impl RoleSimulation {
    /// No thread can go on. If one could after all when woken for no reason, its wake-up was lost.
    pub(super) fn blame_stuck(&mut self, control: &mut Control<'_>) -> RoundEnd {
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
            return ScheduleEnd::Error("the workload's roles wait for each other outside the library".into());
        };
        let has_returned = |caller: &Caller| caller.call.is_none();
        let mut sleepers =
            threads.iter().filter(|(_, stuck_state)| matches!(stuck_state, StuckState::Asleep { .. }));
        let missing =
            threads.iter().map(|(thread, _)| self.missing(*thread)).max().unwrap_or(Missing::Unknown);
        let freed = sleepers.find(|(thread, _)| self.gets_on_if_woken(*thread, has_returned, control));
        let freed = freed.and_then(|(_, stuck_state)| stuck_state.function());
        let (kind, function) =
            freed.or(awaiting).map_or((Kind::Deadlock, any), |function| (Kind::LostWakeup, function));
        ScheduleEnd::Fault(RoleFault::Stuck { kind, function, missing, threads })
    }

    fn missing(&self, thread: ThreadId) -> Missing {
        match self.machine.threads[thread].task.wait.map(|wait| wait.kind) {
            Some(WaitKind::Futex { was_overtaken: true, .. }) => Missing::StolenWake,
            Some(WaitKind::Futex { key, value, .. })
                if self.machine.peek_as(thread, key.address, 4) != u64::from(value) =>
            {
                Missing::Wake
            }
            _ => Missing::Unknown,
        }
    }

    /// The calls that are under way, and where each has come to.
    pub fn whereabouts(&self) -> Vec<(Function, String)> {
        let calls = self.threads.iter().zip(&self.machine.threads).filter_map(|(state, thread)| {
            Some((
                state.own.call?.function,
                self.machine.place(thread.cpu.pc(&self.machine.code)).to_string(),
            ))
        });
        calls.collect()
    }

    fn stuck_state(&self, thread: ThreadId) -> Option<StuckState> {
        let state = &self.threads[thread];
        Some(match (state.own.call, state.next) {
            _ if self.machine.threads[thread].has_exited() => return None,
            (Some(call), Next::Step(RoleStep::Suspended)) => StuckState::Suspended(call.function),
            (Some(Call { function, .. }), _) => self.halted_in(thread, function),
            (None, Next::Guest)
                if self.birth_order(thread).is_some() && self.subject.created.expects_any() =>
            {
                self.halted_in(thread, Function::ThreadCreate)
            }
            (None, Next::Step(RoleStep::Act(RoleAction::BackOff))) => {
                StuckState::Retrying(state.own.last_called?)
            }
            (None, Next::Step(RoleStep::Act(_))) => StuckState::Outside,
            _ => return None,
        })
    }

    fn halted_in(&self, thread: ThreadId, function: Function) -> StuckState {
        match self.halt(thread) {
            Halt::Asleep(address) => StuckState::Asleep {
                function,
                address,
                on: address.and_then(|address| self.subject.objects.spot(address)),
                holds: address.map_or(0, |address| self.machine.peek_as(thread, address, 4)),
            },
            Halt::Spinning { pc, is_watching } => StuckState::Spinning { function, pc, is_watching },
        }
    }
}
