//! Runs cells on their engines, one after another, and emits their records.

mod control;
mod custom_lock;
mod file_ids;
mod folder;
mod replay;
pub mod resume;
mod throughput;
mod turn;

pub use folder::{Folder, ReplayFile};
pub use replay::Replay;
pub use turn::Turn;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use anyhow::Result;

use self::file_ids::FileIds;
use self::throughput::Sampler;
use crate::engine::{Job, Limits, Progress};
use crate::host::Host;
use crate::plan::{Cell, Plan, Program, Schedule, Task, turns};
use crate::record::{CellRecord, Engine, LibcInfo, Outcome, Record, RunRecord, Summary, Verdict};
use crate::results::{Review, RunResults};
use crate::support::clock::{self, Stopwatch};
use crate::{explore, program, stress};

/// Whoever follows a run as it happens.
pub trait Observer: Sync {
    /// Cell `number` of `total`, counted from 1, is about to run.
    fn starting(&self, cell: &Cell, number: usize, total: usize, limits: &Limits);
    fn progress(&self, progress: Progress);
    fn record(&self, record: &Record) -> Result<()>;
    /// A record from before the run was resumed.
    fn recall(&self, record: &Record) -> Result<()>;
    fn finished(&self, review: &Review, summary: &Summary) -> Result<()>;
}

/// A plan, about to be carried out.
pub struct Run<'a> {
    pub host: &'a Host,
    pub plan: Plan,
    pub opening: RunRecord,
    /// What it had done when it was stopped, if it is being resumed.
    pub earlier: Option<RunResults>,
    pub baseline: Option<Vec<RunResults>>,
    /// Counts towards the budget.
    pub stopwatch: Stopwatch,
}

impl Run<'_> {
    /// Runs every cell unless interrupted. Fails only if a record cannot be written.
    pub fn execute(&self, folder: &mut Folder, observer: &dyn Observer) -> Result<Summary> {
        let mut results = self.begin(folder, observer)?;
        let (mut schedule, tasks, spent_earlier) = self.remainder();
        let emit = |folder: &mut Folder, record: Record| {
            folder.append(&record).and_then(|()| observer.record(&record))
        };

        let first_stress = tasks.iter().find(|task| task.cell.engine == Engine::Stress);
        let budget = self.plan.budget.map(|budget| budget.saturating_sub(spent_earlier));
        let control =
            first_stress.map(|first| control::run(self.host, &first.cell, self.opening.seed, budget));
        if let Some(control) = control.clone().filter(|_| !clock::interrupted()) {
            emit(folder, Record::Control(control))?;
        }

        let (mut file_ids, mut sampler) = (FileIds::default(), Sampler::default());
        for turn in turns(&tasks).take_while(|_| !clock::interrupted()) {
            let ids: Vec<_> = turn.iter().map(|task| file_ids.of(&task.cell)).collect();
            let limits = schedule.take(turn, spent_earlier + self.stopwatch.elapsed());
            observer.starting(&turn[0].cell, results.cells.len() + 1, self.plan.tasks.len(), &limits);
            let (throughput, sampling) = sampler.take(&turn[0], &tasks, &limits, self.host);
            let left = budget.map(|budget| budget.saturating_sub(self.stopwatch.elapsed()));
            let records =
                self.run_turn(turn, throughput::remaining(limits, &turn[0], sampling, left), observer);
            for ((task, mut record), ids) in turn.iter().zip(records).zip(ids) {
                record.seconds += sampling.as_secs_f64();
                // The speed of a lock that does not work means nothing.
                if record.outcome.verdict == Verdict::Pass {
                    throughput::attach(&mut record, throughput.as_ref());
                }
                if let Some(control) = control.as_ref().filter(|_| record.engine == Engine::Stress) {
                    control::qualify(&mut record, control);
                }
                let time = Duration::from_secs_f64(record.seconds);
                record.rerun = Some(task.rerun_command(self.opening.seed, &limits, time));
                record.expected.clone_from(&task.expected);
                record.file_ids = ids;
                folder.save_replays(&task.cell, &mut record);
                results.cells.push(record.clone());
                emit(folder, Record::Cell(record))?;
            }
        }

        let review = Review {
            interrupted: clock::interrupted(),
            ..Review::of_run(&results, self.baseline.as_deref())
        };
        let summary =
            Summary { seconds: (spent_earlier + self.stopwatch.elapsed()).as_secs_f64(), ..review.summary() };
        emit(folder, Record::Summary(summary.clone()))?;
        observer.finished(&review, &summary)?;
        Ok(summary)
    }

    /// The limits of each task that is still to run, if each uses all its time.
    pub fn forecast(&self) -> Vec<(Task, Limits)> {
        let (mut schedule, tasks, mut spent) = self.remainder();
        let mut forecast = Vec::new();
        for turn in turns(&tasks) {
            let limits = schedule.take(turn, spent);
            let running =
                turn.iter().filter(|task| !crate::plan::will_be_skipped(&task.cell, self.host)).count();
            spent = spent.saturating_add(limits.duration.unwrap_or_default().saturating_mul(running as u32));
            forecast.extend(turn.iter().map(|task| (task.clone(), limits)));
        }
        forecast
    }

    /// Starts the results, or takes up the earlier ones.
    fn begin(&self, folder: &mut Folder, observer: &dyn Observer) -> Result<RunResults> {
        let Some(mut earlier) = self.earlier.clone() else {
            let opening = Record::Run(self.opening.clone());
            folder.start()?;
            folder.append(&opening)?;
            observer.record(&opening)?;
            return Ok(RunResults {
                folder: folder.base().into(),
                opening: self.opening.clone(),
                ..RunResults::default()
            });
        };
        resume::tidy(&mut earlier, &self.host.info)?;
        folder.reopen()?;
        observer.record(&Record::Run(earlier.opening.clone()))?;
        earlier.controls.iter().try_for_each(|control| observer.recall(&Record::Control(control.clone())))?;
        earlier.cells.iter().try_for_each(|cell| observer.recall(&Record::Cell(cell.clone())))?;
        Ok(earlier)
    }

    /// The tasks that are not yet done, their schedule, and the time that the others took.
    fn remainder(&self) -> (Schedule<'_>, Vec<Task>, Duration) {
        let finished = self.earlier.as_ref().map_or(&[][..], |earlier| &earlier.cells);
        let keys: HashSet<&str> = finished.iter().map(|record| record.cell.as_str()).collect();
        let (done, tasks): (Vec<&Task>, _) =
            self.plan.tasks.iter().partition(|task| keys.contains(task.key.as_str()));
        let mut schedule = Schedule::new(&self.plan.tasks, self.plan.budget, self.host);
        done.into_iter().for_each(|task| schedule.forget(task));
        let spent = Duration::try_from_secs_f64(finished.iter().map(|record| record.seconds).sum());
        (schedule, tasks.into_iter().cloned().collect(), spent.unwrap_or_default())
    }

    fn run_turn(&self, turn: &[Task], limits: Limits, observer: &dyn Observer) -> Vec<CellRecord> {
        let Task { cell, jobs, .. } = &turn[0];
        let progress = |progress| observer.progress(progress);
        let job = |seed, jobs| Job { jobs, progress: &progress, ..Job::new(seed, limits) };
        if cell.engine == Engine::Program {
            let cells: Vec<Cell> = turn.iter().map(|task| task.cell.clone()).collect();
            return run_programs(&cells, &job(self.opening.seed, jobs.unwrap_or(1)), self.host);
        }
        let jobs = jobs.unwrap_or(self.host.topology.parallelism());
        vec![run_cell(cell, &job(cell.seed(self.opening.seed), jobs), self.host)]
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
    if let Some(reason) = cell.misfit() {
        return record_of(cell, job.seed, Outcome::skip(reason), job.stopwatch.elapsed(), host);
    }
    let outcome = match cell.engine {
        _ if cell.threads < least => Outcome::skip(format!("this workload needs at least {least} threads")),
        _ if job.limits.duration.is_some_and(|duration| duration.is_zero()) => {
            Outcome::new(Verdict::Inconclusive, Some("the budget ran out before this cell began".into()))
        }
        Engine::Stress => stress::run(cell, job, host),
        Engine::Explore => explore::run(cell, job),
        Engine::Program => program::run(&[(cell, job.seed)], job, host).remove(0).0,
    };
    record_of(cell, job.seed, custom_lock::vet(cell, outcome), job.stopwatch.elapsed(), host)
}

fn record_of(cell: &Cell, seed: u64, mut outcome: Outcome, time: Duration, host: &Host) -> CellRecord {
    let interrupted = clock::interrupted();
    if interrupted && outcome.verdict == Verdict::Pass {
        outcome.conclude(Verdict::Inconclusive, "interrupted before its end, with no finding so far");
    }
    let mut record = CellRecord {
        cell: cell.key(),
        workload: cell.workload().name.into(),
        program: cell.program().map(Program::words).unwrap_or_default(),
        params: cell.params(),
        engine: cell.engine,
        libc: LibcInfo { name: cell.libc_name(), ..cell.libc.as_ref().into() },
        preload: cell.preload_names(),
        lock: cell.lock_name(),
        placement: cell.placement,
        threads: cell.threads,
        elision: cell.elision,
        guard: cell.guard,
        env: cell.env.clone(),
        seed,
        smt: host.info.smt,
        seconds: time.as_secs_f64(),
        file_ids: BTreeMap::new(),
        expected: Vec::new(),
        rerun: None,
        interrupted: interrupted && outcome.verdict != Verdict::Fail,
        throughput: None,
        outcome,
    };
    if let Some(lock) = &cell.lock {
        custom_lock::annotate(lock, &mut record.outcome.findings);
    } else if cell.engine != Engine::Program {
        crate::generated::annotate(&mut record);
        crate::catalogue::annotate(&mut record);
    }
    record
}
