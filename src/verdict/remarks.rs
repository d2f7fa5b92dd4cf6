//! What there is to say of a cell besides its verdict, whichever engine ran it.

use super::{Declined, Observed, Searched};
use crate::arch::MemoryModel;
use crate::plan::Cell;
use crate::record::{Explored, WeakSearch};
use crate::support::text::{counted, grouped};

/// The engine's own notes, then those that its counts call for. Each is there once.
pub fn notes(cell: &Cell, observed: &Observed) -> Vec<String> {
    let idle = observed.idle_preloads.iter().map(|preload| {
        format!("The preload {preload} was loaded, but replaces no function that lockrattle calls.")
    });
    let declined = observed.declined.iter().map(|Declined { parameter, value, by }| {
        format!("Not tested: {parameter}={value}, which {} declines.", cell.function_name(*by))
    });
    let left_out =
        cell.left_out().filter(|_| observed.counts.rounds > 0).map(|left_out| left_out.note.into());
    let is_weak = observed.weak_search.is_some() && cell.memory_model() != Some(MemoryModel::Tso);
    let unchecked =
        cell.as_workload().and_then(|it| it.unchecked).filter(|_| is_weak).map(|(.., note)| note.into());
    let mut notes = Vec::new();
    for note in observed.notes.iter().cloned().chain(idle).chain(declined).chain(left_out).chain(unchecked) {
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
    notes
}

/// What a workload's pass covered.
pub fn coverage(observed: &Observed, race: &str) -> String {
    let searched = match observed.searched {
        None => {
            return format!("In {} of {} rounds {race}.", observed.counts.reached, observed.counts.rounds);
        }
        Some(Searched::Everything) => "Every schedule".into(),
        Some(Searched::NoBound) => "Random schedules, with no preemption bound completed".into(),
        Some(Searched::Bound(0)) => "Every schedule without preemption, and random ones with more".into(),
        Some(Searched::Bound(1)) => {
            "Every schedule with up to 1 preemption, and random ones with more".into()
        }
        Some(Searched::Bound(bound)) => {
            format!("Every schedule with up to {bound} preemptions, and random ones with more")
        }
    };
    let weak = observed.weak_search.as_ref().map(weak_coverage).unwrap_or_default();
    let program = observed.explored.as_ref().map(program_coverage).unwrap_or_default();
    format!("{searched}; memory sequentially consistent.{weak}{program}")
}

fn program_coverage(explored: &Explored) -> String {
    let allocations = match explored.allocations {
        Some(count) => format!("{} watched for use after free", counted(count, "allocation")),
        None => "its allocator could not be watched for use after free".into(),
    };
    format!(
        "\nA schedule had up to {} and {} shared accesses; {} seen to race; {allocations}.",
        counted(explored.threads.into(), "thread"),
        grouped(explored.shared_accesses.into()),
        counted(explored.racing_instructions.into(), "instruction"),
    )
}

fn weak_coverage(search: &WeakSearch) -> String {
    let searched = match search.preemption_bound.zip(search.access_bound) {
        _ if search.exhaustive => "every schedule".into(),
        None => "random schedules, with no bound completed".into(),
        Some((preemptions, accesses)) => format!(
            "every schedule with up to {} and {accesses} weak access{}, and random ones with more",
            counted(preemptions.into(), "preemption"),
            if accesses == 1 { "" } else { "es" }
        ),
    };
    format!(
        " Under {}, without load buffering: {searched}; {} had a weak access.",
        search.model,
        grouped(search.schedules)
    )
}
