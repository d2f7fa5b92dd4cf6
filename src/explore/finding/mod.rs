//! Turns a failing schedule into a finding that a person can check.

mod minimise;
mod timeline;

pub use minimise::{Case, minimise};

use std::collections::BTreeMap;

use super::roles::{
    Damage, Event, Evidence, RoleEvent, RoleSimulation, RoundEnd, Scenario, Spot, StuckState,
};
use super::simulation::{EventKind, ScheduleEnd};
use crate::emulator::kernel::{Fatal, SIGABRT, ThreadId, signal_name};
use crate::libc::Libc;
use crate::libc::layout;
use crate::plan::{Cell, value_name};
use crate::record::{Finding, StuckThread};
use crate::world::{Function, Kind};

/// Runs a case with a trace, and describes its fault. Any other ending is the error.
pub fn show(
    cell: &Cell,
    simulation: &mut RoleSimulation,
    case: &Case,
) -> Result<(Finding, Evidence), RoundEnd> {
    simulation.trace = Some(Vec::new());
    let ending = case.run(simulation);
    let events = simulation.trace.take().unwrap_or_default();
    let ScheduleEnd::Fault(evidence) = ending else { return Err(ending) };
    let describer = Describer { cell, simulation };
    let mut finding = match &evidence {
        Evidence::Damage(damage) => describer.damage(damage),
        Evidence::Violation(violation) => {
            Finding::violation(violation, cell.function_name(violation.function))
        }
        Evidence::Fatal { thread, function, fatal } => {
            describer.fatal(evidence.kind(), *thread, *function, fatal)
        }
        Evidence::Stuck { kind, function, threads } => describer.stuck(*kind, *function, threads),
    };
    finding.function = evidence.function().map(|function| cell.function_name(function).into());
    finding.module = finding
        .module
        .or_else(|| simulation.machine.file_at(simulation.address_of(evidence.function()?))?.module_name());
    finding.params = parameter_names(cell, case.scenario);
    let guilty = if let Evidence::Damage(damage) = &evidence { guilty_event(&events, damage) } else { None };
    finding.timeline = Some(timeline::build(cell, &events, guilty, |thread| describer.column(thread)));
    Ok((finding, evidence))
}

/// The value of each parameter, as users write it.
pub fn parameter_names(cell: &Cell, scenario: Scenario) -> BTreeMap<String, String> {
    let values = cell.workload().parameters.iter().zip(scenario.parameters);
    values.map(|(parameter, value)| (parameter.name.into(), value_name(parameter, value))).collect()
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

fn field_name(libc: &Libc, spot: Spot) -> Option<String> {
    let field = layout::field(libc, spot.primitive, spot.offset)?;
    Some(match spot.offset - i64::from(field.offset) {
        0 => field.name.into(),
        within => format!("{}+{within}", field.name),
    })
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
        let Some(role) = self.simulation.role_of(thread) else {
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

    fn culprit(&self, function: Option<Function>) -> &str {
        function.map_or("A thread of the library", |function| self.cell.function_name(function))
    }

    fn at(&self, pc: u64, finding: Finding) -> Finding {
        let machine = &self.simulation.machine;
        let place = machine.place(pc);
        let instruction =
            machine.code.disassemble(&machine.memory, pc).map(|instruction| instruction.to_string());
        Finding { location: Some(place.to_string()), module: place.module, instruction, ..finding }
    }

    fn damage(&self, damage: &Damage) -> Finding {
        let Damage { kind, is_late, function, spot, size, before, after, pc } = *damage;
        let (culprit, primitive) = (self.culprit(function), spot.primitive);
        let mut finding =
            Finding::late_access(culprit, primitive, after.is_some(), spot.offset, Some(size.into()));
        if kind == Kind::HeapCorruption {
            finding.message =
                format!("{culprit} wrote to the program's own memory, in or next to a {primitive}.");
        } else if !is_late {
            finding.message =
                format!("{culprit} wrote to the memory of a {primitive} that had been destroyed earlier.");
        }
        let hex = |value: u64| Finding::hex(&value.to_le_bytes()[..size.into()]);
        let field = layout::field(&self.cell.libc, primitive, spot.offset).map(|field| field.name.into());
        self.at(pc, Finding { kind, field, before: Some(hex(before)), after: after.map(hex), ..finding })
    }

    fn fatal(&self, kind: Kind, thread: ThreadId, function: Option<Function>, fatal: &Fatal) -> Finding {
        let machine = &self.simulation.machine;
        let culprit = self.culprit(function);
        let mut message = match fatal {
            Fatal::BadAccess(address) => {
                format!("{culprit} got SIGSEGV in a legal program, on address {address:#x}.")
            }
            Fatal::Signal(signal) => format!("{culprit} got {} in a legal program.", signal_name(*signal)),
            Fatal::Exit(status) => format!("{culprit} ended a legal program with status {status}."),
            Fatal::Unsupported(what) => format!("{culprit} used {what}."),
        };
        if !machine.console().is_empty() {
            message += &format!(" It said:\n{}", machine.console());
        }
        match fatal {
            // These always stop in the same code, which says nothing.
            Fatal::Signal(SIGABRT) | Fatal::Exit(_) => Finding::new(kind, message),
            _ => self.at(machine.threads[thread].cpu.pc(&machine.code), Finding::new(kind, message)),
        }
    }

    fn stuck(&self, kind: Kind, function: Function, threads: &[(ThreadId, StuckState)]) -> Finding {
        let function = self.cell.function_name(function);
        let message = match kind {
            Kind::LostWakeup => {
                format!("{function} was owed a wake-up and never got it. No thread is left to send one.")
            }
            _ => format!(
                "{function} can never succeed: every thread is waiting, and none is left to release anything."
            ),
        };
        let stuck = threads.iter().map(|&(thread, stuck_state)| {
            let function = self.culprit(stuck_state.function());
            let state = match stuck_state {
                StuckState::Asleep { on: Some(spot), holds, .. } => {
                    let word = timeline::field(&self.cell.libc, spot);
                    format!(
                        "is asleep in {function}, on {word} of the {}, which holds {holds:#x}",
                        spot.primitive
                    )
                }
                StuckState::Asleep { address: Some(address), holds, .. } => {
                    let place = self.simulation.machine.place(address);
                    format!("is asleep in {function}, on the library's own word at {place}, which holds {holds:#x}")
                }
                StuckState::Asleep { .. } => format!("is asleep in {function}"),
                StuckState::Spinning { pc, is_watching, .. } => {
                    let blind =
                        if is_watching { "" } else { ", in a loop that reads nothing that could end it" };
                    format!("is spinning in {function} at {}{blind}", self.simulation.machine.place(pc))
                }
                StuckState::Retrying(_) => format!("keeps failing {function}"),
                StuckState::Suspended(function) => format!("is held in {function} by a signal handler"),
                StuckState::Outside => "is outside the library, waiting for the others".into(),
            };
            StuckThread { role: self.column(thread), count: 1, state }
        });
        Finding { stuck: stuck.collect(), ..Finding::new(kind, message) }
    }
}
