//! The records that a run emits. Everything that users see is derived from them.

mod bisect;
mod cell;
mod code_coverage;
mod finding;
mod names;
mod run;
mod signature;
mod watched;

pub use bisect::{BisectRecord, Direction, RevisionRecord};
pub use cell::{CellRecord, Explored, Exposure, LibcInfo, Outcome, Tally, Throughput, WeakSearch};
pub use code_coverage::{CodeCoverage, FunctionCoverage, Offsets};
pub use finding::{
    Attachment, Finding, Listing, ListingColumn, MissingOrdering, Stack, StuckThread, Timeline, TimelineEvent,
};
pub use names::{Elision, Engine, Guard, Memory, Placement, Smt, Verdict};
pub use run::{HostInfo, HtmFlaw, Move, RunRecord, Shard, Summary, exit};
pub use signature::{Expectation, Signature};
pub use watched::Watched;

use serde::{Deserialize, Serialize};

/// The version of the record format. Fields may be added within a version; none may change.
pub const FORMAT: u32 = 1;

/// One line of a results file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Record {
    Run(RunRecord),
    /// A cell with a planted fault. It has done its job if its verdict is `fail`.
    Control(CellRecord),
    Cell(CellRecord),
    /// A cell that has failed and is still running. A later record of it replaces this.
    Failure(CellRecord),
    Bisect(BisectRecord),
    Summary(Summary),
}

impl Record {
    /// The record as one line of JSON, without the line end.
    pub fn to_line(&self) -> String {
        #[derive(Serialize)]
        struct Line<'a> {
            format: u32,
            #[serde(flatten)]
            record: &'a Record,
        }
        serde_json::to_string(&Line { format: FORMAT, record: self }).expect("records have only string keys")
    }
}
