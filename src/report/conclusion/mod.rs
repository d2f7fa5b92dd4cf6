//! What a program's cells say together: each one's failure rate, and which factor is to blame.

mod factor;
mod guards;
mod rate;

use std::collections::{BTreeMap, BTreeSet};

use super::all_clear::ignored;
use crate::record::{CellRecord, Placement, Smt, Verdict};
use crate::support::shell;
use crate::support::text::{counted, grouped, one_line, shortened};
use factor::{Effect, Row, SAME};
use rate::{Sample, Unit};

/// A longer table of rates, or list of values, is cut off.
const MOST_ROWS: usize = 64;
const MOST_VALUES: usize = 8;

/// The lines that close a run of programs. Other cells are passed over.
pub fn conclusion<'a>(records: impl IntoIterator<Item = &'a CellRecord>) -> Vec<String> {
    let mut programs: BTreeMap<&[String], Vec<(&CellRecord, Sample)>> = BTreeMap::new();
    for record in records.into_iter().filter(|record| record.outcome.verdict != Verdict::Error) {
        if let Some(sample) = Sample::of(record) {
            programs.entry(&record.program).or_default().push((record, sample));
        }
    }
    programs.into_iter().flat_map(|(command, cells)| Study::new(cells).lines(command)).collect()
}

fn factors_of(record: &CellRecord) -> BTreeMap<String, String> {
    let preload = if record.preload.is_empty() { "none".into() } else { record.preload.join(":") };
    let fixed = [
        ("libc", record.libc.name.clone()),
        ("preload", preload),
        ("placement", record.placement.to_string()),
        ("threads", record.threads.to_string()),
        ("elision", record.elision.to_string()),
        ("guard", record.guard.to_string()),
    ];
    let variables = record.env.iter().map(|(name, value)| (format!("env {name}"), value.clone()));
    let all = fixed.map(|(name, value)| (name.to_owned(), value)).into_iter().chain(variables);
    all.map(|(name, value)| (one_line(&name), one_line(&value))).collect()
}

/// The cells of one program.
struct Study<'a> {
    cells: Vec<(&'a CellRecord, Sample)>,
    /// The names of the factors that vary, in the order of each row's values.
    factors: Vec<String>,
    rows: Vec<Row>,
    unit: Unit,
}

impl<'a> Study<'a> {
    fn new(cells: Vec<(&'a CellRecord, Sample)>) -> Self {
        let settings: Vec<_> = cells.iter().map(|(record, _)| factors_of(record)).collect();
        let names: BTreeSet<&String> = settings.iter().flat_map(BTreeMap::keys).collect();
        let varies =
            |name: &&String| settings.iter().any(|setting| setting.get(*name) != settings[0].get(*name));
        let factors: Vec<String> = names.into_iter().filter(varies).cloned().collect();
        // Results from several hosts or shards may repeat a cell.
        let (mut rows, mut positions) = (Vec::<Row>::new(), BTreeMap::new());
        for (setting, (_, sample)) in settings.iter().zip(&cells) {
            let values: Vec<String> =
                factors.iter().map(|name| setting.get(name).map_or("unset", |value| value).into()).collect();
            let position = *positions.entry(values.clone()).or_insert(rows.len());
            match rows.get_mut(position) {
                Some(row) => row.1 = row.1 + *sample,
                None => rows.push((values, *sample)),
            }
        }
        // Where runs are cut off by the clock, their number means nothing.
        let is_timed = rows
            .iter()
            .any(|(_, sample)| sample.survived.saturating_add(sample.idle).saturating_mul(10) > sample.runs);
        Self { cells, factors, rows, unit: if is_timed { Unit::Hour } else { Unit::Run } }
    }

    fn lines(&self, command: &[String]) -> Vec<String> {
        let mut lines =
            vec![format!("Failure rate of {}, with 95% intervals:", shortened(&shell::joined(command), 100))];
        let shown = &self.rows[..self.rows.len().min(MOST_ROWS)];
        let labels: Vec<String> =
            shown.iter().map(|(values, _)| assignments(&self.factors, values)).collect();
        let width = labels
            .iter()
            .map(|label| label.chars().count())
            .max()
            .filter(|&width| width > 0)
            .map_or(0, |width| width + 2);
        lines.extend(
            labels
                .iter()
                .zip(shown)
                .map(|(label, (_, sample))| format!("  {label:width$}{}", self.rates(sample))),
        );
        lines.extend(
            (self.rows.len() > MOST_ROWS).then(|| format!("  and {} more", self.rows.len() - MOST_ROWS)),
        );
        let total = self.rows.iter().fold(Sample::default(), |total, (_, sample)| total + *sample);
        if total.ignored > 0 {
            lines.push(format!("By --ignore, {}, and the rates leave that out.", ignored(total.ignored)));
        }
        if total.idle > 0 {
            lines
                .push("Idle time is not counted. If a run should end by itself, give it a --timeout.".into());
        }
        if total.failures > 0 {
            lines.extend((0..self.factors.len()).flat_map(|position| self.verdict_on(position)));
        } else if total.ignored == 0 {
            let compared = if self.factors.is_empty() { "" } else { ", so no factor made a difference" };
            let rare = match self.unit {
                Unit::Run => "in one run of 1,000 takes about 3,000 runs",
                Unit::Hour => "once a day takes about 72 hours",
            };
            lines.push(format!("No run failed{compared}. To see a failure that comes {rare}."));
        }
        lines.extend(self.on_guards());
        lines
    }

    fn rates(&self, sample: &Sample) -> String {
        let ((low, high), (least, most)) = (sample.interval(Unit::Run), sample.interval(Unit::Hour));
        let percent = |share: f64| format!("{}%", figure(100.0 * share));
        let per_run = format!(
            "{} of {}: {} ({} to {})",
            grouped(sample.failures),
            counted(sample.runs, "run"),
            percent(sample.rate(Unit::Run)),
            percent(low),
            percent(high)
        );
        let per_hour = format!(
            "{} failures per hour ({} to {})",
            figure(sample.rate(Unit::Hour)),
            figure(least),
            figure(most)
        );
        let rates = match self.unit {
            Unit::Hour if sample.survived == 0 => format!("{}: {per_hour}", self.tally(sample)),
            Unit::Hour => {
                format!("{}, {} survived: {per_hour}", self.tally(sample), counted(sample.survived, "run"))
            }
            Unit::Run if sample.survived > 0 => format!("{per_run}; {per_hour}"),
            Unit::Run => per_run,
        };
        let left_out = [(sample.idle, "idle"), (sample.ignored, "ignored")];
        let left_out = left_out.into_iter().filter(|(runs, _)| *runs > 0);
        left_out.fold(rates, |rates, (runs, state)| format!("{rates}; {} {state}", grouped(runs)))
    }

    fn tally(&self, sample: &Sample) -> String {
        match self.unit {
            Unit::Run => format!("{} of {}", grouped(sample.failures), grouped(sample.runs)),
            Unit::Hour => format!("{} in {}", grouped(sample.failures), time(sample.hours)),
        }
    }

    fn verdict_on(&self, position: usize) -> Vec<String> {
        let name = &self.factors[position];
        let is_smt = |record: &CellRecord| matches!(record.placement, Placement::Any | Placement::SmtOff);
        if name == "placement" && self.cells.iter().all(|(record, _)| is_smt(record) && record.smt != Smt::On)
        {
            return vec![
                "The placements are the same on a host without SMT, so this says nothing about SMT.".into(),
            ];
        }
        let subject = match name.as_str() {
            "threads" => "number of threads".into(),
            _ => name.replacen("env ", "environment variable ", 1),
        };
        vec![match factor::effect(&self.rows, position, self.unit) {
            Effect::Differs { comparison, higher, chance } => {
                let mut others = self.factors.clone();
                others.remove(position);
                let context = comparison.context.as_ref().filter(|values| !values.is_empty());
                let context = context
                    .map(|values| format!(" with {}", assignments(&others, values)))
                    .unwrap_or_default();
                let (more, less) = comparison.values.split_at(higher);
                let chance = if chance < 0.001 { "p < 0.001".into() } else { format!("p = {chance:.3}") };
                let sentence = format!(
                    "The {subject} makes a difference{context}: it fails more under {} than under {}; {chance}.",
                    self.listed(&more[..1]),
                    self.listed(less)
                );
                let undecided = (higher > 1)
                    .then(|| format!("  Not to be told from the first: {}.", self.listed(&more[1..])));
                return [Some(sentence), undecided].into_iter().flatten().collect();
            }
            Effect::None => {
                format!("The {subject} makes no difference: the rates are within a factor of {SAME}.")
            }
            Effect::Unknown { more } => {
                let more = match self.unit {
                    Unit::Run => format!("{} of", counted(more.ceil() as u64, "more run")),
                    Unit::Hour => format!("{} more for", time(more)),
                };
                format!(
                    "It is too early to tell whether the {subject} matters: that would take about {more} each cell."
                )
            }
            Effect::Untested => format!(
                "Nothing can be said of the {subject}: no cells that differ only in it had a failure."
            ),
        }]
    }

    fn listed(&self, values: &[(String, Sample)]) -> String {
        let shown = values
            .iter()
            .take(MOST_VALUES)
            .map(|(value, sample)| format!("{value} ({})", self.tally(sample)));
        let more = (values.len() > MOST_VALUES).then(|| format!("{} others", values.len() - MOST_VALUES));
        shown.chain(more).collect::<Vec<_>>().join(", ")
    }
}

fn assignments(names: &[String], values: &[String]) -> String {
    let one = |(name, value): (&String, &String)| format!("{}={value}", name.trim_start_matches("env "));
    names.iter().zip(values).map(one).collect::<Vec<_>>().join(" ")
}

/// With two or three digits that matter.
fn figure(value: f64) -> String {
    match value {
        10.0.. => grouped(value.round() as u64),
        1e-9.. => format!("{value:.*}", (1.0 - value.log10().floor()) as usize),
        _ => "0".into(),
    }
}

fn time(hours: f64) -> String {
    match hours * 60.0 {
        ..2.0 => format!("{} s", figure(hours * 3600.0)),
        ..120.0 => format!("{} min", figure(hours * 60.0)),
        _ => format!("{} h", figure(hours)),
    }
}
