//! On correct libraries, no schedule misuses a primitive, gets stuck or trips a check.

use crate::posix::Library::{self, Elided, Liberal, Plain};
use crate::posix::{CountUpdate, Transactions};
use crate::search::{Scope, search_workload};

const TWO: Scope = Scope::EVERY_SCHEDULE_OF_TWO;
const THREE: Scope = Scope::bounded(3, 2);
const FIXED: [Library; 2] = [
    Elided(CountUpdate::BeforeRelease, Transactions::Abort),
    Elided(CountUpdate::BeforeRelease, Transactions::Commit),
];

#[track_caller]
fn assert_legal(workload: &str, settings: &str, libraries: &[Library], scope: Scope) {
    for &library in libraries {
        for (parameters, counts) in search_workload(workload, settings, library, scope) {
            let case = format!("{workload} {parameters:?} on {library:?}, {scope:?}: {counts:?}");
            assert!(counts.findings.is_empty(), "{case}");
            assert!(counts.reached > 0, "no schedule reached the race in {case}");
        }
    }
}

#[test]
fn mutex_destroy() {
    assert_legal("mutex-destroy", "type", &[Plain], TWO);
    assert_legal("mutex-destroy", "acquire", &[Plain, Liberal, FIXED[0], FIXED[1]], TWO);
    assert_legal("mutex-destroy", "acquire", &[Plain], THREE);
}

#[test]
fn adapt_count() {
    assert_legal("adapt-count", "", &[Plain, FIXED[0], FIXED[1]], TWO);
}

#[test]
fn rwlock_destroy() {
    assert_legal("rwlock-destroy", "type", &[Plain], TWO);
    assert_legal("rwlock-destroy", "acquire order", &[Plain, Liberal], TWO);
    assert_legal("rwlock-destroy", "order", &[Plain, Liberal], THREE);
}

#[test]
fn spin_destroy() {
    assert_legal("spin-destroy", "sharing acquire", &[Plain], TWO);
    assert_legal("spin-destroy", "", &[Plain], THREE);
}

#[test]
fn sem_destroy() {
    assert_legal("sem-destroy", "sharing acquire", &[Plain], TWO);
    assert_legal("sem-destroy", "acquire", &[Plain], THREE);
}

#[test]
fn cond_destroy() {
    assert_legal("cond-destroy", "wake wait", &[Plain], TWO);
    assert_legal("cond-destroy", "wake wait", &[Liberal], Scope::bounded(2, 3));
    assert_legal("cond-destroy", "wake wait", &[Plain, Liberal], Scope::bounded(3, 1));
}

#[test]
fn barrier_destroy() {
    assert_legal("barrier-destroy", "", &[Plain, Liberal], TWO);
    assert_legal("barrier-destroy", "", &[Plain, Liberal], THREE);
}

#[test]
fn alloc_churn() {
    assert_legal("alloc-churn", "lock", &[Plain], TWO);
}

#[test]
fn cond_completion() {
    assert_legal("cond-completion", "submit", &[Plain, Liberal], TWO);
    assert_legal("cond-completion", "submit", &[Plain], Scope::bounded(3, 1));
}

#[test]
fn mutex_contend() {
    assert_legal("mutex-contend", "acquire", &[Plain], TWO);
    assert_legal(
        "mutex-contend",
        "acquire=lock,trylock type=recursive,errorcheck ownership=1",
        &[Plain],
        Scope::bounded(2, 2),
    );
    assert_legal("mutex-contend", "acquire=lock,expiring", &[Plain], Scope::bounded(3, 1));
}

#[test]
fn rwlock_contend() {
    assert_legal("rwlock-contend", "acquire=lock,trylock,timedlock,expiring", &[Liberal], TWO);
    assert_legal("rwlock-contend", "", &[Plain, Liberal], Scope::bounded(3, 1));
}

#[test]
fn spin_contend() {
    assert_legal("spin-contend", "acquire", &[Plain], TWO);
}

#[test]
fn sem_contend() {
    assert_legal("sem-contend", "acquire=wait,trywait,timedwait,expiring tokens", &[Plain], TWO);
    assert_legal("sem-contend", "tokens=2", &[Plain], Scope::bounded(3, 1));
}

#[test]
fn cond_lost_wakeup() {
    assert_legal("cond-lost-wakeup", "signals=2", &[Plain, Liberal], Scope::bounded(3, 1));
}

#[test]
fn cond_stolen_signal() {
    assert_legal("cond-stolen-signal", "", &[Plain, Liberal], Scope::bounded(4, 1));
}
