//! Gives stored builds a libgcc_s.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Entry, Store};
use crate::libc::fetch::{Fetcher, Source};
use crate::libc::{Arch, unwinder};

/// Where a stored build keeps it.
pub(super) fn place() -> PathBuf {
    Path::new("lib").join(unwinder::NAME)
}

/// Those in a source's root, of any architecture.
pub(super) fn offered_by(root: &Path) -> Vec<PathBuf> {
    let Ok(root) = root.canonicalize() else { return Vec::new() };
    Arch::ALL.iter().flat_map(|arch| unwinder::in_root(&root, *arch)).collect()
}

impl Store {
    /// Gives each of `entries` that has none the first of `files` that loads under it. Returns a note for each.
    pub(super) fn attach_unwinders(&self, entries: &[Entry], files: &[PathBuf]) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        for entry in entries.iter().filter(|entry| !files.is_empty() && !entry.path.join(place()).exists()) {
            let fitting =
                entry.libc().ok().and_then(|libc| unwinder::first_that_loads(&libc, files.to_vec()));
            if let Some(file) = fitting
                && self.attach(entry, &[(place(), file)])?
            {
                notes.push(format!("attached {} to {}", unwinder::NAME, entry.name));
            }
        }
        Ok(notes)
    }

    /// conda's sysroots come without one. The build is of use all the same, so a failure is only a note.
    pub(super) fn complete_sysroot(&self, entry: &Entry, fetcher: &mut Fetcher<'_>) -> Result<Vec<String>> {
        if unwinder::lack(&entry.libc()?, &BTreeMap::new()).is_none() {
            return Ok(Vec::new());
        }
        match fetcher.fetch(&Source::parse(&format!("conda:libgcc:{}", entry.manifest.arch))?) {
            Ok(root) => self.attach_unwinders(std::slice::from_ref(entry), &offered_by(&root)),
            Err(_) => Ok(vec![format!("conda gave no {} for {}", unwinder::NAME, entry.name)]),
        }
    }
}
