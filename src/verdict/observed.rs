//! What an engine hands back: counts and findings, and no verdict.

use std::collections::BTreeMap;

use crate::engine::Progress;
use crate::record::{
    CodeCoverage, Explored, Exposure, Finding, Signature, Stack, Tally, Watched, WeakSearch,
};
use crate::world::Function;

/// All that an engine saw of one cell.
#[derive(Debug, Default)]
pub struct Observed {
    pub counts: Progress,
    pub findings: Vec<Finding>,
    /// What kept it from doing all its work.
    pub obstacle: Option<Obstacle>,
    /// For a search, which schedules it is sure to have covered.
    pub searched: Option<Searched>,
    pub weak_search: Option<WeakSearch>,
    /// Whether the library was seen to attempt a transaction.
    pub elision_active: bool,
    /// For each parameter that rotated, the rounds of each value that the library offers.
    pub rotation: BTreeMap<String, BTreeMap<String, Tally>>,
    pub code_coverage: Option<Box<CodeCoverage>>,
    pub declined: Vec<Declined>,
    /// The file that really served each tested function.
    pub served_by: BTreeMap<String, String>,
    /// The preloads that serve no function at all.
    pub idle_preloads: Vec<String>,
    pub observations: BTreeMap<String, u64>,
    /// What only this engine has to say, one sentence each.
    pub notes: Vec<String>,
    pub stacks: Vec<Stack>,
    pub cpus: Vec<usize>,
    pub exposure: Option<Exposure>,
    pub watched: Option<Watched>,
    pub explored: Option<Explored>,
}

/// Why a cell cannot pass, whatever its counts.
#[derive(Clone, Debug)]
pub enum Obstacle {
    /// It cannot apply to this library or host.
    Inapplicable(String),
    /// The harness could not run it.
    Broken(String),
    /// It ran, but may have missed a fault.
    Doubt(String),
}

/// The schedules that a search has covered, besides random ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Searched {
    NoBound,
    /// All with up to this many preemptions.
    Bound(u32),
    Everything,
}

/// A parameter's value that a function of the library refuses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declined {
    pub parameter: &'static str,
    pub value: String,
    pub by: Function,
}

impl Observed {
    /// Adds a finding, unless it has been made already. Says whether it was new.
    pub fn add_finding(&mut self, finding: Finding) -> bool {
        let is_new =
            !self.findings.iter().any(|known| Signature::of(known).matches(&Signature::of(&finding)));
        self.findings.extend(is_new.then_some(finding));
        is_new
    }

    /// Keeps the first obstacle, which is nearest to the cause.
    pub fn hinder(&mut self, obstacle: Obstacle) {
        self.obstacle.get_or_insert(obstacle);
    }
}

impl From<Obstacle> for Observed {
    fn from(obstacle: Obstacle) -> Self {
        Self { obstacle: Some(obstacle), ..Self::default() }
    }
}
