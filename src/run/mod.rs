//! Runs cells on their engines, one after another, and emits their records.

mod control;
mod folder;

pub use folder::{Folder, ReplayFile};

use std::time::Duration;

use anyhow::Result;

use crate::clock::{self, Stopwatch};
use crate::engine::{Job, Limits, Progress};
use crate::host::Host;
use crate::plan::{Bounds, Cell, Preload, Program};
use crate::record::{CellRecord, Engine, Outcome, Record, RunRecord, Summary, Verdict};
use crate::{program, stress};

/// Whoever follows a run as it happens.
pub trait Observer: Sync {
    /// Cell `number` of `total`, counted from 1, is about to run.
    fn starting(&self, cell: &Cell, number: usize, total: usize, limits: &Limits);
    fn progress(&self, progress: Progress);
    fn record(&self, record: &Record) -> Result<()>;
}

/// A list of cells and the terms on which they run.
pub struct Run<'a> {
    pub host: &'a Host,
    pub cells: Vec<Cell>,
    pub bounds: Bounds,
    pub seed: u64,
    /// `--jobs`. Without it explore uses every CPU, and a program runs one copy at a time.
    pub jobs: Option<usize>,
    /// The command line, for the record.
    pub command: Vec<String>,
}

impl Run<'_> {
    /// Runs every cell unless interrupted. Fails only if a record cannot be written.
    pub fn execute(&self, folder: &mut Folder, observer: &dyn Observer) -> Result<Summary> {
        let stopwatch = Stopwatch::start();
        let emit = |folder: &mut Folder, record: Record| {
            folder.append(&record).and_then(|()| observer.record(&record))
        };
        emit(folder, Record::Run(self.opening_record()))?;

        let control = self
            .cells
            .iter()
            .find(|cell| cell.engine == Engine::Stress)
            .map(|first| control::run(self.host, first, self.seed, self.bounds.budget));
        if let Some(control) = control.clone().filter(|_| !clock::interrupted()) {
            emit(folder, Record::Control(control))?;
        }

        let (programs, workloads): (Vec<Cell>, Vec<Cell>) =
            self.cells.iter().cloned().partition(|cell| cell.engine == Engine::Program);
        let bounds = self.bounds.or_default_for(&workloads);
        let jobs = self.jobs.unwrap_or(self.host.topology.parallelism());
        let mut summary = Summary { missing: self.cells.len(), ..Summary::default() };
        for (index, cell) in workloads.iter().enumerate().take_while(|_| !clock::interrupted()) {
            let limits = bounds.limits(stopwatch.elapsed(), self.cells.len() - index);
            observer.starting(cell, index + 1, self.cells.len(), &limits);
            let progress = |progress| observer.progress(progress);
            let job = Job { jobs, progress: &progress, ..Job::new(cell.seed(self.seed), limits) };
            let mut record = run_cell(cell, &job, self.host);
            if let Some(control) = control.as_ref().filter(|_| cell.engine == Engine::Stress) {
                control::qualify(&mut record, control);
            }
            folder.save_replays(cell, &mut record);
            summary.count(record.outcome.verdict);
            emit(folder, Record::Cell(record))?;
        }

        if let Some(first) = programs.first().filter(|_| !clock::interrupted()) {
            let budget_left = self.bounds.budget.map(|budget| budget.saturating_sub(stopwatch.elapsed()));
            let limits = self.bounds.for_programs(budget_left, programs.len());
            observer.starting(first, workloads.len() + 1, self.cells.len(), &limits);
            let progress = |progress| observer.progress(progress);
            let job =
                Job { jobs: self.jobs.unwrap_or(1), progress: &progress, ..Job::new(self.seed, limits) };
            for (cell, mut record) in programs.iter().zip(run_programs(&programs, &job, self.host)) {
                folder.save_replays(cell, &mut record);
                summary.count(record.outcome.verdict);
                emit(folder, Record::Cell(record))?;
            }
        }

        summary.interrupted = clock::interrupted();
        summary.seconds = stopwatch.elapsed().as_secs_f64();
        summary.exit = summary.exit_status();
        emit(folder, Record::Summary(summary.clone()))?;
        Ok(summary)
    }

    fn opening_record(&self) -> RunRecord {
        let cells = self.cells.iter().map(Cell::key).collect();
        RunRecord::starting_now(self.host.info.clone(), self.command.clone(), self.seed, cells)
    }
}

/// Runs program cells in turns, and returns their records in the same order. `job.seed` is the run's,
/// and `job.limits` holds for each cell.
pub fn run_programs(cells: &[Cell], job: &Job, host: &Host) -> Vec<CellRecord> {
    let seeded: Vec<(&Cell, u64)> = cells.iter().map(|cell| (cell, cell.seed(job.seed))).collect();
    (program::run(&seeded, job, host).into_iter().zip(&seeded))
        .map(|((outcome, time), &(cell, seed))| record_of(cell, seed, outcome, time, host))
        .collect()
}

/// Runs one cell on its engine.
pub fn run_cell(cell: &Cell, job: &Job, host: &Host) -> CellRecord {
    let least = cell.workload().threads.least;
    let outcome = match cell.engine {
        _ if cell.threads < least => Outcome::skip(format!("this workload needs at least {least} threads")),
        _ if job.limits.duration.is_some_and(|duration| duration.is_zero()) => {
            Outcome::new(Verdict::Inconclusive, Some("the budget ran out before this cell began".into()))
        }
        Engine::Stress => stress::run(cell, job, host),
        Engine::Explore => Outcome::skip("this build has no explore engine"),
        Engine::Program => program::run(&[(cell, job.seed)], job, host).remove(0).0,
    };
    record_of(cell, job.seed, outcome, job.stopwatch.elapsed(), host)
}

fn record_of(cell: &Cell, seed: u64, mut outcome: Outcome, time: Duration, host: &Host) -> CellRecord {
    if clock::interrupted() && outcome.verdict == Verdict::Pass {
        outcome.conclude(Verdict::Inconclusive, "interrupted before its end, with no finding so far");
    }
    CellRecord {
        cell: cell.key(),
        workload: cell.workload().name.into(),
        program: cell.program().map(Program::words).unwrap_or_default(),
        params: cell.params(),
        engine: cell.engine,
        libc: cell.libc.as_ref().into(),
        preload: cell.preload.iter().map(Preload::name).collect(),
        placement: cell.placement,
        threads: cell.threads,
        elision: cell.elision,
        guard: cell.guard,
        env: cell.env.clone(),
        seed,
        smt: host.info.smt,
        seconds: time.as_secs_f64(),
        outcome,
    }
}
