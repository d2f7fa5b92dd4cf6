//! Runs cells on their engines, one after another, and emits their records.

mod cell;
mod control;
mod cpu_claim;
mod custom_lock;
mod file_ids;
mod folder;
mod replay;
pub mod resume;
mod throughput;
mod twins;

pub use cell::{run_cell, run_programs};
pub use cpu_claim::CpuClaim;
pub use folder::{Folder, ReplayFile};
pub use replay::{Replay, Search};
pub use twins::drop_idle_twins;

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;

use self::cell::{observe, record_of};
use self::control::Control;
use self::file_ids::FileIds;
use self::throughput::Sampler;
use crate::engine::{Job, Limits, Progress};
use crate::host::Host;
use crate::plan::{Allotment, Cell, Plan, Task, task_groups};
use crate::record::{CellRecord, Engine, Record, RunRecord, Summary, Verdict, exit};
use crate::results::{Review, RunResults};
use crate::support::clock::{self, Stopwatch};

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
    /// Runs every cell unless interrupted. A record that cannot be saved is still shown, and the run goes on.
    pub fn execute(&self, folder: &mut Folder, observer: &dyn Observer) -> Result<Summary> {
        let mut results = self.begin(folder, observer)?;
        let (mut allotment, tasks, spent_earlier) = self.remainder();
        let emit = |folder: &mut Folder, record: Record| {
            folder.append_or_note(&record);
            observer.record(&record)
        };

        let budget = self.plan.budget.map(|budget| budget.saturating_sub(spent_earlier));
        let mut control = Control::start(&tasks, self.host, self.opening.seed, budget);
        let emit_control = |folder: &mut Folder, control: &mut Control| {
            let record = control.record.take().filter(|_| !clock::interrupted());
            record.map_or(Ok(()), |record| emit(folder, Record::Control(record)))
        };
        emit_control(folder, &mut control)?;

        let (mut file_ids, mut sampler) = (FileIds::default(), Sampler::default());
        for group in task_groups(&tasks).take_while(|_| !clock::interrupted()) {
            let ids: Vec<_> = group.iter().map(|task| file_ids.of(&task.cell)).collect();
            let limits = allotment.take(group, spent_earlier + self.stopwatch.elapsed());
            observer.starting(&group[0].cell, results.cells.len() + 1, self.plan.tasks.len(), &limits);
            let (throughput, sampling) = sampler.take(&group[0], &tasks, &limits, self.host);
            let left = budget.map(|budget| budget.saturating_sub(self.stopwatch.elapsed()));
            let remaining = throughput::remaining(limits, &group[0], sampling, left);
            let complete = |position: usize, record: &mut CellRecord| {
                let (task, time) = (&group[position], Duration::from_secs_f64(record.seconds));
                record.rerun = Some(task.rerun_command(self.opening.seed, &limits, time));
                record.expected.clone_from(&task.expected);
                record.file_ids.clone_from(&ids[position]);
            };
            let shared = Mutex::new(&mut *folder);
            let on_failure = |position: usize, mut record: CellRecord| {
                complete(position, &mut record);
                let mut folder = shared.lock().unwrap_or_else(PoisonError::into_inner);
                // If the output has gone, the cell's own record will say so.
                let _ = folder.save_failure(&group[position].cell, record).map(|it| observer.recall(&it));
            };
            let records = self.run_group(group, remaining, &mut control, observer, &on_failure);
            emit_control(folder, &mut control)?;
            for (position, (task, mut record)) in group.iter().zip(records).enumerate() {
                record.seconds += sampling.as_secs_f64();
                // The speed of a lock that does not work means nothing.
                if record.outcome.verdict == Verdict::Pass {
                    throughput::attach(&mut record, throughput.as_ref());
                }
                complete(position, &mut record);
                folder.save_replays(&task.cell, &mut record);
                results.cells.push(record.clone());
                emit(folder, Record::Cell(record))?;
            }
        }

        let review = Review {
            interrupted: clock::interrupted(),
            ..Review::of_run(&results, self.baseline.as_deref())
        };
        let mut summary = Summary {
            seconds: (spent_earlier + self.stopwatch.elapsed()).as_secs_f64(),
            budget_needed: self.budget_needed(&results.cells).map(|budget| budget.as_secs_f64().ceil()),
            ..review.summary()
        };
        if folder.trouble.is_some() && summary.exit == exit::CLEAN {
            summary.exit = exit::UNDECIDED;
        }
        emit(folder, Record::Summary(summary.clone()))?;
        observer.finished(&review, &summary)?;
        Ok(summary)
    }

    /// The limits of each task that is still to run, if each uses all its time.
    pub fn forecast(&self) -> Vec<(Task, Limits)> {
        let (mut allotment, tasks, mut spent) = self.remainder();
        let mut forecast = Vec::new();
        for group in task_groups(&tasks) {
            let limits = allotment.take(group, spent);
            let running =
                group.iter().filter(|task| !crate::plan::will_be_skipped(&task.cell, self.host)).count();
            spent = spent.saturating_add(limits.duration.unwrap_or_default().saturating_mul(running as u32));
            forecast.extend(group.iter().map(|task| (task.clone(), limits)));
        }
        forecast
    }

    /// The budget that would have let every cell reach the floor, if the run's own did not.
    fn budget_needed(&self, records: &[CellRecord]) -> Option<Duration> {
        let budget = self.plan.budget.filter(|_| !clock::interrupted())?;
        let tasks: HashMap<&str, &Task> =
            self.plan.tasks.iter().map(|task| (task.key.as_str(), task)).collect();
        let needs = records.iter().filter_map(|record| {
            let need = Duration::try_from_secs_f64(record.outcome.seconds_needed?).ok()?;
            Some((*tasks.get(record.cell.as_str())?, need))
        });
        let needed = Allotment::new(&self.plan.tasks, Some(budget), self.host).budget_for(needs)?;
        Some(needed.max(2 * budget))
    }

    /// Starts the results, or takes up the earlier ones.
    fn begin(&self, folder: &mut Folder, observer: &dyn Observer) -> Result<RunResults> {
        let Some(mut earlier) = self.earlier.clone() else {
            let opening = Record::Run(self.opening.clone());
            folder.start()?;
            folder.append_or_note(&opening);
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

    /// The tasks that are not yet done, their allotment, and the time that the others took.
    fn remainder(&self) -> (Allotment<'_>, Vec<Task>, Duration) {
        let finished = self.earlier.as_ref().map_or(&[][..], |earlier| &earlier.cells);
        let keys: HashSet<&str> = finished.iter().map(|record| record.cell.as_str()).collect();
        let (done, tasks): (Vec<&Task>, _) =
            self.plan.tasks.iter().partition(|task| keys.contains(task.key.as_str()));
        let mut allotment = Allotment::new(&self.plan.tasks, self.plan.budget, self.host);
        done.into_iter().for_each(|task| allotment.forget(task));
        let overtime =
            Duration::try_from_secs_f64(finished.iter().filter_map(|record| record.overtime).sum());
        allotment.grant_overtime(overtime.unwrap_or_default());
        let spent = Duration::try_from_secs_f64(finished.iter().map(|record| record.seconds).sum());
        (allotment, tasks.into_iter().cloned().collect(), spent.unwrap_or_default())
    }

    fn run_group(
        &self,
        group: &[Task],
        limits: Limits,
        control: &mut Control,
        observer: &dyn Observer,
        on_failure: &(dyn Fn(usize, CellRecord) + Sync),
    ) -> Vec<CellRecord> {
        let Task { cell, jobs, .. } = &group[0];
        let (jobs, progress) =
            (jobs.unwrap_or(default_jobs(cell, self.host)), |progress| observer.progress(progress));
        let job = |seed| Job { jobs, progress: &progress, ..Job::new(seed, limits) };
        if cell.engine == Engine::Program {
            let cells: Vec<Cell> = group.iter().map(|task| task.cell.clone()).collect();
            return run_programs(&cells, &job(self.opening.seed), self.host, on_failure);
        }
        let job = job(cell.seed(self.opening.seed));
        let mut time = Duration::ZERO;
        let mut work = || {
            let observed = observe(cell, &job, self.host);
            time = job.stopwatch.elapsed();
            observed
        };
        let observed = if cell.engine == Engine::Stress { control.qualify(work) } else { work() };
        vec![record_of(cell, &job, observed, time, self.host)]
    }
}

/// Native runs of a program would disturb each other's timing.
pub fn default_jobs(cell: &Cell, host: &Host) -> usize {
    if cell.engine == Engine::Program { 1 } else { host.topology.parallelism() }
}
