//! How a run opens and closes on the terminal: what was found, what was not tested, what to run next.

use std::collections::BTreeSet;
use std::path::Path;

use super::cell::{library, subject};
use super::text::{counted, quoted};
use crate::record::{CellRecord, Engine, RunRecord, Smt, Summary, Verdict};
use crate::workloads;

pub fn describe_opening(run: &RunRecord) -> String {
    let host = &run.host;
    format!(
        "lockrattle {} · {}, {}, SMT {}, {} · {} · seed {}",
        run.version,
        host.cpu,
        counted(host.cpus as u64, "CPU"),
        host.smt,
        if host.htm { "HTM" } else { "no HTM" },
        counted(run.cells.len() as u64, "cell"),
        run.seed
    )
}

/// `folder` is what the records' replay paths are relative to.
pub fn describe_closing(run: &RunRecord, cells: &[CellRecord], summary: &Summary, folder: &Path) -> String {
    let mut lines = vec![String::new(), counts(summary)];
    lines.extend(found(cells, summary));
    let gaps = not_tested(run, cells, summary);
    if !gaps.is_empty() {
        lines.push(format!("Not tested: {}.", gaps.join("; ")));
    }
    lines.push(format!("Next: {}", next_command(cells, summary, folder)));
    lines.join("\n")
}

fn counts(summary: &Summary) -> String {
    let counts = [
        (summary.pass, "passed"),
        (summary.fail, "failed"),
        (summary.inconclusive, "inconclusive"),
        (summary.skip, "skipped"),
        (summary.error, "could not run"),
        (summary.missing, "not started"),
    ];
    let parts: Vec<String> =
        counts.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{n} {what}")).collect();
    let ending = if summary.interrupted { "Interrupted" } else { "Done" };
    format!("{ending} after {:.1} s. Cells: {}.", summary.seconds, parts.join(", "))
}

fn found(cells: &[CellRecord], summary: &Summary) -> Vec<String> {
    let findings: BTreeSet<String> = (cells.iter())
        .flat_map(|cell| cell.outcome.findings.iter().map(move |finding| (cell, finding)))
        .map(|(cell, finding)| {
            let culprit = finding.function.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
            format!("Found: {}{culprit} · {} · {}", finding.kind, subject(cell), library(cell))
        })
        .collect();
    match findings.is_empty() {
        true if summary.pass == 0 => {
            vec!["Nothing was found, but no cell passed either, so this proves nothing.".into()]
        }
        true => vec!["No fault was found.".into()],
        false => findings.into_iter().collect(),
    }
}

fn not_tested(run: &RunRecord, cells: &[CellRecord], summary: &Summary) -> Vec<String> {
    let mut gaps = Vec::new();
    let undecided = summary.inconclusive + summary.skip + summary.error + summary.missing;
    if undecided > 0 {
        gaps.push(format!("{} with no result", counted(undecided as u64, "cell")));
    }
    let others = unrun_workloads(cells);
    if others > 0 && summary.missing == 0 {
        gaps.push(counted(others as u64, "other workload"));
    }
    let on_hardware = || cells.iter().filter(|cell| cell.engine == Engine::Stress);
    if !on_hardware().any(|cell| cell.outcome.elision_active) {
        gaps.push(format!(
            "elision on real hardware{}",
            if run.host.htm { "" } else { " (this CPU has no HTM)" }
        ));
    }
    if run.host.smt != Smt::On {
        gaps.push(format!("SMT ({} here)", run.host.smt));
    }
    gaps
}

fn unrun_workloads(cells: &[CellRecord]) -> usize {
    workloads::ALL.iter().filter(|workload| cells.iter().all(|cell| cell.workload != workload.name)).count()
}

fn next_command(cells: &[CellRecord], summary: &Summary, folder: &Path) -> String {
    if let Some(replay) =
        cells.iter().flat_map(|cell| &cell.outcome.findings).find_map(|found| found.replay.as_ref())
    {
        return format!("lockrattle replay {}", quoted(&folder.join(replay).to_string_lossy()));
    }
    let with = |verdict| cells.iter().find(|cell| cell.outcome.verdict == verdict);
    match (with(Verdict::Inconclusive), with(Verdict::Pass)) {
        (Some(cell), _) if !summary.interrupted => {
            format!("lockrattle run {}{} --duration 30s", cell.workload, library_options(cell))
        }
        (_, Some(cell)) if run_was_all(cells) => {
            format!("lockrattle run all{} --budget 1h", library_options(cell))
        }
        (_, Some(cell)) => format!("lockrattle run all{}", library_options(cell)),
        _ => "lockrattle host (it shows what can be tested here)".into(),
    }
}

/// `core` alone does not count as everything, even in a build that has no other workloads.
fn run_was_all(cells: &[CellRecord]) -> bool {
    unrun_workloads(cells) == 0
        && workloads::ALL.iter().any(|workload| workload.group != workloads::Group::Core)
}

fn library_options(cell: &CellRecord) -> String {
    let mut options = String::new();
    if cell.libc.name != "host" {
        options += &format!(" --libc {}", quoted(&cell.libc.name));
    }
    if !cell.preload.is_empty() {
        options += &format!(" --preload {}", quoted(&cell.preload.join(":")));
    }
    options
}
