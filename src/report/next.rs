//! The commands that a report suggests.

use std::collections::HashSet;

use super::all_clear::exposure;
use super::finding::replay_command;
use crate::record::{CellRecord, Elision, Engine, Verdict};
use crate::results::{Review, Standing};
use crate::support::shell::{self, quoted};
use crate::workloads;

/// The options that belong to one run, and not to what it tests.
const BOUNDS: [&str; 7] = ["--repeat", "--rounds", "--duration", "--budget", "--seed", "--out", "--baseline"];

/// The run's own command, with `added` options in place of the `dropped` ones, which each take a value.
fn amended(review: &Review, dropped: &[&str], added: &[&str]) -> Option<String> {
    let words = review.runs.first()?.opening.command.iter().skip(2).map(String::as_str);
    let (options, program): (Vec<&str>, Vec<&str>) = (
        words.clone().take_while(|word| *word != "--").collect(),
        words.skip_while(|word| *word != "--").collect(),
    );
    let before = std::iter::once(&"").chain(&options);
    // A finished run has nothing to resume.
    let kept = before.zip(&options).filter(|(before, word)| {
        let name = word.split('=').next().unwrap_or_default();
        !dropped.contains(before) && !dropped.contains(&name) && name != "--resume"
    });
    let words = ["lockrattle", "run"].into_iter().chain(kept.map(|(_, word)| *word));
    Some(shell::joined(words.chain(added.iter().copied()).chain(program)))
}

pub(super) fn with_budget(review: &Review, budget: &str) -> Option<String> {
    amended(review, &["--budget"], &["--budget", budget])
}

/// A cell ends a little after its time, so this rounds to what the user asked for.
fn ten_times_as_long(cell: &CellRecord) -> String {
    format!("{}s", cell.seconds.round().max(1.0) * 10.0)
}

/// Ten times as much, under the guards. All that says how to run the program, or what a failure is, stays.
fn longer_hunt(review: &Review, cell: &CellRecord) -> Option<String> {
    let exposure = exposure(cell);
    let (option, amount) = match exposure.survived.max(exposure.idle) > 0 {
        true => ("--duration", ten_times_as_long(cell)),
        false => ("--repeat", cell.outcome.rounds.saturating_mul(10).to_string()),
    };
    amended(review, &[&["--guard"][..], &BOUNDS].concat(), &["--guard", "check,order,shake", option, &amount])
}

/// The same program under explore, if native runs of it have found nothing.
pub(super) fn exploration(review: &Review) -> Option<String> {
    let is_clear =
        |record: &CellRecord| record.engine == Engine::Program && record.outcome.verdict == Verdict::Pass;
    let is_direct = review.runs.first()?.opening.plan.is_none() && review.records().next().is_some();
    let dropped = ["--guard", "--timeout", "--stall", "--placement", "--engine", "--jobs"];
    amended(review, &[&dropped[..], &BOUNDS].concat(), &["--engine", "explore"])
        .filter(|_| is_direct && review.records().all(is_clear))
}

/// What to do about the worst cell, if any needs something done.
pub(super) fn next_command(review: &Review) -> Option<String> {
    let replay = review
        .with(Standing::New)
        .find_map(|case| replay_command(case.worst_finding()?, &case.entry.run.folder));
    let open = review.with(Standing::New).chain(review.with(Standing::Inconclusive));
    replay.or_else(|| {
        open.filter_map(|case| case.entry.record)
            .filter(|record| !record.interrupted)
            .find_map(|record| record.rerun.clone())
    })
}

pub(super) fn next_when_clear(review: &Review) -> String {
    let Some(run) = review.runs.first() else { return "lockrattle run".into() };
    let is_saved = !run.folder.as_os_str().is_empty();
    if review.interrupted && is_saved {
        return format!("lockrattle run --resume --out {}", quoted(&run.folder.to_string_lossy()));
    }
    if is_saved && (run.opening.plan.is_some() || run.opening.shard.is_some()) {
        let others = if run.opening.shard.is_some() { " OTHER_SHARDS" } else { "" };
        return format!(
            "lockrattle report {}{others} --html report.html",
            quoted(&run.folder.to_string_lossy())
        );
    }
    let tested =
        review.records().find(|record| matches!(record.outcome.verdict, Verdict::Pass | Verdict::Fail));
    match tested {
        // A plan's paths do not hold in the current directory.
        Some(_) if run.opening.plan.is_some() => "lockrattle run all".into(),
        Some(cell) if cell.engine == Engine::Program => longer_hunt(review, cell).unwrap_or_default(),
        Some(cell) if !cell.program.is_empty() => {
            amended(review, &BOUNDS, &["--budget", &ten_times_as_long(cell)]).unwrap_or_default()
        }
        Some(cell) if run_was_all(review) || cell.lock.is_some() => {
            format!("lockrattle run all{} --budget 1h", library_options(cell))
        }
        Some(cell) => format!("lockrattle run all{}", library_options(cell)),
        None => "lockrattle host (it shows what can be tested here)".into(),
    }
}

/// `core` alone does not count as everything, even in a build that has no other workloads.
fn run_was_all(review: &Review) -> bool {
    unrun_workloads(review) == 0
        && workloads::ALL.iter().any(|workload| !workload.is_in(workloads::Group::Core))
}

pub(super) fn library_options(cell: &CellRecord) -> String {
    let mut options = String::new();
    if cell.libc.name != "host" {
        options += &format!(" --libc {}", quoted(&cell.libc.name));
    }
    if !cell.preload.is_empty() {
        options += &format!(" --preload {}", quoted(&cell.preload.join(":")));
    }
    if cell.engine == Engine::Program && cell.elision == Elision::On {
        options += " --elision on";
    }
    options.extend(cell.lock.as_ref().map(|lock| format!(" --lock {}", quoted(lock))));
    options
}

pub(super) fn unrun_workloads(review: &Review) -> usize {
    let run: HashSet<&str> = review.records().map(|record| record.workload.as_str()).collect();
    workloads::ALL.iter().filter(|workload| !run.contains(workload.name)).count()
}
