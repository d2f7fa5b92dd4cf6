//! A kept copy of the source with its objects, which moves from one revision to the next.
//!
//! make sees edits. It does not see a changed makefile, or a new file that hides an old one of the same
//! name, and a stale object would pin a fault on the wrong commit. Those cases are handled here.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::source::{self, Listing};
use super::{Progress, Watcher};
use crate::libc::{Flavour, folders, tool};

pub struct Workspace {
    pub folder: PathBuf,
    pub source: PathBuf,
    pub objects: PathBuf,
    _lock: File,
}

impl Workspace {
    /// Waits until no other process is building in `folder`.
    pub fn open(folder: PathBuf, watcher: Watcher<'_>) -> Result<Self> {
        let (source, objects) = (folder.join("source"), folder.join("objects"));
        folders::create(&source)?;
        folders::create(&objects)?;
        let lock = File::open(&folder)?;
        while let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
            watcher(Progress::Waiting);
            tool::check_interrupt()?;
            std::thread::sleep(Duration::from_millis(200));
        }
        Ok(Self { folder, source, objects, _lock: lock })
    }

    pub fn clean(&self) -> Result<()> {
        // First, so that a half-removed tree does not pass for a configured one.
        let _ = fs::remove_file(self.objects.join("Makefile"));
        fs::remove_dir_all(&self.objects)
            .with_context(|| format!("cannot clear {}", self.objects.display()))?;
        folders::create(&self.objects)
    }

    pub fn is_configured(&self) -> bool {
        self.objects.join("Makefile").exists()
    }

    /// Makes the source equal to the tree at `top`. Says whether more changed than the text of C files.
    pub fn sync(&self, top: &Path, wanted: &Listing, flavour: Flavour) -> Result<bool> {
        let present = source::list(&self.source)?;
        let removed: Vec<_> = present.keys().filter(|file| !wanted.contains_key(*file)).collect();
        let written: Vec<_> = wanted.keys().filter(|file| present.get(*file) != wanted.get(*file)).collect();
        let added = written.iter().filter(|file| !present.contains_key(**file));
        let moved: Vec<_> = added.chain(&removed).map(|file| file.as_path()).collect();
        let changed: Vec<_> = written.iter().chain(&removed).map(|file| file.as_path()).collect();
        // Objects go first: if this is cut short, the same differences are found again.
        // musl's makefile does not know which headers a file uses.
        let is_c_text = |file: &&Path| file.extension().is_some_and(|ending| ending == "c");
        let reshaped = self.is_configured()
            && match flavour {
                Flavour::Glibc => self.discard_stale(&changed, &moved)?,
                Flavour::Musl
                    if moved.is_empty()
                        && changed.iter().all(is_c_text)
                        && !self.has_included(&changed)? =>
                {
                    false
                }
                Flavour::Musl => self.clean().map(|()| true)?,
            };

        removed.iter().try_for_each(|file| fs::remove_file(self.source.join(file)))?;
        // With one time for all, make does not try to regenerate the generated files that glibc ships.
        let now = SystemTime::now();
        for file in written {
            tool::check_interrupt()?;
            let path = self.source.join(file);
            source::copy_file(&top.join(file), &path)?;
            if !path.is_symlink() {
                File::open(&path)?.set_modified(now)?;
            }
        }
        Ok(reshaped)
    }

    /// Whether any file names one of these C files, as it would to include it.
    fn has_included(&self, changed: &[&Path]) -> Result<bool> {
        let names = Vec::from_iter(
            changed.iter().filter_map(|file| Some(format!("{}\"", file.file_name()?.to_str()?))),
        );
        let names_one = |file: &PathBuf| {
            fs::read_to_string(self.source.join(file))
                .is_ok_and(|text| names.iter().any(|name| text.contains(name)))
        };
        Ok(folders::files_below(&self.source)?.iter().any(names_one))
    }

    fn discard_stale(&self, changed: &[&Path], moved: &[&Path]) -> Result<bool> {
        let settings = fs::read_to_string(self.objects.join("config.make")).unwrap_or_default();
        let sysdeps =
            settings.lines().find_map(|line| line.strip_prefix("config-sysdirs")).unwrap_or_default();
        let in_use = |folder: &Path| sysdeps.split_whitespace().any(|used| Path::new(used) == folder);

        let mut subfolders = BTreeSet::new();
        for file in changed.iter().filter(|file| steers_the_build(file)) {
            let folder = file.parent().unwrap_or(file);
            if folder.as_os_str().is_empty() || in_use(folder) {
                return self.clean().map(|()| true);
            }
            if !folder.starts_with("sysdeps") {
                subfolders.insert(folder);
            }
        }
        for folder in subfolders.iter().map(|folder| self.objects.join(folder)) {
            let objects = folders::names(&folder).into_iter().filter(|name| object_of(name).is_some());
            objects.map(|name| folder.join(name)).try_for_each(|record| discard(&record))?;
        }

        let stems: BTreeSet<_> = moved.iter().filter_map(|file| file.file_stem()?.to_str()).collect();
        if !stems.is_empty() {
            for record in folders::files_below(&self.objects)?.iter().map(|file| self.objects.join(file)) {
                if record.to_str().and_then(object_of).is_some() && mentions(&record, &stems)? {
                    discard(&record)?;
                }
            }
        }
        Ok(!subfolders.is_empty() || !stems.is_empty())
    }
}

fn steers_the_build(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let exact =
        ["configure", "preconfigure", "config.h.in", "config.make.in", "Rules", "Subdirs", "shlib-versions"];
    exact.contains(&&*name)
        || name.starts_with("Make")
        || name.starts_with("Implies")
        || name.ends_with(".mk")
}

/// The compiler lists the files that went into `x.os` in `x.os.dt`, which make later turns into `x.os.d`.
fn object_of(record: &str) -> Option<&str> {
    record.strip_suffix(".d").or_else(|| record.strip_suffix(".dt"))
}

fn mentions(record: &Path, stems: &BTreeSet<&str>) -> Result<bool> {
    let text = fs::read(record)?;
    let text = String::from_utf8_lossy(&text);
    let mut names = text.split([' ', '\n', ':']).filter_map(|word| word.rsplit(['/', ')']).next());
    Ok(names.any(|name| name.rsplit_once('.').is_some_and(|(stem, _)| stems.contains(stem))))
}

/// Removes an object and the list of its inputs.
fn discard(record: &Path) -> Result<()> {
    let _ = fs::remove_file(record.with_extension(""));
    Ok(fs::remove_file(record)?)
}
