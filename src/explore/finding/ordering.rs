//! What a finding that needs weak memory says about it.

use super::{Case, Describer};
use crate::emulator::cpu::AccessKind;
use crate::emulator::hash::mix;
use crate::emulator::weak::{Gap, Logged, Need, Origin, Overtaking};
use crate::evidence::Unordered;
use crate::explore::roles::{RoleFault, RoleSimulation, Scenario};
use crate::explore::schedule::Random;
use crate::explore::simulation::{Control, ScheduleEnd, Subject};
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

impl Describer<'_> {
    /// Adds the weak accesses of the last schedule, and the orderings that would have forbidden them.
    pub(super) fn with_orderings(&self, mut finding: Finding) -> Finding {
        let explanation = &self.simulation.weak.explanation;
        for &Overtaking { access, store } in &explanation.overtakings {
            let verb = if access.access.stored.is_some() { "landed before" } else { "missed" };
            let [access, store] =
                [access, store].map(|it| format!("{} in {}", self.noun(it), self.column(it.thread)));
            let model = self.simulation.weak.views.model.name();
            finding.hints.push(format!("As {model} allows, {access} {verb} {store}."));
        }
        for &Gap { earlier, later, need } in &explanation.gaps {
            let needs = match need {
                Need::Acquire => "acquire ordering",
                Need::Release => "release ordering",
                Need::AcquireOrRelease => "acquire or release ordering",
                Need::FullBarrier => "a full barrier",
            };
            let (thread, [first, second]) =
                (self.column(earlier.thread), [earlier, later].map(|it| self.noun(it)));
            finding.hints.push(format!("Missing in {thread}: {needs} between {first} and {second}."));
            finding.orderings.push(MissingOrdering {
                thread,
                earlier: first,
                later: second,
                needs: needs.into(),
            });
            let suspects = if need == Need::Release { [later, earlier] } else { [earlier, later] };
            finding.gaps.extend(self.suspect(suspects[0], need));
            let pc = suspects
                .iter()
                .find_map(|it| if let Origin::Instruction(pc) = it.origin { Some(pc) } else { None });
            if let Some(pc) = pc.filter(|_| finding.location.is_none()) {
                finding = self.at(pc, finding);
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
            is_plain: access.kind == AccessKind::Plain,
            word: spot.map(|spot| (spot.primitive, spot.offset)),
            object: std::array::from_fn(|index| {
                spot.map_or(0, |it| machine.memory.peek(it.object + 4 * index as u64, 4) as u32)
            }),
        })
    }

    fn noun(&self, Logged { access, origin, .. }: Logged) -> String {
        let machine = &self.simulation.machine;
        let what = if access.stored.is_some() { "store" } else { "load" };
        match origin {
            Origin::Program => format!("the program's {what} of its data"),
            Origin::Kernel(pc) => format!("the kernel's {what} for the call at {}", machine.place(pc)),
            Origin::Instruction(pc) => {
                let text = machine.code.disassemble(&machine.memory, pc).map(|it| format!(" `{it}`"));
                format!("the {what}{} at {}", text.unwrap_or_default(), machine.place(pc))
            }
        }
    }
}
