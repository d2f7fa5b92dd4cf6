//! The life of one worker: started, watched until its work or its time ends, and reaped.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use anyhow::{Context, Result};

use super::modules::Modules;
use super::orders::Assignment;
use super::processes;
use super::shared::Mapping;
use super::watchdog::{Stuck, Watchdog};
use super::worker::Worker;
use crate::engine::{Job, Progress};
use crate::plan::Cell;
use crate::process::signal_name;
use crate::shared_page::{MAX_PARAMETERS, Phase, Report};
use crate::support::clock::{self, Stopwatch};
use crate::workloads::Processes;
use crate::world::Function;

const TICK: Duration = Duration::from_millis(10);
/// How long a worker may take to get through the loader and any constructors.
const START_UP: Duration = Duration::from_secs(10);
/// How long after the cell's end a round that is still moving may take to finish.
const WIND_DOWN: Duration = Duration::from_millis(200);
/// How long after the cell's end the watchdog may take to judge a round that is not moving.
const LAST_CHANCE: Duration = Duration::from_millis(1500);

/// Why a worker is no longer running.
pub enum WorkerEnd {
    /// It did its rounds, or stopped when asked.
    Finished,
    /// It posted a report and stopped.
    Reported,
    Stuck(Stuck),
    /// Time ran out in mid-round. If that leaves a doubt, this says what.
    CutOff(Option<String>),
    /// The cell cannot apply to this library or CPU.
    Inapplicable(String),
    /// The harness could not run the cell.
    Broken(String),
}

/// A worker that has ended, and what it left behind.
pub struct Session {
    pub page: Mapping,
    pub modules: Modules,
    pub ending: WorkerEnd,
    /// The end of what the worker, its loader and its libraries wrote.
    pub last_words: String,
    /// One of its processes died, which the others may have taken for a fault of the library.
    has_lost_process: bool,
}

impl Session {
    /// `earlier` is what other workers have already done for the same job.
    pub fn run(assignment: &Assignment, job: &Job, seed: u64, earlier: Progress) -> Result<Self> {
        let rounds = job.limits.rounds.map(|rounds| rounds - earlier.rounds);
        let page = Mapping::new(|orders| assignment.write(orders, seed, rounds, job.limits.keep_going))
            .context("cannot share memory with a worker")?;
        let mut modules = Modules::open(assignment.cell)?;
        let forks = forks(assignment);
        if forks {
            processes::adopt_orphans();
        }
        let mut worker = Worker::start(assignment.cell, &modules, &page.file)?;

        let ending = match await_start(&page, &mut worker, job) {
            Some(ending) => ending,
            None => match modules.verify(page.maps()) {
                Err(error) => WorkerEnd::Broken(error.to_string()),
                Ok(()) => match absent_function(assignment.cell, &page) {
                    Some(function) => WorkerEnd::Inapplicable(format!("this library has no {function}")),
                    None => supervise(assignment, &page, &mut worker, job, earlier),
                },
            },
        };
        page.is_closed.store(forks, SeqCst);
        let loss =
            (forks && page.phase() != Phase::Starting).then(|| lost_process(&page, &mut worker)).flatten();
        worker.kill();
        if forks {
            processes::end_orphans(&page);
        }
        let has_lost_process = loss.is_some();
        let ending = loss.unwrap_or(ending);
        let mut session = Self { page, modules, ending, last_words: worker.last_words(), has_lost_process };
        session.explain_ending();
        Ok(session)
    }

    pub fn ended_in_finding(&self) -> bool {
        matches!(self.ending, WorkerEnd::Reported | WorkerEnd::Stuck(_))
    }

    /// Whether the worker ended in a way that straddling can explain, which is any but by a late access.
    pub fn died_straddling(&self) -> bool {
        let reports = || self.reports().chain(self.page.suspect.get());
        let was_straddled = match &self.ending {
            WorkerEnd::Reported => reports().any(|report| report.straddled != 0),
            WorkerEnd::Stuck(stuck) => stuck.straddled,
            WorkerEnd::Broken(_) => self.page.teams().any(|team| team[0].straddled.load(Relaxed)),
            _ => false,
        };
        was_straddled && !reports().any(|report| report.is_late_access())
    }

    /// The parameters' positions in the round that ended the worker with a finding.
    pub fn failing_round(&self) -> Option<[u8; MAX_PARAMETERS]> {
        match &self.ending {
            WorkerEnd::Reported => self.reports().last().map(|report| report.positions),
            WorkerEnd::Stuck(stuck) => Some(stuck.positions),
            _ => None,
        }
    }

    pub fn reports(&self) -> impl Iterator<Item = Report> {
        self.page.reports().filter(|_| !self.has_lost_process)
    }

    pub fn progress(&self) -> Progress {
        progress(&self.page, Progress::default())
    }

    /// Uses the reports and the last words to say more about an ending that accuses nobody.
    fn explain_ending(&mut self) {
        let crash = self.reports().find(Report::is_unattributed_crash);
        if let Some(crash) = crash {
            let place =
                self.modules.site(crash.instruction_address).map(|site| format!(" at {}", site.location));
            let signal = signal_name(crash.signal);
            self.ending = WorkerEnd::Broken(format!(
                "the worker got {signal}{}, which no tested call caused",
                place.unwrap_or_default()
            ));
        }
        let refusal = self.page.tallies[0].iter().find_map(|tally| {
            Function::from_number(u64::from(tally.declined_by.load(Relaxed)).checked_sub(1)?)
        });
        let refusal = refusal.filter(|_| self.progress().rounds == 0).map(|function| match function {
            Function::ThreadSetschedparam => {
                format!("{function} was refused: this host forbids real-time priorities")
            }
            _ => {
                format!("this library does not offer objects with these parameters: {function} declines them")
            }
        });
        let words = &self.last_words;
        match &mut self.ending {
            WorkerEnd::Finished if refusal.is_some() => {
                self.ending = WorkerEnd::Inapplicable(refusal.unwrap_or_default())
            }
            WorkerEnd::Broken(_) if words.contains("ISA level") || words.contains("CPU does not support") => {
                self.ending = WorkerEnd::Inapplicable(format!("this CPU is too old for this build: {words}"));
            }
            WorkerEnd::Broken(reason) if !words.is_empty() => {
                let remedy = remedy(words).map(|remedy| format!("\n{remedy}")).unwrap_or_default();
                *reason += &format!(". It said:\n{words}{remedy}");
            }
            _ => {}
        }
    }
}

fn forks(assignment: &Assignment) -> bool {
    assignment.cell.workload().processes != Processes::ONE
}

/// The ending of a worker with several processes, if one of them has died against the workload's will.
fn lost_process(page: &Mapping, worker: &mut Worker) -> Option<WorkerEnd> {
    let other = processes::unexpected_end(page).map(|status| ("a process of the worker", status));
    let (who, status) = worker.exit_status().map(|status| ("the worker", status)).or(other)?;
    // A worker may finish at any moment.
    (page.phase() != Phase::Finished).then(|| WorkerEnd::Broken(format!("{who} {}", describe_exit(status))))
}

/// What to do about the loader's usual complaints.
fn remedy(words: &str) -> Option<&'static str> {
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    if mentions(&["GLIBC_PRIVATE", "no version information"]) {
        Some(
            "Parts of different glibc releases cannot be mixed. To test another release, give its whole folder to --libc.",
        )
    } else if mentions(&["version `", "undefined symbol", "symbol not found"]) {
        Some(
            "Build the preload against this libc or an older one, and so too the library of a --lock; or, if it is itself a libc, give its folder to --libc.",
        )
    } else if mentions(&["cannot open shared object", "Error loading shared library"]) {
        Some("Put the missing library beside the libc, or name its folder with --env LD_LIBRARY_PATH=….")
    } else {
        None
    }
}

fn absent_function<'a>(cell: &'a Cell, page: &Mapping) -> Option<&'a str> {
    let is_absent = |function: &Function| page.functions[*function as usize].load(Relaxed) == 0;
    cell.tested().into_iter().find(is_absent).map(|function| cell.function_name(function))
}

/// `None` once the worker's own code is running.
fn await_start(page: &Mapping, worker: &mut Worker, job: &Job) -> Option<WorkerEnd> {
    let waited = Stopwatch::start();
    loop {
        page.wait_while(Phase::Starting, TICK);
        let status = worker.exit_status();
        if page.phase() != Phase::Starting {
            return None;
        } else if clock::interrupted() {
            return Some(WorkerEnd::CutOff(Some("interrupted before it began".into())));
        } else if status.and_then(|status| status.signal()) == Some(libc::SIGILL) {
            return Some(WorkerEnd::Inapplicable(
                "this CPU is too old for this build: it got SIGILL while loading".into(),
            ));
        } else if let Some(status) = status {
            return Some(WorkerEnd::Broken(format!("the worker {} while loading", describe_exit(status))));
        } else if waited.elapsed() > if job.is_over(false) { LAST_CHANCE } else { START_UP } {
            let seconds = waited.elapsed().as_secs_f64();
            return Some(WorkerEnd::Broken(format!(
                "the worker was still loading after {seconds:.1} s; a library's constructor may hang"
            )));
        }
    }
}

fn supervise(
    assignment: &Assignment,
    page: &Mapping,
    worker: &mut Worker,
    job: &Job,
    earlier: Progress,
) -> WorkerEnd {
    let mut watchdog = Watchdog::new(page, forks(assignment));
    let mut since_end = None::<Stopwatch>;
    loop {
        page.wait_while(Phase::Running, TICK);
        let status = worker.exit_status();
        match (page.phase(), status) {
            (Phase::Finished, _) => return WorkerEnd::Finished,
            (Phase::Reported, _) => return WorkerEnd::Reported,
            (_, Some(status)) => return WorkerEnd::Broken(format!("the worker {}", describe_exit(status))),
            _ => {}
        }
        let progress = progress(page, earlier);
        (job.progress)(progress);
        if let Some(stuck) = watchdog.look(worker) {
            return WorkerEnd::Stuck(stuck);
        } else if forks(assignment)
            && watchdog.has_missed_thread()
            && let Some(ending) = lost_process(page, worker)
        {
            return ending;
        }
        let has_met_floor =
            progress.reached >= assignment.least_reached && page.has_tried(&assignment.rotations);
        let is_found =
            assignment.wanted_offset.is_some_and(|offset| page.reports().any(|it| covers(&it, offset)));
        if since_end.is_none() && (is_found || job.is_over(has_met_floor)) {
            page.stop.store(true, Relaxed);
            since_end = Some(Stopwatch::start());
        }
        if let Some(overdue) =
            since_end.map(|stopwatch| stopwatch.elapsed()).filter(|overdue| *overdue > WIND_DOWN)
        {
            let doubt = watchdog.doubt(assignment.cell);
            if doubt.is_none() || overdue > LAST_CHANCE || clock::interrupted() {
                return WorkerEnd::CutOff(doubt);
            }
        }
    }
}

/// Whether a trapped access can have changed the byte at `offset`.
fn covers(report: &Report, offset: i64) -> bool {
    (report.offset..report.offset.saturating_add(report.changed.max(1).into())).contains(&offset)
}

fn progress(page: &Mapping, earlier: Progress) -> Progress {
    page.teams().map(|team| &team[0]).fold(earlier, |sum, leader| Progress {
        rounds: sum.rounds.saturating_add(leader.rounds.load(Relaxed)),
        reached: sum.reached.saturating_add(leader.reached.load(Relaxed)),
        hits: sum.hits.saturating_add(leader.hits.load(Relaxed)),
    })
}

fn describe_exit(status: ExitStatus) -> String {
    match status.signal() {
        Some(signal) => format!("was killed by {}", signal_name(signal)),
        None => format!("exited with status {}", status.code().unwrap_or_default()),
    }
}
