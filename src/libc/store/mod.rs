//! The builds that a user has kept, by name.
//!
//! Each is a small root of its own: `lib/` with the loader and libraries, debug files where a debugger
//! looks for them, and a manifest. It is written elsewhere and renamed into place, so it is whole or absent.

mod import;
mod unwinders;
mod write;

use std::cmp::Ordering;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub use self::import::{AddOptions, Report};
pub use self::write::{Added, Change, Incoming, Replace, copy_libraries};
use super::folders::{self, Scratch};
use super::{Arch, Flavour, Libc, version};
use crate::support::suggest::Unknown;

const FORMAT: u32 = 1;
const MANIFEST: &str = "manifest.json";

/// What is known of a stored build without reading its libraries.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub kind: Flavour,
    pub version: String,
    /// The version with the vendor's revision, where the package or the library tells it.
    pub full_version: String,
    pub release: Option<String>,
    pub arch: Arch,
    pub id: String,
    pub has_elision: bool,
    pub source: String,
    /// Whether `libc build` made it.
    pub built: bool,
}

/// One stored build.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub path: PathBuf,
    pub manifest: Manifest,
}

impl Entry {
    pub fn libc(&self) -> Result<Libc> {
        let damaged = || format!("the stored build `{}` is damaged; remove it and add it again", self.name);
        let libc = Libc::locate(&self.path).with_context(damaged)?;
        ensure!(libc.id == self.manifest.id, "{}: its files have changed", damaged());
        Ok(Libc { name: self.name.clone(), ..libc })
    }

    pub fn has_debug_files(&self) -> bool {
        self.path.join("usr/lib/debug").is_dir()
    }

    fn by_version(&self, other: &Self) -> Ordering {
        let (a, b) = (&self.manifest, &other.manifest);
        (a.kind.cmp(&b.kind))
            .then_with(|| version::natural(&a.version, &b.version))
            .then_with(|| version::compare(&a.full_version, &b.full_version))
            .then_with(|| version::natural(&self.name, &other.name))
    }
}

pub struct Store {
    home: PathBuf,
}

impl Store {
    /// The user's store. Nothing is created until something is added.
    pub fn open() -> Result<Self> {
        folders::data().map(Self::at)
    }

    pub fn at(home: impl Into<PathBuf>) -> Self {
        Self { home: home.into() }
    }

    fn libcs_folder(&self) -> PathBuf {
        self.home.join("libcs")
    }

    pub fn names(&self) -> Vec<String> {
        folders::names(&self.libcs_folder())
    }

    pub fn get(&self, name: &str) -> Result<Entry> {
        let path = self.folder_of(name)?;
        let read = || -> Result<Manifest> {
            let manifest: serde_json::Value = serde_json::from_slice(&fs::read(path.join(MANIFEST))?)?;
            let format = &manifest["format"];
            ensure!(*format == FORMAT, "it has format {format}, and this lockrattle reads format {FORMAT}");
            Ok(serde_json::from_value(manifest)?)
        };
        let manifest = read().with_context(|| format!("cannot read the stored build `{name}`"))?;
        Ok(Entry { name: name.into(), path, manifest })
    }

    fn folder_of(&self, name: &str) -> Result<PathBuf, Unknown> {
        let names = self.names();
        match names.iter().any(|known| known == name) {
            true => Ok(self.libcs_folder().join(name)),
            false => Err(Unknown::new("stored libc", name, names)),
        }
    }

    /// The builds in package-version order, and an error for each that cannot be read.
    pub fn list(&self) -> (Vec<Entry>, Vec<anyhow::Error>) {
        let (mut entries, mut errors) = (Vec::new(), Vec::new());
        for name in self.names() {
            match self.get(&name) {
                Ok(entry) => entries.push(entry),
                Err(error) => errors.push(error),
            }
        }
        entries.sort_by(Entry::by_version);
        (entries, errors)
    }

    /// The builds whose names match a glob, in package-version order. There is at least one.
    pub fn matching(&self, glob: &str) -> Result<Vec<Entry>> {
        let pattern = glob::Pattern::new(glob).with_context(|| format!("`{glob}` is not a valid glob"))?;
        let names = self.names();
        let matches = names.iter().filter(|name| pattern.matches(name));
        let mut entries = matches.map(|name| self.get(name)).collect::<Result<Vec<_>>>()?;
        let held = if names.is_empty() { "nothing".into() } else { names.join(", ") };
        ensure!(!entries.is_empty(), "no stored libc matches `{glob}`; the store holds {held}");
        entries.sort_by(Entry::by_version);
        Ok(entries)
    }

    /// Removes all of `names`, or none if one is unknown. A damaged build can be removed too.
    pub fn remove(&self, names: &[String]) -> Result<()> {
        let mut removed = names.iter().map(|name| self.folder_of(name)).collect::<Result<Vec<_>, _>>()?;
        removed.sort();
        removed.dedup();
        let bin = Scratch::inside(&self.home)?;
        let _lock = folders::lock(&self.home)?;
        removed.iter().enumerate().try_for_each(|(number, folder)| {
            let moved = fs::rename(folder, bin.path().join(number.to_string()));
            moved.with_context(|| format!("cannot remove {}", folder.display()))
        })
    }
}

/// A name is a folder's name, and must not read as an option, a glob, a path or a source.
pub fn check_name(name: &str) -> Result<()> {
    ensure!(name != "host", "the name `host` stands for this machine's own libc");
    let plain = name.starts_with(char::is_alphanumeric) && name.chars().all(is_name_character);
    ensure!(
        plain && name.len() <= 200,
        "{name:?} cannot be a name: use up to 200 letters, digits and `._+~-`, starting with a letter or digit"
    );
    Ok(())
}

fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || "._+~-".contains(c)
}
