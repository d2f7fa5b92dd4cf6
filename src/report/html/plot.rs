//! Failure rate against thread count, a line for each placement.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use crate::record::{CellRecord, Engine, Placement, Verdict};
use crate::report::cell::{library, workload};
use crate::report::grid::{Grid, Square};
use crate::report::grouping::group;

/// How many workloads, and how many squares, get a plot on the page itself. Every square has it in its panel.
const MOST_PLOTS: usize = 5;
const MOST_LABELS: usize = 10;

const LEFT: f64 = 52.0;
const RIGHT: f64 = 330.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 160.0;

#[derive(Clone, Copy, PartialEq)]
enum Measure {
    /// The share of cells that failed, on a linear scale.
    Cells,
    /// Hits per round, on a logarithmic scale with zero below it.
    Rounds,
}

/// A placement, or `None` for explore, which places nothing.
type Series = Option<Placement>;

/// Failures and tries, by series and thread count.
type Points = BTreeMap<Series, BTreeMap<u32, (f64, f64)>>;

pub(super) fn section(grid: &Grid) -> Markup {
    let mut squares: Vec<&Square> = grid.squares.iter().collect();
    squares.sort_by_key(|square| square.standing());
    let records =
        squares.iter().flat_map(|square| &square.cases).map(|(_, record)| (workload(record), *record));
    let of_workload = |records: Vec<&CellRecord>| {
        figure(
            &format!("{}: the share of cells that failed", workload(records[0])),
            records.into_iter(),
            Measure::Cells,
        )
    };
    let shares: Vec<Markup> = group(records).into_iter().filter_map(of_workload).take(MOST_PLOTS).collect();
    html! {
        @if !shares.is_empty() {
            h2 { "Failure rate by thread count and placement" }
            div.plots { @for plot in shares.into_iter().chain(squares.into_iter().filter_map(of_square).take(MOST_PLOTS)) { (plot) } }
            p.quiet { "A workload's cell stops at its first hit, so its rate is rough unless it ran with --keep-going." }
        }
    }
}

/// Nothing, unless one of the square's cells failed and there is something to compare it with.
pub(super) fn of_square(square: &Square) -> Option<Markup> {
    let records = square.cases.iter().map(|(_, record)| *record);
    let failed = records.clone().find(|record| record.outcome.verdict == Verdict::Fail)?;
    let place = |record: &CellRecord| (record.threads, record.placement);
    records.clone().find(|other| other.outcome.verdict != Verdict::Skip && place(other) != place(failed))?;
    figure(&format!("{} · {}: hits per round", workload(failed), library(failed)), records, Measure::Rounds)
}

fn points<'a>(records: impl Iterator<Item = &'a CellRecord>, measure: Measure) -> Points {
    let mut points = Points::new();
    for record in records.filter(|record| matches!(record.outcome.verdict, Verdict::Pass | Verdict::Fail)) {
        let outcome = &record.outcome;
        let failed = u64::from(outcome.verdict == Verdict::Fail);
        let (failures, tries) = match measure {
            Measure::Cells => (failed, 1),
            Measure::Rounds => (outcome.hits.max(failed), outcome.rounds.max(outcome.hits).max(1)),
        };
        let series = (record.engine != Engine::Explore).then_some(record.placement);
        let point = points.entry(series).or_default().entry(record.threads).or_default();
        *point = (point.0 + failures as f64, point.1 + tries as f64);
    }
    points
}

/// The vertical axis.
enum Scale {
    /// From zero to this rate.
    Linear(f64),
    /// From a step below the first power of ten, which stands for zero, to the second.
    Logarithmic(i32, i32),
}

impl Scale {
    fn new(points: &Points, measure: Measure) -> Self {
        let rates = points.values().flat_map(BTreeMap::values).map(|(failures, tries)| failures / tries);
        let most = rates.clone().fold(0.0, f64::max);
        if measure == Measure::Cells {
            let top = [0.04, 0.2, 0.4].into_iter().find(|&top| most > 0.0 && most <= top);
            return Self::Linear(top.unwrap_or(1.0));
        }
        let least = rates.filter(|&rate| rate > 0.0).fold(most, f64::min);
        Self::Logarithmic(least.log10().floor().max(-20.0) as i32, most.log10().ceil().max(-20.0) as i32)
    }

    fn y(&self, rate: f64) -> f64 {
        let height = match *self {
            _ if rate == 0.0 => 0.0,
            Self::Linear(top) => rate / top,
            Self::Logarithmic(low, high) => (rate.log10() - f64::from(low - 1)) / f64::from(high - low + 1),
        };
        rounded(BOTTOM - height * (BOTTOM - TOP))
    }

    fn ticks(&self) -> Vec<f64> {
        match *self {
            Self::Linear(top) => (0..=4).map(|quarter| top * f64::from(quarter) / 4.0).collect(),
            Self::Logarithmic(low, high) => {
                let powers = (low..=high).rev().step_by((high - low) as usize / 8 + 1);
                powers.map(|power| 10f64.powi(power)).chain([0.0]).collect()
            }
        }
    }
}

fn tick_label(rate: f64) -> String {
    if rate == 0.0 || rate > 0.009 { format!("{:.0}%", rate * 100.0) } else { format!("{rate:.0e}") }
}

fn rounded(coordinate: f64) -> f64 {
    (coordinate * 10.0).round() / 10.0
}

fn figure<'a>(
    caption: &str,
    records: impl Iterator<Item = &'a CellRecord>,
    measure: Measure,
) -> Option<Markup> {
    let points = Some(points(records, measure)).filter(|points| !points.is_empty())?;
    let scale = Scale::new(&points, measure);
    let counts: BTreeSet<u32> = points.values().flat_map(BTreeMap::keys).copied().collect();
    let counts: Vec<u32> = counts.into_iter().collect();
    let x = |threads: u32| {
        let step = (RIGHT - LEFT) / counts.len() as f64;
        rounded(LEFT + step * (counts.partition_point(|&count| count < threads) as f64 + 0.5))
    };
    // Lines are set a little apart, so that equal rates do not hide each other.
    let shift = |line: usize| (line as f64 - (points.len() - 1) as f64 / 2.0) * 5.0;
    let class = |series: Series| format!("series-{}", series.map_or(0, |placement| placement as usize + 1));
    let name = |series: Series| series.map_or("explore", Placement::name);
    Some(html! {
        figure {
            figcaption { (caption) }
            svg viewBox="0 0 340 196" role="img" aria-label=(caption) {
                @for rate in scale.ticks() {
                    line x1=(LEFT) x2=(RIGHT) y1=(scale.y(rate)) y2=(scale.y(rate)) {}
                    text x=(LEFT - 6.0) y=(scale.y(rate) + 4.0) text-anchor="end" { (tick_label(rate)) }
                }
                @for &threads in counts.iter().step_by(counts.len().div_ceil(MOST_LABELS)) {
                    text x=(x(threads)) y=(BOTTOM + 17.0) text-anchor="middle" {
                        @if threads == 0 { "not set" } @else { (threads) }
                    }
                }
                text x=((LEFT + RIGHT) / 2.0) y=(BOTTOM + 32.0) text-anchor="middle" { "threads" }
                @for (line, (&series, rates)) in points.iter().enumerate() {
                    g class=(class(series)) transform={ "translate(" (shift(line)) ")" } {
                        polyline points={
                            @for (&threads, (failures, tries)) in rates { (x(threads)) "," (scale.y(failures / tries)) " " }
                        } {}
                        @for (&threads, (failures, tries)) in rates {
                            circle cx=(x(threads)) cy=(scale.y(failures / tries)) r="3.5" {
                                title { (name(series)) ", " (threads) " threads: " (failures) " of " (tries) }
                            }
                        }
                    }
                }
            }
            p.legend { @for &series in points.keys() { span { b class=(class(series)) { "●" } " " (name(series)) } } }
        }
    })
}
