//! Turns a failing schedule into a finding that a person can check.

pub mod minimise;
pub mod ordering;
pub mod timeline;

pub use minimise::{Minimisable, minimise};
pub use ordering::without_weak_memory;

use std::collections::BTreeMap;

use super::roles::{
    Damage, Event, RoleEvent, RoleFault, RoleSimulation, Roles, RoundEnd, Scenario, StuckState,
};
use super::simulation::{EventKind, ScheduleEnd};
use crate::emulator::kernel::{Fatal, Machine, Process, SIGABRT, ThreadId};
use crate::evidence::{Access, Cause, Death, Evidence, Futex, Hang, Loop, State, Word};
use crate::plan::{Cell, value_name};
use crate::record::Finding;
use crate::verdict;

pub type Case = minimise::Case<Scenario>;

impl Minimisable for Roles {
    fn is_same_fault(one: &RoleFault, other: &RoleFault) -> bool {
        one.signature() == other.signature()
    }

    fn simplify(mut scenario: Scenario, plainest: Scenario, mut keeps_fault: impl FnMut(Scenario) -> bool) {
        if scenario.rounds > 1 && keeps_fault(Scenario { rounds: 1, ..scenario }) {
            scenario.rounds = 1;
        }
        if scenario.has_lse && keeps_fault(Scenario { has_lse: false, ..scenario }) {
            scenario.has_lse = false;
        }
        if scenario.is_weak && keeps_fault(Scenario { is_weak: false, ..scenario }) {
            scenario.is_weak = false;
        }
        for (index, value) in plainest.parameters.into_iter().enumerate() {
            let mut simpler = scenario;
            if std::mem::replace(&mut simpler.parameters[index], value) != value && keeps_fault(simpler) {
                scenario = simpler;
            }
        }
    }
}

/// Runs a case with a trace, and describes its fault. Any other ending is the error.
pub fn show(
    cell: &Cell,
    simulation: &mut RoleSimulation,
    case: &Case,
) -> Result<(Finding, RoleFault), RoundEnd> {
    let is_correct_if_strong = case.scenario.is_weak
        && matches!(case.run(simulation), ScheduleEnd::Fault(fault) if ordering::is_correct_if_strong(simulation, case, &fault));
    simulation.trace = Some(Vec::new());
    let ending = case.run(simulation);
    let events = simulation.trace.take().unwrap_or_default();
    let ScheduleEnd::Fault(fault) = ending else { return Err(ending) };
    let describer = Describer { cell, simulation };
    let mut finding = verdict::describe(cell, describer.evidence(&fault));
    if let Some(pc) = describer.guilty_instruction(&fault) {
        finding = at(&simulation.machine, pc, finding);
    }
    if is_correct_if_strong && !simulation.weak.explanation.gaps.is_empty() {
        finding = describer.with_orderings(finding);
    }
    finding.module = finding
        .module
        .or_else(|| simulation.machine.file_at(simulation.address_of(fault.function()?))?.module_name());
    finding.params = parameter_names(cell, case.scenario);
    let guilty = if let RoleFault::Damage(damage) = &fault { guilty_event(&events, damage) } else { None };
    let source = |pc| simulation.machine.place(pc).source;
    finding.timeline =
        Some(timeline::build(cell, &events, guilty, |thread| describer.column(thread), source));
    Ok((finding, fault))
}

/// As it heads a timeline's column.
pub fn thread_name(cell: &Cell, simulation: &RoleSimulation, thread: ThreadId) -> String {
    Describer { cell, simulation }.column(thread)
}

/// The value of each parameter, as users write it.
pub fn parameter_names(cell: &Cell, scenario: Scenario) -> BTreeMap<String, String> {
    let values = cell.workload().parameters.iter().zip(scenario.parameters);
    values.map(|(parameter, value)| (parameter.name.into(), value_name(parameter, value))).collect()
}

/// Has a finding point at an instruction.
fn at(machine: &Machine, pc: u64, finding: Finding) -> Finding {
    let place = machine.place(pc);
    let instruction =
        machine.code.disassemble(&machine.memory, pc).map(|instruction| instruction.to_string());
    Finding {
        location: Some(place.to_string()),
        module: place.module,
        source: place.source,
        instruction,
        ..finding
    }
}

/// The first access after the object's last retirement that is the one in the evidence.
fn guilty_event(events: &[Event], damage: &Damage) -> Option<usize> {
    let Damage { spot, size, before, after, .. } = *damage;
    let is_it = |event: &Event| event.what == EventKind::Accessed { spot, size, before, after };
    if after.is_some() {
        return events.iter().rposition(is_it);
    }
    let retired =
        events.iter().rposition(|event| matches!(event.what, EventKind::Subject(RoleEvent::Retired(_))))?;
    events[retired..].iter().position(is_it).map(|index| retired + index)
}

struct Describer<'a> {
    cell: &'a Cell,
    simulation: &'a RoleSimulation,
}

impl Describer<'_> {
    fn role_name(&self, role: usize) -> &'static str {
        (self.cell.workload().role_name)(role as u32, self.cell.threads)
    }

    /// A role's name, numbered if others share it.
    fn column(&self, thread: ThreadId) -> String {
        let is_parked = self.simulation.birth_order(thread).is_none();
        let is_child = self.simulation.machine.threads[thread].task.process != Process::default();
        let Some(role) = self.simulation.role_of(thread).filter(|_| is_parked || is_child) else {
            return match self.simulation.birth_order(thread) {
                Some(earlier) => format!("new thread {}", earlier + 1),
                None => format!("library thread {thread}"),
            };
        };
        let name = self.role_name(role);
        let namesakes = |roles: usize| (0..roles).filter(|&other| self.role_name(other) == name).count();
        if namesakes(self.cell.threads as usize) > 1 {
            format!("{name} {}", namesakes(role + 1))
        } else {
            name.into()
        }
    }

    fn guilty_instruction(&self, fault: &RoleFault) -> Option<u64> {
        let machine = &self.simulation.machine;
        match fault {
            RoleFault::Damage(damage) => Some(damage.pc),
            // These always stop in the same code, which says nothing.
            RoleFault::Fatal { fatal: Fatal::Signal(SIGABRT) | Fatal::Exit(_), .. } => None,
            RoleFault::Fatal { thread, .. } => Some(machine.threads[*thread].cpu.pc(&machine.code)),
            RoleFault::Violation(_) | RoleFault::Unordered(_) | RoleFault::Stuck { .. } => None,
        }
    }

    fn evidence(&self, fault: &RoleFault) -> Evidence {
        let (kind, function) = (fault.kind(), fault.function());
        match fault {
            &RoleFault::Damage(Damage { is_late, spot, size, before, after, .. }) => {
                let bytes = |value: u64| value.to_le_bytes()[..size.into()].to_vec();
                Evidence::Access(Access {
                    kind,
                    function,
                    is_late,
                    primitive: spot.primitive,
                    offset: spot.offset,
                    size: Some(size.into()),
                    before: bytes(before),
                    after: after.map(bytes).unwrap_or_default(),
                })
            }
            RoleFault::Violation(violation) | RoleFault::Unordered(violation) => {
                Evidence::Promise((*violation).into())
            }
            RoleFault::Fatal { fatal, .. } => {
                let cause = match fatal {
                    Fatal::BadAccess(address) => {
                        Cause::Signal { number: libc::SIGSEGV, address: Some(*address) }
                    }
                    Fatal::Signal(signal) => Cause::Signal { number: (*signal).into(), address: None },
                    Fatal::Exit(status) => Cause::Exit((*status).into()),
                    Fatal::Unsupported(what) => Cause::Unsupported(what.clone()),
                };
                Evidence::Death(Death { kind, function, cause, output: self.simulation.machine.console() })
            }
            RoleFault::Stuck { function, threads, missing, .. } => Evidence::Hang(Hang {
                kind,
                function: *function,
                freed_by_signal: false,
                missing: *missing,
                seconds: 0.0,
                threads: threads
                    .iter()
                    .map(|&(thread, state)| (self.column(thread), self.state(state)))
                    .collect(),
            }),
        }
    }

    fn state(&self, state: StuckState) -> State {
        let place = |address| self.simulation.machine.place(address).with_source();
        match state {
            StuckState::Asleep { function, address, on, holds } => {
                let in_object = on.map(|spot| Word::InObject(spot.primitive, spot.offset));
                let word = in_object.or_else(|| address.map(|address| Word::InLibrary(place(address))));
                State::Asleep(function, word.map(|word| Futex { word, holds }))
            }
            StuckState::Spinning { function, pc, is_watching } => {
                State::Spinning(function, Some(Loop { place: place(pc), is_watching }))
            }
            StuckState::Retrying(function) => State::Retrying(function),
            StuckState::Suspended(function) => State::Suspended(function),
            StuckState::Outside => State::Outside,
        }
    }
}
