//! One cell on the terminal: a line for a pass, the whole evidence for a failure.

use std::path::Path;

use super::describe_finding;
use super::text::{counted, grouped};
use crate::record::{CellRecord, Elision, Engine, Placement, Verdict};

/// The workload and its fixed parameters.
pub(super) fn subject(record: &CellRecord) -> String {
    record.params.iter().fold(record.workload.clone(), |text, (name, value)| format!("{text} {name}={value}"))
}

/// The library and its preloads.
pub(super) fn library(record: &CellRecord) -> String {
    let libc = &record.libc;
    let text = format!("{} {} {} ({})", libc.kind, libc.version, libc.arch, last_component(&libc.name));
    record.preload.iter().fold(text, |text, preload| format!("{text} + {}", last_component(preload)))
}

fn last_component(path: &str) -> &str {
    Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path)
}

/// The engine and the other matrix values that are not at their plainest.
fn conditions(record: &CellRecord) -> String {
    let mut parts = vec![record.engine.to_string(), counted(record.threads.into(), "thread")];
    parts.extend((record.placement != Placement::Any).then(|| record.placement.to_string()));
    parts.extend((record.elision == Elision::On).then(|| "elision on".into()));
    parts.extend(record.env.iter().map(|(name, value)| format!("{name}={value}")));
    parts.join(", ")
}

/// `folder` is what the record's replay paths are relative to.
pub fn describe_cell(record: &CellRecord, folder: &Path) -> String {
    let outcome = &record.outcome;
    let label = match outcome.verdict {
        Verdict::Pass | Verdict::Skip => outcome.verdict.to_string(),
        verdict => verdict.name().to_uppercase(),
    };
    let mut text = format!("{label} {} · {} · {}", subject(record), library(record), conditions(record));
    let unit = if record.engine == Engine::Explore { "schedule" } else { "round" };
    match outcome.verdict {
        Verdict::Pass => {
            text +=
                &format!(" · {}, {} in the race", counted(outcome.rounds, unit), grouped(outcome.reached));
        }
        Verdict::Fail => {
            text += &format!(" · {} in {}", counted(outcome.hits, "hit"), counted(outcome.rounds, unit));
            outcome
                .findings
                .iter()
                .for_each(|finding| text += &format!("\n{}", describe_finding(finding, folder)));
        }
        _ => {}
    }
    let mut remarks: Vec<String> = outcome.reason.iter().cloned().collect();
    remarks.extend(
        outcome
            .coverage
            .clone()
            .filter(|_| record.engine == Engine::Explore && outcome.verdict == Verdict::Pass),
    );
    remarks.extend(outcome.observations.iter().map(|(seen, count)| format!("{}×: {seen}", grouped(*count))));
    if !outcome.observations.is_empty() {
        remarks
            .push(format!("Elision was {}.", if outcome.elision_active { "active" } else { "not active" }));
    }
    remarks.extend(outcome.notes.iter().cloned());
    remarks.iter().flat_map(|remark| remark.lines()).for_each(|line| text += &format!("\n     {line}"));
    if outcome.verdict == Verdict::Fail { format!("\n{text}\n") } else { text }
}

pub fn describe_control(record: &CellRecord) -> String {
    let outcome = &record.outcome;
    match outcome.verdict {
        Verdict::Fail => {
            let (rounds, milliseconds) = (counted(outcome.rounds, "round"), record.seconds * 1e3);
            format!(
                "control caught: the late write that we planted showed after {rounds} ({milliseconds:.0} ms)"
            )
        }
        _ => format!(
            "control NOT caught: {}. No stress cell can pass in this run.",
            outcome
                .reason
                .as_deref()
                .unwrap_or("the late write that we planted went unseen")
                .trim_end_matches('.')
        ),
    }
}
