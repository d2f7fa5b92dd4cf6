//! Gives a cell to its engine, and makes the record of what that saw.

use std::collections::BTreeMap;
use std::time::Duration;

use super::custom_lock;
use crate::engine::Job;
use crate::host::Host;
use crate::plan::{Cell, Program};
use crate::record::{CellRecord, Engine, LibcInfo, Verdict};
use crate::support::clock;
use crate::verdict::{self, Observed, Obstacle};
use crate::{catalogue, explore, generated, program, stress};

/// Runs program cells in turns, and returns their records in the same order. `job.seed` is the run's,
/// and `job.limits` holds for each cell.
/// `on_failure` gets a failing cell's record so far, and its position.
pub fn run_programs(
    cells: &[Cell],
    job: &Job,
    host: &Host,
    on_failure: &(dyn Fn(usize, CellRecord) + Sync),
) -> Vec<CellRecord> {
    let seeded: Vec<(&Cell, u64)> = cells.iter().map(|cell| (cell, cell.seed(job.seed))).collect();
    let record = |position: usize, (observed, time)| {
        let (cell, seed) = seeded[position];
        record_of(cell, &Job { seed, ..job.clone() }, observed, time, host)
    };
    let shown =
        program::run(&seeded, job, host, &|position, so_far| on_failure(position, record(position, so_far)));
    shown.into_iter().enumerate().map(|(position, shown)| record(position, shown)).collect()
}

/// Runs one cell on its engine.
pub fn run_cell(cell: &Cell, job: &Job, host: &Host) -> CellRecord {
    let observed = observe(cell, job, host);
    record_of(cell, job, observed, job.stopwatch.elapsed(), host)
}

pub(super) fn observe(cell: &Cell, job: &Job, host: &Host) -> Observed {
    let too_few = cell.threads_lacking().map(|least| format!("this workload needs at least {least} threads"));
    if let Some(reason) = cell.misfit().or(too_few) {
        return Obstacle::Inapplicable(reason).into();
    }
    let mut observed = match cell.engine {
        _ if job.limits.duration.is_some_and(|duration| duration.is_zero()) => {
            Obstacle::Doubt("the budget ran out before this cell began".into()).into()
        }
        Engine::Stress => stress::run(cell, job, host),
        Engine::Explore => explore::run(cell, job),
        Engine::Program => program::run(&[(cell, job.seed)], job, host, &|_, _| {}).remove(0).0,
    };
    let roles = cell.as_workload().filter(|it| it.has_fixed_roles).map(|it| it.threads.least);
    let roles = roles.filter(|roles| *roles < cell.threads);
    observed
        .notes
        .extend(roles.map(|roles| format!("Only {roles} of the {} threads had a role.", cell.threads)));
    custom_lock::vet(cell, observed)
}

pub(super) fn record_of(
    cell: &Cell,
    job: &Job,
    mut observed: Observed,
    time: Duration,
    host: &Host,
) -> CellRecord {
    let interrupted = clock::interrupted();
    if interrupted {
        observed.hinder(Obstacle::Doubt("interrupted before its end, with no finding so far".into()));
    }
    let outcome = verdict::judge(cell, observed, &job.limits, time);
    let mut record = CellRecord {
        cell: cell.key(),
        workload: cell.name().into(),
        program: cell.program().map(Program::words).unwrap_or_default(),
        params: cell.params(),
        engine: cell.engine,
        libc: LibcInfo { name: cell.libc_name(), ..cell.libc.as_ref().into() },
        preload: cell.preload_names(),
        lock: cell.lock_name(),
        placement: cell.placement,
        threads: cell.threads,
        elision: cell.elision,
        memory: (cell.engine == Engine::Explore).then_some(cell.memory),
        guard: cell.guard,
        env: cell.env.clone(),
        seed: job.seed,
        smt: host.info.smt,
        seconds: time.as_secs_f64(),
        overtime: job.overtime().map(|overtime| overtime.as_secs_f64()),
        file_ids: BTreeMap::new(),
        expected: Vec::new(),
        rerun: None,
        interrupted: interrupted && outcome.verdict != Verdict::Fail,
        throughput: None,
        outcome,
    };
    if let Some(lock) = &cell.lock {
        custom_lock::annotate(lock, &mut record.outcome.findings);
    } else if cell.program().is_none() {
        generated::annotate(&mut record);
        catalogue::annotate(&mut record);
    }
    record
}
