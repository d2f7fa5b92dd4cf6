//! Copies a worker's counts into what its cell has observed, and notes what they leave untested.

use std::sync::atomic::Ordering::Relaxed;

use super::orders::Assignment;
use super::session::Session;
use crate::plan::{Cell, Rotation, value_name};
use crate::record::{Placement, Tally};
use crate::verdict::{Declined, Observed};
use crate::world::{Function, Storage};

/// Adds one worker's work.
pub fn add(observed: &mut Observed, assignment: &Assignment, session: &Session) {
    let (page, workload, progress) = (&session.page, assignment.cell.workload(), session.progress());
    // A round that ends its worker cannot count itself as a hit.
    let last_hit = u64::from(session.ended_in_finding());
    observed.counts.rounds += progress.rounds;
    observed.counts.reached += (progress.reached + last_hit).min(progress.rounds);
    observed.counts.hits += progress.hits + last_hit;
    observed.elision_active |= page.elision_active.load(Relaxed);
    for (observation, count) in workload.observations.iter().zip(&page.observations) {
        if let count @ 1.. = count.load(Relaxed) {
            *observed.observations.entry((*observation).into()).or_default() += count;
        }
    }
    if session.modules.are_verified() {
        add_rotation(observed, assignment, session);
        add_provenance(observed, assignment.cell, session);
    }
}

fn add_rotation(observed: &mut Observed, assignment: &Assignment, session: &Session) {
    let rotations = || assignment.rotations.iter().enumerate();
    let has_untried = |(index, rotation): (usize, &Rotation)| {
        (0..rotation.values.len()).any(|position| tally(session, index, position).rounds == 0)
    };
    // Until every other parameter's values have run, a refusal may be one of theirs.
    let is_plain_who_declined = rotations().filter(|rotation| has_untried(*rotation)).count() == 1;
    for (index, rotation) in rotations().filter(|(_, rotation)| rotation.values.len() > 1) {
        for (position, value) in rotation.values.iter().enumerate() {
            let (parameter, value) = (rotation.parameter.name, value_name(rotation.parameter, *value));
            let tally = tally(session, index, position);
            let declined_by = u64::from(session.page.tallies[index][position].declined_by.load(Relaxed));
            match declined_by.checked_sub(1).and_then(Function::from_number) {
                Some(by) if tally.rounds == 0 && is_plain_who_declined => {
                    observed.declined.push(Declined { parameter, value, by });
                }
                _ => {
                    let total =
                        observed.rotation.entry(parameter.into()).or_default().entry(value).or_default();
                    total.rounds += tally.rounds;
                    total.reached += tally.reached;
                }
            }
        }
    }
}

/// The rounds of one value of one parameter, including any batch that was under way at the end.
fn tally(session: &Session, parameter: usize, position: usize) -> Tally {
    let posted = &session.page.tallies[parameter][position];
    let mut tally = Tally { rounds: posted.rounds.load(Relaxed), reached: posted.reached.load(Relaxed) };
    let leaders = session.page.teams().map(|team| &team[0]);
    for leader in leaders.filter(|leader| usize::from(leader.current_positions()[parameter]) == position) {
        tally.rounds += leader.rounds.load(Relaxed).saturating_sub(leader.tallied_rounds.load(Relaxed));
        tally.reached += leader.reached.load(Relaxed).saturating_sub(leader.tallied_reached.load(Relaxed));
    }
    let has_failed = session.failing_round().is_some_and(|round| usize::from(round[parameter]) == position);
    Tally { reached: (tally.reached + u64::from(has_failed)).min(tally.rounds), ..tally }
}

fn add_provenance(observed: &mut Observed, cell: &Cell, session: &Session) {
    let address = |function: &Function| session.page.functions[*function as usize].load(Relaxed);
    for function in &cell.tested() {
        if let Some(file) = session.modules.name_at(address(function)) {
            observed.served_by.insert(cell.function_name(*function).into(), file);
        }
    }
    let used: Vec<u64> = Function::ALL.iter().map(address).collect();
    observed.idle_preloads = session.modules.idle_preloads(&used).map(Into::into).collect();
}

/// Notes the limits of what the cell has shown.
pub fn annotate(observed: &mut Observed, assignment: &Assignment) {
    let cell = assignment.cell;
    if cell.placement != Placement::SameCpu && (1..cell.threads as usize).contains(&assignment.cpus.len()) {
        let (threads, cpus) = (cell.threads, assignment.cpus.len());
        observed
            .notes
            .push(format!("{threads} threads shared {cpus} CPUs; the placement holds between neighbours."));
    }
    let storage = cell.fixed.get("storage").and_then(|value| Storage::from_number(*value));
    if matches!(storage, Some(Storage::Stack | Storage::Heap))
        && observed.findings.is_empty()
        && observed.counts.rounds > 0
    {
        observed
            .notes
            .push("Not tested: late reads, which only storage=protected or unmapped can see.".into());
    }
}
