//! Tells a deadlock from a lost wake-up.

use super::decide::{Readiness, SOLO_STEPS};
use super::world::Action;
use super::{Control, Ending, Evidence, Flow, Next, Simulation, Standing, end};
use crate::emulator::kernel::ThreadId;
use crate::explore::schedule::Script;
use crate::world::{Function, Kind};

impl Simulation {
    /// No thread can go on. If one could after all when woken for no reason, its wake-up was lost.
    #[cold]
    pub(super) fn judge_stuck<T>(&mut self, control: &mut Control<'_>) -> Flow<T> {
        let threads: Vec<_> =
            (0..self.strands.len()).filter_map(|thread| Some((thread, self.standing(thread)?))).collect();
        let blamed = |wanted: fn(&Standing) -> Option<Function>| {
            threads.iter().find_map(|(_, standing)| wanted(standing))
        };
        let awaiting = blamed(|standing| standing.function().filter(|function| function.awaits_event()));
        // A loop that no other thread could end is the cause, and the rest only wait for it.
        let blind = blamed(|standing| {
            standing.function().filter(|_| matches!(standing, Standing::Spinning { is_watching: false, .. }))
        });
        let Some(any) = blind.or(blamed(Standing::function)) else {
            return end(Ending::Error("the workload's roles wait for each other outside the library".into()));
        };
        let trace = self.trace.take();
        let mut sleepers = threads.iter().filter(|(_, standing)| matches!(standing, Standing::Asleep { .. }));
        let freed = sleepers.find(|(thread, _)| self.returns_if_nudged(*thread, control));
        self.trace = trace;
        let freed = freed.and_then(|(_, standing)| standing.function());
        let (kind, function) =
            freed.or(awaiting).map_or((Kind::Deadlock, any), |function| (Kind::LostWakeup, function));
        end(Ending::Fault(Evidence::Stuck { kind, function, threads }))
    }

    /// The calls that are under way, and where each has come to.
    pub fn whereabouts(&self) -> Vec<(Function, String)> {
        let calls = self.strands.iter().zip(&self.machine.threads).filter_map(|(strand, thread)| {
            Some((strand.call?.function, self.machine.place(thread.cpu.pc(&self.machine.code)).to_string()))
        });
        calls.collect()
    }

    fn standing(&self, thread: ThreadId) -> Option<Standing> {
        let strand = &self.strands[thread];
        let wait = self.machine.threads[thread].task.wait;
        Some(match (strand.call, strand.next) {
            (Some(call), Next::Suspended) => Standing::Suspended(call.function),
            (Some(call), _) => match wait.and_then(|wait| wait.futex_address()) {
                Some(address) => Standing::Asleep {
                    function: call.function,
                    address: Some(address),
                    on: self.spot(address),
                    holds: self.machine.memory.peek(address, 4),
                },
                None if wait.is_some() => {
                    Standing::Asleep { function: call.function, address: None, on: None, holds: 0 }
                }
                None => {
                    let pc = self.machine.threads[thread].cpu.pc(&self.machine.code);
                    Standing::Spinning { function: call.function, pc, is_watching: strand.spin.is_watching() }
                }
            },
            (None, Next::Act(Action::BackOff)) => Standing::Retrying(strand.last_called?),
            (None, Next::Act(_)) => Standing::Outside,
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
        (self.current, self.stand_in, self.steps_left) = (thread, Some(Script::default()), SOLO_STEPS);
        self.touched |= 1 << thread;
        self.rouse(thread);
        while self.strands[thread].call.is_some() {
            let outcome = match self.strands[thread].next {
                Next::Guest
                    if self.readiness(thread) != Readiness::Ready
                        || self.strands[thread].spin.is_parked() =>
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
        (self.transaction, self.suspect) = (None, None);
        self.strands[thread].call.is_none()
    }
}
