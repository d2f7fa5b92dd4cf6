//! Runs cells on their engines, one after another, and emits their records.

mod control;
mod folder;

pub use folder::{Folder, ReplayFile};

use std::time::SystemTime;

use anyhow::Result;

use crate::clock::{self, Stopwatch};
use crate::engine::{Job, Limits, Progress};
use crate::host::Host;
use crate::plan::{Bounds, Cell, Preload};
use crate::record::{CellRecord, Engine, Guard, Outcome, Record, RunRecord, Summary, Verdict};
use crate::stress;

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
    /// How many CPUs an engine may spread one cell over.
    pub jobs: usize,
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

        let bounds = self.bounds.or_default_for(&self.cells);
        let mut summary = Summary { missing: self.cells.len(), ..Summary::default() };
        for (index, cell) in self.cells.iter().enumerate().take_while(|_| !clock::interrupted()) {
            let limits = bounds.limits(stopwatch.elapsed(), self.cells.len() - index);
            observer.starting(cell, index + 1, self.cells.len(), &limits);
            let progress = |progress| observer.progress(progress);
            let job = Job { jobs: self.jobs, progress: &progress, ..Job::new(cell.seed(self.seed), limits) };
            let mut record = run_cell(cell, &job, self.host);
            if let Some(control) = control.as_ref().filter(|_| cell.engine == Engine::Stress) {
                control::qualify(&mut record, control);
            }
            folder.save_replays(cell, &mut record);
            summary.count(record.outcome.verdict);
            emit(folder, Record::Cell(record))?;
        }

        summary.interrupted = clock::interrupted();
        summary.seconds = stopwatch.elapsed().as_secs_f64();
        summary.exit = summary.exit_status();
        emit(folder, Record::Summary(summary.clone()))?;
        Ok(summary)
    }

    fn opening_record(&self) -> RunRecord {
        RunRecord {
            version: env!("CARGO_PKG_VERSION").into(),
            started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            host: self.host.info.clone(),
            command: self.command.clone(),
            seed: self.seed,
            cells: self.cells.iter().map(Cell::key).collect(),
        }
    }
}

/// Runs one cell on its engine.
pub fn run_cell(cell: &Cell, job: &Job, host: &Host) -> CellRecord {
    let least = cell.workload().threads.least;
    let mut outcome = match cell.engine {
        _ if cell.threads < least => Outcome::skip(format!("this workload needs at least {least} threads")),
        _ if job.limits.duration.is_some_and(|duration| duration.is_zero()) => {
            Outcome::new(Verdict::Inconclusive, Some("the budget ran out before this cell began".into()))
        }
        Engine::Stress => stress::run(cell, job, host),
        Engine::Explore => Outcome::skip("this build has no explore engine"),
    };
    if clock::interrupted() && outcome.verdict == Verdict::Pass {
        outcome.conclude(Verdict::Inconclusive, "interrupted before its end, with no finding so far");
    }
    CellRecord {
        cell: cell.key(),
        workload: cell.workload().name.into(),
        params: cell.params(),
        engine: cell.engine,
        libc: cell.libc.as_ref().into(),
        preload: cell.preload.iter().map(Preload::name).collect(),
        placement: cell.placement,
        threads: cell.threads,
        elision: cell.elision,
        guard: Guard::None,
        env: cell.env.clone(),
        seed: job.seed,
        smt: host.info.smt,
        seconds: job.stopwatch.elapsed().as_secs_f64(),
        outcome,
    }
}
