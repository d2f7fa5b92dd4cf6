//! The harness's side of the workload `generated`: showing a program, shrinking it, and recognising it.

mod listing;
mod scenario;
mod shrink;

pub use listing::listing;
pub use scenario::{
    has_inheriting_mutex, owner_dies_under_inheritance, preferred_writer_expires, scenario_of,
};
pub use shrink::{shrink, summary};

use crate::plan::values_of;
use crate::record::{CellRecord, Finding};
use crate::workloads::Workload;
use crate::workloads::generated::{Genome, WORKLOAD};

pub fn is(workload: &Workload) -> bool {
    workload.name == WORKLOAD.name
}

/// The program that a finding was made with, if it was a generated one.
pub fn genome_of(record: &CellRecord, finding: &Finding) -> Option<Genome> {
    let values = values_of(&WORKLOAD, &finding.params).filter(|_| record.workload == WORKLOAD.name)?;
    Some(Genome::read(|index| values[index]))
}

/// Gives each finding of a generated program that program's text.
pub fn annotate(record: &mut CellRecord) {
    let mut findings = std::mem::take(&mut record.outcome.findings);
    for finding in &mut findings {
        finding.program = genome_of(record, finding).map(|genome| listing(&genome.program()));
    }
    record.outcome.findings = findings;
}
