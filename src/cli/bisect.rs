//! `lockrattle bisect`.

use std::collections::HashSet;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::building::{BuildArgs, BuildProgress};
use super::common::{Common, command_line, fresh_seed};
use super::warn;
use crate::bisect::{Bisect, BisectObserver, Revisions};
use crate::host::Host;
use crate::libc::build::{Builder, Progress};
use crate::libc::git::Repository;
use crate::plan::{Bounds, Cell, Matrix};
use crate::record::{CellRecord, Record, RunRecord, Summary, Verdict, exit};
use crate::report::{describe_bisect, short_name};
use crate::run::Folder;
use crate::support::clock::{self, Stopwatch};
use crate::support::text::{counted, printable};

/// Finds the build or commit at which a failure appears or goes away
#[derive(Args)]
#[command(mut_args = reword_bounds, after_help = "\
Give two or more values of --libc or of --preload, oldest first, or a git history of glibc or musl.
--duration and --rounds bound one run, and --budget the whole bisect. By default a run takes 0.25s, and
longer while neither end fails. After an interruption, the same command goes on where it stopped.

Exit status: 0 an answer, 2 bad usage, 3 no answer, 130 interrupted.

Examples:
  lockrattle bisect sem-destroy --libc 'glibc-*-x86_64'
  lockrattle bisect mutex-destroy --git ~/src/glibc --old glibc-2.36 --new master --arch ppc64le
  lockrattle bisect --libc debs/old.deb --libc debs/mid.deb --libc debs/new.deb -- ./server --selftest")]
pub struct BisectCommand {
    /// How sure the answer must be, between 0.5 and 1
    #[arg(long, value_name = "P", default_value = "0.99", value_parser = parse_confidence)]
    confidence: f64,
    /// Builds and tests commits of this glibc or musl repository, leaving its work tree alone
    #[arg(long, value_name = "DIR", requires_all = ["old", "new"])]
    git: Option<PathBuf>,
    /// The older end of the history
    #[arg(long, value_name = "REV", requires = "git")]
    old: Option<String>,
    /// The newer end of the history
    #[arg(long, value_name = "REV", requires = "git")]
    new: Option<String>,
    /// Goes on from an unfinished bisect of the same question, which is the default
    #[arg(long)]
    resume: bool,
    /// Starts again instead
    #[arg(long, conflicts_with = "resume")]
    fresh: bool,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    matrix: Matrix,
    #[command(flatten)]
    bounds: Bounds,
    #[command(flatten)]
    build: BuildArgs,
}

/// The shared options say what `run` does without them, which a bisect does not do.
fn reword_bounds(option: clap::Arg) -> clap::Arg {
    match option.get_help_heading() {
        Some(heading) if heading.starts_with("Bounds") => option.help_heading("Bounds"),
        _ => option,
    }
}

fn parse_confidence(text: &str) -> Result<f64> {
    let confidence = text.parse().ok().filter(|confidence| (0.5..=0.999_999).contains(confidence));
    confidence.context("it must be a number from 0.5 to 0.999999, such as 0.99")
}

impl BisectCommand {
    pub fn execute(self) -> Result<u8> {
        clock::handle_signals()?;
        match self.bisect() {
            Err(_) if clock::interrupted() => {
                warn("interrupted; the same command goes on from here");
                Ok(exit::INTERRUPTED)
            }
            outcome => outcome,
        }
    }

    fn bisect(mut self) -> Result<u8> {
        let host = Host::detect();
        // A mistyped workload must not wait for a download or a build.
        self.matrix.expand_on(Vec::new(), &host.info)?;
        let revisions = self.revisions()?;
        let seed = self.common.seed.unwrap_or_else(fresh_seed);
        let command = command_line();
        let run = RunRecord::starting_now(host.info.clone(), command, seed, Vec::new());
        let mut display = Display::new(&self, &revisions)?;
        display.emit(&Record::Run(run.clone()))?;
        let last = revisions.count() - 1;
        let (old, new) = (display.label(0), display.label(last));
        warn(&format!("bisecting {}, from {old} to {new}", counted(last as u64 + 1, "revision")));

        let stopwatch = Stopwatch::start();
        let bisect = Bisect {
            host: &host,
            revisions: &revisions,
            matrix: &self.matrix,
            bounds: self.bounds,
            confidence: self.confidence,
            seed,
            jobs: self.common.jobs.map(NonZeroUsize::get),
            out: self.common.out.as_deref(),
            fresh: self.fresh,
        };
        let answer = bisect.execute(&mut display)?;
        display.clear();

        let interrupted = clock::interrupted() && answer.change.is_none();
        let exit = match answer.change {
            Some(_) => exit::CLEAN,
            None if interrupted => exit::INTERRUPTED,
            None => exit::UNDECIDED,
        };
        let text = describe_bisect(&run, &answer, &self.common.out.clone().unwrap_or_default());
        let summary =
            Summary { interrupted, seconds: stopwatch.elapsed().as_secs_f64(), exit, ..display.summary };
        display.emit(&Record::Bisect(answer))?;
        display.emit(&Record::Summary(summary))?;
        if self.common.json {
            warn(&text)
        } else {
            super::print(&text).map(drop)?
        }
        Ok(exit)
    }

    fn revisions(&mut self) -> Result<Revisions> {
        let build = std::mem::take(&mut self.build);
        let (Some(folder), Some(old), Some(new)) = (&self.git, &self.old, &self.new) else {
            ensure!(build == BuildArgs::default(), "the options for compiling glibc need --git");
            return Revisions::listed(&self.matrix);
        };
        let repository = Repository::open(folder)?;
        let commits = repository.history(old, new)?;
        let mut options = build.options(self.common.jobs);
        options.all_libraries |= !self.matrix.program.command.is_empty();
        Revisions::history(&self.matrix, repository, commits, Builder::new(options)?)
    }
}

/// Writes every record, and tells people only what is new.
struct Display<'a> {
    revisions: &'a Revisions,
    json: bool,
    folder: Folder,
    /// Without `--out` no replay file is written: the current folder may be the user's work tree.
    saves_replays: bool,
    summary: Summary,
    told: HashSet<(usize, Verdict)>,
    live_line: ProgressBar,
    build: Option<(usize, BuildProgress)>,
}

impl<'a> Display<'a> {
    fn new(command: &BisectCommand, revisions: &'a Revisions) -> Result<Self> {
        let style = ProgressStyle::with_template("{spinner} {elapsed} · run {pos} · {wide_msg}");
        let mut folder = Folder::open(command.common.out.as_deref(), super::warn)?;
        folder.start()?;
        Ok(Self {
            revisions,
            json: command.common.json,
            folder,
            saves_replays: command.common.out.is_some(),
            summary: Summary::default(),
            told: HashSet::new(),
            live_line: ProgressBar::no_length().with_style(style.expect("a valid template")),
            build: None,
        })
    }

    fn label(&self, revision: usize) -> String {
        short_name(&self.revisions.name(revision)).into()
    }

    fn tell(&mut self, revision: usize, outcome: &str) {
        self.build = None;
        let line =
            format!("[{}/{}] {} {outcome}", revision + 1, self.revisions.count(), self.label(revision));
        self.live_line.suspend(|| warn(&line));
    }

    fn emit(&mut self, record: &Record) -> Result<()> {
        self.folder.append(record)?;
        if self.json {
            let written = self.live_line.suspend(|| writeln!(std::io::stdout(), "{}", record.to_line()));
            written.context("cannot write to standard output")?;
        }
        Ok(())
    }

    fn clear(&mut self) {
        self.build = None;
        self.live_line.finish_and_clear();
    }
}

impl BisectObserver for Display<'_> {
    fn resumed(&mut self, runs: usize) {
        self.build = None;
        warn(&format!(
            "resuming from {} of an earlier attempt; --fresh starts again",
            counted(runs as u64, "run")
        ));
    }

    fn building(&mut self, revision: usize, progress: Progress) {
        self.build.take_if(|(shown, _)| *shown != revision);
        let label = self.label(revision);
        self.build.get_or_insert_with(|| (revision, BuildProgress::new(&label))).1.show(progress);
    }

    fn stepped_round(&mut self, revision: usize, problem: &str) {
        if self.told.insert((revision, Verdict::Skip)) {
            self.tell(revision, &format!("cannot be tested: {problem}"));
        }
    }

    fn ran(&mut self, revision: usize, record: &mut CellRecord, cell: Option<&Cell>) -> Result<()> {
        if let Some(cell) = cell.filter(|_| self.saves_replays) {
            self.folder.save_replays(cell, record);
        }
        let verdict = record.outcome.verdict;
        self.summary.count(verdict);
        if matches!(verdict, Verdict::Pass | Verdict::Fail) && self.told.insert((revision, verdict)) {
            let outcome = match record.outcome.findings.first() {
                Some(finding) => {
                    format!("failed: {} in {} ({})", finding.kind, record.workload, record.engine)
                }
                None => "passed a run".into(),
            };
            self.tell(revision, &outcome);
        }
        self.live_line.set_message(printable(&format!("{}: {verdict}", self.label(revision))));
        self.live_line.inc(1);
        self.emit(&Record::Cell(record.clone()))
    }
}
