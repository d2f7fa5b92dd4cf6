//! The fates of the mutants that one binary has tried, so that a run can be resumed, or its page written again
//! with new arguments. No mutant gets a second try.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::trial::Kill;

pub struct Journal {
    path: PathBuf,
    fates: BTreeMap<String, Option<Kill>>,
}

impl Journal {
    pub fn of(binary: &Path) -> Self {
        let hash = xxh3_64(&std::fs::read(binary).unwrap());
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("mutation-{hash:016x}.json"));
        let fates =
            std::fs::read(&path).map(|bytes| serde_json::from_slice(&bytes).unwrap()).unwrap_or_default();
        Self { path, fates }
    }

    pub fn fate(&mut self, mutant: String, trial: impl FnOnce() -> Option<Kill>) -> Option<Kill> {
        let fate = self.fates.entry(mutant).or_insert_with(trial).clone();
        let new = self.path.with_extension("new");
        std::fs::write(&new, serde_json::to_vec(&self.fates).unwrap()).unwrap();
        std::fs::rename(new, &self.path).unwrap();
        fate
    }
}
