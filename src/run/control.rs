//! The control: a planted late write that stress must catch on this host before its passes count.

use std::sync::Arc;
use std::time::Duration;

use super::run_cell;
use crate::engine::{Job, Limits};
use crate::host::Host;
use crate::libc::{Arch, Libc};
use crate::plan::{Cell, Model, Preload, Task};
use crate::record::{CellRecord, Engine};
use crate::verdict::{Observed, Obstacle};
use crate::workloads;

/// It normally takes milliseconds; this allows for a host that is badly overloaded.
const PATIENCE: Duration = Duration::from_secs(5);

/// The control of one run.
pub struct Control<'a> {
    host: &'a Host,
    /// The run's first stress cell, until the control has run. A run with none has no control.
    waiting: Option<&'a Cell>,
    run_seed: u64,
    budget: Option<Duration>,
    is_missed: bool,
    /// Until it is taken.
    pub record: Option<CellRecord>,
}

impl<'a> Control<'a> {
    /// Runs it now, unless it can run beside the first task. A command that ends at its first finding would
    /// otherwise spend a third of its time here.
    pub fn start(tasks: &'a [Task], host: &'a Host, run_seed: u64, budget: Option<Duration>) -> Self {
        let waiting = tasks.iter().map(|task| &task.cell).find(|cell| cell.engine == Engine::Stress);
        let mut control = Self { host, waiting, run_seed, budget, is_missed: false, record: None };
        let may_have_company = |cell: &Cell| {
            cell.engine == Engine::Stress
                && !cell.workload().times_lock
                && cell.threads as usize <= host.topology.parallelism()
        };
        if !tasks.first().is_some_and(|task| may_have_company(&task.cell)) {
            control.finish();
        }
        control
    }

    /// Does a stress cell's work, beside the control if that has yet to run. If the control is not caught,
    /// finding nothing proves nothing.
    pub fn qualify(&mut self, work: impl FnOnce() -> Observed) -> Observed {
        let mut observed = crossbeam::scope(|scope| {
            if self.waiting.is_some() {
                // If no thread can be had, it runs afterwards.
                let _ = scope.builder().spawn(|_| self.finish());
            }
            work()
        })
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.finish();
        if self.is_missed {
            observed.hinder(Obstacle::Doubt(
                "the control was not caught, so finding nothing proves nothing".into(),
            ));
        }
        observed
    }

    fn finish(&mut self) {
        let Some(first) = self.waiting.take() else { return };
        let record = run(self.host, first, self.run_seed, self.budget);
        self.is_missed = !record.has_caught_control();
        self.record = Some(record);
    }
}

fn run(host: &Host, first: &Cell, run_seed: u64, budget: Option<Duration>) -> CellRecord {
    // The library under test may be too broken to carry the model, so the host's own is preferred.
    let libc = match first.libc.name == "host" && first.libc.arch == Arch::HOST {
        true => Arc::clone(&first.libc),
        false => Libc::host().map_or_else(|_| Arc::clone(&first.libc), Arc::new),
    };
    let mut cell =
        Cell::new(workloads::position("mutex-destroy").expect("it is in the table"), Engine::Stress, libc);
    cell.preload = vec![Preload::Model(Model::named("elision-late-write").expect("it is in the table"))];
    // The storage rotates, so that the first rounds are on a guard page and need no second worker.
    cell.fixed.extend(["type", "acquire"].map(|name| (name, 0)));
    let duration = budget.map_or(PATIENCE, |budget| PATIENCE.min(budget / 2));
    run_cell(
        &cell,
        &Job::new(cell.seed(run_seed), Limits { duration: Some(duration), ..Limits::default() }),
        host,
    )
}
