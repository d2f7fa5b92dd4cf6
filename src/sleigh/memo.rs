//! Answers that are slow to work out, kept in a file for later processes.
//!
//! The file is `MAGIC`, a checksum, and records: a question's hash, the answer's length, and the answer.
//! The checksum also covers a label that says whose answers these are. A file that cannot be read, fails
//! the checksum or cannot be written costs only time.

use std::fs;
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

const MAGIC: &[u8] = b"lockrattle memo 1\n";

/// No more is added beyond this, which is several times what a library needs.
const MAX_SIZE: usize = 6 << 20;

pub struct Memo {
    path: PathBuf,
    label: u64,
    records: Vec<u8>,
    answers: FxHashMap<u128, Range<usize>>,
    /// How much of `records` the file has.
    saved: usize,
}

impl Memo {
    pub fn open(path: PathBuf, label: u64) -> Self {
        let file = fs::read(&path).unwrap_or_default();
        let records = (file.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk))
            .filter(|(checksum, records)| u64::from_le_bytes(**checksum) == xxh3_64_with_seed(records, label))
            .map_or_else(Vec::new, |(_, records)| records.to_vec());
        let (mut answers, mut next) = (FxHashMap::default(), 0);
        while let Some((question, answer)) = record_at(&records, next) {
            next = answer.end;
            answers.insert(question, answer);
        }
        Self { path, label, saved: records.len(), records, answers }
    }

    /// The answer that is kept, or else the one that `work` gives.
    pub fn answer<T: Serialize + DeserializeOwned>(
        &mut self,
        question: &[u8],
        work: impl FnOnce() -> T,
    ) -> T {
        let question = xxh3_128(question);
        let kept = self.answers.get(&question).and_then(|range| self.records.get(range.clone()));
        if let Some(answer) = kept.and_then(|bytes| postcard::from_bytes(bytes).ok()) {
            return answer;
        }
        let answer = work();
        if self.records.len() < MAX_SIZE
            && let Ok(bytes) = postcard::to_extend(&answer, Vec::with_capacity(256))
        {
            self.records.extend(question.to_le_bytes());
            self.records.extend((bytes.len() as u32).to_le_bytes());
            self.answers.insert(question, self.records.len()..self.records.len() + bytes.len());
            self.records.extend(bytes);
        }
        answer
    }

    /// Replaces the file in one step, if anything has been added.
    pub fn save(self) -> io::Result<()> {
        let Some(folder) = self.path.parent().filter(|_| self.records.len() > self.saved) else {
            return Ok(());
        };
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        let checksum = xxh3_64_with_seed(&self.records, self.label).to_le_bytes();
        [MAGIC, &checksum, &self.records].into_iter().try_for_each(|part| file.write_all(part))?;
        file.persist(&self.path)?;
        Ok(())
    }
}

fn record_at(records: &[u8], start: usize) -> Option<(u128, Range<usize>)> {
    let (question, rest) = records.get(start..)?.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let answer = records.len() - rest.len();
    Some((u128::from_le_bytes(*question), answer..answer + u32::from_le_bytes(*length) as usize))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_intact_file_with_the_same_label_is_believed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/memo");
        let mut memo = Memo::open(path.clone(), 1);
        assert_eq!(
            [memo.answer(b"a", || 10), memo.answer(b"b", || 20), memo.answer(b"a", || 0)],
            [10, 20, 10]
        );
        memo.save().unwrap();

        let recalled =
            |label| [b"a", b"b"].map(|question| Memo::open(path.clone(), label).answer(question, || 0));
        assert_eq!((recalled(1), recalled(2)), ([10, 20], [0, 0]));
        let intact = fs::read(&path).unwrap();
        for position in 0..intact.len() {
            let mut flipped = intact.clone();
            flipped[position] ^= 2;
            for damaged in [&flipped, &intact[..position]] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(recalled(1), [0, 0], "at byte {position}");
            }
        }
    }
}
