//! Learns from a library's behaviour where it elides locks.

use super::roles::{Driver, RoleSimulation, boot};
use super::search::plan;
use super::simulation::ScheduleEnd;
use super::{MAX_ROLES, by_boot, run_undisturbed, setup, shared_setup};
use crate::emulator::hash::mix;
use crate::engine::{Job, Limits};
use crate::plan::Cell;
use crate::record::Engine;
use crate::sleigh::DecodingCache;
use crate::workloads;

/// How many rounds of a cell are tried. Neighbouring combinations differ in every parameter.
const PROBES: usize = 16;

/// Whether a default mutex begins a transaction, which the cell's own workload may never show.
pub(super) fn elides_mutexes(cell: &Cell, simulation: &mut RoleSimulation, job: &Job) -> bool {
    let Some(probe) = workloads::position(workloads::mutex_destroy::WORKLOAD.name) else { return false };
    // The probe's roles have to be threads.
    let guest = match cell.workload().processes.for_each_role {
        true => boot::boot(boot::Setup { separates_roles: false, ..setup(cell) }),
        false => Ok(simulation.guest()),
    };
    let Ok(guest) = guest else { return false };
    let mut simulation = Driver::of(probe, cell.threads).simulate(guest);
    run_undisturbed(&mut simulation, plan::scenario(cell, &[]), job);
    simulation.stats.began_transaction
}

/// Those of `cells` whose rounds run to their end and begin no transaction. The cells have elision on, and
/// share their libraries and environment. Where the emulator cannot tell, a cell is not among them.
pub fn without_transactions<'c>(cells: &[&'c Cell]) -> Vec<&'c Cell> {
    by_boot(cells.iter().copied()).iter().flat_map(|cells| without_transactions_in_one_boot(cells)).collect()
}

fn without_transactions_in_one_boot<'c>(cells: &[&'c Cell]) -> Vec<&'c Cell> {
    let roles = |cell: &Cell| cell.workload().threads.searched.min(MAX_ROLES);
    let Some(largest) = cells.iter().max_by_key(|cell| roles(cell)) else { return Vec::new() };
    let _cache = DecodingCache::open(&largest.libc);
    let Ok(mut guest) =
        boot::boot(boot::Setup { roles: roles(largest) as usize, ..shared_setup(largest, cells) })
    else {
        return Vec::new();
    };
    let job = Job::new(0, Limits::default());
    let mut is_without = |cell: &Cell| {
        let cell = &Cell { threads: roles(cell), engine: Engine::Explore, ..cell.clone() };
        let mut simulation = Driver::of(cell.workload_position(), cell.threads).simulate(guest.clone());
        let combinations = plan::combinations(cell);
        let count = if plan::undrawn(cell).is_some() { PROBES } else { PROBES.min(combinations.len()) };
        let is_without = combinations.into_iter().cycle().take(count).zip(0..).all(|(scenario, number)| {
            let scenario = plan::drawing(plan::undrawn(cell), scenario, mix(job.seed, number));
            let end = run_undisturbed(&mut simulation, scenario, &job);
            matches!(end, ScheduleEnd::Clean | ScheduleEnd::Declined(_))
                && !simulation.stats.began_transaction
        });
        // The code that has been translated serves the next cell too.
        guest = simulation.guest();
        is_without
    };
    cells.iter().copied().filter(|cell| is_without(cell)).collect()
}
