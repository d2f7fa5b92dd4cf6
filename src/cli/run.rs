//! `lockrattle run`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, Parser};

use super::common::{Common, command_line, fresh_seed};
use super::console::Console;
use super::report::read_baseline;
use super::{Cli, Command, dry_run, print, print_verbatim, warn};
use crate::host::Host;
use crate::plan::{Bounds, Matrix, Options, Part, Plan};
use crate::record::{Engine, RunRecord, exit};
use crate::results::RunResults;
use crate::run::{CpuClaim, Folder, Run, drop_idle_twins, resume};
use crate::support::clock::{self, Stopwatch};
use crate::support::shell;
use crate::support::text::counted;

const NIGHTLY: &str = "Plans, shards and baselines";

/// Runs workloads against a C library
#[derive(Args)]
#[command(after_help = "\
Exit status: 0 all clear, 1 a finding, 2 bad usage, 3 no finding but no proof either, 130 interrupted.

Examples:
  lockrattle run
  lockrattle run mutex-destroy --preload model:elision-late-write
  lockrattle run --engine explore -- ./my-test
  lockrattle run --libc /opt/sysroot --threads 2,8,64 --budget 10m --out tonight
  lockrattle run --plan nightly.toml --shard 2/3 --out tonight/2 --resume --baseline last-night")]
pub struct RunCommand {
    #[command(flatten)]
    common: Common,
    /// Shows each cell as it ends, with all its notes, instead of a table of the passes
    #[arg(long, short)]
    verbose: bool,
    /// Shows which of the library's synchronisation code explore reached, and which it did not
    #[arg(long)]
    coverage: bool,
    /// Exits as `git bisect run` expects: 0 good, 1 bad, 125 cannot tell, 128 bad usage
    #[arg(long)]
    git_bisect: bool,
    /// Runs the matrices of a TOML file; an option given here replaces that key there
    #[arg(long, value_name = "FILE", help_heading = NIGHTLY)]
    plan: Option<PathBuf>,
    /// Lists the cells and their time, and runs nothing
    #[arg(long, help_heading = NIGHTLY)]
    dry_run: bool,
    /// Runs only the Mth of N even parts, counted from 1; a budget holds for each
    #[arg(long, value_name = "M/N", help_heading = NIGHTLY)]
    shard: Option<Part>,
    /// Lets this shard start while another has the same CPUs, instead of waiting for it
    #[arg(long, requires = "shard", help_heading = NIGHTLY)]
    share_cpus: bool,
    /// Completes the run in --out, or starts it if there is none
    #[arg(long, requires = "out", help_heading = NIGHTLY)]
    resume: bool,
    /// Earlier results; only the findings that they lack then fail
    #[arg(long, value_name = "RESULTS", help_heading = NIGHTLY)]
    baseline: Vec<PathBuf>,
    /// Ties together the shards and hosts of one night, such as by a job's ID [default: by their times]
    #[arg(long, value_name = "NAME", help_heading = NIGHTLY)]
    night: Option<String>,
    #[command(flatten)]
    matrix: Matrix,
    #[command(flatten)]
    bounds: Bounds,
}

impl RunCommand {
    pub fn execute(self) -> Result<u8> {
        let stopwatch = Stopwatch::start();
        if let Some(error) = self.git_bisect.then(|| super::git_bisect::unbuilt(&self.matrix.libc)).flatten()
        {
            warn(&format!("cannot tell: {error:#}"));
            return Ok(exit::UNDECIDED);
        }
        let words = command_line();
        let command = self.with_recorded_options(&words)?;
        let host = Host::detect();
        let (mut run, mut folder) = command.prepare(&host, words, stopwatch)?;
        if command.dry_run {
            return match command.common.json {
                true => print_verbatim(&dry_run::json_lines(&run)),
                false => print(&dry_run::describe(&run)),
            };
        }
        if std::env::var_os("LD_PRELOAD").is_some_and(|value| !value.is_empty()) {
            warn("warning: LD_PRELOAD does not reach the tested code; name such libraries with --preload");
        }
        clock::handle_signals()?;
        let _claim = command.wait_for_cpus(&mut run);
        let console = Console::new(command.common.json, command.verbose, folder.base().into());
        let ending = run.execute(&mut folder, &console);
        folder.trouble.inspect(|error| warn(&format!("error: {error:#}")));
        match ending {
            Ok(summary) => Ok(summary.exit),
            Err(error) => {
                warn(&format!("error: {error:#}"));
                Ok(exit::UNDECIDED)
            }
        }
    }

    /// Reads and checks every input. Nothing is written before the options are known to be good.
    fn prepare<'a>(
        &self,
        host: &'a Host,
        words: Vec<String>,
        stopwatch: Stopwatch,
    ) -> Result<(Run<'a>, Folder)> {
        let options = Options {
            matrix: &self.matrix,
            bounds: Bounds { coverage: self.coverage, ..self.bounds },
            jobs: self.common.jobs.map(NonZeroUsize::get),
        };
        let mut plan = match &self.plan {
            Some(path) => Plan::read(path, options, &host.info)?,
            None => Plan::of(options, &host.info)?,
        };
        if self.coverage && plan.tasks.iter().all(|task| task.cell.engine != Engine::Explore) {
            bail!("--coverage needs a cell of --engine explore, since only that sees which instructions run");
        }
        let baseline = read_baseline(&self.baseline, self.common.out.as_slice())?;
        let folder = Folder::open(self.common.out.as_deref().filter(|_| !self.dry_run), warn)?;
        let earlier = self.earlier(&mut plan.warnings)?;
        // A run that began with all its twins, under an earlier release, is completed with them.
        if earlier.as_ref().is_none_or(|earlier| earlier.opening.total_cells() != plan.tasks.len()) {
            drop_idle_twins(&mut plan, options.jobs.unwrap_or(host.topology.parallelism()));
        }
        let shard = self.shard.map(|part| plan.keep_shard(part));
        plan.warnings.iter().for_each(|warning| warn(&format!("warning: {warning}")));

        let seed = self.common.seed.or(plan.seed).or(earlier.as_ref().map(|earlier| earlier.opening.seed));
        let seed = seed.unwrap_or_else(fresh_seed);
        let keys = plan.tasks.iter().map(|task| task.key.clone()).collect();
        let opening = RunRecord {
            plan: plan.name.clone(),
            night: self.night.clone(),
            shard,
            ..RunRecord::starting_now(host.info.clone(), words, seed, keys)
        };
        if let Some(earlier) = &earlier {
            resume::check(earlier, &opening, &plan.tasks)?;
            if self.baseline.iter().any(|path| path.canonicalize().ok() == earlier.folder.canonicalize().ok())
            {
                bail!(
                    "a resumed run cannot be its own baseline; keep last night's results in another folder"
                );
            }
            warn(&format!("Resuming after {}.", counted(earlier.cells.len() as u64, "finished cell")));
        }
        Ok((Run { host, plan, opening, earlier, baseline, stopwatch }, folder))
    }

    fn earlier(&self, warnings: &mut Vec<String>) -> Result<Option<RunResults>> {
        self.common.out.as_deref().filter(|_| self.resume).map_or(Ok(None), |dir| resume::read(dir, warnings))
    }

    /// `--resume --out DIR` with nothing else stands for the command that began the run.
    fn with_recorded_options(self, words: &[String]) -> Result<Self> {
        let says_nothing = |word: &String| {
            ["--resume", "--json", "--verbose", "-v", "--dry-run", "--out"]
                .contains(&word.split('=').next().unwrap_or_default())
        };
        let mut pairs = words.iter().zip(words.iter().skip(1)).skip(1);
        if !pairs.all(|(before, word)| says_nothing(word) || before == "--out") {
            return Ok(self);
        }
        let Some(earlier) = self.earlier(&mut Vec::new())? else { return Ok(self) };
        let recorded = shell::joined(&earlier.opening.command);
        let Ok(Cli { command: Command::Run(then) }) = Cli::try_parse_from(&earlier.opening.command) else {
            bail!("cannot make sense of the recorded command; give its options again: {recorded}");
        };
        warn(&format!("The run began as: {recorded}"));
        let common = Common { out: self.common.out, json: self.common.json, ..then.common };
        Ok(Self { common, resume: true, verbose: self.verbose, dry_run: self.dry_run, ..*then })
    }

    /// Explore alone does not mind company. After a wait, the budget starts afresh.
    fn wait_for_cpus(&self, run: &mut Run) -> Option<CpuClaim> {
        let shard = run.opening.shard.as_ref().filter(|_| !self.share_cpus)?;
        run.plan.tasks.iter().find(|task| task.cell.engine != Engine::Explore)?;
        let mut has_waited = false;
        let claim = CpuClaim::wait(shard, run.host, || {
            warn("Waiting for another shard that has the same CPUs (--share-cpus does not wait).");
            has_waited = true;
        });
        if has_waited {
            run.stopwatch = Stopwatch::start();
        }
        Some(claim)
    }
}
