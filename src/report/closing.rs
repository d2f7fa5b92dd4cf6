//! How a run opens and closes on the terminal: what was found, what was not tested, what to run next.

use super::headline::{counts, headline};
use super::items::{self, Item};
use super::next::{exploration, next_command, next_when_clear, unrun_workloads, with_budget};
use super::passes;
use crate::record::{Engine, RunRecord, Smt, Summary};
use crate::results::{Review, Standing};
use crate::support::text::{counted, grouped, one_line};

/// How many items of one standing the last lines hold.
const MOST_ITEMS: usize = 40;

pub fn describe_opening(run: &RunRecord) -> String {
    let host = &run.host;
    let shard = run.shard.as_ref().map(|shard| format!(" in shard {}/{}", shard.number, shard.of));
    format!(
        "lockrattle {} · {}, {}, SMT {}, {}{} · {}{} · seed {}",
        run.version,
        host.cpu,
        counted(host.cpus as u64, "CPU"),
        host.smt,
        if host.htm { "HTM" } else { "no HTM" },
        host.htm_remark(),
        counted(run.cells.len() as u64, "cell"),
        shard.unwrap_or_default(),
        run.seed
    )
}

/// The last lines of `run`. Cells without a result were explained as they ended, and are not listed again.
/// So were the findings, and with `verbose` the passes.
pub fn describe_closing(review: &Review, summary: &Summary, verbose: bool) -> String {
    let ending = if summary.interrupted { "Interrupted" } else { "Done" };
    let mut items = items::items(review);
    items.retain(|item| {
        ![Standing::Error, Standing::Missing, Standing::Inconclusive].contains(&item.standing)
    });
    let mut lines = vec![String::new()];
    if !verbose {
        // Of a nightly run's long log, often only the tail is read.
        let is_nightly = review.compared || review.runs.iter().any(|run| run.opening.plan.is_some());
        items = if is_nightly { items } else { told_once(items) };
        lines.extend(passes::describe(review));
        lines.extend((lines.len() > 1).then(String::new));
    }
    lines.push(format!("{ending} after {:.1} s. Cells: {}.", summary.seconds, counts(summary)));
    lines.extend(effort(review));
    lines.extend(overtime(review).filter(|_| summary.budget_needed.is_none()));
    let budget = summary.budget_needed.map(|seconds| format!("{seconds:.0}s"));
    lines.extend(budget.as_ref().map(|budget| {
        format!("The budget was too short for every cell to reach the floor: --budget {budget} would do.")
    }));
    lines.extend(last_lines(review, summary, &items));
    let with_budget = budget.filter(|_| summary.new == 0).and_then(|budget| with_budget(review, &budget));
    let next = with_budget.or_else(|| next_command(review)).unwrap_or_else(|| next_when_clear(review));
    lines.extend(
        exploration(review).map(|command| format!("To search its interleavings: {}", one_line(&command))),
    );
    lines.push(format!("Next: {}", one_line(&next)));
    lines.join("\n")
}

/// One item for each fault, however many workloads showed it, and without the sentence that its cell has told.
fn told_once<'r>(items: Vec<Item<'r>>) -> Vec<Item<'r>> {
    let mut kept: Vec<Item> = Vec::new();
    for mut item in items {
        let record = |item: &Item<'r>| item.case.and_then(|case| case.entry.record);
        if let Some((cell, finding)) = record(&item).zip(item.finding) {
            let is_same = |known: &Item<'r>| {
                (known.standing, &known.title) == (item.standing, &item.title)
                    && record(known).is_some_and(|known| known.has_told(cell, finding))
            };
            if kept.iter().any(is_same) {
                continue;
            }
            item.lines.remove(0);
        }
        kept.push(item);
    }
    kept
}

/// How much each engine did.
fn effort(review: &Review) -> Option<String> {
    let of_engine = |engine: Engine, how: &str| {
        let cells = || review.records().filter(move |record| record.engine == engine);
        let rounds = cells().map(|record| record.outcome.rounds).fold(0, u64::saturating_add);
        let seconds: f64 = cells().map(|record| record.seconds).sum();
        (rounds > 0).then(|| format!("{} {how} in {seconds:.1} s", counted(rounds, engine.unit())))
    };
    let searches = || review.records().filter_map(|record| record.outcome.weak_search.as_ref());
    let weak = searches().map(|search| search.schedules).fold(0, u64::saturating_add);
    let memory = match searches().next() {
        Some(_) => format!("{} with a weak access", grouped(weak)),
        None => "sequentially consistent".into(),
    };
    let done = [
        of_engine(Engine::Stress, "on real threads"),
        of_engine(Engine::Explore, &format!("of emulated code, {memory},")),
    ];
    let done: Vec<String> = done.into_iter().flatten().collect();
    (!done.is_empty()).then(|| format!("Ran {}.", done.join(", and ")))
}

fn overtime(review: &Review) -> Option<String> {
    let overtimes: Vec<f64> = review.records().filter_map(|record| record.overtime).collect();
    let (cells, seconds) = (counted(overtimes.len() as u64, "cell"), overtimes.iter().sum::<f64>());
    (seconds >= 0.05).then(|| {
        format!("To reach the floor, {cells} went on for {seconds:.1} s more in all. The host may be busy.")
    })
}

/// The worst comes last, since that is what the tail of a log shows.
pub(super) fn last_lines(review: &Review, summary: &Summary, items: &[Item]) -> Vec<String> {
    let mut lines = super::code_coverage::describe(review);
    lines.extend(super::conclusions(review));
    lines.extend(not_tested(review, summary));
    for alike in items.chunk_by(|a, b| a.standing == b.standing).rev() {
        for item in alike.iter().take(MOST_ITEMS) {
            lines.push(format!("{}: {}", item.label, item.whole_title()));
            lines.extend(item.lines.iter().map(|line| format!("  {line}")));
            let wanted = item.standing <= Standing::Inconclusive;
            lines.extend(
                item.command.filter(|_| wanted).map(|command| format!("  Rerun: {}", one_line(command))),
            );
        }
        if let Some(next) = alike.get(MOST_ITEMS) {
            let more = grouped((alike.len() - MOST_ITEMS) as u64);
            lines.push(format!("{}: {more} more, which `lockrattle report --html` shows", next.label));
        }
    }
    lines.push(headline(review, summary));
    lines
}

pub(super) fn not_tested(review: &Review, summary: &Summary) -> Option<String> {
    let mut gaps = Vec::new();
    if summary.skip > 0 {
        gaps.push(counted(summary.skip as u64, "skipped cell"));
    }
    let others = unrun_workloads(review);
    let is_whole = summary.missing + summary.missing_runs == 0
        && !matches!(review.runs[..], [only] if only.opening.shard.is_some());
    if others > 0
        && is_whole
        && review.records().any(|record| record.program.is_empty() && record.lock.is_none())
    {
        gaps.push(counted(others as u64, "other workload"));
    }
    let hosts = || review.cases.iter().map(|case| case.entry.host);
    if !review.records().any(|record| record.engine != Engine::Explore && record.outcome.elision_active) {
        let why = if hosts().any(|host| host.htm) { "" } else { " (no CPU here has HTM)" };
        gaps.push(format!("elision on real hardware{why}"));
    }
    if let Some(host) = hosts().next().filter(|_| hosts().all(|host| host.smt != Smt::On)) {
        gaps.push(format!("SMT ({} here)", host.smt));
    }
    (!gaps.is_empty()).then(|| format!("Not tested: {}.", gaps.join("; ")))
}
