//! A finding on the terminal: the broken promise, the evidence, the timeline, and how to see it again.

use std::path::Path;

use crate::record::{Finding, Listing, ListingColumn, Stack, Timeline};
use crate::support::shell::quoted;
use crate::support::text::one_line;

/// `folder` is what the finding's paths are relative to.
pub fn describe_finding(finding: &Finding, folder: &Path) -> String {
    let mut lines = accusation(finding);
    if let Some(timeline) = &finding.timeline {
        lines.push(String::new());
        lines.extend(columns(timeline).iter().map(|row| format!("  {row}")));
        lines.push(String::new());
    }
    lines.extend(circumstances(finding, folder));
    lines.extend(replay_command(finding, folder).map(|command| format!("Again: {command}")));
    lines
        .iter()
        .map(|line| format!("  {}", one_line(line)).trim_end().to_owned())
        .collect::<Vec<_>>()
        .join("\n")
}

/// The lines that come before the timeline.
pub(super) fn accusation(finding: &Finding) -> Vec<String> {
    let mut lines: Vec<String> = finding.message.lines().map(Into::into).collect();
    lines.extend(evidence(finding));
    lines.extend(finding.hints.iter().cloned());
    for stuck in &finding.stuck {
        let others = if stuck.count > 1 { format!(" (×{})", stuck.count) } else { String::new() };
        lines.push(format!("  {}{others} {}", stuck.role, stuck.state));
    }
    if let Some(listing) = &finding.program {
        lines.extend([String::new(), "The program:".into()]);
        lines.extend(listing.objects.iter().chain(&side_by_side(listing)).map(|row| format!("  {row}")));
        lines.push(String::new());
        lines.extend(finding.timeline.as_ref().map(|_| "What happened:".into()));
    }
    lines.extend(stack_lines(&finding.stacks));
    if let Some(output) = finding.output.as_deref().filter(|output| !output.trim().is_empty()) {
        lines.push("Its last output:".into());
        lines.extend(output.lines().map(|line| format!("  | {}", line.replace('\t', "    "))));
    }
    lines
}

pub(super) fn stack_lines(stacks: &[Stack]) -> impl Iterator<Item = String> {
    stacks.iter().flat_map(|stack| {
        std::iter::once(format!("  {}", stack.title))
            .chain(stack.frames.iter().map(|frame| format!("    {frame}")))
    })
}

/// The lines that come after it.
pub(super) fn circumstances(finding: &Finding, folder: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    if !finding.params.is_empty() {
        let values: Vec<String> =
            finding.params.iter().map(|(name, value)| format!("{name}={value}")).collect();
        lines.push(format!("With {}.", values.join(" ")));
    }
    lines.extend(finding.found.clone());
    lines.extend(finding.files.iter().map(|file| format!("Kept: {}", folder.join(file).display())));
    lines
}

pub(super) fn replay_command(finding: &Finding, folder: &Path) -> Option<String> {
    let path = folder.join(finding.replay.as_ref()?);
    let dot = if path.to_string_lossy().starts_with('-') { "./" } else { "" };
    Some(format!("lockrattle replay {dot}{}", quoted(&path.to_string_lossy())))
}

/// Such as "Offset 22 (__elision), 0x1111 -> 0x1110, by `sth r9,0(r4)` at libpthread.so.0+0x14a3c."
fn evidence(finding: &Finding) -> Option<String> {
    let mut parts = Vec::new();
    parts.extend(finding.offset.map(|offset| match &finding.field {
        Some(field) => format!("offset {offset} ({field})"),
        None => format!("offset {offset}"),
    }));
    parts.extend(
        finding.before.as_ref().zip(finding.after.as_ref()).map(|(old, new)| format!("{old} -> {new}")),
    );
    parts.extend(finding.location.as_ref().map(|location| match &finding.instruction {
        Some(instruction) => format!("by `{instruction}` at {location}"),
        None => format!("at {location}"),
    }));
    parts.extend(finding.source.clone());
    let sentence = parts.join(", ");
    let (first, rest) = sentence.split_at_checked(1)?;
    Some(format!("{}{rest}.", first.to_uppercase()))
}

/// A blank row, a heading row, and then each thread's steps from the top.
fn side_by_side(listing: &Listing) -> Vec<String> {
    let height = listing.threads.iter().map(|column| column.steps.len()).max().unwrap_or(0);
    let mut rows = vec![String::new(); height + 2];
    for ListingColumn { thread, steps } in &listing.threads {
        let cells = || std::iter::once(thread).chain(steps).map(String::as_str);
        let width = cells().map(|text| text.chars().count()).max().unwrap_or(0) + 3;
        for (row, text) in rows[1..].iter_mut().zip(cells().chain(std::iter::repeat(""))) {
            *row += &padded(text, width);
        }
    }
    rows.iter().map(|row| row.trim_end().into()).collect()
}

fn padded(text: &str, width: usize) -> String {
    text.to_owned() + &" ".repeat(width.saturating_sub(text.chars().count()))
}

/// A heading row, then a row for each event, in its thread's column.
fn columns(timeline: &Timeline) -> Vec<String> {
    let cell = |depth: u8, text: &str| format!("{}{text}", "  ".repeat(depth.into()));
    let widths: Vec<usize> = (timeline.threads.iter().enumerate())
        .map(|(thread, name)| {
            let events = timeline.events.iter().filter(|event| event.thread == thread);
            events.map(|event| cell(event.depth, &event.text).chars().count()).fold(name.len(), usize::max)
                + 3
        })
        .collect();
    let remarks = timeline.events.iter().filter_map(|event| Some(event.remark.as_ref()?.chars().count() + 3));
    let margin = widths.iter().sum::<usize>() + remarks.max().unwrap_or(0);
    let heading = timeline.threads.iter().zip(&widths).map(|(name, &width)| padded(name, width)).collect();
    let rows = timeline.events.iter().map(|event| {
        let indent: usize = widths.iter().take(event.thread).sum();
        let width = widths.get(event.thread).copied().unwrap_or(0);
        let row = " ".repeat(indent)
            + &padded(&cell(event.depth, &event.text), width)
            + event.remark.as_deref().unwrap_or("");
        event.source.iter().fold(row, |row, source| padded(&row, margin) + source)
    });
    std::iter::once(heading).chain(rows).collect()
}
