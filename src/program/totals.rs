//! Adds up the runs of one cell.

use std::collections::BTreeSet;
use std::time::Duration;

use super::attempt::{Attempt, PTRACE_REFUSAL, RunResult};
use super::guard::CountsFile;
use super::setup::Setup;
use crate::engine::Progress;
use crate::record::{Exposure, Finding, Signature, Stack};
use crate::verdict::{Observed, Obstacle};

/// Evidence is kept for this many different failures, and this many different notes.
const MOST_FINDINGS: usize = 20;
const MOST_NOTES: usize = 20;
/// Being idle is often no fault, so only the most telling stacks of such a run are kept.
const MOST_IDLE_STACKS: usize = 4;

#[derive(Clone, Default)]
pub struct RunTotals {
    /// The failures and the findings that it had when it was last news.
    told: (u64, usize),
    pub started: u64,
    pub runs: u64,
    pub failures: u64,
    pub error: Option<String>,
    /// The most time that any one job has spent on the cell.
    pub time: Duration,
    exposure: Exposure,
    findings: Vec<Finding>,
    notes: BTreeSet<String>,
    stacks: Vec<Stack>,
}

impl RunTotals {
    pub fn add(&mut self, mut attempt: Attempt) {
        if let RunResult::Idle(_) = attempt.result {
            attempt.stacks.truncate(MOST_IDLE_STACKS);
        }
        if !attempt.stacks.is_empty() {
            self.stacks = attempt.stacks;
        }
        match attempt.result {
            RunResult::Abandoned => return,
            RunResult::Clean => {}
            RunResult::Survived => self.exposure.survived += 1,
            RunResult::Idle(time) => {
                self.exposure.idle += 1;
                self.exposure.idle_seconds += time.as_secs_f64();
                attempt.lifetime = attempt.lifetime.saturating_sub(time);
            }
            RunResult::Failed(finding) => self.add_failure(*finding),
        }
        self.runs += 1;
        self.exposure.ignored += u64::from(attempt.has_ignored);
        self.exposure.seconds += attempt.lifetime.as_secs_f64();
        self.notes.extend(attempt.notes.into_iter().take(MOST_NOTES.saturating_sub(self.notes.len())));
    }

    fn add_failure(&mut self, finding: Finding) {
        self.failures += 1;
        let has_room = self.findings.len() < MOST_FINDINGS;
        let is_same = |known: &&mut Finding| Signature::of(known).matches(&Signature::of(&finding));
        match self.findings.iter_mut().find(is_same) {
            Some(known) => {
                known.count = known.count.map(|count| count + 1);
                // Damage to a pointer is not equally plain in every crash that it causes.
                if known.hints.is_empty() && !finding.hints.is_empty() {
                    *known = Finding { count: known.count, ..finding };
                }
            }
            None if has_room => self.findings.push(Finding { count: Some(1), ..finding }),
            None => {}
        }
    }

    /// Whether it has a new kind of failure, or a quarter more of them, since this was last true.
    pub fn is_due_for_saving(&mut self) -> bool {
        let (failures, findings) = self.told;
        let is_due_for_saving = self.failures > failures + failures / 4 || self.findings.len() > findings;
        if is_due_for_saving {
            self.told = (self.failures, self.findings.len());
        }
        is_due_for_saving
    }

    pub fn conclude(mut self, setup: &Setup) -> (Observed, Duration) {
        self.findings.sort_by_key(|finding| std::cmp::Reverse(finding.count));
        let mut notes = setup.notes.clone();
        notes.extend(self.notes);
        let unlisted = self.failures - self.findings.iter().filter_map(|finding| finding.count).sum::<u64>();
        notes.extend(
            (unlisted > 0).then(|| format!("{unlisted} failures of yet other signatures are only counted.")),
        );
        let refusal = PTRACE_REFUSAL.get();
        notes.extend(refusal.map(|error| {
            format!(
                "ptrace is not allowed here ({error}). So crashes have no backtraces, a child's failure shows only \
                 through its parent, preloads are not verified and do not survive a cleaned environment, and \
                 another libc reaches only the first process."
            )
        }));
        let is_first_alone = setup.first.as_ref().is_some_and(|first| !first.may_start_others);
        let doubt = (refusal.is_some() && setup.foreign.is_some() && !is_first_alone).then(|| {
            Obstacle::Doubt("without ptrace, any program that this one starts runs on the host's libc".into())
        });
        let observed = Observed {
            counts: Progress { rounds: self.runs, reached: self.runs, hits: self.failures },
            findings: self.findings,
            obstacle: self.error.map(Obstacle::Broken).or(doubt),
            notes,
            stacks: self.stacks,
            cpus: setup.cpus.clone(),
            exposure: Some(self.exposure),
            watched: setup.counts.as_ref().map(CountsFile::read),
            ..Observed::default()
        };
        (observed, self.time)
    }
}
