//! The control: a planted late write that stress must catch on this host before its passes count.

use std::sync::Arc;
use std::time::Duration;

use super::run_cell;
use crate::engine::{Job, Limits};
use crate::host::Host;
use crate::libc::{Arch, Libc};
use crate::plan::{Cell, Model, Preload};
use crate::record::{CellRecord, Engine, Verdict};
use crate::workloads;
use crate::world::Kind;

/// It normally takes milliseconds; this allows for a host that is badly overloaded.
const PATIENCE: Duration = Duration::from_secs(5);

/// Runs the control for a run whose first stress cell is `first`.
pub fn run(host: &Host, first: &Cell, run_seed: u64, budget: Option<Duration>) -> CellRecord {
    // The library under test may be too broken to carry the model, so the host's own is preferred.
    let libc = match first.libc.name == "host" && first.libc.arch == Arch::HOST {
        true => Arc::clone(&first.libc),
        false => Libc::host().map_or_else(|_| Arc::clone(&first.libc), Arc::new),
    };
    let mut cell =
        Cell::new(workloads::position("mutex-destroy").expect("it is in the table"), Engine::Stress, libc);
    cell.preload = vec![Preload::Model(Model::named("elision-late-write").expect("it is in the table"))];
    cell.fixed.extend(["storage", "type", "acquire"].map(|name| (name, 0)));
    let duration = budget.map_or(PATIENCE, |budget| PATIENCE.min(budget / 2));
    run_cell(
        &cell,
        &Job::new(cell.seed(run_seed), Limits { duration: Some(duration), ..Limits::default() }),
        host,
    )
}

/// Withdraws a pass if the control was not caught.
pub fn qualify(record: &mut CellRecord, control: &CellRecord) {
    let caught = control.outcome.findings.iter().any(|finding| finding.kind == Kind::WriteAfterDestroy);
    if !caught && record.outcome.verdict == Verdict::Pass {
        record
            .outcome
            .conclude(Verdict::Inconclusive, "the control was not caught, so finding nothing proves nothing");
    }
}
