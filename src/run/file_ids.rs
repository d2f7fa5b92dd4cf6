//! Hashes of the user's own files in a cell, so that a later report can say which of them changed.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3;

use crate::plan::{Cell, Preload};

/// Reads each file once.
#[derive(Default)]
pub(super) struct FileIds(HashMap<PathBuf, Option<String>>);

impl FileIds {
    /// For the preloads, the custom lock and the program of `cell`, by the names that its record gives them.
    pub fn of(&mut self, cell: &Cell) -> BTreeMap<String, String> {
        let preloads =
            cell.preload.iter().zip(cell.preload_names()).filter_map(|(preload, name)| match preload {
                Preload::File(path) => Some((name, path.clone())),
                Preload::Model(_) => None,
            });
        let program = cell.program().and_then(|program| {
            let path = cell.executable().ok()?;
            Some((program.words().swap_remove(0), path))
        });
        let lock = cell.lock.as_ref().zip(cell.lock_name());
        let library = lock.as_ref().and_then(|(lock, name)| {
            Some((format!("{name} library"), lock.library(cell.libc.arch)?.to_owned()))
        });
        let id =
            |(name, path)| Some((name, self.0.entry(path).or_insert_with_key(|path| hash(path)).clone()?));
        let files = preloads.chain(program).chain(library).filter_map(id);
        files.chain(lock.map(|(lock, name)| (name, lock.id()))).collect()
    }
}

fn hash(path: &Path) -> Option<String> {
    use std::io::Read;
    let mut file = path.is_file().then(|| File::open(path))?.ok()?;
    let (mut hasher, mut block) = (Xxh3::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut block).ok()? {
            0 => return Some(format!("{:016x}", hasher.digest())),
            length => hasher.update(&block[..length]),
        }
    }
}
