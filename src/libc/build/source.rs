//! Gets a source tree ready to be read: fetched, unpacked and patched. The user's own is never written.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use xxhash_rust::xxh3::xxh3_128;

use super::{BuildError, recipe};
use crate::libc::archive::{self, Keep, SizeLimit};
use crate::libc::fetch::{Fetcher, Source, public_name};
use crate::libc::folders::{self, Scratch};
use crate::libc::git::{Commit, Repository};
use crate::libc::tool;

/// Where the source is.
pub enum Origin<'a> {
    /// A folder, an archive, or anything that can be fetched.
    Named(&'a str),
    Commit(&'a Repository, &'a Commit),
}

/// A hash of each file of a tree.
pub type Listing = BTreeMap<PathBuf, u128>;

/// The top of a tree that holds the source with `patches` applied.
pub fn prepare(origin: &Origin<'_>, patches: &[PathBuf], scratch: &Scratch) -> Result<PathBuf> {
    let (name, path) = match origin {
        Origin::Named(spec) => {
            let fetched = Fetcher::new(scratch, SizeLimit::default()).fetch(&Source::parse(spec)?);
            (public_name(spec), fetched.with_context(|| format!("cannot use {}", public_name(spec)))?)
        }
        Origin::Commit(repository, commit) => {
            let file = scratch.path().join("commit.tar");
            repository.export(commit, &file)?;
            (format!("commit {}", commit.id), file)
        }
    };
    let mut top = find_top(&path, scratch, 0).with_context(|| format!("cannot use {name}"))?;
    if !patches.is_empty() {
        recipe::require(&[("patch", "patch")])?;
        if !top.starts_with(scratch.path()) {
            let copy = scratch.subfolder()?;
            folders::files_below(&top)?
                .iter()
                .try_for_each(|file| copy_file(&top.join(file), &copy.join(file)))?;
            top = copy;
        }
    }
    for patch in patches {
        let options = ["--strip=1", "--force", "--no-backup-if-mismatch", "--input"];
        let applied = tool::capture(
            Command::new("patch").current_dir(&top).args(options).arg(std::path::absolute(patch)?),
        )?;
        if !applied.success {
            let words = tool::last_lines(&(applied.stdout + &applied.stderr));
            return Err(BuildError(format!("the patch {} does not apply:{words}", patch.display())).into());
        }
    }
    Ok(top)
}

/// Looks through wrapping folders, and into the tar file that a source package holds.
fn find_top(path: &Path, scratch: &Scratch, depth: usize) -> Result<PathBuf> {
    const MAX_DEPTH: usize = 4;
    if !path.is_dir() {
        let root = scratch.subfolder()?;
        archive::unpack(path, &root, Keep::Everything, SizeLimit::default())?;
        return find_top(&root, scratch, depth + 1);
    }
    if recipe::flavour_of(path).is_some() {
        return Ok(path.into());
    }
    let names = folders::names(path);
    let tarball = names
        .iter()
        .find(|name| name.starts_with("glibc-2") && name.rsplit('.').take(2).any(|part| part == "tar"));
    let inner = match (tarball, &names[..]) {
        (Some(name), _) => path.join(name),
        _ if path.join("usr/src/glibc").is_dir() => path.join("usr/src/glibc"),
        (None, [only]) if path.join(only).is_dir() => path.join(only),
        _ => PathBuf::new(),
    };
    let stays_inside =
        inner.canonicalize().is_ok_and(|inner| path.canonicalize().is_ok_and(|path| inner.starts_with(path)));
    if !stays_inside || depth > MAX_DEPTH {
        bail!(
            "it is not glibc's source, which has configure, version.h and Makeconfig at its top, nor musl's"
        );
    }
    find_top(&inner, scratch, depth + 1)
}

pub fn list(top: &Path) -> Result<Listing> {
    let hash = |file: PathBuf| {
        tool::check_interrupt()?;
        let path = top.join(&file);
        let content = fs::read_link(&path)
            .map(|target| target.as_os_str().as_bytes().to_vec())
            .or_else(|_| fs::read(&path));
        Ok((file, xxh3_128(&content.with_context(|| format!("cannot read {}", path.display()))?)))
    };
    folders::files_below(top)?.into_iter().map(hash).collect()
}

/// Copies a file or a link, in place of whatever is there.
pub fn copy_file(from: &Path, to: &Path) -> Result<()> {
    to.parent().map(folders::create).transpose()?;
    let _ = fs::remove_file(to).or_else(|_| fs::remove_dir_all(to));
    let copied = match fs::read_link(from) {
        Ok(target) => std::os::unix::fs::symlink(target, to),
        Err(_) => fs::copy(from, to).map(drop),
    };
    copied.with_context(|| format!("cannot write {}", to.display()))
}
