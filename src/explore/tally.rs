//! Copies a search's counts into what its cell has observed.

use super::roles::{RoleSimulation, Scenario};
use super::schedule::{Coverage, Systematic};
use super::search::{Space, Summary, WorkloadSpace};
use super::simulation::ScheduleStats;
use crate::arch::MemoryModel;
use crate::engine::Progress;
use crate::plan::{Cell, value_name};
use crate::record::{Tally, WeakSearch};
use crate::support::text::{counted, grouped};
use crate::verdict::{Declined, Observed, Obstacle, Searched};
use crate::world::{Function, Unsupported};

/// Notes which file serves each tested function.
pub fn add_provenance(observed: &mut Observed, cell: &Cell, simulation: &RoleSimulation) {
    let source = |function: &Function| {
        simulation.machine.file_at(simulation.address_of(*function)).map(|file| file.source.to_string())
    };
    for function in cell.tested() {
        observed
            .served_by
            .extend(source(&function).map(|source| (cell.function_name(function).into(), source)));
    }
    let used: Vec<String> = Function::ALL.iter().filter_map(source).collect();
    observed.idle_preloads =
        cell.preload.iter().map(|preload| preload.name()).filter(|name| !used.contains(name)).collect();
}

/// Copies the counts, in all and for each value.
pub fn add_counts(
    observed: &mut Observed,
    cell: &Cell,
    combinations: &[Scenario],
    declined: &[(Scenario, Unsupported)],
    summary: &Summary<WorkloadSpace>,
) {
    let counts = &summary.counts;
    observed.counts = Progress { rounds: counts.rounds, reached: counts.reached, hits: counts.hits };
    observed.elision_active |= counts.began_transaction;
    let observations = counts
        .notes
        .observations
        .iter()
        .map(|(&index, &count)| (cell.workload().observations[index].into(), count));
    observed.observations = observations.collect();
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
                    observed.declined.push(Declined { parameter: name, value: text, by: by.function });
                }
                continue;
            }
            let sum = |sum: Tally, (_, (tally, _)): (_, &(Tally, _))| Tally {
                rounds: sum.rounds + tally.rounds,
                reached: sum.reached + tally.reached,
            };
            let total = tallies.fold(Tally::default(), sum);
            observed.rotation.entry(name.into()).or_default().insert(text, total);
        }
    }
    add_coverage(observed, cell.memory_model(), summary);
    observed.obstacle = obstacle(cell, summary);
}

/// Copies what the systematic searches have finished.
pub fn add_coverage<P: Space>(observed: &mut Observed, model: Option<MemoryModel>, summary: &Summary<P>) {
    let covered = || summary.combinations.iter().map(|(_, covered)| covered);
    let weak = covered().map(|it| it.weak).min().unwrap_or_default();
    let bound = if let Coverage::Bounded(bound) = weak { Some(bound) } else { None };
    observed.weak_search = model.map(|model| WeakSearch {
        model: model.name().into(),
        schedules: summary.counts.weak,
        forbidden: summary.counts.forbidden,
        preemption_bound: bound.map(u32::from),
        access_bound: bound.map(|bound| Systematic::weak_bound(bound).into()),
        exhaustive: weak == Coverage::Everything,
    });
    observed.searched = Some(match covered().map(|it| it.strong).min().unwrap_or_default() {
        Coverage::Nothing => Searched::NoBound,
        Coverage::Bounded(bound) => Searched::Bound(bound.into()),
        Coverage::Everything => Searched::Everything,
    });
}

/// Such as "2 preemptions and 1 weak access".
pub fn deviations(&ScheduleStats { preemptions, weak_accesses, .. }: &ScheduleStats) -> String {
    let weak = match weak_accesses {
        0 => String::new(),
        1 => " and 1 weak access".into(),
        count => format!(" and {count} weak accesses"),
    };
    counted(preemptions.into(), "preemption") + &weak
}

fn obstacle(cell: &Cell, Summary { counts, .. }: &Summary<WorkloadSpace>) -> Option<Obstacle> {
    if let Some(error) = &counts.error {
        return Some(Obstacle::Broken(error.clone()));
    }
    let calls = counts.notes.whereabouts.as_ref()?.iter();
    let calls: Vec<_> =
        calls.map(|(function, place)| format!("{} at {place}", cell.function_name(*function))).collect();
    let whereabouts = if calls.is_empty() { "no call".into() } else { calls.join(", ") };
    Some(Obstacle::Doubt(format!(
        "{} of {} schedules did not end, yet were not provably stuck; the first was in {whereabouts}",
        grouped(counts.too_long),
        grouped(counts.rounds)
    )))
}
