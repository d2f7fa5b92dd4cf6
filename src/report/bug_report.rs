//! A finding as a bug report in Markdown.

use std::path::Path;

use anyhow::Result;

use super::cell::library;
use super::describe_finding;
use super::markdown::inline;
use crate::record::{CellRecord, Finding};
use crate::support::shell;
use crate::support::text::printable;

/// The `reproducer` is its source, or why there is none.
pub fn bug_report(
    record: &CellRecord,
    finding: &Finding,
    legality: &str,
    reproducer: &Result<String>,
) -> String {
    let mut facts = vec![
        format!("Build: {}; its files have the hash {}.", library(record), record.libc.id),
        match record.program.is_empty() {
            true => format!(
                "Found by lockrattle's {} engine, with the workload {}.",
                record.engine, record.workload
            ),
            false => format!(
                "Found by lockrattle's {} engine, in {}.",
                record.engine,
                shell::joined(&record.program)
            ),
        },
    ];
    facts.extend(record.env.iter().map(|(name, value)| format!("With {name}={value}.")));
    facts.extend(finding.known_bug.iter().map(|bug| format!("Known as {bug}.")));
    let evidence =
        describe_finding(&Finding { replay: None, files: Vec::new(), ..finding.clone() }, Path::new(""));
    let mut parts = vec![
        format!("# {}", inline(finding.message.lines().next().unwrap_or_default().trim_end_matches('.'))),
        facts.iter().map(|fact| format!("- {}", inline(fact))).collect::<Vec<_>>().join("\n"),
        "## What happens".into(),
        fenced("text", &evidence),
    ];
    if record.program.is_empty() {
        parts.push("## Why the scenario is legal".into());
        parts.push(legality.into());
    }
    parts.push("## Reproducer".into());
    parts.push(match reproducer {
        Ok(source) => fenced("c", source),
        Err(reason) => inline(&format!("There is none in C: {reason:#}.")),
    });
    parts.extend(record.rerun.iter().filter(|_| reproducer.is_err()).map(|command| fenced("sh", command)));
    parts.join("\n\n") + "\n"
}

/// The fence is longer than any row of backticks inside.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", printable(text.trim_end()))
}
