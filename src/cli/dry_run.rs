//! `lockrattle run --dry-run`.

use std::time::Duration;

use serde_json::json;

use crate::engine::Limits;
use crate::plan::{Task, will_be_skipped};
use crate::record::{FORMAT, Record};
use crate::run::Run;
use crate::support::text::{counted, grouped, length_of_time, one_line};

/// Below this, starting a cell takes much of its time.
const SHORT: Duration = Duration::from_millis(100);

/// A line for each cell with its bounds, and the total.
pub fn describe(run: &Run) -> String {
    let forecast = run.forecast();
    let skipped = |task: &Task| will_be_skipped(&task.cell, run.host);
    let line = |(task, limits): &(Task, Limits)| {
        let bounds =
            [limits.duration.map(length_of_time), limits.rounds.map(|rounds| counted(rounds, "round"))];
        let bounds = if skipped(task) {
            "skip".into()
        } else {
            bounds.into_iter().flatten().collect::<Vec<_>>().join(", ")
        };
        let expected: String = task
            .expected
            .iter()
            .map(|expected| format!(" (expected to fail: {})", expected.reason))
            .collect();
        one_line(&format!("{bounds:>14}  {}{expected}", task.key))
    };
    let times: Vec<_> =
        forecast.iter().filter(|(task, _)| !skipped(task)).map(|(_, limits)| limits.duration).collect();
    let total =
        length_of_time(times.iter().flatten().fold(Duration::ZERO, |sum, time| sum.saturating_add(*time)));
    let time = match times.iter().filter(|time| time.is_none()).count() {
        0 => format!("at most {total}"),
        all if all == times.len() => "bounded by rounds and not by time".into(),
        some => format!("at most {total}, and {} that only rounds bound", counted(some as u64, "cell")),
    };
    let mut lines: Vec<String> = forecast.iter().map(line).collect();
    lines.push(format!("{}: {time}.", counted(forecast.len() as u64, "cell")));
    if forecast.len() > times.len() {
        lines
            .push(format!("This host will skip {} of them.", grouped((forecast.len() - times.len()) as u64)));
    }
    if run.plan.budget.is_some() && times.iter().flatten().any(|&time| time < SHORT) {
        lines.push(
            "Some get less than 100ms, and may be inconclusive; raise the budget or add shards.".into(),
        );
    }
    lines.join("\n")
}

/// The `run` line, and a `planned` line for each cell.
pub fn json_lines(run: &Run) -> String {
    let planned = run.forecast().into_iter().map(|(task, limits)| {
        let line = json!({
            "format": FORMAT,
            "type": "planned",
            "cell": task.key,
            "seconds": limits.duration.map(|time| time.as_secs_f64()),
            "rounds": limits.rounds,
            "skip": will_be_skipped(&task.cell, run.host),
            "expected": task.expected,
        });
        line.to_string()
    });
    std::iter::once(Record::Run(run.opening.clone()).to_line()).chain(planned).collect::<Vec<_>>().join("\n")
}
