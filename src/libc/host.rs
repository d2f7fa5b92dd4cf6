//! The C library that this machine's own programs use.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, elf::FileHeader64};

use super::assemble::{self, LIBC};
use super::assemble::{Candidate, LIBRARY_FOLDERS};
use super::{Arch, Libc, Part, search_path};

const SHELL: &str = "/bin/sh";

/// Asks the shell rather than this program, which may be linked statically. Lists no folder: a host's
/// library folder holds thousands of names, and this is on the way to every first finding.
pub(super) fn find() -> Result<Libc> {
    let arch = Arch::HOST;
    let usual = LIBRARY_FOLDERS.iter().map(|libs| Path::new("/").join(libs).join(arch.loader_name()));
    let musl = Path::new("/lib").join(arch.musl_loader_name());
    let loader = (interpreter(Path::new(SHELL)).into_iter().chain(usual).chain([musl]))
        .find(|loader| loader.exists())
        .context("this machine has no dynamic loader in a usual place; name a library with --libc")?;

    let is_musl = Part::named(&loader) == Some(Part::MuslLoader);
    let path = if is_musl { loader } else { glibc_beside(&fs::canonicalize(&loader)?)? };
    let mut libc = assemble::build(&Candidate { root: "/".into(), path }, "host".into())?;
    if let Some(tuned) = tuned_copy_in_use(&libc) {
        libc = with_tuned_copy(libc, tuned);
    }
    search_path::fill_in(libc)
}

fn interpreter(program: &Path) -> Option<PathBuf> {
    let data = ReadCache::new(fs::File::open(program).ok()?);
    let segments =
        FileHeader64::<LittleEndian>::parse(&data).ok()?.program_headers(LittleEndian, &data).ok()?;
    let path = segments.iter().find_map(|segment| segment.interpreter(LittleEndian, &data).ok()?)?;
    Some(str::from_utf8(path).ok()?.into())
}

fn glibc_beside(loader: &Path) -> Result<PathBuf> {
    let multiarch = format!("/usr/lib/{}-linux-gnu", Arch::HOST.gnu_name());
    let folders =
        loader.parent().into_iter().chain([multiarch.as_str(), "/usr/lib64", "/lib64"].map(Path::new));
    folders.map(|folder| folder.join(LIBC)).find(|path| path.exists()).with_context(|| {
        format!("found no {LIBC} for this machine's loader, {}; name a library with --libc", loader.display())
    })
}

/// POWER distributions ship copies tuned for each CPU below the plain one. Only the loader knows its choice.
fn tuned_copy_in_use(plain: &Libc) -> Option<PathBuf> {
    let folder = plain.main_library().parent().filter(|folder| search_path::has_tuned_copies(folder))?;
    let listing = Command::new(&plain.loader).args(["--list", SHELL]).env_clear().output().ok()?.stdout;
    let chosen = String::from_utf8_lossy(&listing).lines().find_map(|line| {
        let (path, _address) = line.trim().strip_prefix(LIBC)?.strip_prefix(" => ")?.rsplit_once(' ')?;
        fs::canonicalize(path).ok()
    });
    chosen.filter(|path| path != plain.main_library() && path.starts_with(folder))
}

fn with_tuned_copy(plain: Libc, path: PathBuf) -> Libc {
    // A tuned folder that lacks a library which the tests need is not a build of its own.
    let Ok(mut tuned) = assemble::build(&Candidate { root: "/".into(), path }, plain.name.clone()) else {
        return plain;
    };
    for (name, path) in plain.libraries {
        if tuned.library(&name).is_none() {
            tuned.libraries.push((name, path));
        }
    }
    tuned
}
