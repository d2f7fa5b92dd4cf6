//! The records that open and close a run.

use serde::{Deserialize, Serialize};

use super::{Smt, Verdict};

/// The machine that a run was on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostInfo {
    pub name: String,
    pub kernel: String,
    pub arch: String,
    pub cpu: String,
    /// How many CPUs the run was allowed to use.
    pub cpus: usize,
    /// The cgroup's limit, in CPUs.
    pub cpu_quota: Option<f64>,
    pub cores: usize,
    pub sockets: usize,
    pub smt: Smt,
    pub threads_per_core: usize,
    /// Whether the CPU has hardware transactional memory.
    pub htm: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub htm_flaw: Option<HtmFlaw>,
}

/// Why newer glibcs leave a CPU's transactional memory alone. Older ones elide all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HtmFlaw {
    #[serde(rename = "RTM_ALWAYS_ABORT")]
    AlwaysAborts,
    #[serde(rename = "no HTM_NOSC")]
    LacksNosc,
}

impl HostInfo {
    /// What to add to "HTM" or "no HTM".
    pub fn htm_remark(&self) -> &'static str {
        match self.htm_flaw {
            None => "",
            Some(HtmFlaw::AlwaysAborts) => " (RTM_ALWAYS_ABORT: newer glibcs do not elide)",
            Some(HtmFlaw::LacksNosc) => " (no HTM_NOSC: newer glibcs do not elide)",
        }
    }

    /// A machine with SMT switched over counts as another, so that its results stand side by side.
    pub fn is_same_machine(&self, other: &Self) -> bool {
        self.name == other.name && self.smt == other.smt
    }
}

/// The first record of a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunRecord {
    /// The version of lockrattle.
    pub version: String,
    /// Seconds since 1970.
    pub started: f64,
    pub host: HostInfo,
    pub command: Vec<String>,
    pub seed: u64,
    /// The name of the plan's file.
    pub plan: Option<String>,
    /// The value of `--night`.
    pub night: Option<String>,
    pub shard: Option<Shard>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub moves: Vec<Move>,
    /// The keys of the planned cells.
    pub cells: Vec<String>,
}

impl RunRecord {
    /// How many cells it has together with any other shards.
    pub fn total_cells(&self) -> usize {
        self.shard.as_ref().map_or(self.cells.len(), |shard| shard.total)
    }

    pub fn starting_now(host: HostInfo, command: Vec<String>, seed: u64, cells: Vec<String>) -> Self {
        let started = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as f64 / 1e3;
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            started,
            host,
            command,
            seed,
            cells,
            ..Self::default()
        }
    }
}

/// Which part of a larger run this is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// From 1.
    pub number: u32,
    pub of: u32,
    /// A hash of the cells of all shards, by which those know each other.
    pub matrix: String,
    /// How many cells all shards have together.
    pub total: usize,
}

impl Shard {
    pub const MOST: u32 = 100_000;
}

/// A run was resumed on another machine, or under another kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Move {
    pub host: HostInfo,
    /// How many cells were done by then.
    pub cells_before: usize,
}

/// The last record of a run. It counts cells.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub pass: usize,
    pub fail: usize,
    pub inconclusive: usize,
    pub skip: usize,
    pub error: usize,
    /// Planned cells that have no record.
    pub missing: usize,
    /// The failures that nothing excuses, those that the baseline has too, and those that the plan expects.
    pub new: usize,
    pub still_there: usize,
    pub expected: usize,
    /// The passes that failed in the baseline.
    pub fixed: usize,
    /// Shards and results files that a merge lacks. A run by itself has none.
    #[serde(skip)]
    pub missing_runs: usize,
    pub interrupted: bool,
    pub seconds: f64,
    /// If the budget was too short for some cell to reach the floor, the seconds that would do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget_needed: Option<f64>,
    pub exit: u8,
}

impl Summary {
    /// Counts one cell.
    pub fn count(&mut self, verdict: Verdict) {
        *match verdict {
            Verdict::Pass => &mut self.pass,
            Verdict::Fail => &mut self.fail,
            Verdict::Inconclusive => &mut self.inconclusive,
            Verdict::Skip => &mut self.skip,
            Verdict::Error => &mut self.error,
        } += 1;
    }

    /// The process's exit status for these counts. A run that tested nothing is never a success.
    pub fn exit_status(&self) -> u8 {
        if self.interrupted {
            exit::INTERRUPTED
        } else if self.new > 0 {
            exit::FINDING
        } else if self.pass + self.fail == 0
            || self.error + self.inconclusive + self.missing + self.missing_runs > 0
        {
            exit::UNDECIDED
        } else {
            exit::CLEAN
        }
    }
}

/// The exit statuses.
pub mod exit {
    pub const CLEAN: u8 = 0;
    pub const FINDING: u8 = 1;
    pub const BAD_INPUT: u8 = 2;
    pub const UNDECIDED: u8 = 3;
    pub const INTERRUPTED: u8 = 130;
}
