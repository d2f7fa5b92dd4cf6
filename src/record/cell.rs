//! The record of one cell.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    CodeCoverage, Elision, Engine, Expectation, Finding, Guard, Memory, Placement, Signature, Smt, Stack,
    Verdict, Watched,
};
use crate::libc::{Arch, Flavour, Libc};

/// What was run, and what came of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CellRecord {
    /// A key of the matrix values that stays the same when the library is rebuilt.
    pub cell: String,
    pub workload: String,
    /// The command, if the workload is a user's program.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub program: Vec<String>,
    /// The parameters that `--set` fixed.
    pub params: BTreeMap<String, String>,
    pub engine: Engine,
    pub libc: LibcInfo,
    pub preload: Vec<String>,
    /// The description of the custom lock that was tested.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<String>,
    pub placement: Placement,
    pub threads: u32,
    pub elision: Elision,
    /// Only for explore. Where a record of that lacks it, it was `sc`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
    pub guard: Guard,
    pub env: BTreeMap<String, String>,
    pub seed: u64,
    #[serde(default)]
    pub smt: Smt,
    pub seconds: f64,
    /// The part of `seconds` beyond its share, which it took to reach the floor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overtime: Option<f64>,
    /// Hashes of the preloaded files, of a custom lock's files and of the program, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub file_ids: BTreeMap<String, String>,
    /// The failures that the plan expects here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub expected: Vec<Expectation>,
    /// A shell command that runs this cell alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun: Option<String>,
    /// Whether a signal cut it short before it found anything. `--resume` runs such a cell again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub throughput: Option<Throughput>,
    #[serde(flatten)]
    pub outcome: Outcome,
}

impl CellRecord {
    /// For the control's record: whether it shows the late write that was planted.
    pub fn has_caught_control(&self) -> bool {
        self.outcome.findings.iter().any(|finding| finding.kind == crate::world::Kind::WriteAfterDestroy)
    }

    /// The expected failure that excuses `finding`.
    pub fn expectation_for(&self, finding: &Finding) -> Option<&Expectation> {
        self.expected.iter().find(|expectation| expectation.covers(finding))
    }

    /// Whether this cell has already shown the fault that `finding` is in `other`. Without an offset, too
    /// little ties together the findings of two workloads.
    pub fn has_told(&self, other: &Self, finding: &Finding) -> bool {
        let is_same = |own: &Finding| {
            Signature::of(own).matches(&Signature::of(finding))
                && own.known_bug == finding.known_bug
                && (self.workload == other.workload || finding.offset.is_some())
        };
        (&self.libc, &self.preload, &self.lock, &self.program)
            == (&other.libc, &other.preload, &other.lock, &other.program)
            && self.outcome.findings.iter().any(is_same)
    }

    /// Whether the same code was tested both times.
    pub fn has_the_build_of(&self, other: &Self) -> bool {
        self.libc.id == other.libc.id && self.file_ids == other.file_ids
    }
}

/// Samples of how often a second a lock was taken and released.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Throughput {
    /// Shared by the cells that were sampled in turns. Their samples pair up by position.
    pub series: String,
    /// By one thread, while the others slept.
    pub alone: Vec<u64>,
    /// By all the cell's threads together.
    pub contended: Vec<u64>,
}

/// Which library a cell ran on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LibcInfo {
    pub name: String,
    pub kind: Flavour,
    pub version: String,
    pub arch: Arch,
    pub id: String,
}

impl From<&Libc> for LibcInfo {
    fn from(libc: &Libc) -> Self {
        Self {
            name: libc.name.clone(),
            kind: libc.flavour,
            version: libc.version.clone(),
            arch: libc.arch,
            id: libc.id.clone(),
        }
    }
}

/// The verdict on a cell, and the work behind it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub verdict: Verdict,
    /// Why the verdict is neither `pass` nor `fail`.
    pub reason: Option<String>,
    /// Rounds, schedules or program runs.
    pub rounds: u64,
    /// Rounds that reached the race.
    #[serde(default)]
    pub reached: u64,
    /// Rounds with a finding.
    pub hits: u64,
    /// Whether the library was seen to attempt a transaction.
    pub elision_active: bool,
    pub findings: Vec<Finding>,
    /// What a pass covered, as a sentence.
    #[serde(default)]
    pub coverage: Option<String>,
    /// With `--coverage`, what explore reached of the library's synchronisation code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code_coverage: Option<Box<CodeCoverage>>,
    /// For a pass of explore: it ran every schedule with up to this many preemptions, or every one at all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preemption_bound: Option<u32>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exhaustive: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weak_search: Option<WeakSearch>,
    /// If it had too little time to reach the floor, about how much would do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds_needed: Option<f64>,
    /// For each parameter that rotated, the rounds that each of its values got.
    #[serde(default)]
    pub rotation: BTreeMap<String, BTreeMap<String, Tally>>,
    /// The file that really served each tested function.
    #[serde(default)]
    pub served_by: BTreeMap<String, String>,
    /// How often the workload made each of its observations.
    #[serde(default)]
    pub observations: BTreeMap<String, u64>,
    /// What was left out or went unusually, one sentence each.
    #[serde(default)]
    pub notes: Vec<String>,
    /// The threads of a program's run that was idle or silent when it was ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stacks: Vec<Stack>,
    /// The CPUs that the threads were bound to, if any.
    #[serde(default)]
    pub cpus: Vec<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exposure: Option<Exposure>,
    /// Only under a guard that checks something.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watched: Option<Watched>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub explored: Option<Explored>,
}

/// What explore saw of a user's program.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Explored {
    /// The most that one schedule had, the main thread included.
    pub threads: u32,
    /// The same for its accesses to memory that is no thread's own, with its system calls.
    pub shared_accesses: u32,
    /// How many instructions were seen to race with another.
    pub racing_instructions: u32,
    /// The most allocations in one schedule, unless the allocator could not be watched.
    pub allocations: Option<u64>,
    /// The SHA-256 of all that it printed in the default schedule.
    pub output_sha256: String,
}

/// What explore did beyond sequential consistency.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WeakSearch {
    pub model: String,
    /// Those with a weak access, and those of them whose fault was dropped since the model may forbid it.
    pub schedules: u64,
    pub forbidden: u64,
    /// It ran every schedule with up to so many preemptions and weak accesses, or every one at all.
    pub preemption_bound: Option<u32>,
    pub access_bound: Option<u32>,
    pub exhaustive: bool,
}

/// How long a user's program was watched. `rounds` counts its runs, and `hits` those that failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Exposure {
    /// The lifetimes of all runs together, less `idle_seconds`.
    pub seconds: f64,
    /// Runs that were still making progress when the cell's time was up.
    pub survived: u64,
    /// Runs that were alive then but had stopped making any, and for how long in all.
    #[serde(default)]
    pub idle: u64,
    #[serde(default)]
    pub idle_seconds: f64,
    /// Runs with a failure that `--ignore` matched.
    pub ignored: u64,
}

/// How many rounds ran, and how many of them reached the race.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub rounds: u64,
    pub reached: u64,
}
