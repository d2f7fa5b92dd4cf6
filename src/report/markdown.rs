//! A job summary in GitHub's Markdown.

use std::io::{Result, Write};

use super::closing::not_tested;
use super::describe_finding;
use super::grid::{Grid, Heading};
use super::headline::{counts, headline};
use super::items::{self, Item};
use super::overview::sources;
use crate::record::exit;
use crate::results::{Review, Standing};
use crate::support::text::{counted, printable, shortened, without_markup};

// GitHub drops a summary of more than 1 MiB, so every part has a limit.
const MOST_ITEMS: usize = 25;
const MOST_ROWS: usize = 60;
const MOST_COLUMNS: usize = 40;
const LONGEST_LINE: usize = 500;
const LONGEST_BLOCK: usize = 6_000;
const MOST_ITEM_BYTES: usize = 600_000;

pub fn write_markdown(review: &Review, out: &mut dyn Write) -> Result<()> {
    let summary = review.summary();
    let mark = match summary.exit {
        exit::CLEAN => Standing::Pass,
        exit::FINDING => Standing::New,
        _ => Standing::Inconclusive,
    };
    writeln!(out, "## {} lockrattle: {}\n", symbol(mark), inline(&headline(review, &summary)))?;
    writeln!(out, "Cells: {}.\n", counts(&summary))?;
    let mut written = 0;
    for alike in items::items(review).chunk_by(|a, b| a.standing == b.standing) {
        let mut shown = 0;
        while shown < alike.len().min(MOST_ITEMS) && written < MOST_ITEM_BYTES {
            let text = item(&alike[shown]);
            out.write_all(text.as_bytes())?;
            (shown, written) = (shown + 1, written + text.len());
        }
        if let Some(next) = alike.get(shown) {
            writeln!(out, "**{}:** {} more, in the HTML report.\n", next.label, alike.len() - shown)?;
        }
    }
    for line in super::conclusions(review).iter().take(MOST_ROWS) {
        writeln!(out, "{}\n", inline(line))?;
    }
    write_grid(review, out)?;
    for line in not_tested(review, &summary).into_iter().chain(sources(review)) {
        writeln!(out, "- {}", inline(&line))?;
    }
    Ok(())
}

fn symbol(standing: Standing) -> &'static str {
    match standing {
        Standing::New => "❌",
        Standing::Error | Standing::Missing | Standing::Inconclusive => "⚠️",
        Standing::StillThere | Standing::Expected => "🟠",
        Standing::Fixed | Standing::Pass => "✅",
        Standing::Skip => "➖",
    }
}

fn item(item: &Item) -> String {
    let mut text =
        format!("{} **{}:** {}\n\n", symbol(item.standing), item.label, inline(&item.whole_title()));
    item.lines.iter().for_each(|line| text += &format!("- {}\n", inline(line)));
    text += if item.lines.is_empty() { "" } else { "\n" };
    text.extend(item.command.filter(|_| item.standing <= Standing::Inconclusive).map(block));
    if let Some((finding, case)) = item.finding.zip(item.case).filter(|_| item.standing == Standing::New) {
        let evidence = block(&describe_finding(finding, &case.entry.run.folder));
        text += &format!("<details><summary>Evidence</summary>\n\n{evidence}</details>\n\n");
    }
    text
}

fn write_grid(review: &Review, out: &mut dyn Write) -> Result<()> {
    let grid = Grid::of(review);
    if grid.squares.is_empty() {
        return Ok(());
    }
    let heading = |heading: &Heading| match heading.detail.is_empty() {
        true => inline(&shortened(&heading.name, 100)),
        false => inline(&shortened(&format!("{} ({})", heading.name, heading.detail), 100)),
    };
    let columns: Vec<String> = grid.columns.iter().take(MOST_COLUMNS).map(heading).collect();
    writeln!(out, "| | {} |\n|---|{}", columns.join(" | "), "---|".repeat(columns.len()))?;
    for row in grid.by_row().take(MOST_ROWS) {
        let mut squares = vec![String::new(); columns.len()];
        for square in row.iter().filter(|square| square.column < columns.len()) {
            let label = items::label(square.standing(), review.compared).to_lowercase();
            squares[square.column] = format!("{} {label} {}", symbol(square.standing()), square.share());
        }
        writeln!(out, "| {} | {} |", heading(&grid.rows[row[0].row]), squares.join(" | "))?;
    }
    if grid.rows.len() > MOST_ROWS || grid.columns.len() > MOST_COLUMNS {
        let (rows, columns) =
            (counted(grid.rows.len() as u64, "row"), counted(grid.columns.len() as u64, "column"));
        writeln!(out, "\nThe whole grid, of {rows} and {columns}, is in the HTML report.")?;
    }
    writeln!(out)
}

/// Text for the middle of a line, or for the start of a paragraph or a list item.
pub(super) fn inline(text: &str) -> String {
    let characters: Vec<char> = printable(&shortened(text.trim(), LONGEST_LINE)).chars().collect();
    let number = characters.iter().take_while(|character| character.is_ascii_digit()).count();
    let mut escaped = String::new();
    for (index, &character) in characters.iter().enumerate() {
        let (before, after) = (characters[..index].last(), characters.get(index + 1));
        let within_a_word = [before, after].iter().all(|side| side.is_some_and(|c| c.is_alphanumeric()));
        let is_markup = match character {
            '\\' | '`' | '*' | '[' | ']' | '|' | '~' | '$' | '#' | '@' => true,
            '_' => !within_a_word,
            '-' | '+' | '=' => index == 0,
            '.' | ')' => (index == number && after == Some(&' ')) || characters[..index].ends_with(&['w'; 3]),
            ':' => starts_a_link_or_emoji(&characters[index + 1..]),
            _ => false,
        };
        escaped.extend(is_markup.then_some('\\'));
        escaped.push(if character == '\n' { ' ' } else { character });
    }
    without_markup(&escaped)
}

fn starts_a_link_or_emoji(after_colon: &[char]) -> bool {
    let name = after_colon.iter().take_while(|c| c.is_alphanumeric() || "_+-".contains(**c)).count();
    after_colon.first() == Some(&'/') || (name > 0 && after_colon.get(name) == Some(&':'))
}

/// Nothing inside can end this block, as a row of backticks would end a fence.
fn block(text: &str) -> String {
    format!("<pre>{}</pre>\n\n", without_markup(&shortened(text, LONGEST_BLOCK)))
}
