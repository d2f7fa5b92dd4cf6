//! Picks up a run that was stopped.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::FileIds;
use crate::plan::Task;
use crate::record::{HostInfo, Move, Record, RunRecord};
use crate::results::{self, FILE_NAME, RunResults};
use crate::support::shell;

/// What the run in `dir` has finished. `None` if no run has begun there.
pub fn read(dir: &Path, warnings: &mut Vec<String>) -> Result<Option<RunResults>> {
    let path = dir.join(FILE_NAME);
    if !path.exists() {
        return Ok(None);
    }
    let mut runs = results::read_file(&path, |_| {}, warnings)?;
    ensure!(runs.len() <= 1, "{} holds several runs, so it cannot be resumed", path.display());
    runs.iter_mut().for_each(|run| run.cells.retain(|record| !record.interrupted));
    Ok(runs.pop())
}

/// Refuses to mix the results of different cells, seeds or builds in one run.
pub fn check(earlier: &RunResults, now: &RunRecord, tasks: &[Task]) -> Result<()> {
    let compare = || {
        let then = &earlier.opening;
        ensure!(then.cells == now.cells && then.shard == now.shard, "it had other cells");
        ensure!(then.seed == now.seed, "its seed was {}", then.seed);
        ensure!(now.night.is_none() || then.night == now.night, "it belongs to another night");
        let tasks: HashMap<&str, &Task> = tasks.iter().map(|task| (task.key.as_str(), task)).collect();
        let mut ids = FileIds::default();
        for record in &earlier.cells {
            let cell = &tasks.get(record.cell.as_str()).context("it had other cells")?.cell;
            ensure!(record.libc.id == cell.libc.id, "the libc {} has changed since", record.libc.name);
            ensure!(record.file_ids == ids.of(cell), "a lock, a preload or the program has changed since");
        }
        Ok(())
    };
    compare().map_err(|cause| {
        anyhow::anyhow!(
            "cannot resume the run in {}: {cause}. It was: {}\nLeave out --resume to start afresh.",
            earlier.folder.display(),
            shell::joined(&earlier.opening.command)
        )
    })
}

/// Leaves the file ready to be added to: without its summary, a cell that was cut short, or a torn line.
/// Other lines keep their bytes. The file is replaced in one step, so a kill here loses nothing either.
pub(super) fn tidy(earlier: &mut RunResults, host: &HostInfo) -> Result<()> {
    #[derive(Deserialize)]
    struct Line {
        #[serde(rename = "type")]
        kind: String,
        #[serde(default)]
        interrupted: bool,
    }
    let has_moved = earlier.host_of(usize::MAX) != host;
    if has_moved {
        earlier.opening.moves.push(Move { host: host.clone(), cells_before: earlier.cells.len() });
    }
    let (path, draft) = (earlier.folder.join(FILE_NAME), earlier.folder.join(".resuming"));
    let rewrite = || {
        let mut kept = String::new();
        for text in String::from_utf8_lossy(&fs::read(&path)?).trim_start_matches('\u{feff}').lines() {
            match serde_json::from_str::<Line>(text) {
                Ok(line) if line.kind == "run" && has_moved => {
                    kept += &Record::Run(earlier.opening.clone()).to_line()
                }
                Ok(line) if line.kind != "summary" && !line.interrupted => kept += text,
                _ => continue,
            }
            kept.push('\n');
        }
        let mut file = fs::File::create(&draft)?;
        file.write_all(kept.as_bytes())?;
        file.sync_all()?;
        fs::rename(&draft, &path)
    };
    rewrite().with_context(|| format!("cannot write {}", path.display()))
}
