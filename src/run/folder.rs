//! The folder that holds a run's results and replay files.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::plan::{Cell, Preload};
use crate::record::{CellRecord, Finding, Record};
use crate::results::{FILE_NAME, earlier_names};

/// Where replay files go when there is no `--out`. It is made only if there is a finding.
const DEFAULT_FOLDER: &str = "lockrattle-results";

/// All that is needed to run a finding again.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReplayFile {
    pub format: u32,
    /// The failing cell, with this one finding.
    pub cell: CellRecord,
    /// The values of `--libc`, `--preload` and `--lock`, with paths made absolute.
    pub libc: String,
    pub preload: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<String>,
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
            lock: cell.lock.as_ref().map(|lock| absolute(lock.path.to_string_lossy().into_owned())),
            recipe: finding.recipe.clone(),
        }
    }
}

/// Writes a run's files as it goes.
#[derive(Default)]
pub struct Folder {
    /// `--out`, and a handle that keeps other runs out of it.
    out: Option<(PathBuf, File)>,
    results: Option<File>,
    /// Why the first record that was not saved was not.
    pub trouble: Option<anyhow::Error>,
    /// The replay files of each cell's last `failure` record, by its key.
    superseded: HashMap<String, Vec<PathBuf>>,
}

impl Folder {
    /// Takes `DIR` for this run, if there is one, and changes nothing in it yet.
    pub fn open(out: Option<&Path>, on_wait: fn(&str)) -> Result<Self> {
        let Some(dir) = out else { return Ok(Self::default()) };
        let handle = fs::create_dir_all(dir).and_then(|()| File::open(dir.join(".")));
        let handle = handle.with_context(|| format!("cannot write in {}", dir.display()))?;
        // A run that was just killed may need a moment to let go. Where locks are not offered, go without.
        let deadline = Instant::now() + Duration::from_secs(2);
        let mut on_wait = Some(on_wait);
        while matches!(handle.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            on_wait
                .take()
                .inspect(|say| say(&format!("Waiting for another run to let go of {}.", dir.display())));
            ensure!(
                Instant::now() < deadline,
                "another run is writing in {}; give each its own --out",
                dir.display()
            );
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(Self { out: Some((dir.to_owned(), handle)), ..Self::default() })
    }

    /// What the paths in records are relative to.
    pub fn base(&self) -> &Path {
        self.out.as_ref().map_or(Path::new(""), |(dir, _)| dir)
    }

    /// Starts `DIR/results.jsonl`. An earlier one is kept as `results.N.jsonl`.
    pub fn start(&mut self) -> Result<()> {
        let path = self.base().join(FILE_NAME);
        if self.out.is_some() && path.is_file() {
            let mut spare_names = earlier_names().map(|name| self.base().join(name));
            fs::rename(&path, spare_names.find(|name| !name.exists()).unwrap_or_default())
                .with_context(|| format!("cannot set {} aside", path.display()))?;
        }
        self.reopen()
    }

    /// Goes on with `DIR/results.jsonl`.
    pub(super) fn reopen(&mut self) -> Result<()> {
        let path = self.base().join(FILE_NAME);
        let file = self.out.as_ref().map(|_| File::options().create(true).append(true).open(&path));
        self.results = file.transpose().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(())
    }

    /// Adds a line in one write, so that a killed run leaves whole lines.
    pub fn append(&mut self, record: &Record) -> Result<()> {
        let Some(file) = &mut self.results else { return Ok(()) };
        let written = file.write_all((record.to_line() + "\n").as_bytes());
        written.with_context(|| format!("cannot write the results in {}", self.base().display()))
    }

    /// As `append`. After a failure, which may have torn a line, nothing more is added.
    pub(super) fn append_or_note(&mut self, record: &Record) {
        if self.trouble.is_none() {
            self.trouble = self.append(record).err();
        }
    }

    /// Keeps what a cell has seen so far, in case the run is killed. Returns the record if there is an `--out`.
    pub(super) fn save_failure(&mut self, cell: &Cell, mut record: CellRecord) -> Option<Record> {
        self.out.as_ref()?;
        self.save_replays(cell, &mut record);
        let replays =
            record.outcome.findings.iter().filter_map(|it| Some(self.base().join(it.replay.as_ref()?)));
        self.superseded.insert(record.cell.clone(), replays.collect());
        record.outcome.notes.push("The run was killed during this cell, so its counts are short.".into());
        Some(Record::Failure(record)).inspect(|record| self.append_or_note(record))
    }

    /// Writes a replay file for each finding and names it there. Failing to is only worth a note.
    pub fn save_replays(&mut self, cell: &Cell, record: &mut CellRecord) {
        for replay in self.superseded.remove(&record.cell).into_iter().flatten() {
            let _ = (fs::remove_file(&replay), fs::remove_dir_all(replay.with_extension("")));
        }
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
        let base = self.base();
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
