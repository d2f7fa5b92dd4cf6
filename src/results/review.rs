//! The judgement on a set of runs. `run` and `report` both take their exit status from it.

use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};

use super::batches::{self, Batch};
use super::history::{self, Since};
use super::{Entry, Found, RunResults};
use crate::record::{CellRecord, Expectation, Finding, Shard, Signature, Summary, Verdict};

/// What a cell's result means, once the plan and the baseline are taken into account. The worst is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Standing {
    /// It failed, and nothing excuses that.
    New,
    Error,
    Missing,
    Inconclusive,
    /// It failed as it did in the baseline.
    StillThere,
    /// It failed as the plan expects.
    Expected,
    /// It passed, and failed in the baseline.
    Fixed,
    Pass,
    Skip,
}

/// The present result of one cell on one machine.
#[derive(Debug)]
pub struct Case<'a> {
    /// Its place among the review's cases.
    pub position: usize,
    pub entry: Entry<'a>,
    pub standing: Standing,
    /// The standing of each of its findings.
    standings: Vec<Standing>,
    /// The past of its worst finding, if the cell has one.
    pub since: Option<Box<Since<'a>>>,
    /// For a cell that is fixed, the baseline's failure.
    pub was: Option<Entry<'a>>,
}

impl<'a> Case<'a> {
    pub fn findings(&self) -> impl Iterator<Item = (&'a Finding, Standing)> {
        let findings = self.entry.record.into_iter().flat_map(|record| &record.outcome.findings);
        findings.zip(self.standings.iter().copied())
    }

    /// The finding that gives the cell its standing.
    pub fn worst_finding(&self) -> Option<&'a Finding> {
        self.findings().find(|(_, standing)| *standing == self.standing).map(|(finding, _)| finding)
    }

    /// The failures that the plan expects of this cell, if it passed.
    pub fn gone(&self) -> &'a [Expectation] {
        let passed = self.entry.record.filter(|record| record.outcome.verdict == Verdict::Pass);
        passed.map_or(&[], |record| &record.expected)
    }

    /// `earlier` is the cell's history, of which the first `in_baseline` entries are the baseline.
    fn judge(entry: Entry<'a>, earlier: &[Entry<'a>], in_baseline: usize) -> Self {
        let mut case = Self {
            position: 0,
            entry,
            standing: Standing::Missing,
            standings: Vec::new(),
            since: None,
            was: None,
        };
        let Some(record) = entry.record else { return case };
        let baseline = &earlier[..in_baseline];
        let judge = |finding: &Finding| {
            if record.expectation_for(finding).is_some() {
                Standing::Expected
            } else if history::since(baseline, entry, &Signature::of(finding)).runs > 1 {
                Standing::StillThere
            } else {
                Standing::New
            }
        };
        case.standings = record.outcome.findings.iter().map(judge).collect();
        case.standing = match record.outcome.verdict {
            Verdict::Fail => case.standings.iter().copied().min().unwrap_or(Standing::New),
            Verdict::Pass => {
                let last = history::previous(baseline, &entry).map(|index| baseline[index]);
                case.was = last.filter(|old| old.verdict() == Some(Verdict::Fail));
                if case.was.is_some() { Standing::Fixed } else { Standing::Pass }
            }
            Verdict::Inconclusive => Standing::Inconclusive,
            Verdict::Skip => Standing::Skip,
            Verdict::Error => Standing::Error,
        };
        case.since = (case.worst_finding().filter(|_| !earlier.is_empty()))
            .map(|finding| Box::new(history::since(earlier, entry, &Signature::of(finding))));
        case
    }
}

/// The shards of one run that left no results.
#[derive(Debug)]
pub struct MissingShards<'a> {
    pub numbers: Vec<u32>,
    /// How many cells they had between them.
    pub cells: usize,
    /// A shard that is there, and its run.
    pub sibling: (&'a Shard, &'a RunResults),
}

impl<'a> MissingShards<'a> {
    fn of(batch: &Batch<'a>) -> Option<Self> {
        let shard = batch.shard()?;
        let present: FxHashMap<u32, usize> = (batch.runs.iter())
            .filter_map(|run| Some((run.opening.shard.as_ref()?.number, run.opening.cells.len())))
            .collect();
        let numbers: Vec<u32> =
            (1..=shard.of.min(Shard::MOST)).filter(|number| !present.contains_key(number)).collect();
        let cells = shard.total.saturating_sub(present.values().sum());
        (!numbers.is_empty()).then_some(Self { numbers, cells, sibling: (shard, batch.first()) })
    }
}

/// Everything that reports show.
#[derive(Debug)]
pub struct Review<'a> {
    /// In the order in which the cells first ran.
    pub cases: Vec<Case<'a>>,
    /// The runs that the cases come from, oldest first.
    pub runs: Vec<&'a RunResults>,
    /// How many more served as history or baseline.
    pub earlier_runs: usize,
    pub missing_shards: Vec<MissingShards<'a>>,
    /// The paths that should have held results and did not.
    pub empty: &'a [PathBuf],
    /// Whether a baseline was asked for.
    pub compared: bool,
    pub interrupted: bool,
}

impl<'a> Review<'a> {
    /// One run by itself: a shard does not answer for the others.
    pub fn of_run(run: &'a RunResults, baseline: Option<&'a [RunResults]>) -> Self {
        Self { missing_shards: Vec::new(), ..Self::new(std::slice::from_ref(run), baseline) }
    }

    /// Any number of shards, hosts and nights.
    pub fn of_all(found: &'a Found, baseline: Option<&'a [RunResults]>) -> Self {
        Self { empty: &found.empty, ..Self::new(&found.runs, baseline) }
    }

    fn new(runs: &'a [RunResults], baseline: Option<&'a [RunResults]>) -> Self {
        let old = batches::batches(baseline.unwrap_or_default(), 0);
        let batches = batches::batches(runs, old.last().map_or(0, |batch| batch.night + 1));
        let replaced = batches::replaced(&batches);
        let current =
            || batches.iter().zip(&replaced).filter(|(_, replaced)| !**replaced).map(|(batch, _)| batch);

        let mut cells = Cells::default();
        old.iter().flat_map(Batch::entries).for_each(|entry| cells.add(entry, Role::Baseline));
        for (batch, &replaced) in batches.iter().zip(&replaced) {
            batch
                .entries()
                .for_each(|entry| cells.add(entry, if replaced { Role::History } else { Role::Current }));
        }
        let judged = cells.all.iter().flat_map(CellHistory::cases);
        let cases: Vec<Case> = judged.enumerate().map(|(position, case)| Case { position, ..case }).collect();

        let in_use: FxHashSet<_> = cases.iter().map(|case| std::ptr::from_ref(case.entry.run)).collect();
        let counts = |run: &&RunResults| {
            in_use.contains(&std::ptr::from_ref(*run))
                || (run.cells.is_empty() && run.opening.cells.is_empty())
        };
        let shown: Vec<_> = current().flat_map(|batch| batch.runs.iter().copied()).filter(counts).collect();
        let in_force = current().filter(|batch| batch.runs.iter().any(counts));
        Self {
            cases,
            earlier_runs: runs.len() + baseline.map_or(0, <[_]>::len) - shown.len(),
            runs: shown,
            missing_shards: in_force.filter_map(MissingShards::of).collect(),
            empty: &[],
            compared: baseline.is_some(),
            interrupted: false,
        }
    }

    pub fn with(&self, standing: Standing) -> impl Iterator<Item = &Case<'a>> {
        self.cases.iter().filter(move |case| case.standing == standing)
    }

    pub fn records(&self) -> impl Iterator<Item = &'a CellRecord> {
        self.cases.iter().filter_map(|case| case.entry.record)
    }

    pub fn summary(&self) -> Summary {
        let count = |standing| self.with(standing).count();
        let mut summary = Summary {
            new: count(Standing::New),
            still_there: count(Standing::StillThere),
            expected: count(Standing::Expected),
            fixed: count(Standing::Fixed),
            missing: count(Standing::Missing),
            missing_runs: self.missing_shards.iter().map(|missing| missing.numbers.len()).sum::<usize>()
                + self.empty.len(),
            interrupted: self.interrupted,
            seconds: self.records().map(|record| record.seconds).sum(),
            ..Summary::default()
        };
        self.records().for_each(|record| summary.count(record.outcome.verdict));
        summary.exit = summary.exit_status();
        summary
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Baseline,
    History,
    Current,
}

/// Every entry of one cell: the baseline's, then the others, each oldest first.
#[derive(Default)]
struct CellHistory<'a> {
    entries: Vec<Entry<'a>>,
    roles: Vec<Role>,
}

impl<'a> CellHistory<'a> {
    fn cases(&self) -> impl Iterator<Item = Case<'a>> {
        let in_baseline = self.roles.partition_point(|role| *role == Role::Baseline);
        batches::standing(&self.entries)
            .filter(|&index| self.roles[index] == Role::Current)
            .map(move |index| Case::judge(self.entries[index], &self.entries[..index], in_baseline))
    }
}

#[derive(Default)]
struct Cells<'a> {
    all: Vec<CellHistory<'a>>,
    by_key: FxHashMap<&'a str, usize>,
}

impl<'a> Cells<'a> {
    fn add(&mut self, entry: Entry<'a>, role: Role) {
        let index = *self.by_key.entry(entry.key).or_insert(self.all.len());
        if index == self.all.len() {
            self.all.push(CellHistory::default());
        }
        self.all[index].entries.push(entry);
        self.all[index].roles.push(role);
    }
}
