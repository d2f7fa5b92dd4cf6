//! A bisect's answer, as plain text to paste into a bug report.

use std::path::Path;

use super::describe_cell;
use crate::record::{BisectRecord, Direction, RevisionRecord, RunRecord};
use crate::support::shell::quoted;
use crate::support::text::counted;
use crate::world::Kind;

pub fn describe_bisect(run: &RunRecord, record: &BisectRecord, folder: &Path) -> String {
    let mut parts = vec![headline(record)];
    parts.extend(record.example.iter().map(|example| describe_cell(example, folder).trim().to_owned()));
    if !record.revisions.is_empty() {
        parts.push(evidence(record));
    }
    let arguments: String = run.command.iter().skip(1).map(|word| format!(" {}", quoted(word))).collect();
    let host = &run.host;
    parts.push(format!(
        "Command: lockrattle{arguments}\nWith:    lockrattle {}, seed {}, on {} ({}), Linux {}",
        run.version, run.seed, host.cpu, host.arch, host.kernel
    ));
    format!("\n{}", parts.join("\n\n"))
}

fn headline(record: &BisectRecord) -> String {
    let (Some(change), Some(old), Some(new)) = (record.change, &record.last_old, &record.first_new) else {
        return format!("NO ANSWER. {}", record.reason.as_deref().unwrap_or_default());
    };
    let (verb, labels) = match change {
        Direction::Broke => ("broke", ["last good:", "first bad:"]),
        Direction::Fixed => ("was fixed", ["last bad:  ", "first good:"]),
    };
    let percent = (record.confidence.unwrap_or(0.0) * 1e4).floor() / 1e2;
    let (workload, from, to) = (&record.workload, short_name(old), short_name(new));
    let mut text = format!("{workload} {verb} between {from} and {to}, with {percent}% confidence.");
    for (label, name) in labels.into_iter().zip([old, new]) {
        let about = record.revisions.iter().find(|row| row.name == *name).map_or("", |row| &row.about);
        text += &format!("\n  {label} {name} ({about})");
    }
    if !record.untested.is_empty() {
        let count = counted(record.untested.len() as u64, "revision");
        text += &format!("\n  The change may also be in the {count} between them that could not be tested:");
        record.untested.iter().for_each(|name| text += &format!("\n    {name}"));
    }
    if !record.ignored_kinds.is_empty() {
        text += &format!("\n  Not counted, since the good end has it too: {}.", names(&record.ignored_kinds));
    }
    text
}

fn evidence(record: &BisectRecord) -> String {
    let runs = counted(record.revisions.iter().map(|row| u64::from(row.runs)).sum(), "run");
    let mut text =
        format!("Evidence: {runs} on {} of {} revisions", record.revisions.len(), record.total_revisions);
    let width = record.revisions.iter().map(|row| short_name(&row.name).chars().count()).max().unwrap_or(0);
    for row in &record.revisions {
        text += &format!("\n  {:>4}  {:width$}  {}", row.position, short_name(&row.name), outcome(row));
    }
    text
}

fn outcome(row: &RevisionRecord) -> String {
    match &row.problem {
        Some(problem) if row.runs == 0 => {
            format!("not tested: {}", problem.lines().next().unwrap_or("").trim_end_matches(':'))
        }
        _ => {
            format!("{:>3} of {:>3} failed  {}", row.failures, row.runs, names(&row.kinds)).trim_end().into()
        }
    }
}

fn names(kinds: &[Kind]) -> String {
    kinds.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(", ")
}

/// A commit by the start of its id, and anything else in full.
pub fn short_name(name: &str) -> &str {
    if name.len() >= 40 && name.bytes().all(|byte| byte.is_ascii_hexdigit()) { &name[..12] } else { name }
}
