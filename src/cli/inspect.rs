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
use crate::shell;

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
        let test = shell::joined(["lockrattle", "run", "all", "--libc", libc]);
        let run = ["lockrattle", "run", "--libc", libc, bound[0], bound[1], "--"];
        let repeat = shell::joined(run.into_iter().chain(snapshot.command.iter().map(String::as_str)));
        let notes: Vec<&String> =
            snapshot.gaps.iter().chain(library.iter().flat_map(|library| &library.caveat)).collect();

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
        lines.extend(notes.into_iter().cloned());
        lines.extend(library.is_some().then(|| format!("Test its libc: {test}")));
        lines.extend((!snapshot.command.is_empty()).then(|| format!("Repeat it:     {repeat}")));
        super::print(&lines.join("\n")).map(|_| exit::FINDING)
    }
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
            let read = |path: &Path| crate::elf::read(path).ok();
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
