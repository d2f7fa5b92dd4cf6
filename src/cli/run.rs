//! `lockrattle run`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::console::Console;
use super::warn;
use crate::clock;
use crate::host::Host;
use crate::plan::{Bounds, Matrix};
use crate::record::exit;
use crate::run::{Folder, Run};

/// Runs workloads against a C library
#[derive(Args)]
#[command(after_help = "\
Exit status: 0 all clear, 1 a finding, 2 bad usage, 3 no finding but no proof either, 130 interrupted.

Examples:
  lockrattle run
  lockrattle run mutex-destroy --preload model:elision-late-write
  lockrattle run --libc /opt/sysroot --threads 2,8,64 --budget 10m --out tonight")]
pub struct RunCommand {
    /// Makes the run's random choices repeatable [default: a fresh one, shown]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Prints the records as JSON Lines; the text goes to standard error instead
    #[arg(long)]
    json: bool,
    /// Writes DIR/results.jsonl as the run goes, with the replay files beside it
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// How many CPUs explore may use [default: all], or copies of a program run at once [default: 1]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Exits as `git bisect run` expects: 0 good, 1 bad, 125 cannot tell, 128 bad usage
    #[arg(long)]
    git_bisect: bool,
    #[command(flatten)]
    matrix: Matrix,
    #[command(flatten)]
    bounds: Bounds,
}

impl RunCommand {
    pub fn execute(self) -> Result<u8> {
        if let Some(error) = self.git_bisect.then(|| super::git_bisect::unbuilt(&self.matrix.libc)).flatten()
        {
            warn(&format!("cannot tell: {error:#}"));
            return Ok(exit::UNDECIDED);
        }
        let host = Host::detect();
        let cells = self.matrix.expand(&host.info)?;
        let mut folder = Folder::create(self.out.as_deref())?;
        if std::env::var_os("LD_PRELOAD").is_some_and(|value| !value.is_empty()) {
            warn("warning: LD_PRELOAD does not reach the tested code; name such libraries with --preload");
        }
        clock::handle_signals()?;
        let run = Run {
            host: &host,
            cells,
            bounds: self.bounds,
            seed: self.seed.unwrap_or_else(|| rand::random::<u32>().into()),
            jobs: self.jobs.map(NonZeroUsize::get),
            command: std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect(),
        };
        match run.execute(&mut folder, &Console::new(self.json, self.out.unwrap_or_default())) {
            Ok(summary) => Ok(summary.exit),
            Err(error) => {
                warn(&format!("error: {error:#}"));
                Ok(exit::UNDECIDED)
            }
        }
    }
}
