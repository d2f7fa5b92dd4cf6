//! Weak memory, in two halves.
//!
//! `views` is quick and liberal. As a schedule runs, it says which loads could return an old value and which stores
//! could land early, and it knows no dependencies. `axioms` is slow and strict: from a `log` of one schedule, made
//! into an `execution`, it says whether the architecture allows that, and `explain` says which ordering is missing.
//!
//! Both take accesses in the order of the schedule, so a load never returns a later store: there is no load buffering.

mod axioms;
mod execution;
mod explain;
mod log;
mod relation;
mod views;

pub use explain::{Explanation, Gap, Need, Overtaking};
pub use log::{Log, Logged, Origin};
pub use views::{Overtaken, Views};

use super::kernel::Machine;
use crate::arch::MemoryModel;
use axioms::Verdict;
use execution::Execution;

impl Log {
    /// Says which orderings the schedule lacks, or `None` unless the architecture is sure to allow it.
    pub fn judge(&self, model: MemoryModel, machine: &Machine) -> Option<Explanation> {
        let mut explanation = Explanation::default();
        for span in self.spans() {
            let execution = Execution::new(&self.entries, span, machine)?;
            let Verdict::Allowed { ordered } = execution.check(model) else { return None };
            explanation.add(&execution, model, &ordered);
        }
        (self.awaited == 0).then_some(explanation)
    }
}
