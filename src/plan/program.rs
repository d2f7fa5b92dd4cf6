//! A user's own program as the workload.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use regex::bytes::{Regex, RegexBuilder};

use super::parse_duration;
use crate::record::Finding;
use crate::world::Kind;

/// A command, and what counts as its failure.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Your own program")]
pub struct Program {
    /// A program to run instead of workloads; {threads}, {seed} and {dir} are replaced here and in --env
    #[arg(last = true, value_name = "PROGRAM")]
    pub command: Vec<OsString>,
    /// A run that takes longer is a hang [default: no limit]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// A run that prints nothing for this long is a hang
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub stall: Option<Duration>,
    /// A run that prints a matching line has failed, whatever its exit status
    #[arg(long, value_name = "REGEX", value_parser = Program::pattern)]
    pub fail_on: Vec<Regex>,
    /// A failure does not count if its kind, description, stack or output matches
    #[arg(long, value_name = "REGEX", value_parser = Program::pattern)]
    pub ignore: Vec<Regex>,
    /// Where it runs, and what a relative command is relative to. The default is the current directory.
    #[arg(skip)]
    pub directory: Option<PathBuf>,
}

impl Program {
    /// Reads a value of `--fail-on` or `--ignore`. `^` and `$` match at the ends of lines.
    pub fn pattern(text: &str) -> Result<Regex, regex::Error> {
        RegexBuilder::new(text).multi_line(true).crlf(true).build()
    }

    /// Whether any option is set that means something only for a program.
    pub(super) fn has_options(&self) -> bool {
        self.timeout.or(self.stall).is_some() || !self.fail_on.is_empty() || !self.ignore.is_empty()
    }

    /// Whether `--ignore` excuses a failure. A line that `--fail-on` matches is judged by itself, as it is printed.
    pub fn ignores(&self, finding: &Finding, output: impl FnOnce() -> Vec<u8>) -> bool {
        if self.ignore.is_empty() || finding.kind == Kind::WrongResult {
            return false;
        }
        let frames = finding.stacks.iter().flat_map(|stack| &stack.frames);
        let description = [&finding.message].into_iter().chain(&finding.signature).chain(frames);
        let texts =
            description.map(|text| text.as_bytes().to_vec()).chain([finding.kind.name().into(), output()]);
        texts.into_iter().any(|text| self.ignore.iter().any(|pattern| pattern.is_match(&text)))
    }

    /// Replaces the placeholders in an argument or a variable.
    pub fn fill(text: &OsStr, threads: u32, seed: u64, folder: Option<&Path>) -> OsString {
        let (threads, seed) = (threads.to_string(), seed.to_string());
        let folder = folder.map_or(&[][..], |folder| folder.as_os_str().as_bytes());
        let values = [("{threads}", threads.as_bytes()), ("{seed}", seed.as_bytes()), ("{dir}", folder)];
        let (mut rest, mut filled) = (text.as_bytes(), Vec::new());
        while !rest.is_empty() {
            let placeholder = values.iter().find(|(name, _)| rest.starts_with(name.as_bytes()));
            let (length, value) = placeholder.map_or((1, &rest[..1]), |(name, value)| (name.len(), value));
            filled.extend_from_slice(value);
            rest = &rest[length..];
        }
        OsString::from_vec(filled)
    }

    /// The command as records show it.
    pub fn words(&self) -> Vec<String> {
        self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect()
    }

    /// The file that the command names, looked up in `search_path` or else in `PATH`, as a shell would.
    pub fn executable(&self, search_path: Option<&str>) -> Result<PathBuf> {
        let name = Path::new(self.command.first().context("no program follows `--`")?);
        let base = std::path::absolute(self.directory.as_deref().unwrap_or(Path::new(".")))?;
        if name.as_os_str().as_encoded_bytes().contains(&b'/') {
            let path = base.join(name);
            return check_executable(&path)
                .and_then(|()| check_format(&path))
                .with_context(|| cannot_run(name))
                .map(|()| path);
        }
        let inherited = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        let advice = match base.join(name).is_file() {
            true => format!("; for the one in this folder, write ./{}", name.display()),
            false => String::new(),
        };
        std::env::split_paths(search_path.map_or(&*inherited, OsStr::new))
            .map(|folder| base.join(folder).join(name))
            .find(|path| check_executable(path).is_ok())
            .with_context(|| format!("{}: it is not found in PATH{advice}", cannot_run(name)))
    }
}

fn cannot_run(name: &Path) -> String {
    format!("cannot run {:?}", name.display().to_string())
}

fn check_executable(path: &Path) -> Result<()> {
    let metadata = path.metadata()?;
    ensure!(metadata.is_file(), "it is not a file");
    ensure!(metadata.permissions().mode() & 0o111 != 0, "it is not executable");
    Ok(())
}

/// A file that cannot be read may still run, as may any format that the kernel has been taught.
fn check_format(path: &Path) -> Result<()> {
    let mut start = Vec::new();
    if std::fs::File::open(path).and_then(|file| file.take(256).read_to_end(&mut start)).is_err() {
        return Ok(());
    }
    let Some(line) = start.strip_prefix(b"#!") else {
        let formats = std::fs::read_dir("/proc/sys/fs/binfmt_misc").into_iter().flatten().flatten();
        let is_taught = |format: std::fs::DirEntry| {
            let hex: String = start.iter().take(2).map(|byte| format!("{byte:02x}")).collect();
            let text = std::fs::read_to_string(format.path()).unwrap_or_default();
            !start.is_empty() && text.contains(&format!("magic {hex}")) || text.contains("extension ")
        };
        let is_known = start.starts_with(crate::arch::elf::MAGIC) || formats.into_iter().any(is_taught);
        ensure!(is_known, "it is neither a program nor a script that starts with #!");
        return Ok(());
    };
    let line = String::from_utf8_lossy(line);
    let interpreter =
        Path::new(line.trim_start_matches([' ', '\t']).split([' ', '\t', '\n']).next().unwrap_or(""));
    ensure!(
        interpreter.is_relative() || interpreter.exists(),
        "its interpreter {interpreter:?} does not exist"
    );
    Ok(())
}
