//! Merged results on the terminal.

use std::collections::BTreeSet;

use super::cell::{library, subject};
use super::closing::last_lines;
use super::grouping::group;
use super::headline::counts;
use super::next::next_command;
use super::{describe_cell, items};
use crate::record::Verdict;
use crate::results::{Review, Standing};
use crate::support::text::{counted, date, listed, one_line};

/// How many failures get their whole evidence, and how many hosts and libraries get a line.
const MOST_EVIDENCE: usize = 10;
const MOST_LINES: usize = 40;

pub fn describe_review(review: &Review) -> String {
    let summary = review.summary();
    let items = items::items(review);
    let mut lines = sources(review);
    lines.push(String::new());
    lines.extend(quiet_cells(review));
    let mut new: Vec<_> =
        items.iter().filter(|item| item.standing == Standing::New).filter_map(|item| item.case).collect();
    new.dedup_by_key(|case| std::ptr::from_ref(*case));
    for case in new.iter().take(MOST_EVIDENCE) {
        lines.extend(case.entry.record.map(|record| describe_cell(record, &case.entry.run.folder)));
    }
    lines.extend([String::new(), format!("Cells: {}.", counts(&summary))]);
    lines.extend(last_lines(review, &summary, &items));
    lines.extend(next_command(review).map(|command| format!("Next: {}", one_line(&command))));
    lines.join("\n")
}

/// Which runs and machines the review rests on.
pub(super) fn sources(review: &Review) -> Vec<String> {
    let last = review.runs.iter().map(|run| run.opening.started).fold(0.0, f64::max);
    let plans: BTreeSet<&str> = review.runs.iter().filter_map(|run| run.opening.plan.as_deref()).collect();
    let mut first = counted(review.runs.len() as u64, "run");
    if !plans.is_empty() {
        first += &format!(" of {}", listed(plans.into_iter().map(one_line), 5));
    }
    if last > 0.0 {
        first +=
            &format!(", {} {}", if review.runs.len() > 1 { "the last begun" } else { "begun" }, date(last));
    }
    if review.earlier_runs > 0 {
        first += &format!("; {} as history", counted(review.earlier_runs as u64, "earlier run"));
    }
    let hosts = review.cases.iter().map(|case| case.entry.host).filter(|host| !host.name.is_empty());
    let machines = group(hosts.map(|host| ((&host.cpu, host.cpus, host.smt, &host.kernel), host)));
    let machines = machines.iter().take(MOST_LINES).map(|alike| {
        let names: BTreeSet<&str> = alike.iter().map(|host| host.name.as_str()).collect();
        let (host, names) = (alike[0], listed(names.into_iter().map(Into::into), 5));
        let cpus = counted(host.cpus as u64, "CPU");
        one_line(&format!("{names}: {}, {cpus}, SMT {}, Linux {}", host.cpu, host.smt, host.kernel))
    });
    std::iter::once(first).chain(machines).collect()
}

/// A line for the passes on each library, and one for each reason to skip.
fn quiet_cells(review: &Review) -> Vec<String> {
    let with = |verdict| review.records().filter(move |record| record.outcome.verdict == verdict);
    let passes =
        group(with(Verdict::Pass).map(|record| ((&record.libc.name, &record.preload, &record.lock), record)));
    let skips = group(with(Verdict::Skip).map(|record| (&record.outcome.reason, record)));
    let mut lines = Vec::new();
    for groups in [passes, skips] {
        for records in groups.iter().take(MOST_LINES) {
            let outcome = &records[0].outcome;
            let what = outcome.reason.as_deref().map_or_else(|| library(records[0]), one_line);
            let subjects: BTreeSet<String> = records.iter().map(|record| subject(record)).collect();
            let (count, subjects) = (counted(records.len() as u64, "cell"), listed(subjects, 30));
            lines.push(format!("{} {what} · {count}: {subjects}", outcome.verdict));
        }
        lines.extend(
            groups.get(MOST_LINES).map(|_| format!("     and {} more such lines", groups.len() - MOST_LINES)),
        );
    }
    lines
}
