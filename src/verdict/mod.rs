//! From what an engine saw to a cell's verdict, and to the words for both.
//!
//! Nothing else makes a pass, and `prove` makes one only when it has ruled out every reason against it.

mod finding;
mod floor;
mod observed;
mod remarks;
#[cfg(test)]
mod tests;

pub use finding::describe;
pub use observed::{Declined, Observed, Obstacle, Searched};

use std::time::Duration;

use self::floor::Shortfall;
use crate::engine::Limits;
use crate::plan::Cell;
use crate::record::{Elision, Engine, Outcome, Verdict};
use crate::support::text::length_of_time;

/// The outcome of a cell that ran under `limits` for `time`.
pub fn judge(cell: &Cell, observed: Observed, limits: &Limits, time: Duration) -> Outcome {
    let mut notes = remarks::notes(cell, &observed);
    let has_floor = cell.engine != Engine::Program;
    let shortfall = Shortfall::of(&observed)
        .filter(|_| has_floor && (cell.program().is_none() || observed.counts.rounds > 0));
    let (verdict, reason) = match prove(cell, &observed, shortfall.as_ref(), limits) {
        _ if !observed.findings.is_empty() => {
            if let Some(Obstacle::Broken(error)) = &observed.obstacle {
                notes.push(format!("The cell ended early: {error}."));
            }
            (Verdict::Fail, None)
        }
        Err(Obstacle::Inapplicable(reason)) => (Verdict::Skip, Some(reason)),
        Err(Obstacle::Broken(reason)) => (Verdict::Error, Some(reason)),
        Err(Obstacle::Doubt(reason)) => (Verdict::Inconclusive, Some(reason)),
        Ok(()) => (Verdict::Pass, None),
    };
    let has_passed = verdict == Verdict::Pass;
    notes.extend(shortfall.as_ref().filter(|_| has_passed).map(|shortfall| {
        format!("Below the floor, since no more was asked for: {}.", describe_shortfall(cell, shortfall))
    }));
    let is_short_of_time = verdict == Verdict::Inconclusive
        && limits.rounds.is_none_or(|rounds| observed.counts.rounds < rounds);
    let needed = shortfall.filter(|_| is_short_of_time).and_then(|shortfall| shortfall.time_needed(time));
    notes.extend(
        needed.map(|needed| format!("About {} for this cell would reach the floor.", length_of_time(needed))),
    );
    Outcome {
        verdict,
        reason,
        coverage: (has_floor && has_passed).then(|| remarks::coverage(&observed, race(cell))),
        preemption_bound: match observed.searched {
            Some(Searched::Bound(bound)) if has_passed => Some(bound),
            _ => None,
        },
        exhaustive: has_passed && observed.searched == Some(Searched::Everything),
        weak_search: observed.weak_search,
        seconds_needed: needed.map(|needed| needed.as_secs_f64()),
        rounds: observed.counts.rounds,
        reached: observed.counts.reached,
        hits: observed.counts.hits.max((verdict == Verdict::Fail).into()),
        elision_active: observed.elision_active,
        findings: observed.findings,
        code_coverage: observed.code_coverage,
        rotation: observed.rotation,
        served_by: observed.served_by,
        observations: observed.observations,
        notes,
        stacks: observed.stacks,
        cpus: observed.cpus,
        exposure: observed.exposure,
        watched: observed.watched,
        explored: observed.explored,
    }
}

/// Why finding nothing proves nothing, if there is any such reason.
fn prove(
    cell: &Cell,
    observed: &Observed,
    shortfall: Option<&Shortfall>,
    limits: &Limits,
) -> Result<(), Obstacle> {
    if let Some(obstacle) = &observed.obstacle {
        return Err(obstacle.clone());
    }
    if observed.counts.rounds == 0 {
        return Err(Obstacle::Doubt(format!("no {} was completed", cell.engine.unit())));
    }
    if cell.engine != Engine::Program && observed.elision_active != (cell.elision == Elision::On) {
        let state = if observed.elision_active { "active" } else { "inactive" };
        return Err(Obstacle::Inapplicable(format!(
            "elision stayed {state}: this build does not obey the switch"
        )));
    }
    match shortfall.filter(|shortfall| !shortfall.was_asked_for(limits)) {
        Some(shortfall) => Err(Obstacle::Doubt(describe_shortfall(cell, shortfall))),
        None => Ok(()),
    }
}

fn describe_shortfall(cell: &Cell, shortfall: &Shortfall) -> String {
    shortfall.describe(cell.engine.unit(), race(cell))
}

fn race(cell: &Cell) -> &'static str {
    cell.as_workload().map_or("a second thread ran", |workload| workload.race)
}
