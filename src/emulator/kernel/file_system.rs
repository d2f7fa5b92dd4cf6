//! The files that a guest can read: the libraries under test, and whatever a program has opened of the host's.
//!
//! The libraries' paths are the same on every host, since even a path's length moves what the loader allocates.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::CPUS;
use crate::emulator::memory::Backing;

#[derive(Clone, Debug)]
pub struct File {
    /// As the guest knows it.
    pub path: Arc<str>,
    pub contents: Arc<[u8]>,
    /// As users know it: a path on the host, or a model's name.
    pub source: Arc<str>,
    pub host_path: Option<PathBuf>,
}

impl File {
    /// Its name without its folder. A library goes by the name that programs link against, whatever
    /// file that leads to.
    pub fn module_name(&self) -> Option<String> {
        let is_linked = self.path.starts_with(FileSystem::LIBRARIES) && !self.path.ends_with("/ld.so");
        let path = if is_linked { &self.path } else { &self.source };
        Some(Path::new(&**path).file_name()?.to_string_lossy().into_owned())
    }

    pub fn backing(&self, offset: u64) -> Backing {
        Backing::File { contents: self.contents.clone(), offset, name: self.path.clone() }
    }
}

/// Finds a library on the host, given the name that the loader asks for.
type Finder = Box<dyn Fn(&str) -> Option<PathBuf> + Send + Sync>;

pub struct FileSystem {
    files: Mutex<BTreeMap<Arc<str>, File>>,
    find_library: Finder,
    borrowed: Mutex<BTreeSet<String>>,
}

impl FileSystem {
    pub const LIBRARIES: &str = "/lib";

    pub fn new(find_library: Finder) -> Self {
        let system = Self { files: Mutex::default(), find_library, borrowed: Mutex::default() };
        for name in ["online", "possible", "present"] {
            let path = format!("/sys/devices/system/cpu/{name}");
            system.add(&path, format!("0-{}\n", CPUS - 1).as_bytes(), &path, None);
        }
        system
    }

    pub fn add(&self, path: &str, contents: &[u8], source: &str, host_path: Option<PathBuf>) -> File {
        let file = File { path: path.into(), contents: contents.into(), source: source.into(), host_path };
        self.files.lock().unwrap_or_else(PoisonError::into_inner).insert(file.path.clone(), file.clone());
        file
    }

    /// The libraries that the loader has asked for, beyond those that were added.
    pub fn borrowed(&self) -> Vec<String> {
        self.borrowed.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    /// A file of the host's. It is read once, so that every schedule finds the same.
    pub fn read_from_host(&self, path: &str) -> anyhow::Result<File> {
        match self.get(path) {
            Some(known) => Ok(known),
            None => Ok(self.add(path, &crate::arch::elf::read(path.as_ref())?, path, Some(path.into()))),
        }
    }

    pub fn get(&self, path: &str) -> Option<File> {
        let known = self.files.lock().unwrap_or_else(PoisonError::into_inner).get(path).cloned();
        known.or_else(|| {
            let name =
                path.strip_prefix(Self::LIBRARIES)?.strip_prefix('/').filter(|name| !name.contains('/'))?;
            let found = (self.find_library)(name)?;
            self.borrowed.lock().unwrap_or_else(PoisonError::into_inner).insert(name.into());
            Some(self.add(
                path,
                &crate::arch::elf::read(&found).ok()?,
                &found.to_string_lossy(),
                Some(found.clone()),
            ))
        })
    }
}
