//! Shrinks a program's failing schedule, and shows it.

use super::failure::{Failure, ProgramFault};
use super::races::Races;
use super::{Case, Ending, ProgramSimulation, Recording};
use crate::diagnose::{Modules, Process, messages};
use crate::explore::finding::minimise;
use crate::explore::finding::ordering::add_orderings;
use crate::explore::schedule::{Coverage, Systematic};
use crate::explore::simulation::{Control, ScheduleEnd};
use crate::record::{Attachment, Finding};
use crate::support::clock::interrupted;

/// How much emulation the search for a schedule with fewer preemptions may take, and what starting one counts as.
const INSTRUCTIONS: u64 = 30_000_000;
const SCHEDULE_COST: u64 = 5000;
const REMEMBERED_STATES: usize = 1 << 16;

/// How many of the last lines of output a finding holds.
const LAST_LINES: usize = 12;

impl ProgramSimulation {
    fn shows(&mut self, case: &Case, fault: &ProgramFault) -> bool {
        matches!(case.run(self), ScheduleEnd::Fault(found) if found.signature == fault.signature)
    }

    pub(super) fn shrink(&mut self, case: Case, fault: &ProgramFault) -> Case {
        let case = minimise(self, case, fault, false);
        case.run(self);
        let Some(fewer) = self.stats.preemptions.checked_sub(1).filter(|_| !case.scenario) else {
            return case;
        };
        let (mut search, mut spent) = (Systematic::new(REMEMBERED_STATES), 0);
        while spent < INSTRUCTIONS && search.coverage() < Coverage::Bounded(fewer.min(8) as u8) {
            let ending = self.run(false, &mut Control { scheduler: &mut search, must_stop: &interrupted });
            if matches!(ending, ScheduleEnd::Fault(found) if found.signature == fault.signature) {
                let deviations = self.deviations.clone();
                return minimise(self, Case { scenario: false, deviations }, fault, false);
            }
            spent += self.stats.instructions + SCHEDULE_COST;
            search.advance();
        }
        case
    }

    /// Runs a case, and describes its failure. Any other ending is the error.
    pub(super) fn show(&mut self, case: &Case) -> Result<Finding, Ending> {
        self.subject.races = Some(Races::default());
        let ending = case.run(self);
        let words = self.subject.races.take().unwrap_or_default().contended;
        let ScheduleEnd::Fault(fault) = ending else { return Err(ending) };
        let strong = case.deviations.iter().copied().filter(|it| !it.at.is_weak()).collect();
        let needs_weakness =
            case.scenario && !self.shows(&Case { scenario: false, deviations: strong }, &fault);

        // Which rows need a stack is known only once all of the schedule has been seen.
        (self.trace, self.subject.recording) =
            (Some(Vec::new()), Recording { words, ..Recording::default() });
        case.run(self);
        let rows = self.choose_rows(self.trace.as_deref().unwrap_or_default(), &fault.failure);
        self.subject.recording.stacks = rows.into_iter().map(|position| (position, None)).collect();
        let (ending, events) = (case.run(self), self.trace.take().unwrap_or_default());
        let ScheduleEnd::Fault(ProgramFault { failure, .. }) = ending else { return Err(ending) };

        let (snapshot, modules) = (&self.snapshot_of(&failure), &Modules::default());
        let mut finding = self.describe_with(&failure, snapshot, modules);
        let (timeline, stacks) = self.timeline(Process { snapshot, modules }, &events, &failure);
        finding.timeline = Some(timeline).filter(|timeline| !timeline.events.is_empty());
        finding.stacks.extend(stacks);
        if needs_weakness && !self.weak.explanation.gaps.is_empty() {
            let name = |thread: usize| format!("thread {}", self.machine.threads[thread].task.tid);
            add_orderings(self, &mut finding, name, |pc| {
                self.place_in_source(Process { snapshot, modules }, pc)
            });
        } else if case.deviations.is_empty() {
            finding.hints.push(without_preemption(&failure).into());
        }
        let recent = self.recent_output();
        let lines: Vec<String> = recent.lines().map(messages::excerpt).collect();
        if !lines.is_empty() {
            finding.output = Some(lines[lines.len().saturating_sub(LAST_LINES)..].join("\n"));
            finding.attachments.push(Attachment { name: "output.log".into(), contents: self.output() });
        }
        Ok(finding)
    }

    fn place_in_source(&self, process: Process, pc: u64) -> String {
        let source =
            process.module_at(pc).and_then(|(module, bias)| module.calls_at(pc - bias).pop()?.source);
        let place = self.machine.place(pc);
        source.map_or(place.to_string(), |source| format!("{source}, {place}"))
    }
}

fn without_preemption(failure: &Failure) -> &'static str {
    match failure {
        Failure::Stuck { .. } => "It hangs with no preemption, when each thread simply runs until it waits.",
        _ => {
            "It fails with no preemption, when each thread simply runs until it waits. It may fail in every run."
        }
    }
}
