//! What a finding that needs weak memory says about it.

use super::{Case, Describer, at};
use crate::emulator::cpu::AccessKind;
use crate::emulator::hash::mix;
use crate::emulator::kernel::ThreadId;
use crate::emulator::weak::{Gap, Logged, Need, Origin, Overtaking};
use crate::evidence::Unordered;
use crate::explore::roles::{RoleFault, RoleSimulation, Scenario};
use crate::explore::schedule::Random;
use crate::explore::simulation::{Control, ScheduleEnd, Simulation, Subject};
use crate::record::{Finding, MissingOrdering};
use crate::support::clock::interrupted;

/// How much emulation the search for a sequentially consistent schedule may take: about a fifth of a second.
const INSTRUCTIONS: u64 = 12_000_000;
const SCHEDULE_COST: u64 = 500;

/// A fault that has come with weak accesses may not need any, and no ordering is then to blame.
pub fn without_weak_memory(simulation: &mut RoleSimulation, case: Case, fault: &RoleFault) -> Case {
    let scenario = Scenario { is_weak: false, ..case.scenario };
    let (mut spent, mut seed) = (0, 0);
    let may_do =
        case.deviations.iter().any(|it| it.at.is_weak()) && !matches!(fault, RoleFault::Unordered(_));
    while may_do && spent < INSTRUCTIONS {
        seed = mix(seed, 1);
        let control = &mut Control { scheduler: &mut Random::new(seed), must_stop: &interrupted };
        if matches!(simulation.run(scenario, control), ScheduleEnd::Fault(it) if it.signature() == fault.signature())
        {
            return Case { scenario, deviations: simulation.deviations.clone() };
        }
        spent += simulation.stats.instructions + SCHEDULE_COST;
    }
    case
}

/// Whether the schedule shows no such fault once its weak accesses are taken out.
pub fn is_correct_if_strong(simulation: &mut RoleSimulation, case: &Case, fault: &RoleFault) -> bool {
    let deviations = case.deviations.iter().copied().filter(|it| !it.at.is_weak()).collect();
    let ending = Case { deviations, ..*case }.run(simulation);
    !matches!(ending, ScheduleEnd::Fault(found) if found.signature() == fault.signature())
}

/// Adds the weak accesses of the last schedule, which is correct without them, and the orderings that would have
/// forbidden them. `name` gives a thread's, and `place` says where an instruction is.
pub fn add_orderings<S: Subject>(
    simulation: &Simulation<S>,
    finding: &mut Finding,
    name: impl Fn(ThreadId) -> String,
    place: impl Fn(u64) -> String,
) {
    let Simulation { machine, weak, .. } = simulation;
    let noun = |Logged { access, origin, .. }: Logged| {
        let what = if access.stored.is_some() { "store" } else { "load" };
        match origin {
            Origin::Program => format!("the program's {what} of its data"),
            Origin::Kernel(pc) => format!("the kernel's {what} for the call at {}", place(pc)),
            Origin::Instruction(pc) => {
                let text = machine.code.disassemble(&machine.memory, pc).map(|it| format!(" `{it}`"));
                format!("the {what}{} at {}", text.unwrap_or_default(), place(pc))
            }
        }
    };
    for &Overtaking { access, store } in &weak.explanation.overtakings {
        let verb = if access.access.stored.is_some() { "landed before" } else { "missed" };
        let [access, store] = [access, store].map(|it| format!("{} in {}", noun(it), name(it.thread)));
        finding.hints.push(format!("As {} allows, {access} {verb} {store}.", weak.views.model.name()));
    }
    for &Gap { earlier, later, need } in &weak.explanation.gaps {
        let needs = match need {
            Need::Acquire => "acquire ordering",
            Need::Release => "release ordering",
            Need::AcquireOrRelease => "acquire or release ordering",
            Need::FullBarrier => "a full barrier",
        };
        let (thread, [earlier, later]) = (name(earlier.thread), [earlier, later].map(noun));
        finding.hints.push(format!("Missing in {thread}: {needs} between {earlier} and {later}."));
        finding.orderings.push(MissingOrdering { thread, earlier, later, needs: needs.into() });
    }
    finding.hints.push("Under sequential consistency this schedule is correct.".into());
}

impl Describer<'_> {
    /// As `add_orderings`, and points at the instruction that lacks one.
    pub(super) fn with_orderings(&self, mut finding: Finding) -> Finding {
        let machine = &self.simulation.machine;
        add_orderings(
            self.simulation,
            &mut finding,
            |thread| self.column(thread),
            |pc| machine.place(pc).with_source(),
        );
        for &Gap { earlier, later, need } in &self.simulation.weak.explanation.gaps {
            let suspects = if need == Need::Release { [later, earlier] } else { [earlier, later] };
            finding.unordered.extend(self.suspect(suspects[0], need));
            let pc = suspects
                .iter()
                .find_map(|it| if let Origin::Instruction(pc) = it.origin { Some(pc) } else { None });
            if let Some(pc) = pc.filter(|_| finding.location.is_none()) {
                finding = at(machine, pc, finding);
            }
        }
        finding
    }

    fn suspect(&self, Logged { access, origin, .. }: Logged, need: Need) -> Option<Unordered> {
        let (Origin::Instruction(_), RoleSimulation { subject, machine, .. }) = (origin, self.simulation)
        else {
            return None;
        };
        let spot = subject.place(access.address);
        Some(Unordered {
            lacks_acquire: need == Need::Acquire,
            lacks_release: need == Need::Release,
            lacks_full_barrier: need == Need::FullBarrier,
            is_plain: access.kind == AccessKind::Plain,
            word: spot.map(|spot| (spot.primitive, spot.offset)),
            object: std::array::from_fn(|index| {
                spot.map_or(0, |it| machine.memory.peek(it.object + 4 * index as u64, 4) as u32)
            }),
        })
    }
}
