//! The records that open and close a run.

use serde::{Deserialize, Serialize};

use super::Verdict;

numbered! {
    /// Whether a host's cores run several hardware threads.
    pub enum Smt {
        On = "on",
        /// The CPU has it, but it is switched off.
        Off = "off",
        Unsupported = "unsupported",
    }
}

/// The machine that a run was on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
}

/// The first record of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunRecord {
    /// The version of lockrattle.
    pub version: String,
    /// Seconds since 1970.
    pub started: u64,
    pub host: HostInfo,
    pub command: Vec<String>,
    pub seed: u64,
    /// The keys of the planned cells.
    pub cells: Vec<String>,
}

impl RunRecord {
    pub fn starting_now(host: HostInfo, command: Vec<String>, seed: u64, cells: Vec<String>) -> Self {
        let started = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        Self { version: env!("CARGO_PKG_VERSION").into(), started, host, command, seed, cells }
    }
}

/// The last record of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub pass: usize,
    pub fail: usize,
    pub inconclusive: usize,
    pub skip: usize,
    pub error: usize,
    /// Planned cells that have no record.
    pub missing: usize,
    pub interrupted: bool,
    pub seconds: f64,
    pub exit: u8,
}

impl Summary {
    /// Counts one planned cell as done.
    pub fn count(&mut self, verdict: Verdict) {
        self.missing = self.missing.saturating_sub(1);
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
        } else if self.fail > 0 {
            exit::FINDING
        } else if self.pass == 0 || self.error + self.inconclusive + self.missing > 0 {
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
