//! Puts runs in order: shards into batches, batches into nights, and says which results still stand.

use rustc_hash::{FxHashMap, FxHashSet};

use super::RunResults;
use crate::record::{CellRecord, HostInfo, Shard, Verdict};

/// Runs without `--night` are of one night if they start this close. It is less than a day by a margin,
/// since schedulers start jobs late.
const NIGHT_SECONDS: f64 = 18.0 * 3600.0;

/// One cell of one run.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub key: &'a str,
    /// `None` if the cell was planned but has no record.
    pub record: Option<&'a CellRecord>,
    pub run: &'a RunResults,
    pub host: &'a HostInfo,
    /// Counts up with time.
    pub(super) night: usize,
}

impl Entry<'_> {
    pub fn verdict(&self) -> Option<Verdict> {
        self.record.map(|record| record.outcome.verdict)
    }

    /// Whether `self`, which is the later of the two, is a newer answer to the question that `old` answered.
    fn replaces(&self, old: &Self) -> bool {
        // A race can hide, so within a night only another build withdraws a finding.
        let lucky = || {
            old.verdict() == Some(Verdict::Fail)
                && self.verdict() != Some(Verdict::Fail)
                && self.record.zip(old.record).is_none_or(|(new, old)| new.has_the_build_of(old))
        };
        self.night > old.night || (self.host.is_same_machine(old.host) && !lucky())
    }
}

/// An unsharded run, or the shards of one.
#[derive(Debug)]
pub(super) struct Batch<'a> {
    /// At least one, oldest first.
    pub runs: Vec<&'a RunResults>,
    pub night: usize,
}

impl<'a> Batch<'a> {
    pub fn first(&self) -> &'a RunResults {
        self.runs[0]
    }

    pub fn shard(&self) -> Option<&'a Shard> {
        self.first().opening.shard.as_ref()
    }

    pub fn has_shard(&self, number: u32) -> bool {
        self.runs.iter().any(|run| run.opening.shard.as_ref().is_some_and(|shard| shard.number == number))
    }

    /// Without `--night`, a shard that comes twice starts the next batch; with it, that is a retry.
    fn admits(&self, run: &RunResults, shard: &Shard) -> bool {
        let is_a_copy = self.runs.iter().any(|own| own.opening.started == run.opening.started);
        run.opening.night.is_some()
            || is_a_copy
            || (run.opening.started - self.first().opening.started < NIGHT_SECONDS
                && !self.has_shard(shard.number))
    }

    fn shares_a_machine_with(&self, run: &RunResults) -> bool {
        self.runs.iter().any(|own| own.opening.host.is_same_machine(&run.opening.host))
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'a>> {
        let night = self.night;
        self.runs.iter().flat_map(move |&run| {
            let recorded: FxHashSet<&str> = run.cells.iter().map(|record| record.cell.as_str()).collect();
            let done = run.cells.iter().enumerate().map(move |(index, record)| Entry {
                key: &record.cell,
                record: Some(record),
                run,
                host: run.host_of(index),
                night,
            });
            let missing = run.opening.cells.iter().filter(move |key| !recorded.contains(key.as_str()));
            done.chain(missing.map(move |key| Entry {
                key,
                record: None,
                run,
                host: &run.opening.host,
                night,
            }))
        })
    }
}

/// The batches of `runs`, by night and then by time. Nights are counted from `first_night`.
pub(super) fn batches(runs: &[RunResults], first_night: usize) -> Vec<Batch<'_>> {
    let mut in_order: Vec<&RunResults> = runs.iter().collect();
    in_order.sort_by(|a, b| a.opening.started.total_cmp(&b.opening.started));
    let mut batches: Vec<Batch> = Vec::new();
    let mut of_matrix: FxHashMap<_, Vec<usize>> = FxHashMap::default();
    for run in in_order {
        if let Some(shard) = &run.opening.shard {
            let candidates = of_matrix.entry((&shard.matrix, shard.of, &run.opening.night)).or_default();
            let similarity = |&&index: &&usize| {
                let batch: &Batch = &batches[index];
                (batch.first().opening.seed == run.opening.seed, batch.shares_a_machine_with(run))
            };
            let open = candidates.iter().filter(|&&index| batches[index].admits(run, shard));
            if let Some(&index) = open.max_by_key(similarity) {
                batches[index].runs.push(run);
                continue;
            }
            candidates.push(batches.len());
        }
        batches.push(Batch { runs: vec![run], night: first_night });
    }
    number_nights(&mut batches);
    batches.sort_by_key(|batch| batch.night);
    batches
}

fn number_nights(batches: &mut [Batch]) {
    let mut starts: Vec<f64> = Vec::new();
    let mut named = FxHashMap::default();
    for batch in batches {
        let opening = &batch.first().opening;
        let known = match &opening.night {
            Some(name) => named.get(name).copied(),
            None => starts
                .last()
                .filter(|&start| opening.started - start < NIGHT_SECONDS)
                .map(|_| starts.len() - 1),
        };
        let night = known.unwrap_or_else(|| {
            starts.push(opening.started);
            starts.len() - 1
        });
        named.extend(opening.night.as_ref().map(|name| (name, night)));
        batch.night += night;
    }
}

/// For each batch, whether a later one has taken its place whole. Such a batch is only history, so cells that
/// were dropped from a plan stop counting, and last night's shard cannot stand in for tonight's.
pub(super) fn replaced(batches: &[Batch]) -> Vec<bool> {
    let mut last_night_of_plan = FxHashMap::default();
    let mut later_of_matrix: FxHashMap<&str, Vec<&Batch>> = FxHashMap::default();
    let mut replaced = vec![false; batches.len()];
    for (batch, replaced) in batches.iter().zip(&mut replaced).rev() {
        if let Some(plan) = &batch.first().opening.plan {
            *replaced = *last_night_of_plan.entry(plan).or_insert(batch.night) > batch.night;
        }
        if let Some(shard) = batch.shard() {
            let later = later_of_matrix.entry(&shard.matrix).or_default();
            *replaced |= later.iter().any(|later| later.night > batch.night);
            later.push(batch);
        }
    }
    replaced
}

/// Which of one cell's entries, given oldest first, no later one replaces.
pub(super) fn standing(entries: &[Entry]) -> impl Iterator<Item = usize> {
    (0..entries.len())
        .filter(|&index| !entries[index + 1..].iter().rev().any(|new| new.replaces(&entries[index])))
}
