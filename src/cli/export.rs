//! `lockrattle export`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};

use super::print;
use crate::export::{legality, reproducer};
use crate::host::Host;
use crate::record::exit;
use crate::report::bug_report;
use crate::run::{Replay, ReplayFile};
use crate::support::clock;

/// Writes a finding as a reproducer in C, or as a bug report; neither needs lockrattle
#[derive(Args)]
#[command(group = ArgGroup::new("output").required(true).multiple(true), after_help = "\
Example:
  lockrattle export lockrattle-results/sem-destroy-3f2a91c0.json --c reproducer.c --report bug.md")]
pub struct ExportCommand {
    /// A replay file, as named under a finding
    file: PathBuf,
    /// Writes one C file that shows the fault on real threads
    #[arg(long, value_name = "OUT.c", group = "output")]
    c: Option<PathBuf>,
    /// Writes a bug report in Markdown, with the reproducer if there can be one
    #[arg(long, value_name = "OUT.md", group = "output")]
    report: Option<PathBuf>,
}

impl ExportCommand {
    pub fn execute(self) -> Result<u8> {
        let cannot = || format!("cannot export {}", self.file.display());
        let stored = ReplayFile::read(&self.file).with_context(cannot)?;
        clock::handle_signals()?;
        let replay = Replay::read(&self.file, None);
        // This host may have debug information that the finding's lacked.
        let again = replay.as_ref().ok().and_then(|replay| replay.exactly(&Host::detect()).ok().flatten());
        let source = replay.and_then(|replay| reproducer(&replay));
        if clock::interrupted() {
            return Ok(exit::INTERRUPTED);
        }
        if let Some(path) = &self.report {
            let mut findings = again.iter().chain([&stored.cell]).flat_map(|record| &record.outcome.findings);
            let finding = findings.next().with_context(cannot)?;
            self.write(path, &bug_report(&stored.cell, finding, &legality(finding), &source))?;
        }
        if let Some(path) = &self.c {
            self.write(path, &source.with_context(|| format!("{} as C", cannot()))?)?;
        }
        Ok(exit::CLEAN)
    }

    fn write(&self, path: &Path, text: &str) -> Result<u8> {
        let is_input = fs::canonicalize(path).ok() == fs::canonicalize(&self.file).ok();
        ensure!(!is_input, "{} is the replay file itself", path.display());
        fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
        print(&format!("Wrote {}.", path.display()))
    }
}
