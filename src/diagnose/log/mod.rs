//! The diagnosis that a log allows: a JVM's `hs_err` file, or what gdb printed.

mod backtrace;
mod crash;
mod gdb;
mod jvm;
mod platform;
mod session;
mod text;

pub use platform::NamedLibc;

use anyhow::{Result, bail, ensure};

use crate::libc::Arch;
use crate::record::Finding;

/// What a log says of a process.
pub struct Log {
    /// What wrote it.
    pub source: &'static str,
    pub finding: Finding,
    pub pid: Option<u32>,
    pub command: Vec<String>,
    pub preloads: Vec<String>,
    pub threads: usize,
    pub arch: Option<Arch>,
    pub libc: Option<NamedLibc>,
    /// What it lacks, one sentence each.
    pub gaps: Vec<String>,
}

impl Log {
    fn new(source: &'static str, finding: Finding, text: &str) -> Self {
        let (command, preloads, gaps) = Default::default();
        let (arch, libc) = (platform::arch(text), platform::libc(text));
        Self { source, finding, pid: None, command, preloads, threads: 1, arch, libc, gaps }
    }
}

/// Reads whatever there is of a log, wherever it stands among other text.
pub fn parse(bytes: &[u8]) -> Result<Log> {
    let text = text::as_written(bytes);
    ensure!(!text.trim().is_empty(), "it is empty");
    // A debugger's session may hold the start of a JVM's report, as the program's output.
    match (jvm::parse(&text), gdb::parse(&text)) {
        (Some(Ok(report)), Some(session)) if report.frames <= 1 => Ok(session),
        (Some(report), _) => Ok(report?.log),
        (None, Some(session)) => Ok(session),
        (None, None) if text.contains("(gdb)") || text.contains("GNU gdb") => {
            bail!("it is from gdb, but has no backtrace and no fatal signal; add `thread apply all bt`")
        }
        (None, None) => bail!("it is not a core file, a JVM's hs_err log or a backtrace from gdb"),
    }
}

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok()
}

/// The first group that took part in the first match.
fn captured<'t>(pattern: &regex::Regex, text: &'t str) -> Option<&'t str> {
    Some(pattern.captures(text)?.iter().skip(1).flatten().next()?.as_str())
}
