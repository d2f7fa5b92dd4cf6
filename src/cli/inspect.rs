//! `lockrattle inspect`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;

use crate::diagnose::{self, Modules, Snapshot, core_file, live};
use crate::libc::{Libc, Part};
use crate::process::Mapping;
use crate::record::{FORMAT, exit};
use crate::report::describe_finding;
use crate::support::shell;
use crate::world::Kind;

/// Diagnoses a process that hangs, leaving it running, or a core file
#[derive(Args)]
#[command(after_help = "\
Exit status: 1 with a diagnosis, 2 if there is no such process or the file is no core.

Examples:
  lockrattle inspect 4242
  lockrattle inspect ./core")]
pub struct InspectCommand {
    /// A process ID or a core file; write ./123 for a file with such a name
    #[arg(value_name = "PID|CORE")]
    target: PathBuf,
    /// Prints the diagnosis as one line of JSON
    #[arg(long)]
    json: bool,
}

impl InspectCommand {
    pub fn execute(self) -> Result<u8> {
        let (snapshot, symptom) = match self.target.to_str().and_then(|text| text.parse().ok()) {
            Some(pid) => (live::observe(pid)?, "It is alive, and was left as it was."),
            None => (core_file::read(&self.target)?, "It was alive when the core was taken."),
        };
        let modules = Modules::default();
        let finding = match snapshot.signal {
            Some(_) => diagnose::death(&snapshot, &modules, ""),
            None => diagnose::hang(std::slice::from_ref(&snapshot), &modules, symptom),
        };
        let library = Library::of(&snapshot);
        let libc = library.as_ref().map_or("host", |library| &library.spec);
        let bound = if snapshot.signal.is_some() { ["--repeat", "100"] } else { ["--timeout", "10m"] };
        let preloads = preloads(&snapshot).join(":");
        let under = ["--libc", libc, "--preload", &preloads];
        let under = &under[..if preloads.is_empty() { 2 } else { 4 }];
        let test = shell::joined([&["lockrattle", "run", "all"], under].concat());
        let run = [&["lockrattle", "run"], under, &bound, &["--"]].concat();
        let repeat = shell::joined(run.into_iter().chain(snapshot.command.iter().map(String::as_str)));
        let mut notes: Vec<&str> = snapshot.gaps.iter().map(String::as_str).collect();
        notes.extend(library.as_ref().and_then(|library| library.caveat.as_deref()));
        if finding.kind == Kind::Hang {
            notes.push("No cycle of waits shows. A healthy process that is idle or busy looks the same.");
        }

        if self.json {
            let line = json!({
                "format": FORMAT, "type": "inspect", "pid": snapshot.pid, "program": snapshot.command,
                "arch": snapshot.arch, "libc": library.as_ref().map(|library| library.path.to_string_lossy()),
                "threads": snapshot.threads.len(), "findings": [finding], "notes": notes, "next": [test, repeat],
            });
            writeln!(std::io::stdout(), "{line}").context("cannot write to standard output")?;
            return Ok(exit::FINDING);
        }
        let libc = library.as_ref().map_or("no shared libc".into(), |library| library.path.to_string_lossy());
        let mut lines = vec![
            format!(
                "{} · process {} ({}) · {} · {libc}",
                finding.kind.name().to_uppercase(),
                snapshot.pid,
                snapshot.name,
                snapshot.arch
            ),
            describe_finding(&finding, Path::new("")),
            String::new(),
        ];
        lines.extend(notes.into_iter().map(String::from));
        lines.extend(library.is_some().then(|| format!("Test its libc: {test}")));
        lines.extend((!snapshot.command.is_empty()).then(|| format!("Repeat it:     {repeat}")));
        super::print(&lines.join("\n")).map(|_| exit::FINDING)
    }
}

/// Where the libraries of the process's `LD_PRELOAD` are. The loader ignores any that it cannot find.
fn preloads(snapshot: &Snapshot) -> Vec<String> {
    let list = snapshot.environment.iter().find_map(|variable| variable.strip_prefix("LD_PRELOAD="));
    let locate = |entry: &str| {
        let name = Path::new(entry).file_name()?.as_encoded_bytes();
        // A link such as `libx.so.2` is mapped as `libx.so.2.1`.
        let has_name = |path: &&PathBuf| {
            let rest = path.file_name().and_then(|own| own.as_encoded_bytes().strip_prefix(name));
            rest.is_some_and(|rest| matches!(rest, [] | [b'.', ..]))
        };
        let mapped = snapshot.maps.code().map(|mapping| &mapping.path).find(has_name).map(PathBuf::as_path);
        let written = Some(Path::new(entry)).filter(|path| path.is_absolute() && path.is_file());
        Some(written.or(mapped)?.to_string_lossy().into_owned())
    };
    list.unwrap_or_default().split([':', ' ']).filter_map(locate).collect()
}

/// The C library that a process had mapped.
struct Library {
    path: PathBuf,
    /// Its value of `--libc`.
    spec: String,
    caveat: Option<String>,
}

impl Library {
    fn of(snapshot: &Snapshot) -> Option<Self> {
        let is_libc =
            |mapping: &&Mapping| matches!(Part::named(&mapping.path), Some(Part::Libc | Part::MuslLoader));
        let mapping = snapshot.maps.code().find(is_libc)?;
        let (path, file) = (mapping.path.clone(), snapshot.memory.file_of(mapping));
        let is_mapped_file = |candidate: &Path| {
            let read = |path: &Path| crate::arch::elf::read(path).ok();
            file.as_deref().and_then(read).is_some_and(|mapped| Some(mapped) == read(candidate))
        };
        let is_in_place = is_mapped_file(&path);
        // In a container, the same path leads elsewhere from here.
        let reachable = file
            .clone()
            .filter(|file| !is_in_place && file.ends_with(path.strip_prefix("/").unwrap_or(&path)));
        let spec = match Libc::host() {
            Ok(host) if is_mapped_file(host.main_library()) => "host".into(),
            _ => reachable.as_ref().unwrap_or(&path).parent()?.to_string_lossy().into_owned(),
        };
        let caveat = (spec != "host" && !is_in_place && reachable.is_none())
            .then(|| "Its libc is no longer at that path. Put the same build in the store with `lockrattle libc add`, and name that.".into());
        Some(Self { path, spec, caveat })
    }
}
