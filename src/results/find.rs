//! From the paths that a user names to the runs in them.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{FILE_NAME, RunResults, read_file};
use crate::record::CellRecord;

/// Deep enough for `archive/YEAR/MONTH/DAY/HOST/SHARD`.
const MAX_DEPTH: usize = 8;

/// The runs that some paths hold.
#[derive(Debug, Default)]
pub struct Found {
    pub runs: Vec<RunResults>,
    /// The paths that should have held a run and did not.
    pub empty: Vec<PathBuf>,
    pub warnings: Vec<String>,
    /// Every path that was named or read, resolved, so that none counts twice.
    visited: HashSet<PathBuf>,
}

/// Reads results files, the folders of runs, and folders that have those below them.
pub fn find_results(paths: &[PathBuf]) -> Result<Found> {
    let mut found = Found::default();
    paths.iter().try_for_each(|path| found.add(path))?;
    if found.runs.is_empty() && !paths.iter().any(|path| path.is_file()) {
        let names: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
        bail!("no results in {}; `lockrattle run --out DIR` writes them", names.join(", "));
    }
    Ok(found)
}

/// Reads a baseline. A folder of all nights may hold `tonight` too, which must not excuse its own findings.
pub fn find_baseline(paths: &[PathBuf], tonight: &[PathBuf]) -> Result<Found> {
    let mut found = Found::default();
    let resolved = |paths: &[PathBuf]| -> HashSet<PathBuf> {
        paths.iter().filter_map(|path| fs::canonicalize(path).ok()).collect()
    };
    found.visited = &resolved(tonight) - &resolved(paths);
    for path in paths {
        let before = found.runs.len();
        found.add(path)?;
        if found.runs.len() == before {
            found
                .warnings
                .push(format!("there is no baseline in {} yet, so it excuses nothing", path.display()));
        }
    }
    Ok(found)
}

impl Found {
    fn add(&mut self, path: &Path) -> Result<()> {
        if !self.visit(path, 0)? {
            self.empty.push(path.to_owned());
        }
        Ok(())
    }

    /// Returns whether there is a results file at or below `path`.
    fn visit(&mut self, path: &Path, depth: usize) -> Result<bool> {
        if !path.try_exists().with_context(|| format!("cannot read {}", path.display()))? {
            return Ok(false);
        }
        // A pipe has no resolved path.
        if fs::canonicalize(path).is_ok_and(|resolved| !self.visited.insert(resolved)) {
            return Ok(true);
        }
        if !path.is_dir() {
            let runs = read_file(path, drop_unreported, &mut self.warnings)?;
            if runs.is_empty() {
                self.empty.push(path.to_owned());
            }
            self.runs.extend(runs);
            return Ok(true);
        }
        // All else in a run's folder is its evidence, or the results of runs that it replaced.
        if path.join(FILE_NAME).exists() {
            return self.visit(&path.join(FILE_NAME), depth);
        }
        let entries = fs::read_dir(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut below: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
        below.retain(|path| path.is_dir() || path.extension().is_some_and(|ending| ending == "jsonl"));
        below.sort();
        let mut any = false;
        for path in below.iter().filter(|_| depth < MAX_DEPTH) {
            any |= self.visit(path, depth + 1)?;
        }
        Ok(any)
    }
}

/// These two tables are most of a record's memory, and no report shows them.
fn drop_unreported(record: &mut CellRecord) {
    record.outcome.rotation.clear();
    record.outcome.served_by.clear();
}
