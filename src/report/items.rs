//! What there is to say about a review, as items that the terminal, Markdown and HTML each lay out.

use super::cell::{library, name, subject};
use super::grouping::group;
use crate::record::{Finding, Signature, Verdict};
use crate::results::{Case, Entry, MissingShards, Review, Since, Standing};
use crate::support::text::{counted, date, grouped, listed, one_line};

/// One thing to tell, about any number of cells.
pub(super) struct Item<'r> {
    pub standing: Standing,
    pub label: &'static str,
    pub title: String,
    /// For a finding, where it is.
    pub place: Option<String>,
    /// Sentences, each of one line.
    pub lines: Vec<String>,
    /// A command that runs it again.
    pub command: Option<&'r str>,
    /// The first of its cells, and for a failure the finding there.
    pub case: Option<&'r Case<'r>>,
    pub finding: Option<&'r Finding>,
}

impl<'r> Item<'r> {
    fn new(standing: Standing, label: &'static str, title: String) -> Self {
        Self {
            standing,
            label,
            title,
            place: None,
            lines: Vec::new(),
            command: None,
            case: None,
            finding: None,
        }
    }

    pub fn whole_title(&self) -> String {
        self.place.as_ref().map_or_else(|| self.title.clone(), |place| format!("{} · {place}", self.title))
    }
}

/// A standing in a word or two.
pub(super) fn label(standing: Standing, compared: bool) -> &'static str {
    match standing {
        Standing::New if compared => "New",
        Standing::New => "Found",
        Standing::Error => "Error",
        Standing::Missing => "Missing",
        Standing::Inconclusive => "Inconclusive",
        Standing::StillThere => "Still there",
        Standing::Expected => "Expected",
        Standing::Fixed => "Fixed",
        Standing::Pass => "Passed",
        Standing::Skip => "Skipped",
    }
}

/// Every item, the worst first.
pub(super) fn items<'r>(review: &'r Review) -> Vec<Item<'r>> {
    let mut items = findings(review);
    items.extend(review.missing_shards.iter().map(missing_shards));
    items.extend(review.empty.iter().map(|path| {
        Item::new(
            Standing::Missing,
            "Missing",
            format!("no results in {}", one_line(&path.to_string_lossy())),
        )
    }));
    items.extend(undecided(review));
    items.extend(gone(review));
    items.sort_by_key(|item| item.standing);
    items
}

/// An item for each finding in each workload on each library.
fn findings<'r>(review: &'r Review) -> Vec<Item<'r>> {
    let sightings = review.cases.iter().flat_map(|case| {
        let fixed = case.was.and_then(|was| was.record).into_iter().flat_map(|was| &was.outcome.findings);
        case.findings().chain(fixed.map(|finding| (finding, Standing::Fixed))).filter_map(
            move |(finding, standing)| {
                let record = case.entry.record?;
                let place =
                    (&record.workload, &record.program, &record.libc.name, &record.preload, &record.lock);
                Some(((standing, Signature::of(finding), place), (case, record, finding, standing)))
            },
        )
    });
    let item = |sightings: Vec<_>| {
        let (case, record, finding, standing): (&Case, _, &Finding, _) = sightings[0];
        let place = match sightings.len() {
            1 => name(record),
            cells => format!("{} · {} · {cells} cells", subject(record), library(record)),
        };
        let title = one_line(&Signature::of(finding).to_string());
        let mut item = Item {
            case: Some(case),
            place: Some(place),
            ..Item::new(standing, label(standing, review.compared), title)
        };
        if standing == Standing::Fixed {
            item.lines.extend(case.was.map(|was| describe_fix(&case.entry, &was)));
            return item;
        }
        item.lines.push(one_line(finding.message.lines().next().unwrap_or_default()));
        item.lines.extend(describe_expectation(case, finding));
        let is_worst = case.worst_finding().is_some_and(|worst| std::ptr::eq(worst, finding));
        item.lines.extend(case.since.as_deref().filter(|_| is_worst).map(describe_since));
        if standing == Standing::New && review.compared && review.earlier_runs > 0 && case.since.is_none() {
            item.lines.push(
                "The baseline does not have this cell; a library's or file's name is part of it.".into(),
            );
        }
        Item { command: record.rerun.as_deref(), finding: Some(finding), ..item }
    };
    group(sightings).into_iter().map(item).collect()
}

/// Why the plan excuses a finding, or that it expects another.
pub(super) fn describe_expectation(case: &Case, finding: &Finding) -> Option<String> {
    let record = case.entry.record?;
    Some(one_line(&match record.expectation_for(finding) {
        Some(expectation) => format!("The plan expects this: {}", expectation.reason),
        None => format!("The plan expects a different failure here: {}", record.expected.first()?.reason),
    }))
}

pub(super) fn describe_since(since: &Since) -> String {
    let start = when(&since.first);
    let series = match since.runs {
        1 => format!("First seen {start}"),
        runs if since.before.is_some() => format!("Failing since {start}, {runs} runs in a row"),
        runs => format!("Failing since at least {start}, {runs} runs in a row"),
    };
    let Some(before) = &since.before else { return format!("{series}.") };
    let past = if before.verdict() == Some(Verdict::Pass) { "passed" } else { "failed in another way" };
    format!("{series}; it {past} {}. {}", when(before), describe_changes(&since.first, before))
}

pub(super) fn describe_fix(entry: &Entry, was: &Entry) -> String {
    format!("It failed {}, and passes now. {}", when(was), describe_changes(entry, was))
}

fn describe_changes(entry: &Entry, earlier: &Entry) -> String {
    let changes: Vec<String> = (entry.changes_from(earlier).iter())
        .map(|change| format!("{} {} -> {}", change.what, change.from, change.to))
        .collect();
    match changes.is_empty() {
        true => {
            "The libc, preloads, kernel, CPU and SMT did not change, so the failure may come and go.".into()
        }
        false => one_line(&format!("What changed: {}.", changes.join("; "))),
    }
}

fn when(entry: &Entry) -> String {
    let opening = &entry.run.opening;
    let night =
        opening.night.as_ref().map(|night| format!(" (night {})", one_line(night))).unwrap_or_default();
    format!("{}{night}", date(opening.started))
}

fn missing_shards<'r>(missing: &MissingShards) -> Item<'r> {
    let (shard, run) = missing.sibling;
    let names = listed(missing.numbers.iter().map(|number| format!("shard {number}/{}", shard.of)), 20);
    let plan = run.opening.plan.as_ref().map(|plan| format!(" of {}", one_line(plan))).unwrap_or_default();
    let title = format!("{names}{plan}, with {}", counted(missing.cells as u64, "cell"));
    let others =
        format!("Shard {}/{} of that run began {}.", shard.number, shard.of, date(run.opening.started));
    Item { lines: vec![others], ..Item::new(Standing::Missing, "Missing", title) }
}

/// An item for each reason why cells have no result, and for each run that left cells undone.
fn undecided<'r>(review: &'r Review) -> Vec<Item<'r>> {
    let reason = |case: &'r Case| case.entry.record.and_then(|record| record.outcome.reason.as_deref());
    let open = review.cases.iter().filter_map(|case| match case.standing {
        Standing::Missing => Some(((case.standing, None, Some(std::ptr::from_ref(case.entry.run))), case)),
        Standing::Error | Standing::Inconclusive => Some(((case.standing, reason(case), None), case)),
        _ => None,
    });
    let item = |cases: Vec<&'r Case>| {
        let (first, count) = (cases[0], counted(cases.len() as u64, "cell"));
        let title = match first.entry.record {
            Some(_) => format!("{count}: {}", one_line(reason(first).unwrap_or("no reason was recorded"))),
            None => {
                let shard = first.entry.run.opening.shard.as_ref();
                let run =
                    shard.map_or("the run".into(), |shard| format!("shard {}/{}", shard.number, shard.of));
                format!("{count} that {run} did not finish; --resume completes it")
            }
        };
        Item {
            lines: cell_names(&cases),
            command: first.entry.record.and_then(|record| record.rerun.as_deref()),
            case: Some(first),
            ..Item::new(first.standing, label(first.standing, false), title)
        }
    };
    group(open).into_iter().map(item).collect()
}

/// An item for each expected failure that some of its cells no longer show.
fn gone<'r>(review: &'r Review) -> Vec<Item<'r>> {
    let absent = review.cases.iter().flat_map(|case| {
        case.gone().iter().map(move |expectation| (&expectation.reason, (case, &expectation.reason)))
    });
    let item = |pairs: Vec<(&'r Case, &String)>| {
        let cases: Vec<&Case> = pairs.iter().map(|(case, _)| *case).collect();
        let count = counted(cases.len() as u64, "cell");
        let title = format!("{count} passed where the plan expects a failure: {}", one_line(pairs[0].1));
        Item { lines: cell_names(&cases), case: Some(cases[0]), ..Item::new(Standing::Fixed, "Gone", title) }
    };
    group(absent).into_iter().map(item).collect()
}

fn cell_names(cases: &[&Case]) -> Vec<String> {
    const MOST: usize = 10;
    let name = |case: &&Case| case.entry.record.map_or_else(|| one_line(case.entry.key), name);
    let mut names: Vec<String> = cases.iter().take(MOST).map(name).collect();
    names.extend((cases.len() > MOST).then(|| format!("and {} more", grouped((cases.len() - MOST) as u64))));
    names
}
