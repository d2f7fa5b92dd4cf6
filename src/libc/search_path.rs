//! Makes sure that a loader which searches by name finds exactly the files of the build.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::assemble::{LIBDL, LIBPTHREAD};
use super::environment::suits_search_path;
use super::{Flavour, Libc, folders};

/// Subfolders in which a loader prefers a copy that is tuned for the CPU.
const TUNED: [&str; 8] =
    ["glibc-hwcaps", "tls", "haswell", "atomics", "power7", "power8", "power9", "power10"];

/// Makes a build ready to run.
pub(super) fn fill_in(libc: Libc) -> Result<Libc> {
    let search_path = match libc.flavour {
        Flavour::Glibc => for_glibc(&libc)?,
        Flavour::Musl => libc.loader.parent().into_iter().map(PathBuf::from).collect(),
    };
    Ok(Libc { search_path, ..libc })
}

/// The build's own folders where they will do, and otherwise a folder of links to its files.
fn for_glibc(libc: &Libc) -> Result<Vec<PathBuf>> {
    let mut wanted: Vec<(&str, &Path)> =
        libc.libraries.iter().map(|(name, path)| (name.as_str(), path.as_path())).collect();
    // Since 2.34 these are empty, and a build tree may lack them. The host's must not stand in.
    let absent = [LIBPTHREAD, LIBDL].into_iter().filter(|name| libc.library(name).is_none());
    wanted.extend(absent.map(|name| (name, libc.main_library())));

    let mut folders: Vec<PathBuf> = Vec::new();
    for folder in wanted.iter().filter_map(|(_, path)| path.parent()) {
        if !folders.iter().any(|seen| seen == folder) && suits_search_path(folder) {
            folders.push(folder.into());
        }
    }
    let leads_to = |&(name, path): &(&str, &Path)| {
        let first = folders.iter().find_map(|folder| fs::metadata(folder.join(name)).ok());
        first.zip(fs::metadata(path).ok()).is_some_and(|(a, b)| (a.dev(), a.ino()) == (b.dev(), b.ino()))
    };
    let tuned = folders.first().is_some_and(|folder| has_tuned_copies(folder));
    if tuned || !wanted.iter().all(leads_to) {
        folders.insert(0, link_folder(&wanted).context("cannot make a folder of links to the libraries")?);
    }
    Ok(folders)
}

pub(super) fn has_tuned_copies(folder: &Path) -> bool {
    TUNED.iter().any(|name| folder.join(name).is_dir())
}

/// The folder is named after its contents, so runs share it and none has to remove it.
fn link_folder(links: &[(&str, &Path)]) -> Result<PathBuf> {
    let folder =
        folders::temporary()?.join(format!("links-{:016x}", xxh3_64(format!("{links:?}").as_bytes())));
    folders::create(&folder)?;
    for (name, path) in links {
        match symlink(path, folder.join(name)) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
            _ => {}
        }
    }
    Ok(folder)
}
