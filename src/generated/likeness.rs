//! Whether a generated program that hangs has stumbled on the scenario of a known bug.

use crate::record::{CellRecord, Finding, StuckThread};
use crate::workloads::generated::{Mode, Op, Patience, Program, Reach, Variety};
use crate::world::Function;

/// The regression workload whose scenario the program contains, if a thread is also stuck where that
/// bug leaves one.
pub fn scenario_of(record: &CellRecord, finding: &Finding) -> Option<&'static str> {
    scenario(&super::genome_of(record, finding)?.program(), &finding.stuck)
}

fn scenario(program: &Program, stuck: &[StuckThread]) -> Option<&'static str> {
    let is_stuck = |functions: [Function; 2], place: &str| {
        let is_in = |state: &str| functions.iter().any(|function| state.contains(function.name()));
        stuck.iter().any(|stuck| is_in(&stuck.state) && stuck.state.contains(place))
    };
    let count = |wanted: fn(Op) -> bool| program.steps.iter().filter(|step| wanted(step.op)).count();
    let only = |wanted: fn(Variety) -> bool| program.objects.iter().flatten().all(|it| wanted(it.variety));

    let cond_waits = [Function::CondWait, Function::CondTimedwait];
    let signals_compete = only(|variety| matches!(variety, Variety::Cond { .. } | Variety::Mutex(_)))
        && count(|op| matches!(op, Op::Notify(Reach::One) | Op::NotifyBare(Reach::One))) > 1
        && threads_that(program, |op| matches!(op, Op::Wait(..))) > 1;
    let writer_expires = only(|variety| matches!(variety, Variety::Rwlock(_)))
        && count(|op| op == Op::Lock(Mode::Write, Patience::BRIEF)) > 0;
    let posts_overlap = only(|variety| matches!(variety, Variety::Sem { .. }))
        && threads_that(program, |op| op == Op::Post) > 1
        && threads_that(program, |op| matches!(op, Op::Take(patience) if !patience.gives_up())) > 1;
    let read_locks = [Function::RwlockRdlock, Function::RwlockTimedrdlock];
    // Each of glibc's bugs belongs to one design, which the futex word gives away.
    [
        ("cond-lost-wakeup", signals_compete && is_stuck(cond_waits, "__g_signals")),
        ("cond-stolen-signal", signals_compete && is_stuck(cond_waits, "__futex")),
        ("rwlock-expired-writer", writer_expires && is_stuck(read_locks, "__readers_wakeup")),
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workloads::generated::{Genome, Mix};

    /// How many of a thousand programs would get each name, with a thread asleep like this.
    fn named(mix: Mix, sleep: &str) -> Vec<(&'static str, usize)> {
        let stuck =
            [StuckThread { role: "thread B".into(), count: 1, state: format!("is asleep in {sleep}") }];
        let programs = (1..=1000).map(|number| Genome { mix, number, omit: 0, plain: 0 }.program());
        let mut names: Vec<_> = programs.filter_map(|program| scenario(&program, &stuck)).collect();
        names.sort_unstable();
        names.chunk_by(PartialEq::eq).map(|equal| (equal[0], equal.len())).collect()
    }

    #[test]
    fn a_name_needs_both_the_scenario_and_the_place() {
        for (mix, sleep, workload) in [
            (Mix::Cond, "pthread_cond_wait, on __g_signals[1] of the condition variable", "cond-lost-wakeup"),
            (Mix::Cond, "pthread_cond_wait, on __futex of the condition variable", "cond-stolen-signal"),
            (
                Mix::Rwlock,
                "pthread_rwlock_rdlock, on __readers_wakeup of the rwlock",
                "rwlock-expired-writer",
            ),
            (Mix::Sem, "sem_wait", "sem-stale-post"),
        ] {
            assert!(matches!(named(mix, sleep)[..], [(name, 50..700)] if name == workload), "{sleep}");
            assert_eq!(named(Mix::Mutex, sleep), []);
            assert_eq!(named(mix, "pthread_mutex_lock"), []);
        }
        assert_eq!(named(Mix::Cond, "pthread_cond_wait, on __lock of the mutex"), []);
        assert_eq!(named(Mix::Rwlock, "pthread_rwlock_rdlock, on __wrphase_futex of the rwlock"), []);
    }
}
