//! One cell, followed across the revisions.

use std::time::Duration;

use super::evidence::{Evidence, Kinds};
use super::search::Search;
use crate::engine::Limits;
use crate::plan::{Bounds, Cell};
use crate::record::{CellRecord, Engine, Verdict};

/// A run's length when the user sets none. Short runs spend the least on a failure that comes quickly.
const FIRST_LENGTH: Duration = Duration::from_millis(250);
const LONGEST_LENGTH: Duration = Duration::from_secs(32);
/// The length doubles when this many runs on each end have all passed.
const RUNS_PER_LENGTH: u32 = 2;
/// A revision is stepped round after this many runs in a row without a verdict. An error counts as several.
const MAX_STRIKES: u32 = 12;

pub struct Track {
    pub template: Cell,
    pub search: Search,
    /// The length of a run, if the bisect chooses it. Runs of different lengths are never compared.
    pub length: Option<Duration>,
    /// Every run so far, whatever its length.
    pub runs: u32,
    /// For each revision, why it was stepped round, and a failing record for each kind that it showed.
    pub problems: Vec<Option<String>>,
    pub examples: Vec<Vec<CellRecord>>,
    strikes: Vec<u32>,
}

impl Track {
    pub fn new(template: Cell, search: Search, bounds: &Bounds) -> Self {
        let count = search.evidence.len();
        let unbounded =
            bounds.duration.is_none() && bounds.rounds.is_none() && template.engine != Engine::Program;
        Self {
            template,
            search,
            length: unbounded.then_some(FIRST_LENGTH),
            runs: 0,
            problems: vec![None; count],
            examples: vec![Vec::new(); count],
            strikes: vec![0; count],
        }
    }

    pub fn ends(&self) -> [&Evidence; 2] {
        [&self.search.evidence[0], &self.search.evidence[self.search.evidence.len() - 1]]
    }

    pub fn limits(&self, bounds: &Bounds) -> Limits {
        let duration = self.length.or(bounds.duration);
        let both_ends_fail = self.ends().iter().all(|end| !end.kinds().is_empty());
        Limits {
            duration,
            overtime: self.length.unwrap_or_default() * 3,
            is_sample: true,
            coverage: false,
            // A program runs once.
            rounds: bounds.rounds.or(duration.is_none().then_some(1)),
            // A failure that both ends have must not end a run before the one that matters can show.
            keep_going: bounds.keep_going || (both_ends_fail && duration.is_some()),
        }
    }

    /// A failure deep in a search is out of reach of any number of short runs.
    pub fn lengthen_if_fruitless(&mut self) {
        let fruitless = |end: &&Evidence| end.runs() >= RUNS_PER_LENGTH && end.kinds().is_empty();
        if self.ends().iter().all(fruitless) {
            self.set_length(self.length.map(|length| LONGEST_LENGTH.min(length * 2)));
        }
    }

    pub fn set_length(&mut self, length: Option<Duration>) {
        if length != self.length {
            self.length = length;
            self.search.evidence.iter_mut().filter(|evidence| !evidence.untestable).for_each(|evidence| {
                *evidence = Evidence::default();
            });
        }
    }

    /// Whether `record` shows a kind of failure that is new for its revision.
    pub fn shows_new_kind(&self, revision: usize, record: &CellRecord) -> bool {
        !(kinds_in(record) & !self.search.evidence[revision].kinds()).is_empty()
    }

    pub fn observe(&mut self, revision: usize, record: &CellRecord) {
        self.runs += 1;
        if self.shows_new_kind(revision, record) {
            self.examples[revision].push(record.clone());
        }
        let strikes = &mut self.strikes[revision];
        match record.outcome.verdict {
            Verdict::Pass | Verdict::Fail => {
                *strikes = 0;
                return self.search.evidence[revision].add(kinds_in(record));
            }
            // A run that tested nothing is no pass.
            Verdict::Inconclusive => *strikes += 1,
            Verdict::Error => *strikes += MAX_STRIKES / 2,
            Verdict::Skip => *strikes = MAX_STRIKES,
        }
        if *strikes >= MAX_STRIKES {
            let reason = record.outcome.reason.as_deref().unwrap_or("no reason was given");
            self.step_round(revision, format!("{}: {reason}", record.outcome.verdict));
        }
    }

    pub fn step_round(&mut self, revision: usize, problem: String) {
        self.search.evidence[revision].untestable = true;
        self.problems[revision] = Some(problem);
    }
}

pub fn kinds_in(record: &CellRecord) -> Kinds {
    record.outcome.findings.iter().map(|finding| finding.kind).collect()
}
