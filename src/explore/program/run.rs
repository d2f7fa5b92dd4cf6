//! Runs a program's cell, or one schedule of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::boot::{Conditions, boot};
use super::failure::ProgramFault;
use super::heap::QUARANTINE;
use super::learn::Profile;
use super::recipe::Recipe;
use super::space::{ProgramNotes, ProgramSpace};
use super::{Case, ProgramSimulation, UserProgram, environment};
use crate::engine::{Job, Limits, Progress};
use crate::explore::schedule::Script;
use crate::explore::simulation::{Control, ScheduleEnd};
use crate::explore::{search, tally};
use crate::plan::Cell;
use crate::record::{Elision, Explored, Memory};
use crate::sleigh::{DecodingCache, Instruction};
use crate::support::clock::interrupted;
use crate::support::shell;
use crate::support::text::{counted, grouped};
use crate::verdict::{Observed, Obstacle};

fn simulate(cell: &Cell, conditions: Conditions<'_>) -> Result<ProgramSimulation, Obstacle> {
    boot(cell, conditions).map(|(image, machine)| UserProgram::simulate(Arc::new(image), machine))
}

fn decoding_cache(cell: &Cell) -> Option<DecodingCache> {
    DecodingCache::for_program(&cell.libc, &cell.executable().ok()?)
}

pub fn run(cell: &Cell, job: &Job) -> Observed {
    let _cache = decoding_cache(cell);
    let mut observed = explore(cell, job).unwrap_or_else(Observed::from);
    if matches!(observed.obstacle, Some(Obstacle::Broken(_) | Obstacle::Doubt(_))) && !interrupted() {
        let words = ["lockrattle", "run", "--"].map(String::from).into_iter();
        let command = shell::joined(words.chain(cell.program().into_iter().flat_map(|it| it.words())));
        observed.notes.push(format!("To run it natively instead: {command}"));
    }
    observed
}

fn explore(cell: &Cell, job: &Job) -> Result<Observed, Obstacle> {
    let inherited = &environment::inherited();
    let conditions = Conditions {
        inherited,
        seed: job.seed,
        must_stop: &|| job.is_over(false),
        lists_instructions: false,
    };
    let simulation = &mut simulate(cell, conditions)?;
    let Profile { schedules, census, mut notes, began_transaction, failures, mut hits, output_sha256 } =
        simulation.learn(job)?;
    if cell.elision == Elision::On && !began_transaction && hits.is_empty() {
        return Err(Obstacle::Inapplicable("the library elided none of the program's locks".into()));
    }
    let counts = Progress { rounds: schedules, reached: schedules, hits: failures };
    let mut observed = Observed { counts, elision_active: began_transaction, ..Observed::default() };
    let mut error = None;
    if hits.is_empty() || job.limits.keep_going {
        let model = (cell.memory == Memory::Native).then_some(simulation.weak.views.model);
        let limits = Limits { rounds: job.limits.rounds.map(|rounds| rounds - schedules), ..job.limits };
        let summary =
            search::search(&ProgramSpace { census, model }, simulation, &Job { limits, ..job.clone() });
        tally::add_coverage(&mut observed, model, &summary);
        let found = summary.counts;
        let rounds = schedules + found.rounds;
        observed.counts = Progress { rounds, reached: rounds, hits: counts.hits + found.hits };
        let case = |scenario, deviations| Case { scenario, deviations };
        hits.extend(
            found
                .first_hits
                .into_iter()
                .map(|it| (schedules + it.number, case(it.scenario, it.deviations), it.fault)),
        );
        notes.add(found.notes);
        error = found.error;
    }
    let UserProgram { calls, sites, .. } = &simulation.subject;
    observed.explored = Some(Explored {
        threads: notes.threads,
        shared_accesses: notes.steps,
        racing_instructions: sites.racing.len() as u32,
        allocations: calls.hooks.malloc.map(|_| notes.allocations),
        output_sha256,
    });
    observed.obstacle = error.map(Obstacle::Broken);
    add_notes(&mut observed, simulation, notes);
    for (number, case, fault) in hits {
        present(simulation, &mut observed, conditions, (number, case, fault));
    }
    Ok(observed)
}

fn present(
    simulation: &mut ProgramSimulation,
    observed: &mut Observed,
    conditions: Conditions<'_>,
    hit: (u64, Case, ProgramFault),
) {
    let (number, case, fault) = hit;
    let case = simulation.shrink(case, &fault);
    let Ok(mut finding) = simulation.show(&case) else {
        let reason = format!("schedule {} failed, but could not be repeated", grouped(number + 1));
        return observed.hinder(if interrupted() {
            Obstacle::Doubt(reason)
        } else {
            Obstacle::Broken(reason)
        });
    };
    let needs = tally::deviations(&simulation.stats);
    finding.found = Some(format!("Found at schedule {}; {needs}, on emulated code.", grouped(number + 1)));
    finding.recipe = Recipe::write(&simulation.subject.image, conditions.inherited, conditions.seed, &case);
    observed.add_finding(finding);
}

fn add_notes(observed: &mut Observed, simulation: &ProgramSimulation, notes: ProgramNotes) {
    let UserProgram { image, calls, .. } = &simulation.subject;
    let refusals: Vec<String> = notes.refusals.iter().map(ToString::to_string).collect();
    let remarks = [
        image.is_static.then(|| "It is linked statically, so it ran on its own C library.".into()),
        calls
            .hooks
            .flavour
            .filter(|_| !image.is_static)
            .is_none()
            .then(|| "Its use of locks could not be checked for misuse.".into()),
        notes
            .has_overflowed
            .then(|| format!("It freed more than {} MiB. Later blocks were not watched.", QUARANTINE >> 20)),
        (!refusals.is_empty()).then(|| format!("Not modelled: {}.", refusals.join("; "))),
    ];
    observed.notes.extend(remarks.into_iter().flatten());
    if notes.ignored > 0 {
        observed
            .notes
            .push(format!("--ignore matched the failure of {}.", counted(notes.ignored, "schedule")));
    }
    if notes.ignored > 0 && !notes.has_ended_cleanly && observed.counts.hits == 0 {
        observed.hinder(Obstacle::Doubt("every schedule ended in a failure that --ignore matches".into()));
    }
    if let Some(whereabouts) = notes.whereabouts {
        let (count, all) = (grouped(notes.too_long), grouped(observed.counts.rounds));
        let reason = format!(
            "{count} of {all} schedules did not end, yet were not provably stuck; in the first, {whereabouts}"
        );
        observed.hinder(Obstacle::Doubt(reason));
    }
}

/// Runs the one schedule in a finding's recipe. `None` if it no longer fits.
pub fn replay(cell: &Cell, value: &serde_json::Value) -> Result<Option<Observed>> {
    let recipe = Recipe::read(value)?;
    if !recipe.has_same_binary(cell) {
        return Ok(None);
    }
    let _cache = decoding_cache(cell);
    let conditions = Conditions {
        inherited: &recipe.inherited,
        seed: recipe.seed,
        must_stop: &interrupted,
        lists_instructions: false,
    };
    let mut simulation = match simulate(cell, conditions) {
        Ok(simulation) => simulation,
        Err(obstacle) => return Ok(Some(obstacle.into())),
    };
    let mut finding = match simulation.show(&recipe.case()) {
        Ok(finding) => finding,
        Err(ScheduleEnd::Stopped) => return Ok(Some(Obstacle::Doubt("interrupted".into()).into())),
        Err(_) => return Ok(None),
    };
    finding.found =
        Some(format!("Replayed exactly; {}, on emulated code.", tally::deviations(&simulation.stats)));
    finding.recipe = Some(value.clone());
    let (counts, elision_active) =
        (Progress { rounds: 1, reached: 1, hits: 1 }, simulation.stats.began_transaction);
    Ok(Some(Observed { counts, elision_active, findings: vec![finding], ..Observed::default() }))
}

/// Every instruction of a program's default schedule, so that the differential tests can cover each.
pub fn instructions_run(cell: &Cell) -> Result<Vec<Arc<Instruction>>> {
    let conditions =
        Conditions { inherited: &BTreeMap::new(), seed: 0, must_stop: &|| false, lists_instructions: true };
    let mut simulation = simulate(cell, conditions).map_err(|obstacle| anyhow!("{obstacle:?}"))?;
    match simulation.run(false, &mut Control { scheduler: &mut Script::default(), must_stop: &|| false }) {
        ScheduleEnd::Error(reason) => Err(anyhow!(reason)),
        _ => Ok(simulation.machine.code.listed()),
    }
}
