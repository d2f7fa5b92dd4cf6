//! What the simulation asks of the roles.

use super::world::RoleAction;
use super::{
    Caller, Damage, Flow, RoleEvent, RoleFault, RoleSimulation, RoleStep, Roles, RoundEnd, Scenario, Spot,
};
use crate::emulator::cpu::Access;
use crate::emulator::hash::absorb;
use crate::emulator::kernel::{Fatal, HarnessEntry, Syscall, SyscallEffect, ThreadId};
use crate::explore::schedule::Footprint;
use crate::explore::simulation::{Control, Readiness, ScheduleEnd, Subject};
use crate::world::Unsupported;

impl Subject for Roles {
    type Scenario = Scenario;
    type Thread = Caller;
    type Step = RoleStep;
    type Fault = RoleFault;
    type Declined = Unsupported;
    type Place = Spot;
    type Event = RoleEvent;

    const HAS_FOOTPRINTS: bool = true;

    fn is_weak(scenario: Scenario) -> bool {
        scenario.is_weak
    }

    fn start(simulation: &mut RoleSimulation, scenario: Scenario) -> ThreadId {
        for state in &mut simulation.threads {
            (state.own.call, state.own.last_called, state.own.due) = (None, None, None);
            state.own.callbacks.clear();
        }
        simulation.forget_forks();
        let roles = &mut simulation.subject;
        (roles.scenario, roles.rounds_left) = (scenario, scenario.rounds);
        if scenario.has_lse {
            roles.lse.iter().for_each(|&(address, value)| simulation.machine.memory.patch(address, value));
        }
        roles.promises.clear();
        roles.objects.clear();
        roles.suspended.clear();
        roles.created.clear();
        roles.observations.clear();
        simulation.start_round()
    }

    #[inline(always)]
    fn resume(
        simulation: &mut RoleSimulation,
        thread: ThreadId,
        reply: u64,
        control: &mut Control<'_>,
    ) -> Flow {
        simulation.run_role(thread, reply, control)
    }

    #[inline(always)]
    fn parked(simulation: &mut RoleSimulation, thread: ThreadId) -> Flow {
        simulation.returned(thread)
    }

    fn called_back(simulation: &mut RoleSimulation, thread: ThreadId) -> Flow {
        match HarnessEntry::at(simulation.machine.threads[thread].cpu.pc(&simulation.machine.code)) {
            Some(HarnessEntry::ThreadStart) => simulation.start_created(thread),
            Some(HarnessEntry::Handler) => simulation.enter_handler(thread),
            _ => simulation.enter_routine(thread),
        }
    }

    #[inline(always)]
    fn readiness(simulation: &RoleSimulation, step: RoleStep) -> Readiness {
        match step {
            RoleStep::Return(_) => Readiness::Ready,
            RoleStep::Act(action) => simulation.readiness_for(action),
            RoleStep::Suspended => Readiness::Blocked,
        }
    }

    /// These wait for what, once it has happened, has happened for good.
    #[inline(always)]
    fn commutes(step: RoleStep) -> bool {
        matches!(step, RoleStep::Act(RoleAction::Join(_) | RoleAction::Release(_)))
    }

    #[inline(always)]
    fn footprint(step: RoleStep) -> Footprint {
        step.footprint()
    }

    fn awaited(simulation: &RoleSimulation, step: RoleStep) -> Footprint {
        simulation.awaited_by(step)
    }

    #[inline(always)]
    fn take_step(
        simulation: &mut RoleSimulation,
        thread: ThreadId,
        step: RoleStep,
        control: &mut Control<'_>,
    ) -> Flow {
        match step {
            RoleStep::Return(result) => simulation.finish_call(thread, result),
            RoleStep::Act(action) => simulation.act(thread, action, control),
            RoleStep::Suspended => Ok(()),
        }
    }

    #[inline]
    fn hash(&self, hash: u64) -> u64 {
        self.words.iter().copied().chain(self.objects.states()).fold(hash, absorb)
    }

    fn place(&self, address: u64) -> Option<Spot> {
        self.objects.spot(address)
    }

    #[inline(always)]
    fn allows_store(&self, address: u64, size: u8) -> bool {
        self.objects.allow_writing(address, size)
    }

    #[inline(always)]
    fn watches_loads(thread: &Caller) -> bool {
        thread.call.as_ref().is_some_and(|call| call.is_stale != [false; 2])
    }

    #[inline(always)]
    fn judge_access(
        simulation: &mut RoleSimulation,
        thread: ThreadId,
        access: Access,
        before: u64,
        pc: u64,
    ) -> Flow {
        simulation.inspect(thread, access, before, pc)
    }

    #[inline(always)]
    fn judge_effect(simulation: &mut RoleSimulation, thread: ThreadId, effect: SyscallEffect) -> Flow {
        match effect {
            SyscallEffect::Signalled(target) => return simulation.review_signal(thread, target),
            SyscallEffect::Created(child) => {
                simulation.threads[thread].own.other = Some(child);
                simulation.adopt(thread, child);
            }
            SyscallEffect::Ended(ended) => simulation.end_thread(thread, ended),
            SyscallEffect::Refused(syscall) => {
                simulation.threads[thread].own.call.iter_mut().for_each(|call| call.refusal = Some(syscall));
            }
            _ => {}
        }
        Ok(())
    }

    fn excuse(thread: &Caller) -> Option<Syscall> {
        thread.call?.refusal
    }

    fn judge_fatal(simulation: &RoleSimulation, thread: ThreadId, fatal: Fatal) -> RoundEnd {
        let function = simulation.threads[thread].own.call.map(|call| call.function);
        ScheduleEnd::Fault(RoleFault::Fatal { thread, function, fatal })
    }

    #[cold]
    fn judge_stuck(simulation: &mut RoleSimulation, control: &mut Control<'_>) -> RoundEnd {
        simulation.blame_stuck(control)
    }

    /// A write outranks the late read that led to it.
    fn outranks_provisional(fault: &RoleFault) -> bool {
        matches!(fault, RoleFault::Damage(Damage { after: Some(_), .. }))
    }
}
