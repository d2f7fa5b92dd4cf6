//! Whether a generated program that fails has stumbled on the scenario of a known bug.

use crate::evidence::{Futex, State, Word};
use crate::libc::layout;
use crate::record::{CellRecord, Finding};
use crate::workloads::generated::{Mode, Op, Patience, Program, Reach, Variety};
use crate::workloads::{
    MutexType, RwlockType, Workload, cond_lost_wakeup, cond_stolen_signal, rwlock_expired_writer,
    sem_stale_post,
};
use crate::world::Function;

/// A call that a thread is asleep in, and the field of the object that it sleeps on.
type Sleep = (Function, Option<&'static str>);

/// The regression workload whose scenario the program contains, if a thread is also stuck where that
/// bug leaves one.
pub fn scenario_of(record: &CellRecord, finding: &Finding) -> Option<&'static Workload> {
    let libc = &record.libc;
    let sleep = |state: &State| match state {
        State::Asleep(function, Some(Futex { word: Word::InObject(primitive, offset), .. })) => {
            let field = layout::field_in(libc.kind, &libc.version, libc.arch, *primitive, *offset);
            Some((function.without_clock(), field.map(|field| field.name)))
        }
        State::Asleep(function, _) => Some((function.without_clock(), None)),
        _ => None,
    };
    let sleeps: Vec<Sleep> = finding.evidence.as_ref()?.states().filter_map(sleep).collect();
    scenario(&super::genome_of(record, finding)?.program(), &sleeps)
}

fn scenario(program: &Program, sleeps: &[Sleep]) -> Option<&'static Workload> {
    let sleeps_on = |functions: [Function; 2], fields: &[&str]| {
        let is_wanted = |field: &str| fields.contains(&field);
        sleeps.iter().any(|(function, field)| functions.contains(function) && field.is_some_and(is_wanted))
    };
    let count = |wanted: fn(Op) -> bool| program.steps.iter().filter(|step| wanted(step.op)).count();
    let only = |wanted: fn(Variety) -> bool| program.objects.iter().flatten().all(|it| wanted(it.variety));

    let cond_waits = [Function::CondWait, Function::CondTimedwait];
    let signals_compete = only(|variety| matches!(variety, Variety::Cond { .. } | Variety::Mutex(_)))
        && count(|op| {
            matches!(op, Op::Notify(Reach::One) | Op::NotifyBare(Reach::One) | Op::NotifyLate(Reach::One))
        }) > 1
        && threads_that(program, |op| matches!(op, Op::Wait(..))) > 1;
    let writer_expires = only(|variety| matches!(variety, Variety::Rwlock(_)))
        && count(|op| op == Op::Lock(Mode::Write, Patience::BRIEF)) > 0;
    let posts_overlap = only(|variety| matches!(variety, Variety::Sem { .. }))
        && threads_that(program, |op| op == Op::Post) > 1
        && threads_that(program, |op| matches!(op, Op::Take(patience) if !patience.gives_up())) > 1;
    let read_locks = [Function::RwlockRdlock, Function::RwlockTimedrdlock];
    // Each of glibc's bugs belongs to one design, which the futex word gives away.
    [
        (
            &cond_lost_wakeup::WORKLOAD,
            signals_compete && sleeps_on(cond_waits, &["__g_signals[0]", "__g_signals[1]"]),
        ),
        (&cond_stolen_signal::WORKLOAD, signals_compete && sleeps_on(cond_waits, &["__futex"])),
        (&rwlock_expired_writer::WORKLOAD, writer_expires && sleeps_on(read_locks, &["__readers_wakeup"])),
        (
            &sem_stale_post::WORKLOAD,
            posts_overlap
                && sleeps.iter().any(|(call, _)| matches!(call, Function::SemWait | Function::SemTimedwait)),
        ),
    ]
    .into_iter()
    .find_map(|(workload, fits)| fits.then_some(workload))
}

/// LR-1 needs that.
pub fn preferred_writer_expires(program: &Program) -> bool {
    program.steps.iter().any(|step| {
        step.op == Op::Lock(Mode::Write, Patience::BRIEF)
            && program.variety(step.object) == Some(Variety::Rwlock(RwlockType::PreferWriter))
    })
}

/// LR-7 needs that.
pub fn owner_dies_under_inheritance(program: &Program) -> bool {
    program.steps.iter().any(|step| {
        step.op == Op::Abandon
            && program.variety(step.object) == Some(Variety::Mutex(MutexType::RobustInheriting))
    })
}

pub fn has_inheriting_mutex(program: &Program) -> bool {
    let mut varieties = program.steps.iter().filter_map(|step| program.variety(step.object));
    varieties.any(|it| matches!(it, Variety::Mutex(kind) if kind.inherits()))
}

fn threads_that(program: &Program, wanted: fn(Op) -> bool) -> usize {
    program.threads().filter(|thread| program.steps_of(*thread).any(|step| wanted(step.op))).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workloads::generated::{Genome, Mix};

    /// How many of a thousand programs would get each name, with a thread asleep like this.
    fn named(mix: Mix, sleep: Sleep) -> Vec<(&'static str, usize)> {
        let programs = (1..=1000).map(|number| Genome { mix, number, omit: 0, plain: 0 }.program());
        let mut names: Vec<_> =
            programs.filter_map(|program| Some(scenario(&program, &[sleep])?.name)).collect();
        names.sort_unstable();
        names.chunk_by(PartialEq::eq).map(|equal| (equal[0], equal.len())).collect()
    }

    #[test]
    fn a_name_needs_both_the_scenario_and_the_place() {
        for (mix, sleep, workload) in [
            (Mix::Cond, (Function::CondWait, Some("__g_signals[1]")), "cond-lost-wakeup"),
            (Mix::Cond, (Function::CondWait, Some("__futex")), "cond-stolen-signal"),
            (Mix::Rwlock, (Function::RwlockRdlock, Some("__readers_wakeup")), "rwlock-expired-writer"),
            (Mix::Sem, (Function::SemWait, None), "sem-stale-post"),
        ] {
            assert!(matches!(named(mix, sleep)[..], [(name, 50..700)] if name == workload), "{sleep:?}");
            assert_eq!(named(Mix::Mutex, sleep), []);
            assert_eq!(named(mix, (Function::MutexLock, None)), []);
        }
        assert_eq!(named(Mix::Cond, (Function::CondWait, Some("__lock"))), []);
        assert_eq!(named(Mix::Rwlock, (Function::RwlockRdlock, Some("__wrphase_futex"))), []);
    }
}
