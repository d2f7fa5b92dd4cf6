//! The runs of an unfinished bisect, kept so that asking the same question again goes on from them.

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::libc::folders;
use crate::record::CellRecord;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Entry {
    format: u32,
    pub track: usize,
    pub revision: usize,
    pub length: Option<Duration>,
    pub record: CellRecord,
}

impl Entry {
    pub fn new(track: usize, revision: usize, length: Option<Duration>, record: CellRecord) -> Self {
        Self { format: FORMAT, track, revision, length, record }
    }
}

pub struct Journal {
    path: PathBuf,
    file: File,
}

impl Journal {
    /// The journal for a question, and the entries that it has. `fresh` drops them.
    pub fn open(folder: &Path, question: u64, fresh: bool) -> Result<(Self, Vec<Entry>)> {
        folders::create(folder)?;
        let path = folder.join(format!("bisect-{question:016x}.journal"));
        let cannot = || format!("cannot write {}", path.display());
        let mut file =
            OpenOptions::new().read(true).append(true).create(true).open(&path).with_context(cannot)?;
        if let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
            bail!("another process is running this same bisect; give each its own --out");
        }
        let mut bytes = Vec::new();
        if !fresh {
            file.read_to_end(&mut bytes)?;
        }
        // A kill may have cut the last line short.
        let (mut entries, mut sound) = (Vec::new(), 0);
        for line in bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            match serde_json::from_slice::<Entry>(line) {
                Ok(entry) if entry.format == FORMAT => entries.push(entry),
                _ => break,
            }
            sound += line.len() as u64;
        }
        file.set_len(sound).with_context(cannot)?;
        Ok((Self { path, file }, entries))
    }

    pub fn append(&mut self, entry: &Entry) -> Result<()> {
        let line = serde_json::to_string(entry)? + "\n";
        self.file.write_all(line.as_bytes()).with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// A finished bisect leaves none, so that running it again really does.
    pub fn finish(self) {
        let _ = fs::remove_file(self.path);
    }
}
