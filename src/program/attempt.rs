//! One run of a program, from its start to its result.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::injection::Injection;
use super::judge::Judge;
use super::output::Output;
use super::setup::{Placeholders, Setup};
use super::supervisor::{Supervisor, Termination};
use super::trace::{self, Caches, Tracer};
use super::watch::{Reason, RunLimits, Watch};
use crate::diagnose::{evidence, messages, ptrace};
use crate::libc::folders::Scratch;
use crate::record::{Attachment, Finding, Stack};
use crate::world::Kind;

/// How much of a failing run's `{dir}` is kept.
const MOST_FILES: usize = 8;
const LARGEST_FILE: u64 = 256 << 10;
/// How many lines of output go into the record itself.
const LAST_LINES: usize = 12;
/// A run that is cut off sooner may still have been inside its wrappers.
const START_UP: Duration = Duration::from_secs(1);

/// Why ptrace cannot be used, once that is known.
pub static PTRACE_REFUSAL: OnceLock<String> = OnceLock::new();

pub enum RunResult {
    /// It had no failure that counts.
    Clean,
    Failed(Box<Finding>),
    Survived,
    /// It outlived the cell's time, but had made no progress for this long.
    Idle(Duration),
    /// It was ended before it could tell anything.
    Abandoned,
}

pub struct Attempt {
    pub result: RunResult,
    /// Whether `--ignore` matched a failure.
    pub has_ignored: bool,
    pub lifetime: Duration,
    pub notes: Vec<String>,
    /// Of a run that was idle or silent when it was ended.
    pub stacks: Vec<Stack>,
}

/// The error says why the cell cannot be run.
pub fn run(setup: &Setup, number: u64, limits: &RunLimits, caches: &mut Caches) -> Result<Attempt> {
    let seed = setup.seed_of(number);
    let folder =
        setup.wants_folder().then(Scratch::new).transpose().context("cannot make a folder for {dir}")?;
    let placeholders = Placeholders { seed, folder: folder.as_ref().map(Scratch::path) };
    let (mut supervisor, output, is_traced) = start(setup, &placeholders)?;
    let watch = Watch::new(setup.program, output);
    let judge = Judge::new(setup, &watch);
    let mut tracer = Tracer::new(Injection::new(setup, seed), judge, &watch, caches);
    if !is_traced {
        tracer.injection.assume_first_only();
    }

    let pid = supervisor.pid;
    std::thread::scope(|scope| {
        scope.spawn(|| watch.run(pid, limits));
        supervisor.release();
        tracer.follow(&supervisor, is_traced);
        watch.is_over.store(true, Ordering::Relaxed);
    });
    let alarm = watch.alarm.get().filter(|_| tracer.was_stopped);
    let lifetime = alarm.map_or_else(|| watch.stopwatch.elapsed(), |alarm| alarm.age);
    let (Tracer { injection, mut judge, was_stopped, stacks, .. }, termination) =
        (tracer, supervisor.termination());
    ensure!(
        was_stopped || termination != Termination::Stopped,
        "its parent process was killed, so its end was not seen"
    );
    judge.close(termination, is_traced);

    let reason = alarm.map(|alarm| alarm.reason);
    let cut_short = matches!(reason, Some(Reason::Abandoned | Reason::Interrupted))
        || reason == Some(Reason::Survived) && lifetime < START_UP && number > 0;
    let mut notes = injection.close(cut_short).map_err(anyhow::Error::msg)?;
    judge.error.map_or(Ok(()), |error| Err(anyhow::Error::msg(error)))?;
    notes.extend(judge.left_behind.then(|| "It left processes behind, which were killed.".into()));
    let result = match (judge.failure, reason) {
        (Some(mut finding), _) => {
            add_evidence(&mut finding, &mut watch.output(), placeholders.folder);
            finding.found = Some(format!("First in run {}, with seed {seed}.", number + 1));
            finding.recipe = crate::plan::program_recipe::of(setup.program, seed);
            RunResult::Failed(Box::new(finding))
        }
        (None, Some(Reason::Abandoned | Reason::Interrupted)) => RunResult::Abandoned,
        (None, Some(Reason::Survived)) => {
            alarm.and_then(|alarm| alarm.idle).map_or(RunResult::Survived, RunResult::Idle)
        }
        (None, _) => RunResult::Clean,
    };
    let has_ignored = judge.has_ignored || watch.output().has_ignored_line;
    Ok(Attempt { result, has_ignored, lifetime, notes, stacks })
}

/// The first process is traced, if that is allowed, before it runs anything of the program's.
fn start<'a>(setup: &'a Setup, placeholders: &Placeholders) -> Result<(Supervisor, Output<'a>, bool)> {
    let is_traced = PTRACE_REFUSAL.get().is_none();
    let (output, writer) = Output::new(setup.program)?;
    let supervisor = Supervisor::start(&setup.launch(placeholders, is_traced)?, writer)
        .context("cannot start a process")?;
    match is_traced.then(|| ptrace::seize(supervisor.first, trace::OPTIONS)) {
        // A process that could not even get ready has left its report with the supervisor.
        Some(Err(error)) if error.raw_os_error() != Some(libc::ESRCH) => {
            supervisor.stop();
            let _ = ptrace::wait(Some(supervisor.pid), 0);
            PTRACE_REFUSAL.get_or_init(|| error.to_string());
            start(setup, placeholders)
        }
        _ => Ok((supervisor, output, is_traced)),
    }
}

fn add_evidence(finding: &mut Finding, output: &mut Output, folder: Option<&Path>) {
    let recent = output.recent();
    // The stacks say all that the guard's own report does, and more.
    let has_stacks = matches!(finding.kind, Kind::Misuse | Kind::LockOrder) && !finding.stacks.is_empty();
    let recent =
        recent.rsplit_once(evidence::PREFIX).filter(|_| has_stacks).map_or(&*recent, |(before, _)| before);
    let mut lines: Vec<String> = recent.lines().rev().take(LAST_LINES).map(messages::excerpt).collect();
    lines.reverse();
    if output.length > 0 {
        finding.output = Some(lines.join("\n"));
        finding.attachments.push(Attachment { name: "output.log".into(), contents: output.kept() });
    }
    let entries = folder.into_iter().flat_map(fs::read_dir).flatten().flatten();
    let attach = |entry: fs::DirEntry| {
        let mut contents = Vec::new();
        entry.file_type().ok().filter(fs::FileType::is_file)?;
        fs::File::open(entry.path()).ok()?.take(LARGEST_FILE).read_to_end(&mut contents).ok()?;
        Some(Attachment { name: format!("dir-{:.100}", entry.file_name().to_string_lossy()), contents })
    };
    finding.attachments.extend(entries.filter_map(attach).take(MOST_FILES));
}
