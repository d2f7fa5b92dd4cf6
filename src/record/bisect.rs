//! The record of a bisect's answer.

use serde::{Deserialize, Serialize};

use super::CellRecord;
use crate::world::Kind;

/// Which way a change went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    Broke,
    Fixed,
}

/// Without an answer, the first four fields are `None` and `reason` says why.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BisectRecord {
    pub change: Option<Direction>,
    pub last_old: Option<String>,
    pub first_new: Option<String>,
    pub confidence: Option<f64>,
    pub reason: Option<String>,
    /// The revisions between the two that could not be tested. The change may be in any of them.
    #[serde(default)]
    pub untested: Vec<String>,
    /// Failures that the passing end has too.
    #[serde(default)]
    pub ignored_kinds: Vec<Kind>,
    #[serde(default)]
    pub workload: String,
    #[serde(default)]
    pub total_revisions: usize,
    /// Those that were tried, oldest first.
    #[serde(default)]
    pub revisions: Vec<RevisionRecord>,
    /// A failing run on the failing side of the change.
    #[serde(default)]
    pub example: Option<Box<CellRecord>>,
}

/// The runs on one revision.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RevisionRecord {
    /// Counted from 1 at the old end.
    pub position: usize,
    pub name: String,
    pub about: String,
    pub runs: u32,
    /// Runs with a kind of failure that counts.
    pub failures: u32,
    /// Every kind that it showed.
    pub kinds: Vec<Kind>,
    /// Why it was stepped round.
    pub problem: Option<String>,
}
