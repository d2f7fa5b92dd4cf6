//! Following symbolic links as if a folder were the root of the file system.
//!
//! Packages are full of absolute links. Followed naively they lead to the host's own library.

use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// The kernel's own limit for one lookup.
pub const MAX_LINKS: usize = 40;

/// The link-free path that `path` leads to. `root` must be link-free, and `path` inside it.
pub fn resolve(root: &Path, path: &Path) -> Result<PathBuf> {
    let mut resolved = root.to_path_buf();
    let mut pending = Vec::new();
    push_steps(&mut pending, path.strip_prefix(root).unwrap_or(path));
    let mut links = 0;
    while let Some(step) = pending.pop() {
        if step == ".." {
            if resolved != root {
                resolved.pop();
            }
            continue;
        }
        resolved.push(step);
        let kind = fs::symlink_metadata(&resolved).with_context(|| match links {
            0 => format!("cannot read {}", path.display()),
            _ => format!("the link {} leads to {}", path.display(), resolved.display()),
        })?;
        if kind.is_symlink() {
            links += 1;
            ensure!(links <= MAX_LINKS, "the link {} leads round in a circle", path.display());
            let target = fs::read_link(&resolved)?;
            resolved.pop();
            if target.is_absolute() {
                resolved = root.to_path_buf();
            }
            // A link that was made in place already starts with the root.
            push_steps(&mut pending, target.strip_prefix(root).unwrap_or(&target));
        }
    }
    Ok(resolved)
}

fn push_steps(pending: &mut Vec<OsString>, path: &Path) {
    let steps = path.components().filter(|step| matches!(step, Component::Normal(_) | Component::ParentDir));
    pending.extend(steps.rev().map(|step| step.as_os_str().to_owned()));
}

/// The root that a library folder belongs to: `ROOT[/usr]/lib*[/TRIPLET]`, or else the folder itself.
pub fn root_of(folder: &Path) -> &Path {
    fn above(path: &Path, matches: fn(&str) -> bool) -> Option<&Path> {
        path.file_name()?.to_str().filter(|name| matches(name)).and(path.parent())
    }
    let libs = above(folder, |name| name.contains("-linux-")).unwrap_or(folder);
    match above(libs, |name| matches!(name, "lib" | "lib64" | "lib32")) {
        Some(prefix) => above(prefix, |name| name == "usr").unwrap_or(prefix),
        None => folder,
    }
}
