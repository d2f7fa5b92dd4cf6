//! Finds the builds in a folder: a root, a library folder, a build tree, or something above one.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::assemble::{Candidate, LIBRARY_FOLDERS};
use super::folders::names;
use super::{Arch, Libc, assemble, rooted};
use crate::arch::elf;

/// Deep enough for `opt/toolchain/VERSION/TRIPLET/sysroot`.
const MAX_DEPTH: usize = 6;
/// Keeps a mistaken `--libc ~` from taking minutes.
const MAX_FOLDERS: usize = 5_000;
const NEVER_SEARCHED: [&str; 8] = ["proc", "sys", "dev", "share", "include", "debug", ".git", "linkobj"];

/// The error for a folder with nothing in it that is named like a C library.
#[derive(Debug)]
pub(super) struct NotFound(String);

impl std::fmt::Display for NotFound {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NotFound {}

/// The one build in `dir`. In a root with several architectures, that is the host's.
pub(super) fn one(dir: &Path) -> Result<Libc> {
    let mut builds = all(dir)?;
    let one_root = builds.iter().all(|(root, _)| *root == builds[0].0);
    if one_root && builds.iter().any(|(_, libc)| libc.arch == Arch::HOST) {
        builds.retain(|(_, libc)| libc.arch == Arch::HOST);
    }
    if builds.len() > 1 {
        let line =
            |(_, libc): &(_, Libc)| format!("\n  {}: {}", libc.describe(), libc.main_library().display());
        let found: String = builds.iter().map(line).collect();
        bail!("{} holds {} C libraries; name the folder of one:{found}", dir.display(), builds.len());
    }
    Ok(builds.remove(0).1)
}

/// Every distinct build in `dir`, at least one, each with its root.
fn all(dir: &Path) -> Result<Vec<(PathBuf, Libc)>> {
    let top = fs::canonicalize(dir).with_context(|| format!("cannot read {}", dir.display()))?;
    ensure!(top.is_dir(), "{} is not a folder", dir.display());
    let mut builds: Vec<(PathBuf, Libc)> = Vec::new();
    let mut unsupported = None;
    for candidate in candidates(&top) {
        match assemble::build(&candidate, dir.display().to_string()) {
            Ok(libc) if builds.iter().any(|(_, seen)| seen.id == libc.id) => {}
            Ok(libc) => builds.push((candidate.root, libc)),
            Err(error) if error.is::<elf::Unsupported>() => unsupported = Some(error),
            // A damaged library may be the one that was meant, so no other stands in for it.
            Err(error) => return Err(error),
        }
    }
    if builds.is_empty() {
        return Err(unsupported.unwrap_or_else(|| nothing_found(dir)));
    }
    Ok(builds)
}

/// Searches level by level, and not below a folder that turns out to hold a library.
fn candidates(top: &Path) -> Vec<Candidate> {
    let mut found = Vec::new();
    let mut level = vec![top.to_path_buf()];
    let mut searched = 0;
    for _ in 0..=MAX_DEPTH {
        let mut next = Vec::new();
        for folder in level.iter().take(MAX_FOLDERS.saturating_sub(searched)) {
            let here = in_root(folder);
            if here.is_empty() {
                let wanted = |name: &String| !NEVER_SEARCHED.contains(&name.as_str());
                let below = names(folder).into_iter().filter(wanted).map(|name| folder.join(name));
                next.extend(below.filter(|path| fs::symlink_metadata(path).is_ok_and(|kind| kind.is_dir())));
            }
            found.extend(here);
        }
        searched += level.len();
        level = next;
    }
    found
}

/// The candidates in `folder` itself, or else in its library folders.
fn in_root(folder: &Path) -> Vec<Candidate> {
    if let Some(own) = in_folder(rooted::root_of(folder), folder) {
        return vec![own];
    }
    let root = if folder.ends_with("usr") { folder.parent().unwrap_or(folder) } else { folder };
    let mut folders = Vec::new();
    for libs in LIBRARY_FOLDERS.iter().filter_map(|libs| rooted::resolve(root, &folder.join(libs)).ok()) {
        let multiarch = names(&libs).into_iter().filter(|name| name.contains("-linux-"));
        folders.extend(multiarch.filter_map(|name| rooted::resolve(root, &libs.join(name)).ok()));
        folders.push(libs);
    }
    folders.sort();
    folders.dedup();
    folders.iter().flat_map(|libs| [in_folder(root, libs), musl_in(root, libs)]).flatten().collect()
}

fn in_folder(root: &Path, folder: &Path) -> Option<Candidate> {
    let names = names(folder);
    let versioned =
        |name: &&String| name.starts_with("libc-") && name.ends_with(".so") && name[5..].starts_with('2');
    // In an installed glibc, libc.so is a linker script.
    let unversioned = |name: &&String| *name == "libc.so" && is_elf(root, &folder.join(name));
    let name = (names.iter().find(|name| *name == "libc.so.6"))
        .or_else(|| names.iter().find(versioned))
        .or_else(|| names.iter().find(unversioned));
    name.map(|name| Candidate { root: root.into(), path: folder.join(name) })
        .or_else(|| musl_in(root, folder))
}

fn musl_in(root: &Path, folder: &Path) -> Option<Candidate> {
    let name =
        names(folder).into_iter().find(|name| name.starts_with("ld-musl-") && name.ends_with(".so.1"))?;
    Some(Candidate { root: root.into(), path: folder.join(name) })
}

fn is_elf(root: &Path, path: &Path) -> bool {
    let mut magic = [0; 4];
    let Some(path) = rooted::resolve(root, path).ok().filter(|path| path.is_file()) else { return false };
    fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *elf::MAGIC
}

fn nothing_found(dir: &Path) -> anyhow::Error {
    const SHOWN: usize = 8;
    let names = names(dir);
    let shown = names[..names.len().min(SHOWN)].join(", ").escape_debug().to_string();
    let holds = match names.len() {
        0 => fs::read_dir(dir)
            .map_or_else(|error| format!("it cannot be read: {error}"), |_| "it is empty".into()),
        _ if dir.join("Makeconfig").exists() => {
            "it is a glibc source tree, which `lockrattle libc build` takes".into()
        }
        1..=SHOWN => format!("it holds {shown}"),
        count => format!("it holds {shown} and {} more", count - SHOWN),
    };
    NotFound(format!("no C library (libc.so.6 or ld-musl-*.so.1) in {}: {holds}", dir.display())).into()
}
