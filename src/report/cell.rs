//! One cell on the terminal: a line for a pass, the whole evidence for a failure.

use std::path::Path;

use super::finding::stack_lines;
use super::{all_clear, describe_finding};
use crate::record::{CellRecord, Elision, Engine, Guard, Memory, Placement, Signature, Verdict};
use crate::support::shell;
use crate::support::text::{counted, grouped, last_component, one_line, shortened};

/// All that sets a cell apart, on one line.
pub(super) fn name(record: &CellRecord) -> String {
    format!("{} · {} · {}", subject(record), library(record), conditions(record))
}

/// The workload's name, or the program's command.
pub(super) fn workload(record: &CellRecord) -> String {
    match record.program.is_empty() {
        true => one_line(&record.workload),
        false => shortened(&shell::joined(&record.program), 100),
    }
}

/// The workload and its fixed parameters.
pub(super) fn subject(record: &CellRecord) -> String {
    one_line(
        &record.params.iter().fold(workload(record), |text, (name, value)| format!("{text} {name}={value}")),
    )
}

/// Such as `glibc 2.36 x86_64`.
pub(super) fn build(record: &CellRecord) -> String {
    one_line(&format!("{} {} {}", record.libc.kind, record.libc.version, record.libc.arch))
}

/// The library, its preloads, and any custom lock. A short path stays whole, so that `v1/lock.so` and
/// `v2/lock.so` differ.
pub(super) fn library(record: &CellRecord) -> String {
    const SHORT: usize = 24;
    library_with(record, |path| if path.len() <= SHORT { path } else { last_component(path) })
}

/// As `library`, with what `shown` leaves of each path.
pub(super) fn library_with(record: &CellRecord, shown: fn(&str) -> &str) -> String {
    let text = format!("{} ({})", build(record), shown(&record.libc.name));
    let additions = record.preload.iter().chain(&record.lock);
    one_line(&additions.fold(text, |text, file| format!("{text} + {}", shown(file))))
}

/// The engine and the other matrix values that are not at their plainest.
pub(super) fn conditions(record: &CellRecord) -> String {
    let mut parts = vec![record.engine.to_string()];
    parts.extend((record.threads > 0).then(|| counted(record.threads.into(), "thread")));
    parts.extend((record.placement != Placement::Any).then(|| record.placement.to_string()));
    parts.extend((record.elision == Elision::On).then(|| "elision on".into()));
    parts.extend((record.memory == Some(Memory::Sc)).then(|| "memory sc".into()));
    parts.extend((record.guard != Guard::None).then(|| format!("guard {}", record.guard)));
    parts.extend(record.env.iter().map(|(name, value)| format!("{name}={value}")));
    one_line(&parts.join(", "))
}

/// How much it did, and to what effect.
pub(super) fn work(record: &CellRecord) -> String {
    let outcome = &record.outcome;
    let hit = if record.engine == Engine::Program { "failure" } else { "hit" };
    let rounds = counted(outcome.rounds, record.engine.unit());
    let ignored = match all_clear::exposure(record).ignored {
        0 => String::new(),
        count => format!(", {}", all_clear::ignored(count)),
    };
    match outcome.verdict {
        Verdict::Fail => format!("{} in {rounds}{ignored}", counted(outcome.hits, hit)),
        _ if !record.program.is_empty() => rounds + &ignored,
        _ => format!("{rounds}, {} in the race", grouped(outcome.reached)),
    }
}

/// `folder` is what the record's replay paths are relative to.
pub fn describe_cell(record: &CellRecord, folder: &Path) -> String {
    describe_cell_after(record, &[], folder)
}

/// As `describe_cell`, with one line for each finding that one of the `earlier` cells has told.
pub fn describe_cell_after(record: &CellRecord, earlier: &[CellRecord], folder: &Path) -> String {
    let outcome = &record.outcome;
    let findings = &outcome.findings;
    let is_expected =
        !findings.is_empty() && findings.iter().all(|finding| record.expectation_for(finding).is_some());
    let label = match outcome.verdict {
        Verdict::Pass | Verdict::Skip => outcome.verdict.to_string(),
        Verdict::Fail if is_expected => "fail (expected)".into(),
        verdict => verdict.name().to_uppercase(),
    };
    let mut text = format!("{label} {}", name(record));
    if matches!(outcome.verdict, Verdict::Pass | Verdict::Fail) {
        text += &format!(" · {}", work(record));
    }
    let teller = |finding| earlier.iter().find(|cell| cell.has_told(record, finding));
    if !findings.is_empty() && findings.iter().all(|finding| teller(finding).is_some()) {
        return format!("{text} · as above");
    }
    for finding in findings {
        text += &match teller(finding) {
            Some(_) => format!("\n  The {}, as above.", one_line(&Signature::of(finding).to_string())),
            None => format!("\n{}", describe_finding(finding, folder)),
        };
    }
    remarks(record)
        .iter()
        .flat_map(|remark| remark.lines())
        .for_each(|line| text += &format!("\n     {line}"));
    last_stacks(record).iter().for_each(|line| text += &format!("\n     {}", one_line(line)));
    if outcome.verdict == Verdict::Fail { format!("\n{text}\n") } else { text }
}

/// Whatever else the engine had to say.
pub(super) fn remarks(record: &CellRecord) -> Vec<String> {
    let outcome = &record.outcome;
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
    remarks.extend(record.throughput.as_ref().map(super::throughput::describe));
    remarks
        .extend(record.overtime.map(|seconds| format!("It went on for {seconds:.1} s more, for the floor.")));
    remarks.extend(all_clear::remarks(record));
    remarks.extend(outcome.notes.iter().cloned());
    remarks
}

/// Where a program's run was when it was ended, if it seemed stuck.
pub(super) fn last_stacks(record: &CellRecord) -> Vec<String> {
    let stacks = &record.outcome.stacks;
    let heading = match record.interrupted {
        true => "When it was interrupted, a run had gone quiet. Its threads:",
        false => "Where it was idle, the likeliest cause first:",
    };
    stacks.first().map(|_| heading.into()).into_iter().chain(stack_lines(stacks)).collect()
}

pub fn describe_control(record: &CellRecord) -> String {
    let outcome = &record.outcome;
    match outcome.verdict {
        _ if record.has_caught_control() => {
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
