//! The panel behind a square of the grid: each of its cells, with the findings and their timelines.

use std::io::Result;
use std::path::Path;

use maud::{Markup, PreEscaped, html};

use super::{look, plot};
use crate::record::{CellRecord, Finding, Timeline};
use crate::report::cell::{conditions, last_stacks, library, remarks, subject, work, workload};
use crate::report::finding::{accusation, circumstances, replay_command};
use crate::report::grid::Square;
use crate::report::items;
use crate::results::Case;

pub(super) fn write(
    square: &Square,
    compared: bool,
    put: &mut dyn FnMut(Markup) -> Result<()>,
) -> Result<()> {
    let record = square.cases[0].1;
    put(html! {
        (PreEscaped("<section class=\"panel\">"))
        nav {
            h2 { (workload(record)) " " small { (library(record)) } }
            // No element has this name, so the panel closes and the page stays where it was.
            a href="#closed" { "Close" }
        }
    })?;
    square.cases.iter().try_for_each(|(case, record)| put(cell(case, record, compared)))?;
    put(html! { (plot::of_square(square).unwrap_or_default()) (PreEscaped("</section>")) })
}

fn cell(case: &Case, record: &CellRecord, compared: bool) -> Markup {
    let host = case.entry.host;
    html! {
        article id={ "cell-" (case.position) } class={ "item " (look(case.standing).0) } {
            h3 { span.tag { (items::label(case.standing, compared)) } " " (subject(record)) " · " (conditions(record)) }
            p.quiet {
                (work(record)) " · " (format!("{:.2} s", record.seconds))
                @if !host.name.is_empty() { " · " (host.name) ", SMT " (host.smt) }
            }
            @for (found, _) in case.findings() {
                (finding(found, &case.entry.run.folder))
                @if let Some(text) = items::describe_expectation(case, found) { p { (text) } }
            }
            @if let Some(since) = &case.since { p { (items::describe_since(since)) } }
            @if let Some(was) = &case.was { p { (items::describe_fix(&case.entry, was)) } }
            @for gone in case.gone() { p { "The plan expects a failure here: " (gone.reason) } }
            @for remark in remarks(record) { p { (remark) } }
            @if !record.outcome.stacks.is_empty() { pre { (last_stacks(record).join("\n")) } }
            @if let Some(command) = &record.rerun { code.command { (command) } }
        }
    }
}

fn finding(finding: &Finding, folder: &Path) -> Markup {
    let lines = accusation(finding);
    html! {
        @if let Some((first, rest)) = lines.split_first() {
            p { strong { (first) } }
            @if !rest.is_empty() { pre { (rest.join("\n")) } }
        }
        @if let Some(steps) = &finding.timeline { (timeline(steps)) }
        @for line in circumstances(finding, folder) { p { (line) } }
        @if let Some(command) = replay_command(finding, folder) { code.command { (command) } }
    }
}

fn timeline(timeline: &Timeline) -> Markup {
    let columns = timeline.threads.len();
    html! {
        div.scroll { table.timeline {
            thead { tr { @for name in &timeline.threads { th scope="col" { (name) } } td {} } }
            tbody { @for event in &timeline.events {
                tr.marked[event.remark.is_some()] {
                    @for column in 0..columns {
                        @if column == event.thread.min(columns - 1) {
                            td.inner[event.depth > 0] { (event.text) }
                        } @else { td {} }
                    }
                    td.remark {
                        (event.remark.as_deref().unwrap_or_default())
                        @if let Some(source) = &event.source { " " span.quiet { (source) } }
                    }
                }
            } }
        } }
    }
}
