//! What a run has reached of each library's synchronisation code.

use std::collections::BTreeMap;

use crate::record::{CodeCoverage, FunctionCoverage, Offsets};
use crate::results::Review;
use crate::support::text::grouped;

pub const HEADINGS: [&str; 5] = ["Function", "Instructions", "Atomic", "Futex", "Not reached"];

/// One library's coverage, from all its cells.
pub struct Table {
    /// A sentence with the totals.
    pub summary: String,
    pub rows: Vec<Row>,
    /// A sentence on the functions that nothing called.
    pub uncalled: String,
}

pub struct Row {
    /// Under the `HEADINGS`.
    pub cells: [String; 5],
    /// The runs of instructions that were not reached.
    pub gaps: String,
}

pub fn tables(review: &Review) -> Vec<Table> {
    let mut libraries = BTreeMap::<_, CodeCoverage>::new();
    for record in review.records() {
        if let Some(coverage) = &record.outcome.code_coverage {
            let library =
                (&record.libc.name, &record.libc.id, &record.preload, &record.lock, &record.file_ids);
            libraries
                .entry(library)
                .and_modify(|sum| sum.add(coverage))
                .or_insert_with(|| (**coverage).clone());
        }
    }
    let table = |((libc, _, preloads, lock, _), coverage): (
        (&String, _, &Vec<String>, &Option<String>, _),
        CodeCoverage,
    )| {
        let name = preloads.iter().chain(lock).fold(libc.clone(), |name, file| format!("{name} with {file}"));
        let total = |part: fn(&FunctionCoverage) -> &Offsets, what: &str| {
            let (reached, all) = count(coverage.functions.iter().map(part));
            format!(
                "{} of {} {what} ({}%)",
                grouped(reached),
                grouped(all),
                (100 * reached).checked_div(all).unwrap_or(100)
            )
        };
        Table {
            summary: format!(
                "In the synchronisation functions of {name}, explore reached {}, {} and {}.",
                total(|it| &it.instructions, "instructions"),
                total(|it| &it.atomics, "atomic instructions"),
                total(|it| &it.futex_calls, "futex calls")
            ),
            rows: coverage.functions.iter().map(row).collect(),
            uncalled: match Vec::from_iter(coverage.uncalled).join(", ").as_str() {
                "" => "Every exported function of the thread library was called.".into(),
                names => format!("Nothing called {names}."),
            },
        }
    };
    libraries.into_iter().map(table).collect()
}

fn count<'a>(parts: impl IntoIterator<Item = &'a Offsets>) -> (u64, u64) {
    parts.into_iter().fold((0, 0), |(reached, all), part| {
        (reached + part.reached.len() as u64, all + (part.reached.len() + part.unreached.len()) as u64)
    })
}

fn row(function: &FunctionCoverage) -> Row {
    let share = |part: &Offsets| match count([part]) {
        (_, 0) => String::new(),
        (reached, all) => format!("{reached}/{all}"),
    };
    let with_source = |text: String, offset: u64| {
        let source = function.sources.iter().find(|source| source.0 == offset);
        source.into_iter().fold(text, |text, (_, source)| format!("{text} ({source})"))
    };
    let missed = [("atomic", &function.atomics), ("futex", &function.futex_calls)].into_iter().filter_map(
        |(what, part)| {
            let offsets: Vec<String> =
                part.unreached.iter().map(|&offset| with_source(format!("+{offset:#x}"), offset)).collect();
            (!offsets.is_empty()).then(|| format!("{what} {}", offsets.join(" ")))
        },
    );
    let Offsets { reached, unreached } = &function.instructions;
    let missed =
        if reached.is_empty() { with_source("all".into(), 0) } else { missed.collect::<Vec<_>>().join("; ") };
    let unreached = Vec::from_iter(unreached.iter().copied());
    let gaps = unreached.chunk_by(|a, b| reached.range(a..b).next().is_none()).map(|run| match run {
        [first, .., last] => format!("+{first:#x}..{last:#x}"),
        _ => format!("+{:#x}", run[0]),
    });
    let [instructions, atomics, futex_calls] =
        [&function.instructions, &function.atomics, &function.futex_calls].map(share);
    Row {
        cells: [function.name.clone(), instructions, atomics, futex_calls, missed],
        gaps: gaps.collect::<Vec<_>>().join(" "),
    }
}

/// For the terminal.
pub fn describe(review: &Review) -> Vec<String> {
    let lines = |table: Table| {
        let width = table.rows.iter().map(|row| row.cells[0].len()).max().unwrap_or(0);
        let rows =
            [HEADINGS.map(String::from)].into_iter().chain(table.rows.into_iter().map(|row| row.cells));
        let rows = rows.map(move |[name, instructions, atomics, futex_calls, missed]| {
            format!("  {name:<width$} {instructions:>12} {atomics:>7} {futex_calls:>6}  {missed}")
                .trim_end()
                .to_owned()
        });
        rows.chain([table.uncalled, table.summary])
    };
    tables(review).into_iter().flat_map(lines).collect()
}
