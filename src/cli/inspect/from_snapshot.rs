//! The inspection of a live process or a core file.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Inspection, option};
use crate::diagnose::{self, HangBasis, Modules, Snapshot, core_file, live};
use crate::libc::{Libc, Part};
use crate::process::Mapping;
use crate::world::Kind;

pub fn live(pid: u32) -> Result<Inspection> {
    let look = || Ok(inspection(&live::observe(pid)?, "It is alive, and was left as it was."));
    // Its locks are read while it runs, so what looks like a cycle may be a thread that has just woken.
    look().and_then(|first| if first.finding.kind == Kind::Deadlock { look() } else { Ok(first) })
}

pub fn core(path: &Path) -> Result<Inspection> {
    Ok(inspection(&core_file::read(path)?, "It was alive when the core was taken."))
}

fn inspection(snapshot: &Snapshot, symptom: &str) -> Inspection {
    let modules = Modules::default();
    let finding = match snapshot.signal {
        Some(_) => diagnose::death(snapshot, &modules, ""),
        None => diagnose::hang(std::slice::from_ref(snapshot), &modules, HangBasis::Seen(symptom)),
    };
    let library = Library::of(snapshot);
    let libc = option("--libc", library.as_ref().map_or("host", |library| &library.spec));
    let options = [libc, option("--preload", &preloads(snapshot).join(":"))].concat();
    let mut notes = snapshot.gaps.clone();
    notes.extend(library.as_ref().and_then(|library| library.caveat.clone()));
    if finding.kind == Kind::Hang {
        notes.push(
            "Nothing proves that it is stuck. A healthy process that is idle or busy looks the same.".into(),
        );
    }
    Inspection {
        finding,
        subject: format!("process {} ({})", snapshot.pid, snapshot.name),
        pid: Some(snapshot.pid),
        command: snapshot.command.clone(),
        threads: snapshot.threads.len(),
        arch: Some(snapshot.arch),
        is_dynamic: library.is_some(),
        libc_path: library.map(|library| library.path.to_string_lossy().into_owned()),
        libc_release: None,
        run_options: options.clone(),
        test_options: options,
        notes,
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
