//! The cells that passed, in brief: a row for each workload, with the work of each engine.

use super::cell::{library, subject};
use super::grouping::group;
use crate::record::{CellRecord, Engine, Verdict};
use crate::results::Review;
use crate::support::text::{counted, grouped, listed, one_line};

/// How many different notes are shown.
const MOST_NOTES: usize = 4;

/// Whether `describe` stands for this cell, so that it needs no lines of its own.
pub fn is_brief(record: &CellRecord) -> bool {
    record.outcome.verdict == Verdict::Pass && record.engine != Engine::Program && record.program.is_empty()
}

/// A table for each library, and then what the cells had to add.
pub(super) fn describe(review: &Review) -> Vec<String> {
    let passes = || review.records().filter(|record| is_brief(record));
    let mut lines: Vec<String> = group(passes().map(|record| (library(record), record)))
        .iter()
        .flat_map(|cells| table(cells))
        .collect();
    let noted =
        passes().flat_map(|record| record.outcome.notes.iter().map(move |note| (note, (note, record))));
    let notes = group(noted);
    for same in notes.iter().take(MOST_NOTES) {
        let workloads = group(same.iter().map(|(_, record)| (&record.workload, &record.workload)));
        let workloads = listed(workloads.iter().map(|names| names[0].clone()), 2);
        lines.push(one_line(&format!("{workloads}: {}", same[0].0)));
    }
    if notes.len() > MOST_NOTES {
        lines.push(format!("--verbose shows {}.", counted((notes.len() - MOST_NOTES) as u64, "more note")));
    }
    lines
}

fn table(cells: &[&CellRecord]) -> Vec<String> {
    const STRESS: [&str; 2] = ["stress rounds", "in the race"];
    const EXPLORE: [&str; 2] = ["explore schedules", "searched in full"];
    let has = |engine| cells.iter().any(|record| record.engine == engine);
    let row = |name: String, stress: [String; 2], explore: [String; 2]| -> Vec<String> {
        let stress = stress.into_iter().filter(|_| has(Engine::Stress));
        let explore = explore.into_iter().filter(|_| has(Engine::Explore));
        std::iter::once(name).chain(stress).chain(explore).collect()
    };
    let heading = row(format!("pass {}", library(cells[0])), STRESS.map(Into::into), EXPLORE.map(Into::into));
    let workloads = group(cells.iter().map(|record| (subject(record), *record)));
    let rows = workloads.iter().map(|cells| {
        let of = |engine| cells.iter().copied().filter(move |record| record.engine == engine);
        let total = |engine, count: fn(&CellRecord) -> u64| {
            of(engine).map(count).reduce(u64::saturating_add).map_or("-".into(), grouped)
        };
        let rounds = |record: &CellRecord| record.outcome.rounds;
        row(
            format!("  {}", subject(cells[0])),
            [total(Engine::Stress, rounds), total(Engine::Stress, |record| record.outcome.reached)],
            [total(Engine::Explore, rounds), searched(of(Engine::Explore))],
        )
    });
    aligned(&std::iter::once(heading).chain(rows).collect::<Vec<_>>())
}

/// What all of these cells have covered.
fn searched<'a>(cells: impl Iterator<Item = &'a CellRecord> + Clone) -> String {
    let strong = match cells.clone().map(|it| (it.outcome.exhaustive, it.outcome.preemption_bound)).min() {
        None => "-".into(),
        Some((true, _)) => "every schedule".into(),
        Some((false, Some(bound))) => counted(bound.into(), "preemption"),
        Some((false, None)) => "no bound".into(),
    };
    let weak = cells.filter_map(|record| record.outcome.weak_search.as_ref());
    match weak.map(|it| (it.exhaustive, it.preemption_bound.zip(it.access_bound))).min() {
        None | Some((true, _)) => strong,
        Some((false, Some((bound, accesses)))) => format!("{strong}; {bound} with {accesses} weak"),
        Some((false, None)) => format!("{strong}; no weak bound"),
    }
}

/// The first column is flush left, and the others flush right.
fn aligned(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let line = |row: &Vec<String>| {
        let others =
            row.iter().enumerate().skip(1).map(|(column, text)| format!("{text:>0$}", width(column) + 3));
        std::iter::once(format!("{:<1$}", row[0], width(0))).chain(others).collect()
    };
    rows.iter().map(line).collect()
}
