//! On a library with one planted fault, the workload for that fault finds it.

use lockrattle::world::Kind;
use lockrattle::world::Primitive::{self, Barrier, Cond, Mutex, Rwlock, Sem, Spin};

use crate::posix::Library::{self, Broken, Elided};
use crate::posix::{CountUpdate, Fault, Transactions};
use crate::scheduler::Finding;
use crate::search::{Scope, search_workload};

const TWO: Scope = Scope::bounded(2, 2);

#[track_caller]
fn assert_finds(workload: &str, settings: &str, library: Library, scope: Scope, finding: Finding) {
    for (parameters, counts) in search_workload(workload, settings, library, scope) {
        let case = format!("{workload} {parameters:?} on {library:?}: {counts:?}");
        let hits = *counts.findings.get(&finding).expect(&case);
        assert!(finding != Finding::LateWrite || hits < counts.schedules, "only some hit the window: {case}");
    }
}

#[test]
fn the_2016_bug_is_found() {
    let buggy = Elided(CountUpdate::AfterRelease, Transactions::Abort);
    assert_finds("mutex-destroy", "acquire", buggy, Scope::EVERY_SCHEDULE_OF_TWO, Finding::LateWrite);
    assert_finds("adapt-count", "", buggy, TWO, Finding::LateWrite);
}

#[test]
fn the_2016_bug_hides_while_every_transaction_commits() {
    let hidden = Elided(CountUpdate::AfterRelease, Transactions::Commit);
    for (_, counts) in search_workload("mutex-destroy", "", hidden, Scope::EVERY_SCHEDULE_OF_TWO) {
        assert!(counts.findings.is_empty(), "{counts:?}");
    }
}

#[test]
fn a_late_write_is_found_in_every_primitive() {
    for (primitive, workload, settings) in [
        (Mutex, "mutex-destroy", "acquire"),
        (Mutex, "cond-completion", "submit"),
        (Rwlock, "rwlock-destroy", "acquire order"),
        (Spin, "spin-destroy", "acquire"),
        (Sem, "sem-destroy", "acquire"),
        (Cond, "cond-destroy", "wake wait"),
        (Barrier, "barrier-destroy", ""),
        (Mutex, "alloc-churn", "lock=mutex"),
        (Rwlock, "alloc-churn", "lock=rwlock"),
        (Spin, "alloc-churn", "lock=spin"),
        (Sem, "alloc-churn", "lock=sem"),
    ] {
        assert_finds(workload, settings, Broken(primitive, Fault::LateWrite), TWO, Finding::LateWrite);
    }
}

#[test]
fn each_check_fires_on_its_fault() {
    let checks: [(Primitive, Fault, &str, &str, Kind); 14] = [
        (Mutex, Fault::NoExclusion, "mutex-contend", "", Kind::Exclusion),
        (Mutex, Fault::NoExclusion, "mutex-destroy", "", Kind::Exclusion),
        (Mutex, Fault::NoExclusion, "adapt-count", "", Kind::Exclusion),
        (Mutex, Fault::NoExclusion, "cond-completion", "submit=unlocked", Kind::Exclusion),
        (Mutex, Fault::IgnoresOwner, "mutex-contend", "type=errorcheck ownership=1", Kind::WrongResult),
        (Rwlock, Fault::NoExclusion, "rwlock-contend", "", Kind::Exclusion),
        (Rwlock, Fault::IgnoresReaders, "rwlock-contend", "", Kind::Exclusion),
        (Rwlock, Fault::IgnoresReaders, "rwlock-destroy", "order=read-write", Kind::Exclusion),
        (Spin, Fault::NoExclusion, "spin-contend", "", Kind::Exclusion),
        (Spin, Fault::NoExclusion, "spin-destroy", "", Kind::Exclusion),
        (Sem, Fault::NoExclusion, "sem-contend", "", Kind::Exclusion),
        (Sem, Fault::ExtraToken, "sem-contend", "", Kind::WrongResult),
        (Barrier, Fault::NoExclusion, "barrier-destroy", "", Kind::WrongResult),
        (Barrier, Fault::NoSerialThread, "barrier-destroy", "", Kind::WrongResult),
    ];
    for (primitive, fault, workload, settings, kind) in checks {
        assert_finds(workload, settings, Broken(primitive, fault), TWO, Finding::reported(kind));
    }
}

#[test]
fn a_lost_wake_up_leaves_a_role_stuck() {
    for (primitive, fault, workload, settings, scope) in [
        (Mutex, Fault::LostWakeup, "mutex-contend", "", TWO),
        (Rwlock, Fault::LostWakeup, "rwlock-contend", "", TWO),
        (Sem, Fault::LostWakeup, "sem-contend", "", TWO),
        (Cond, Fault::LostWakeup, "cond-completion", "", TWO),
        (Cond, Fault::LostWakeup, "cond-lost-wakeup", "signals=2", Scope::bounded(3, 0)),
        (Cond, Fault::StolenSignal, "cond-stolen-signal", "", Scope::bounded(4, 1)),
    ] {
        assert_finds(workload, settings, Broken(primitive, fault), scope, Finding::Stuck);
    }
}
