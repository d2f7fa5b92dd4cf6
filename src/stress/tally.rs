//! Copies a worker's counts into a cell's outcome, and notes what they leave untested.

use std::sync::atomic::Ordering::Relaxed;

use super::orders::Assignment;
use super::session::Session;
use crate::plan::{Cell, value_name};
use crate::record::{Outcome, Placement, Tally};
use crate::world::{Function, Storage};

/// Adds one worker's work.
pub fn add(outcome: &mut Outcome, assignment: &Assignment, session: &Session) {
    let (page, workload, progress) = (&session.page, assignment.cell.workload(), session.progress());
    // A round that ends its worker cannot count itself as a hit.
    let last_hit = u64::from(session.ended_in_finding());
    outcome.rounds += progress.rounds;
    outcome.reached += (progress.reached + last_hit).min(progress.rounds);
    outcome.hits += progress.hits + last_hit;
    outcome.elision_active |= page.elision_active.load(Relaxed);
    for (observation, count) in workload.observations.iter().zip(&page.observations) {
        if let count @ 1.. = count.load(Relaxed) {
            *outcome.observations.entry((*observation).into()).or_default() += count;
        }
    }
    if session.modules.are_verified() {
        add_rotation(outcome, assignment, session);
        add_provenance(outcome, assignment.cell, session);
    }
}

fn add_rotation(outcome: &mut Outcome, assignment: &Assignment, session: &Session) {
    for (index, rotation) in
        assignment.rotations.iter().enumerate().filter(|(_, rotation)| rotation.values.len() > 1)
    {
        let tallies: Vec<Tally> =
            (0..rotation.values.len()).map(|position| tally(session, index, position)).collect();
        for (position, (value, tally)) in rotation.values.iter().zip(&tallies).enumerate() {
            let (name, value) = (rotation.parameter.name, value_name(rotation.parameter, *value));
            let declined_by = u64::from(session.page.tallies[index][position].declined_by.load(Relaxed));
            // Until every other value has run, the refusal may be another parameter's.
            let stands_out =
                tally.rounds == 0 && tallies.iter().filter(|other| other.rounds == 0).count() == 1;
            match declined_by.checked_sub(1).and_then(Function::from_number).filter(|_| stands_out) {
                Some(function) => outcome.note_declined(name, &value, function.name()),
                None => {
                    let total = outcome.rotation.entry(name.into()).or_default().entry(value).or_default();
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

fn add_provenance(outcome: &mut Outcome, cell: &Cell, session: &Session) {
    let address = |function: &Function| session.page.functions[*function as usize].load(Relaxed);
    for function in &cell.tested() {
        if let Some(file) = session.modules.name_at(address(function)) {
            outcome.served_by.insert(cell.function_name(*function).into(), file);
        }
    }
    let used: Vec<u64> = Function::ALL.iter().map(address).collect();
    for preload in session.modules.idle_preloads(&used) {
        outcome.note_idle_preload(preload);
    }
}

/// Notes the limits of what the cell has shown.
pub fn annotate(outcome: &mut Outcome, assignment: &Assignment) {
    let cell = assignment.cell;
    if cell.placement != Placement::SameCpu && (1..cell.threads as usize).contains(&assignment.cpus.len()) {
        let (threads, cpus) = (cell.threads, assignment.cpus.len());
        outcome
            .note(format!("{threads} threads shared {cpus} CPUs; the placement holds between neighbours."));
    }
    outcome.note_untried();
    let storage = cell.fixed.get("storage").and_then(|value| Storage::from_number(*value));
    if matches!(storage, Some(Storage::Stack | Storage::Heap))
        && outcome.findings.is_empty()
        && outcome.rounds > 0
    {
        outcome.note("Not tested: late reads, which only storage=protected or unmapped can see.");
    }
}
