//! `lockrattle inspect`.

mod from_log;
mod from_snapshot;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;

use crate::diagnose::{core_file, log};
use crate::libc::Arch;
use crate::record::{FORMAT, Finding, exit};
use crate::report::describe_finding;
use crate::support::shell;
use crate::support::text::one_line;
use crate::world::Kind;

/// Of a longer log, the rest is not read.
const LONGEST_LOG: u64 = 32 << 20;

/// Diagnoses a process that hangs, leaving it running; or a core file, a JVM's hs_err log or gdb's backtraces
#[derive(Args)]
#[command(after_help = "\
Exit status: 1 with a diagnosis, 2 if there is no such process or the file is none of these.

Examples:
  lockrattle inspect 4242
  lockrattle inspect ./core
  lockrattle inspect hs_err_pid4242.log")]
pub struct InspectCommand {
    /// A process ID, a file, or - for a log on standard input; write ./123 for a file with such a name
    #[arg(value_name = "PID|FILE")]
    target: PathBuf,
    /// Prints the diagnosis as one line of JSON
    #[arg(long)]
    json: bool,
}

/// What was learned of a process, from whichever source.
struct Inspection {
    finding: Finding,
    /// The process, or the log that tells of it.
    subject: String,
    pid: Option<u32>,
    command: Vec<String>,
    threads: usize,
    arch: Option<Arch>,
    libc_path: Option<String>,
    /// Such as `glibc 2.17`, where a log says so.
    libc_release: Option<String>,
    /// Whether a guard could be loaded into it.
    is_dynamic: bool,
    /// The `--libc` and `--preload` for a test of its library, and for its own next run.
    test_options: Vec<String>,
    run_options: Vec<String>,
    notes: Vec<String>,
}

impl InspectCommand {
    pub fn execute(self) -> Result<u8> {
        let inspection = match self.target.to_str().and_then(|text| text.parse().ok()) {
            Some(pid) => from_snapshot::live(pid)?,
            None if self.target == Path::new("-") => read_log(io::stdin(), "standard input")?,
            None if core_file::may_be_one(&self.target) => from_snapshot::core(&self.target)?,
            None => {
                let name = self.target.display().to_string();
                read_log(File::open(&self.target).with_context(|| format!("cannot read {name}"))?, &name)?
            }
        };
        match self.json {
            true => super::print_verbatim(&inspection.json().to_string()),
            false => super::print(&inspection.text()),
        }
        .map(|_| exit::FINDING)
    }
}

fn read_log(source: impl Read, name: &str) -> Result<Inspection> {
    let mut bytes = Vec::new();
    source.take(LONGEST_LOG).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    let is_cut = bytes.len() as u64 == LONGEST_LOG;
    let part = if is_cut { format!("the first {} MiB of ", LONGEST_LOG >> 20) } else { String::new() };
    let mut log = log::parse(&bytes).with_context(|| format!("cannot use {part}{name}"))?;
    log.gaps.extend(is_cut.then(|| format!("Only {part}it were read.")));
    Ok(from_log::inspection(log))
}

fn option(name: &str, value: &str) -> Vec<String> {
    if value.is_empty() { Vec::new() } else { vec![name.into(), value.into()] }
}

impl Inspection {
    fn test_command(&self) -> String {
        shell::joined(
            ["lockrattle", "run", "all"].into_iter().chain(self.test_options.iter().map(String::as_str)),
        )
    }

    fn run_command(&self) -> String {
        let hangs = matches!(self.finding.kind, Kind::Hang | Kind::Deadlock);
        let bound = if hangs { option("--timeout", "10m") } else { option("--repeat", "100") };
        let guard = option("--guard", if self.is_dynamic { "check" } else { "" });
        let command = if self.command.is_empty() { vec!["PROGRAM".into()] } else { self.command.clone() };
        let words =
            [option("lockrattle", "run"), guard, self.run_options.clone(), bound, vec!["--".into()], command];
        shell::joined(words.concat())
    }

    fn json(&self) -> serde_json::Value {
        json!({
            "format": FORMAT, "type": "inspect", "pid": self.pid, "program": self.command, "arch": self.arch,
            "libc": self.libc_path, "libc_release": self.libc_release, "threads": self.threads,
            "findings": [self.finding], "notes": self.notes, "next": [self.test_command(), self.run_command()],
        })
    }

    fn text(&self) -> String {
        let libc = self.libc_release.clone().or(self.libc_path.clone());
        let heading = [
            Some(self.finding.kind.name().to_uppercase()),
            Some(self.subject.clone()),
            self.arch.map(|arch| arch.to_string()),
            libc.clone().or((!self.is_dynamic).then(|| "no shared libc".into())),
        ];
        let heading = one_line(&heading.into_iter().flatten().collect::<Vec<_>>().join(" · "));
        let mut lines = vec![heading, describe_finding(&self.finding, Path::new("")), String::new()];
        lines.extend(self.notes.iter().cloned());
        let test = self.test_command();
        let is_suspect = self.finding.points_at_library;
        lines.extend(
            libc.filter(|_| !is_suspect)
                .map(|_| format!("Nothing here points at its libc. (`{test}` tests that by itself.)")),
        );
        lines.push(format!("Next: {}", self.run_command()));
        lines.extend(is_suspect.then(|| format!("If that shows no misuse, test its libc: {test}")));
        lines.join("\n")
    }
}
