//! One self-contained page. It has no script, so it also works where a CI server forbids those:
//! a square of the grid is a link to a panel, which shows while it is the page's target.

mod panel;
mod plot;

use std::io::{Result, Write};

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::closing::not_tested;
use super::code_coverage;
use super::grid::{Grid, Heading, Square};
use super::headline::{counts, headline};
use super::items::{self, Item};
use super::overview::sources;
use crate::record::exit;
use crate::results::{Review, Standing};
use crate::support::text::printable;

/// How many items of one standing are on show before the grid. The rest are folded away.
const OPEN_ITEMS: usize = 3;

pub fn write_html(review: &Review, out: &mut dyn Write) -> Result<()> {
    // The page goes out in pieces, so that its size does not count towards memory.
    let mut put = |markup: Markup| writeln!(out, "{}", printable(&markup.0));
    let summary = review.summary();
    let headline = headline(review, &summary);
    let grid = Grid::of(review);
    let tone = match summary.exit {
        exit::CLEAN => "pass",
        exit::FINDING => "new",
        _ => "open",
    };
    put(html! {
        (DOCTYPE)
        (PreEscaped("<html lang=\"en\">"))
        head {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
            title { "lockrattle: " (headline) }
            style { (PreEscaped(include_str!("style.css"))) }
        }
        (PreEscaped("<body><main>"))
        header class=(tone) {
            p.quiet { "lockrattle report" }
            h1 { (headline) }
            p { "Cells: " (counts(&summary)) "." }
        }
    })?;
    for alike in items::items(review).chunk_by(|a, b| a.standing == b.standing) {
        let (open, folded) = alike.split_at(alike.len().min(OPEN_ITEMS));
        open.iter().try_for_each(|each| put(item(each)))?;
        if let Some(next) = folded.first() {
            put(
                html! { (PreEscaped("<details class=\"more\">")) summary { (next.label) ": " (folded.len()) " more" } },
            )?;
            folded.iter().try_for_each(|each| put(item(each)))?;
            put(PreEscaped("</details>".into()))?;
        }
    }
    let conclusions = super::conclusions(review);
    put(html! {
        h2 { "Workloads and libraries" }
        (legend(review))
        (table(&grid, review.compared))
        (plot::section(&grid))
        @if !conclusions.is_empty() {
            h2 { "What makes a difference" }
            pre { (conclusions.join("\n")) }
        }
        (code_coverage(review))
        (missing_cells(review))
        h2 { "Runs" }
        ul { @for line in sources(review).into_iter().chain(not_tested(review, &summary)) { li { (line) } } }
        (PreEscaped("</main>"))
    })?;
    grid.squares.iter().try_for_each(|square| panel::write(square, review.compared, &mut put))?;
    put(PreEscaped("</body></html>".into()))
}

/// The class that colours a standing, and a symbol that tells it without colour.
fn look(standing: Standing) -> (&'static str, &'static str) {
    match standing {
        Standing::New => ("new", "✗"),
        Standing::Error => ("open", "!"),
        Standing::Missing | Standing::Inconclusive => ("open", "?"),
        Standing::StillThere => ("known", "●"),
        Standing::Expected => ("known", "○"),
        Standing::Fixed => ("fixed", "↑"),
        Standing::Pass => ("pass", "✓"),
        Standing::Skip => ("skip", "–"),
    }
}

fn item(item: &Item) -> Markup {
    let target = item.case.filter(|case| case.entry.record.is_some());
    html! {
        article class={ "item " (look(item.standing).0) } {
            h3 {
                span.tag { (item.label) } " "
                @match target {
                    Some(case) => a href={ "#cell-" (case.position) } { (item.title) },
                    None => (item.title),
                }
            }
            @if let Some(place) = &item.place { p.quiet { (place) } }
            @for line in &item.lines { p { (line) } }
            @if let Some(command) = item.command.filter(|_| item.standing <= Standing::Inconclusive) {
                code.command { (command) }
            }
        }
    }
}

fn legend(review: &Review) -> Markup {
    let recorded = review.cases.iter().filter(|case| case.entry.record.is_some());
    let present: std::collections::BTreeSet<Standing> = recorded.map(|case| case.standing).collect();
    html! {
        p.legend {
            @for standing in present {
                @let (class, symbol) = look(standing);
                span { span class={ "tag " (class) } { (symbol) } " " (items::label(standing, review.compared)) }
            }
            span.quiet { "A square counts its worst cells, of those not skipped. Click it for the details." }
        }
    }
}

fn table(grid: &Grid, compared: bool) -> Markup {
    let heading =
        |heading: &Heading| html! { span title=(heading.name) { (heading.name) } small { (heading.detail) } };
    // Gaps are spanned, which keeps a sparse grid small.
    let gap = |row: &[Square], index: usize| {
        row[index].column - index.checked_sub(1).map_or(0, |before| row[before].column + 1)
    };
    html! {
        div.scroll { table #grid .dense[grid.columns.len() > 6] {
            thead { tr { td {} @for column in &grid.columns { th scope="col" { div { (heading(column)) } } } } }
            tbody { @for row in grid.by_row() { tr {
                th scope="row" { (heading(&grid.rows[row[0].row])) }
                @for (index, square) in row.iter().enumerate() {
                    @if gap(row, index) > 0 { td colspan=(gap(row, index)) {} }
                    @let (class, symbol) = look(square.standing());
                    td {
                        a class=(class) href={ "#cell-" (square.cases[0].0.position) }
                            title=(items::label(square.standing(), compared)) { (symbol) " " (square.share()) }
                    }
                }
            } } }
        } }
    }
}

fn code_coverage(review: &Review) -> Markup {
    let tables = code_coverage::tables(review);
    html! {
        @if !tables.is_empty() { h2 { "Code coverage" } }
        @for table in tables {
            details {
                summary { (table.summary) }
                div.scroll { table.coverage {
                    thead { tr {
                        @for heading in code_coverage::HEADINGS { th scope="col" { (heading) } }
                        th scope="col" { "All instructions not reached" }
                    } }
                    tbody { @for row in table.rows { tr { @for cell in row.cells { td { (cell) } } td.quiet { (row.gaps) } } } }
                } }
                p { (table.uncalled) }
            }
        }
    }
}

fn missing_cells(review: &Review) -> Markup {
    let count = review.with(Standing::Missing).count();
    html! {
        @if count > 0 {
            h2 { "Missing cells" }
            details {
                summary { (count) " planned, with no record" }
                ul { @for case in review.with(Standing::Missing) { li { code { (case.entry.key) } } } }
            }
        }
    }
}
