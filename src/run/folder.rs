//! The folder that holds a run's results and replay files.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::plan::{Cell, Preload};
use crate::record::{CellRecord, Finding, Record};

/// Where replay files go when there is no `--out`. It is made only if there is a finding.
const DEFAULT_FOLDER: &str = "lockrattle-results";

/// All that is needed to run a finding again.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReplayFile {
    pub format: u32,
    /// The failing cell, with this one finding.
    pub cell: CellRecord,
    /// The values of `--libc` and `--preload`, with paths made absolute.
    pub libc: String,
    pub preload: Vec<String>,
    /// The engine's own part.
    pub recipe: Option<serde_json::Value>,
}

impl ReplayFile {
    pub const FORMAT: u32 = 1;

    fn new(cell: &Cell, record: &CellRecord, finding: &Finding) -> Self {
        let absolute =
            |name: String| fs::canonicalize(&name).map_or(name, |path| path.to_string_lossy().into_owned());
        let mut record = record.clone();
        record.outcome.findings = vec![finding.clone()];
        Self {
            format: Self::FORMAT,
            cell: record,
            libc: if cell.libc.name == "host" {
                cell.libc.name.clone()
            } else {
                absolute(cell.libc.name.clone())
            },
            preload: cell.preload.iter().map(Preload::name).map(absolute).collect(),
            recipe: finding.recipe.clone(),
        }
    }
}

/// Writes a run's files as it goes.
pub struct Folder {
    /// `--out`, and the results file in it.
    out: Option<(PathBuf, File)>,
}

impl Folder {
    /// Starts `DIR/results.jsonl` if there is a `DIR`. An earlier one is kept as `results.N.jsonl`.
    pub fn create(out: Option<&Path>) -> Result<Self> {
        let Some(dir) = out else { return Ok(Self { out: None }) };
        let path = dir.join("results.jsonl");
        let start = || {
            fs::create_dir_all(dir)?;
            if path.is_file() {
                let mut spare_names = (1..).map(|number| dir.join(format!("results.{number}.jsonl")));
                fs::rename(&path, spare_names.find(|name| !name.exists()).unwrap_or_default())?;
            }
            File::create(&path)
        };
        let file = start().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { out: Some((dir.to_owned(), file)) })
    }

    /// Adds a line in one write, so that a killed run leaves whole lines.
    pub fn append(&mut self, record: &Record) -> Result<()> {
        let Some((dir, file)) = &mut self.out else { return Ok(()) };
        file.write_all((record.to_line() + "\n").as_bytes())
            .with_context(|| format!("cannot write the results in {}", dir.display()))
    }

    /// Writes a replay file for each finding and names it there. Failing to is only worth a note.
    pub fn save_replays(&self, cell: &Cell, record: &mut CellRecord) {
        for index in 0..record.outcome.findings.len() {
            let replay = ReplayFile::new(cell, record, &record.outcome.findings[index]);
            match self.save(&replay) {
                Ok(path) => {
                    let finding = &mut record.outcome.findings[index];
                    finding.replay = Some(path.to_string_lossy().into_owned());
                    if let Err(error) = self.save_attachments(finding, &path.with_extension("")) {
                        record
                            .outcome
                            .notes
                            .push(format!("The program's output could not be kept: {error}."));
                    }
                }
                Err(error) => record.outcome.notes.push(format!("No replay file could be written: {error}.")),
            }
        }
    }

    fn save_attachments(&self, finding: &mut Finding, folder: &Path) -> std::io::Result<()> {
        let base = self.out.as_ref().map_or(Path::new(""), |(dir, _)| dir);
        for attachment in std::mem::take(&mut finding.attachments) {
            let path = folder.join(attachment.name);
            fs::create_dir_all(base.join(folder))?;
            fs::write(base.join(&path), attachment.contents)?;
            finding.files.push(path.to_string_lossy().into_owned());
        }
        Ok(())
    }

    /// Returns the path relative to `--out`, or else to the current directory.
    fn save(&self, replay: &ReplayFile) -> std::io::Result<PathBuf> {
        let text = serde_json::to_string_pretty(replay)? + "\n";
        let digest: String = Sha256::digest(&text)[..4].iter().map(|byte| format!("{byte:02x}")).collect();
        let name = format!("{}-{digest}.json", replay.cell.workload);
        let write_in = |dir: &Path| {
            fs::create_dir_all(dir)?;
            fs::write(dir.join(&name), &text).map(|()| dir.join(&name))
        };
        match &self.out {
            Some((dir, _)) => write_in(dir).map(|_| name.into()),
            None => write_in(Path::new(DEFAULT_FOLDER))
                .or_else(|_| write_in(&tempfile::Builder::new().prefix("lockrattle-").tempdir()?.keep())),
        }
    }
}
