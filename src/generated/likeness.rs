//! Whether a generated program that hangs has stumbled on the scenario of a known bug.

use crate::record::{CellRecord, Finding};
use crate::workloads::generated::{Mode, Op, Patience, Program, Reach, Variety};
use crate::world::Function;

/// The regression workload whose scenario the program contains, if a thread is also stuck where that
/// bug leaves one.
pub fn scenario_of(record: &CellRecord, finding: &Finding) -> Option<&'static str> {
    let program = super::genome_of(record, finding)?.program();
    let is_stuck = |functions: [Function; 2], place: &str| {
        let is_in = |state: &str| functions.iter().any(|function| state.contains(function.name()));
        finding.stuck.iter().any(|stuck| is_in(&stuck.state) && stuck.state.contains(place))
    };
    let count = |wanted: fn(Op) -> bool| program.steps.iter().filter(|step| wanted(step.op)).count();
    let only = |wanted: fn(Variety) -> bool| program.objects.iter().flatten().all(|it| wanted(it.variety));

    let cond_waits = [Function::CondWait, Function::CondTimedwait];
    let signals_compete = only(|variety| matches!(variety, Variety::Cond { .. } | Variety::Mutex(_)))
        && count(|op| matches!(op, Op::Notify(Reach::One) | Op::NotifyBare(Reach::One))) > 1
        && threads_that(&program, |op| matches!(op, Op::Wait(..))) > 1;
    let writer_expires = only(|variety| matches!(variety, Variety::Rwlock(_)))
        && count(|op| op == Op::Lock(Mode::Write, Patience::BRIEF)) > 0;
    let posts_overlap = only(|variety| matches!(variety, Variety::Sem { .. }))
        && threads_that(&program, |op| op == Op::Post) > 1
        && threads_that(&program, |op| matches!(op, Op::Take(patience) if !patience.gives_up())) > 1;
    // Each of the two condition variable bugs belongs to one design, which the futex word gives away.
    [
        ("cond-lost-wakeup", signals_compete && is_stuck(cond_waits, "__g_signals")),
        ("cond-stolen-signal", signals_compete && is_stuck(cond_waits, "__futex")),
        (
            "rwlock-expired-writer",
            writer_expires && is_stuck([Function::RwlockRdlock, Function::RwlockTimedrdlock], "is asleep"),
        ),
        (
            "sem-stale-post",
            posts_overlap && is_stuck([Function::SemWait, Function::SemTimedwait], "is asleep"),
        ),
    ]
    .into_iter()
    .find_map(|(workload, fits)| fits.then_some(workload))
}

fn threads_that(program: &Program, wanted: fn(Op) -> bool) -> usize {
    program.threads().filter(|thread| program.steps_of(*thread).any(|step| wanted(step.op))).count()
}
