//! Records taken together: read back from files, merged across shards, hosts and nights, and judged.

mod batches;
mod find;
mod history;
mod read;
mod review;

pub use batches::Entry;
pub use find::{Found, find_baseline, find_results};
pub use history::{Change, Since};
pub use read::read_file;
pub use review::{Case, MissingShards, Review, Standing};

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::record::{CellRecord, HostInfo, RunRecord};

/// The name of the results file in a run's folder.
pub const FILE_NAME: &str = "results.jsonl";

/// The names under which a folder keeps the results that later runs have replaced, oldest first.
pub fn earlier_names() -> impl Iterator<Item = String> {
    (1..).map(|number| format!("results.{number}.jsonl"))
}

/// What one run recorded.
#[derive(Clone, Debug, Default)]
pub struct RunResults {
    /// What its replay paths are relative to.
    pub folder: PathBuf,
    pub opening: RunRecord,
    pub controls: Vec<CellRecord>,
    pub cells: Vec<CellRecord>,
    /// The keys of those that have only a `failure` record.
    pub unfinished: BTreeSet<String>,
}

impl RunResults {
    /// The machine that `cells[index]` ran on. A resumed run may have moved.
    pub fn host_of(&self, index: usize) -> &HostInfo {
        let moved = self.opening.moves.iter().rfind(|moved| moved.cells_before <= index);
        moved.map_or(&self.opening.host, |moved| &moved.host)
    }
}
