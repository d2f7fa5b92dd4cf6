//! The explore engine: searches the interleavings of a library's emulated machine code.
//!
//! A `simulation` runs one `schedule` of a subject, from a snapshot in the emulator, and `roles` makes a
//! workload such a subject, as `program` does a user's program. `search` runs many schedules, and `finding` shrinks and explains one that fails.

mod elision;
pub mod finding;
mod instructions;
mod lock_check;
pub mod program;
mod recipe;
pub mod roles;
pub mod schedule;
mod search;
mod shrink;
pub mod simulation;
mod tally;
pub mod transcript;
mod translations;

pub use elision::without_transactions;
pub use instructions::instructions_run;
pub use lock_check::check_lock;

use anyhow::{Result, bail};
use rustc_hash::FxHashSet;

use crate::arch::MemoryModel;
use crate::coverage;
use crate::engine::{Job, Limits, Progress};
use crate::generated;
use crate::plan::Cell;
use crate::record::{Elision, Finding, Signature};
use crate::sleigh::DecodingCache;
use crate::support::text::grouped;
use crate::verdict::{Observed, Obstacle};
use crate::world::Unsupported;
use finding::Case;
use recipe::Recipe;
use roles::boot::{self, Setup};
use roles::{Driver, RoleSimulation, RoundEnd, Scenario};
use schedule::Script;
use search::{Hit, WorkloadSpace, plan};
use simulation::{Control, ScheduleEnd};

/// The most roles in a round. The guest's other threads need room too.
pub const MAX_ROLES: u32 = 48;

fn setup(cell: &Cell) -> Setup<'_> {
    let Cell { libc, preload, env, .. } = cell;
    Setup {
        libc,
        preload,
        lock: cell.lock.as_deref(),
        env,
        elision: cell.elision == Elision::On,
        lse: cell.memory_model() == Some(MemoryModel::Armv8),
        roles: cell.threads as usize,
        unwinds: cell.workload().unwinds,
        separates_roles: cell.workload().processes.for_each_role,
        lists_instructions: false,
    }
}

/// For one boot that serves all of `cells`, which share their libraries and environment.
fn shared_setup<'c>(largest: &'c Cell, cells: &[&Cell]) -> Setup<'c> {
    Setup { unwinds: cells.iter().any(|cell| cell.workload().unwinds), ..setup(largest) }
}

/// The cells whose roles are threads, and those whose roles are processes. No boot serves both.
fn by_boot<'c>(cells: impl Iterator<Item = &'c Cell>) -> [Vec<&'c Cell>; 2] {
    cells.partition(|cell| !cell.workload().processes.for_each_role).into()
}

/// Boots a cell's library, and returns a simulation of its workload with each set of parameter values.
pub fn prepare(cell: &Cell) -> Result<(RoleSimulation, Vec<Scenario>)> {
    Ok((
        Driver::of(cell.workload_position(), cell.threads).simulate(boot::boot(setup(cell))?),
        plan::combinations(cell),
    ))
}

/// Runs one cell.
pub fn run(cell: &Cell, job: &Job) -> Observed {
    if let Some(reason) = obstacle(cell) {
        return Obstacle::Inapplicable(reason).into();
    } else if cell.program().is_some() {
        return program::run(cell, job);
    }
    let _cache = DecodingCache::open(&cell.libc);
    let (mut simulation, combinations) = match prepare(cell) {
        Ok(prepared) => prepared,
        Err(error) => return Obstacle::Broken(format!("{error:#}")).into(),
    };
    if let Some(absent) = cell.tested().into_iter().find(|function| simulation.address_of(*function) == 0) {
        return Obstacle::Inapplicable(format!("this libc has no {}", cell.function_name(absent))).into();
    }
    // Coverage, and the search for generated programs, go by what this cell is the first to reach.
    if !job.limits.coverage && plan::undrawn(cell).is_none() {
        translations::adopt(&mut simulation.machine);
    }
    let mut observed = Observed::default();
    tally::add_provenance(&mut observed, cell, &simulation);
    observed.elision_active =
        cell.elision == Elision::On && elision::elides_mutexes(cell, &mut simulation, job);
    let (combinations, declined) = sort_out_declined(&mut simulation, combinations, job);
    if let ([], [(_, Unsupported { function, error }), ..]) = (&combinations[..], &declined[..]) {
        let function = cell.function_name(*function);
        observed.hinder(Obstacle::Inapplicable(format!(
            "{function} declines these parameters, with error {}",
            error.0
        )));
        return observed;
    }

    // Starting up can take all of a short cell's time. Until it has reached the floor, it gets that back.
    let overtime = job.limits.overtime.max(job.stopwatch.elapsed());
    // A fault that shows at once must not hide what else the cell reaches.
    let (shown, keep_going) =
        (if job.limits.keep_going { usize::MAX } else { 1 }, job.limits.keep_going || job.limits.coverage);
    let job = &Job { limits: Limits { overtime, keep_going, ..job.limits }, ..job.clone() };
    let mut reached = FxHashSet::from_iter(simulation.machine.code.take_reached());
    let summary = search::search(&WorkloadSpace::new(cell, &combinations), &mut simulation, job);
    tally::add_counts(&mut observed, cell, &combinations, &declined, &summary);
    if job.limits.coverage {
        reached.extend(&summary.reached_code);
        observed.code_coverage = Some(Box::new(coverage::measure(&simulation.copy_machine(), &reached)));
    }
    for hit in summary.counts.first_hits.iter().take(shown) {
        match present(cell, &mut simulation, &combinations, hit) {
            // Two generated programs may have shrunk to the same fault.
            Ok(finding)
                if observed
                    .findings
                    .iter()
                    .any(|known| Signature::in_call(known) == Signature::in_call(&finding)) => {}
            Ok(finding) => observed.findings.push(finding),
            Err(error) if crate::support::clock::interrupted() => observed.notes.push(format!("{error:#}.")),
            Err(error) => observed.hinder(Obstacle::Broken(format!("{error:#}"))),
        }
    }
    translations::keep(simulation.copy_machine());
    observed
}

/// Why the cell cannot apply, if it cannot.
fn obstacle(cell: &Cell) -> Option<String> {
    match cell.elision {
        _ if cell.threads > MAX_ROLES && cell.program().is_none() => {
            Some(format!("explore runs at most {MAX_ROLES} threads; use --engine stress"))
        }
        Elision::On if !cell.libc.arch.has_transactions() => {
            Some(format!("the emulated {} CPU has no transactional memory", cell.libc.arch))
        }
        Elision::On if !cell.libc.has_elision => Some("this libc has no elision code".into()),
        _ => cell.as_workload().and_then(|_| cell.unwinding_obstacle()),
    }
}

fn run_undisturbed(simulation: &mut RoleSimulation, scenario: Scenario, job: &Job) -> RoundEnd {
    simulation
        .run(scenario, &mut Control { scheduler: &mut Script::default(), must_stop: &|| job.is_over(false) })
}

/// Finds the parameter values that the library does not offer. This also translates most of the code
/// before the workers get their copies.
fn sort_out_declined(
    simulation: &mut RoleSimulation,
    combinations: Vec<Scenario>,
    job: &Job,
) -> (Vec<Scenario>, Vec<(Scenario, Unsupported)>) {
    let (mut offered, mut declined, mut is_healthy) = (Vec::new(), Vec::new(), true);
    for scenario in combinations {
        // The search will come to whatever went wrong, in its proper order.
        match is_healthy.then(|| run_undisturbed(simulation, scenario, job)) {
            Some(ScheduleEnd::Declined(refusal)) => declined.push((scenario, refusal)),
            ending => {
                is_healthy = matches!(ending, Some(ScheduleEnd::Clean));
                offered.push(scenario);
            }
        }
    }
    (offered, declined)
}

/// Minimises a hit, and runs it once more from its replay recipe.
fn present(
    cell: &Cell,
    simulation: &mut RoleSimulation,
    combinations: &[Scenario],
    hit: &Hit<WorkloadSpace>,
) -> Result<Finding> {
    let case = Case { scenario: hit.scenario, deviations: hit.deviations.clone() };
    let case = finding::without_weak_memory(simulation, case, &hit.fault);
    let (case, wanted, shrinkage) = match generated::is(cell.workload()) {
        true => shrink::shrink(simulation, case, hit.fault.clone()),
        false => (case, hit.fault.clone(), String::new()),
    };
    // Other parameters would name another program.
    let plainest = if generated::is(cell.workload()) { case.scenario } else { combinations[0] };
    let recipe = Recipe::write(cell, &finding::minimise(simulation, case, &wanted, plainest))?;
    match finding::show(cell, simulation, &Recipe::read(&recipe)?.case(cell)?) {
        Ok((finding, fault)) if fault.signature() == wanted.signature() => {
            let how = if hit.is_systematic { "systematic" } else { "random" };
            let found = format!(
                "Found at schedule {} by {how} search; {} {shrinkage}",
                grouped(hit.number + 1),
                needs(simulation)
            );
            Ok(Finding { found: Some(found.trim_end().into()), recipe: Some(recipe), ..finding })
        }
        _ => bail!("schedule {} showed a {}, but could not be repeated", hit.number + 1, hit.fault.kind()),
    }
}

fn needs(simulation: &RoleSimulation) -> String {
    let lse = if simulation.scenario().has_lse { " with LSE atomics" } else { "" };
    format!("{}, on emulated code{lse}.", tally::deviations(&simulation.stats))
}

/// Runs the one schedule in a finding's recipe. It fails if the recipe is damaged, or is for other
/// preloads. `None` if it no longer fits because a model or the program has changed.
pub fn replay(cell: &Cell, recipe: &serde_json::Value) -> Result<Option<Observed>> {
    if cell.program().is_some() {
        return program::replay(cell, recipe);
    }
    let parsed = Recipe::read(recipe)?;
    let case = parsed.case(cell)?;
    if let Some(file) = parsed.changed_file(cell) {
        bail!("{file} is not the file that the schedule was found with");
    } else if let Some(reason) = obstacle(cell) {
        bail!("{reason}");
    }
    let _cache = DecodingCache::open(&cell.libc);
    let (mut simulation, _) = prepare(cell)?;
    let mut observed = Observed::default();
    tally::add_provenance(&mut observed, cell, &simulation);
    let finding = match finding::show(cell, &mut simulation, &case) {
        Ok((finding, _)) => finding,
        Err(ScheduleEnd::Error(reason)) => return Ok(Some(Obstacle::Broken(reason).into())),
        Err(ScheduleEnd::Stopped) => {
            return Ok(Some(Obstacle::Doubt("interrupted".into()).into()));
        }
        Err(_) if parsed.has_changed_model(cell) => return Ok(None),
        Err(_) => match simulation.machine.files.borrowed().join(", ").as_str() {
            "" => {
                bail!("its schedule shows no fault on the very library that it names, so it has been altered")
            }
            borrowed => bail!(
                "its schedule shows no fault. Unless it has been altered, it was found with another build of one of \
                 these, which come from this host: {borrowed}. To search again, name the libc with --libc"
            ),
        },
    };
    observed.counts = Progress { rounds: 1, reached: 1, hits: 1 };
    observed.elision_active = simulation.stats.began_transaction;
    let found = Some(format!("Replayed exactly; {}", needs(&simulation)));
    observed.findings.push(Finding { found, recipe: Some(recipe.clone()), ..finding });
    Ok(Some(observed))
}
