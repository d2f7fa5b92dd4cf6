//! What a search comes to, for the record.

use super::roles::{RoleSimulation, Scenario};
use super::schedule::Coverage;
use super::search::Summary;
use crate::plan::{Cell, value_name};
use crate::record::{Elision, Outcome, Tally, Verdict};
use crate::support::text::grouped;
use crate::world::{Function, Unsupported};

/// Notes which file serves each tested function.
pub fn add_provenance(outcome: &mut Outcome, cell: &Cell, simulation: &RoleSimulation) {
    let source = |function: &Function| {
        simulation.machine.file_at(simulation.address_of(*function)).map(|file| file.source.to_string())
    };
    for function in cell.tested() {
        outcome
            .served_by
            .extend(source(&function).map(|source| (cell.function_name(function).into(), source)));
    }
    let used: Vec<String> = Function::ALL.iter().filter_map(source).collect();
    for preload in cell.preload.iter().map(|preload| preload.name()).filter(|name| !used.contains(name)) {
        outcome.note_idle_preload(&preload);
    }
}

/// Copies the counts, and notes each parameter value that got no schedule.
pub fn add_counts(
    outcome: &mut Outcome,
    cell: &Cell,
    combinations: &[Scenario],
    declined: &[(Scenario, Unsupported)],
    summary: &Summary,
) {
    let counts = &summary.counts;
    (outcome.rounds, outcome.reached, outcome.hits) = (counts.rounds, counts.reached, counts.hits);
    outcome.elision_active |= counts.began_transaction;
    let observations = counts
        .observations
        .iter()
        .map(|(&index, &count)| (cell.workload().observations[index].into(), count));
    outcome.observations = observations.collect();
    for (index, rotation) in
        cell.rotations().iter().enumerate().filter(|(_, rotation)| rotation.values.len() > 1)
    {
        let name = rotation.parameter.name;
        for &value in &rotation.values {
            let text = value_name(rotation.parameter, value);
            let mut tallies = combinations
                .iter()
                .zip(&summary.combinations)
                .filter(|(scenario, _)| scenario.parameters[index] == value)
                .peekable();
            if tallies.peek().is_none() {
                if let Some((_, by)) =
                    declined.iter().find(|(scenario, _)| scenario.parameters[index] == value)
                {
                    outcome.note_declined(name, &text, cell.function_name(by.function));
                }
                continue;
            }
            let sum = |sum: Tally, (_, (tally, _)): (_, &(Tally, _))| Tally {
                rounds: sum.rounds + tally.rounds,
                reached: sum.reached + tally.reached,
            };
            let total = tallies.fold(Tally::default(), sum);
            outcome.rotation.entry(name.into()).or_default().insert(text, total);
        }
    }
    if counts.error.is_none() {
        outcome.note_untried();
    }
}

/// Gives the verdict, once any findings are in the outcome.
pub fn conclude(outcome: &mut Outcome, cell: &Cell, summary: &Summary) {
    let (counts, race) = (&summary.counts, cell.workload().race);
    let rounds = grouped(counts.rounds);
    if !outcome.findings.is_empty() {
        outcome.verdict = Verdict::Fail;
        outcome.notes.extend(counts.error.iter().map(|error| format!("The search ended early: {error}.")));
    } else if let Some(error) = &counts.error {
        outcome.conclude(Verdict::Error, error);
    } else if let Some(calls) = &counts.whereabouts {
        let calls: Vec<_> = calls
            .iter()
            .map(|(function, place)| format!("{} at {place}", cell.function_name(*function)))
            .collect();
        let whereabouts = if calls.is_empty() { "no call".into() } else { calls.join(", ") };
        let reason = format!(
            "{} of {rounds} schedules did not end, yet were not provably stuck; the first was in {whereabouts}",
            grouped(counts.too_long)
        );
        outcome.conclude(Verdict::Inconclusive, reason);
    } else if counts.rounds == 0 {
        outcome.conclude(Verdict::Inconclusive, "the time ran out before one schedule had ended");
    } else if cell.elision == Elision::On && !outcome.elision_active {
        outcome.conclude(Verdict::Skip, "elision stayed inactive: no lock began a transaction");
    } else if counts.reached == 0 {
        outcome.conclude_unreached("schedule", race);
    } else {
        let searched =
            match summary.combinations.iter().map(|(_, coverage)| *coverage).min().unwrap_or_default() {
                Coverage::Everything => "Every schedule".into(),
                Coverage::Bounded(0) => "Every schedule without preemption, and random ones with more".into(),
                Coverage::Bounded(1) => {
                    "Every schedule with up to 1 preemption, and random ones with more".into()
                }
                Coverage::Bounded(bound) => {
                    format!("Every schedule with up to {bound} preemptions, and random ones with more")
                }
                Coverage::Nothing => "Random schedules, with no preemption bound completed".into(),
            };
        outcome.coverage = Some(format!("{searched}; memory sequentially consistent."));
    }
}
