use std::sync::Arc;

use super::annotate;
use crate::evidence::{Access, Cause, Death, Evidence, Futex, Hang, Loop, Missing, State, Word};
use crate::libc::{Flavour, Libc};
use crate::plan::Cell;
use crate::record::{CellRecord, Engine, Finding};
use crate::world::{Function, Kind, Primitive};
use crate::{verdict, workloads};

fn late_write(function: Function, primitive: Primitive, offset: i64) -> Evidence {
    let (kind, function) = (Kind::WriteAfterDestroy, Some(function));
    Evidence::Access(Access {
        kind,
        function,
        is_late: true,
        primitive,
        offset,
        size: None,
        before: vec![],
        after: vec![],
    })
}

fn hang(states: &[State]) -> Evidence {
    let threads = states.iter().map(|state| ("thread".into(), state.clone())).collect();
    let function = states[0].function().unwrap();
    Evidence::Hang(Hang {
        kind: Kind::Deadlock,
        function,
        freed_by_signal: false,
        missing: Missing::Unknown,
        seconds: 0.0,
        threads,
    })
}

fn spinning(is_watching: bool) -> Evidence {
    hang(&[State::Spinning(Function::RwlockTimedwrlock, Some(Loop { place: String::new(), is_watching }))])
}

fn waiter_lacking(missing: Missing) -> Evidence {
    let futex = Futex { word: Word::InObject(Primitive::Cond, 32), holds: 1 };
    let Evidence::Hang(hang) = hang(&[State::Asleep(Function::CondWait, Some(futex))]) else {
        unreachable!()
    };
    Evidence::Hang(Hang { missing, ..hang })
}

fn destroy_beside_waiter(mutex_holds: u64) -> Evidence {
    let futex = Futex { word: Word::InObject(Primitive::Mutex, 0), holds: mutex_holds };
    hang(&[State::Asleep(Function::CondDestroy, None), State::Asleep(Function::CondWait, Some(futex))])
}

/// The bug that is named once `edit` has been at the finding.
fn known_bug(workload: &str, evidence: &Evidence, edit: impl Fn(&mut Finding)) -> Option<String> {
    let libc = Libc { flavour: Flavour::Glibc, ..Libc::host().unwrap() };
    let cell = Cell::new(workloads::position(workload).unwrap(), Engine::Explore, Arc::new(libc));
    let mut record: CellRecord = serde_json::from_value(serde_json::json!({
        "cell": "", "workload": workload, "params": {}, "engine": "explore", "preload": [], "placement": "any",
        "libc": {"name": "", "kind": "glibc", "version": "2.36", "arch": "x86_64", "id": ""},
        "threads": 2, "elision": "off", "guard": "none", "env": {}, "seed": 0, "seconds": 0,
        "verdict": "fail", "reason": null, "rounds": 1, "hits": 1, "elision_active": false, "findings": [],
    }))
    .unwrap();
    let mut finding = verdict::describe(&cell, evidence.clone());
    edit(&mut finding);
    record.outcome.findings.push(finding);
    annotate(&mut record);
    record.outcome.findings.remove(0).known_bug
}

#[test]
fn a_bug_is_named_by_its_evidence_however_that_is_worded() {
    let asleep = |function| hang(&[State::Asleep(Function::MutexLock, None), State::Asleep(function, None)]);
    let cases = [
        ("mutex-destroy", late_write(Function::MutexUnlock, Primitive::Mutex, 22), Some("glibc bug 20822")),
        ("mutex-destroy", late_write(Function::MutexUnlock, Primitive::Mutex, 24), None),
        ("generated", late_write(Function::RwlockReadUnlock, Primitive::Rwlock, 8), Some("LR-1")),
        ("cond-lost-wakeup", asleep(Function::CondWait), Some("glibc bug 25847")),
        ("cond-lost-wakeup", waiter_lacking(Missing::Wake), None),
        ("cond-contend", waiter_lacking(Missing::StolenWake), Some("LR-16")),
        ("cond-contend", waiter_lacking(Missing::Wake), None),
        ("cond-completion", asleep(Function::CondWait), None),
        ("rwlock-delayed-hang", asleep(Function::RwlockRdlock), Some("LR-1")),
        ("rwlock-delayed-hang", asleep(Function::RwlockWrlock), None),
        ("generated", destroy_beside_waiter(0x8000_0002), Some("LR-2")),
        ("generated", destroy_beside_waiter(2), None),
        ("rwlock-contend", spinning(false), Some("LR-3")),
        ("rwlock-contend", spinning(true), None),
    ];
    // Every text says what another bug's would.
    let misleading =
        "is spinning in pthread_rwlock_timedwrlock, in a loop that reads nothing that could end it";
    let reword = |finding: &mut Finding| {
        finding.message = misleading.into();
        (finding.function, finding.field) = (Some(misleading.into()), Some(misleading.into()));
        finding.stuck.iter_mut().for_each(|thread| thread.state = misleading.into());
    };
    for (workload, evidence, bug) in cases {
        assert_eq!(known_bug(workload, &evidence, |_| {}).as_deref(), bug, "{workload}: {evidence:?}");
        assert_eq!(known_bug(workload, &evidence, reword).as_deref(), bug, "{workload}: {evidence:?}");
    }
}

/// It takes a writer that times out, which `mixed` has as well as `expiring`.
#[test]
fn a_hang_under_contention_is_named_only_with_the_values_that_are_left_out() {
    let evidence = hang(&[State::Asleep(Function::RwlockTimedrdlock, None)]);
    for (kind, acquire, bug) in [
        ("prefer-writer", "expiring", Some("LR-1")),
        ("prefer-writer", "mixed", Some("LR-1")),
        ("prefer-writer", "timedlock", None),
        ("default", "expiring", None),
    ] {
        let params = [("type", kind), ("acquire", acquire), ("start", "running"), ("turns", "1")];
        let set =
            |finding: &mut Finding| finding.params = params.map(|(name, it)| (name.into(), it.into())).into();
        assert_eq!(known_bug("rwlock-contend", &evidence, set).as_deref(), bug, "{params:?}");
    }
}

#[test]
fn a_crash_in_pthread_create_is_named_by_what_it_raced_with() {
    let cause = Cause::Signal { number: libc::SIGSEGV, address: None };
    let function = Some(Function::ThreadCreate);
    let evidence = Evidence::Death(Death { kind: Kind::Crash, function, cause, output: String::new() });
    for (workload, params, bug) in [
        ("thread-churn", &[("end", "detached"), ("attributes", "huge-stack")][..], Some("glibc bug 20116")),
        ("thread-churn", &[("end", "join"), ("attributes", "huge-stack")], None),
        ("dlopen-tls", &[("change", "open"), ("static", "0"), ("hold", "nobody")], Some("glibc bug 19329")),
        ("dlopen-tls", &[("change", "close"), ("static", "0"), ("hold", "nobody")], Some("glibc bug 27111")),
    ] {
        let set = |finding: &mut Finding| {
            finding.params = params.iter().map(|&(name, it)| (name.into(), it.into())).collect()
        };
        assert_eq!(known_bug(workload, &evidence, set).as_deref(), bug, "{params:?}");
    }
}
