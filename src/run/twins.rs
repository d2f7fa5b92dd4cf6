//! Drops the `elision on` twin of a cell in which the library would never begin a transaction.

use std::collections::{BTreeMap, HashSet};

use crossbeam::queue::SegQueue;

use crate::explore;
use crate::plan::{Cell, Plan};

/// Asks the emulator about each twin that nobody asked for by name. The answer is the same on every host, so
/// shards agree on their cells.
pub fn drop_idle_twins(plan: &mut Plan, jobs: usize) {
    let twins =
        plan.tasks.iter().map(|task| &task.cell).filter(|cell| cell.is_twin && cell.program().is_none());
    let idle = keys_of_idle(twins, jobs);
    plan.tasks.retain(|task| !idle.contains(&task.key));
}

/// Each library takes a boot, so they are shared out among `jobs` threads.
fn keys_of_idle<'c>(twins: impl Iterator<Item = &'c Cell>, jobs: usize) -> HashSet<String> {
    let mut by_guest = BTreeMap::<_, Vec<&Cell>>::new();
    for cell in twins {
        by_guest.entry((&cell.libc.id, cell.preload_names(), &cell.env)).or_default().push(cell);
    }
    let (workers, waiting, idle) = (jobs.min(by_guest.len()), SegQueue::new(), SegQueue::new());
    by_guest.into_values().for_each(|cells| waiting.push(cells));
    let work = || {
        while let Some(cells) = waiting.pop() {
            explore::without_transactions(&cells).into_iter().for_each(|cell| idle.push(cell.key()));
        }
    };
    crossbeam::scope(|scope| {
        // If no more threads can be had, those that there are do all the work.
        (1..workers).for_each(|_| _ = scope.builder().spawn(|_| work()));
        work();
    })
    .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    idle.into_iter().collect()
}
