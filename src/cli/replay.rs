//! `lockrattle replay`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;

use super::common::command_line;
use super::console::Console;
use super::{print, warn};
use crate::engine::Limits;
use crate::host::Host;
use crate::libc;
use crate::plan::parse_duration;
use crate::record::{Engine, Record, RunRecord, Verdict};
use crate::results::{Review, RunResults};
use crate::run::{Folder, Observer, Replay, Search};
use crate::support::clock;
use crate::support::shell;
use crate::support::text::{counted, grouped, one_line};

/// Runs a finding again, or looks for it in another build
#[derive(Args)]
#[command(after_help = "\
A finding of explore is repeated exactly, on any host. Any other is looked for again with the same seed.

Exit status: 1 it is there, 0 it was not seen, 2 bad usage, 3 cannot tell, 130 interrupted.

Examples:
  lockrattle replay lockrattle-results/mutex-destroy-3f2a91c0.json
  lockrattle replay lockrattle-results/mutex-destroy-3f2a91c0.json --libc ~/glibc/build
  lockrattle replay lockrattle-results/mutex-destroy-3f2a91c0.json --engine stress")]
pub struct ReplayCommand {
    /// A replay file, as named under a finding
    file: PathBuf,
    /// Searches the same cell on this build instead, and says whether the finding is gone
    #[arg(long, value_name = "OTHER")]
    libc: Option<String>,
    /// stress takes a finding of explore to real threads, with its parameters; explore does the reverse
    #[arg(long, value_name = "ENGINE", value_parser = ["explore", "stress"])]
    engine: Option<String>,
    /// How long to search or rerun [default: 30 times what the finding took, from 5s to 10m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Prints the records as JSON Lines; the text goes to standard error instead
    #[arg(long)]
    json: bool,
}

impl ReplayCommand {
    pub fn execute(self) -> Result<u8> {
        let cannot = || format!("cannot replay {}", self.file.display());
        let other = self.libc.as_deref().map(one_libc).transpose()?;
        let mut replay = Replay::read(&self.file, other).with_context(cannot)?;
        if let Some(engine) = &self.engine {
            replay.move_to(if engine == "stress" { Engine::Stress } else { Engine::Explore });
        }
        clock::handle_signals()?;
        let host = Host::detect();
        let exact = match replay.exactly(&host) {
            // What has changed is then the point of the exercise.
            Err(_) if self.libc.is_some() => None,
            exact => exact.with_context(cannot)?,
        };

        if exact.is_none()
            && self.libc.is_none()
            && replay.is_on_same_engine()
            && replay.cell.engine == Engine::Explore
        {
            warn(&format!("{} Searching instead.", replay.change()));
        }

        if !replay.is_same_libc && self.libc.is_none() {
            warn("This machine's libc is not the build that it was found with.");
        }

        let console = Console::new(self.json, true, PathBuf::new());
        let words = command_line();
        let opening = RunRecord::starting_now(host.info.clone(), words, replay.seed, vec![replay.cell.key()]);
        console.recall(&Record::Run(opening.clone()))?;
        let is_exact = exact.is_some();
        let exact = exact.map(|record| Search { record, narrowed_rounds: None, confidence: 1.0 });
        let mut search = exact.unwrap_or_else(|| {
            let duration = self.duration.unwrap_or(replay.patience());
            console.starting(&replay.cell, 1, 1, &Limits { duration: Some(duration), ..Limits::default() });
            replay.search(&host, duration, &|progress| console.progress(progress))
        });
        let record = &mut search.record;
        if is_exact {
            record
                .outcome
                .findings
                .iter_mut()
                .for_each(|finding| finding.replay = Some(self.file.to_string_lossy().into()));
        } else {
            Folder::default().save_replays(&replay.cell, record);
        }
        console.record(&Record::Cell(record.clone()))?;

        let attachments = record.outcome.findings.iter().flat_map(|finding| &finding.attachments);
        for output in attachments.filter(|_| is_exact && !self.json) {
            let lines: Vec<String> =
                String::from_utf8_lossy(&output.contents).lines().map(one_line).collect();
            print(&format!("All of its output:\n{}\n", lines.join("\n")))?;
        }
        let conclusion = conclusion(&replay, &search, is_exact, &self.file);
        let results = RunResults { opening, cells: vec![search.record], ..RunResults::default() };
        let summary =
            Review { interrupted: clock::interrupted(), ..Review::of_run(&results, None) }.summary();
        console.record(&Record::Summary(summary.clone()))?;
        if self.json {
            warn(&conclusion);
        } else {
            print(&conclusion)?;
        }
        Ok(summary.exit)
    }
}

fn one_libc(spec: &str) -> Result<libc::Libc> {
    let mut builds = libc::resolve(spec)?;
    if builds.len() > 1 {
        bail!("--libc {spec} stands for {} builds, and replay takes one", builds.len());
    }
    builds.pop().with_context(|| format!("--libc {spec} stands for no build"))
}

fn conclusion(replay: &Replay, search: &Search, is_exact: bool, file: &Path) -> String {
    let Search { record, narrowed_rounds, confidence } = search;
    let (kind, outcome, library) = (replay.kind, &record.outcome, replay.cell.libc.describe());
    let is_there = outcome.findings.iter().any(|finding| finding.kind == kind);
    let work = counted(outcome.rounds, record.engine.unit());
    match outcome.verdict {
        Verdict::Fail if is_exact && is_there => {
            format!(
                "Reproduced. To check a fix: lockrattle replay {} --libc OTHER",
                shell::quoted(&file.to_string_lossy())
            )
        }
        Verdict::Fail if is_there => format!("The {kind} is still there, in {library}."),
        Verdict::Fail => format!("The {kind} was not seen in {library}, but another finding was."),
        Verdict::Pass if !replay.is_on_same_engine() => {
            format!(
                "The {kind} was not seen in {work}. That is no evidence against a finding of another engine."
            )
        }
        Verdict::Pass if replay.is_same_libc && record.engine != Engine::Explore => {
            format!(
                "The {kind} was not seen again in {work}. A rerun on real threads is not exact, so it may still be there."
            )
        }
        Verdict::Pass => {
            let narrowed =
                narrowed_rounds.map(|it| format!(" {} had the finding's own parameters.", grouped(it)));
            format!(
                "The {kind} is gone: {work} on {library} did not show it.{} Were it as common as when it was found, \
                 they would have, with {:.1}% confidence.",
                narrowed.unwrap_or_default(),
                (1000.0 * confidence).floor().min(999.0) / 10.0
            )
        }
        _ => format!("Cannot tell whether the {kind} is there in {library}."),
    }
}
