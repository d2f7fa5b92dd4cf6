//! Known bugs in real builds, and their absence from fixed ones.

use std::sync::Arc;

use lockrattle::explore::finding::{Case, minimise};
use lockrattle::explore::schedule::Random;
use lockrattle::explore::simulation::{Control, ScheduleEnd};
use lockrattle::libc::Libc;
use lockrattle::plan::Cell;
use lockrattle::record::Engine;
use lockrattle::{explore, workloads};
use serde_json::{Value, json};

use crate::common::{Ran, Scratch, test_library};
use crate::{RUN, RUN_PLAIN};

fn on(scratch: &Scratch, library: &str, command: &str) -> Ran {
    scratch.lockrattle_with(&format!("{command} --libc"), [test_library(library)])
}

fn cell(library: &str, command: &str) -> Value {
    on(&Scratch::new(), library, &format!("{RUN_PLAIN} {command}")).cell()
}

/// Its loader is built for x86-64-v3, and splits `LD_PRELOAD` with SSE 4.2.
#[test]
#[ignore = "needs the real libraries"]
#[cfg(target_arch = "x86_64")]
fn a_preload_is_searched_on_an_enterprise_build() {
    let on_2_39 =
        |model| cell("glibc-2.39-x86_64", &format!("mutex-destroy --rounds 2000 --preload model:{model}"));
    assert_eq!(on_2_39("elision-late-write")["findings"][0]["kind"], "write-after-destroy");
    assert_eq!(on_2_39("elision-fixed")["verdict"], "pass");
}

/// Every few attempts begin a transaction that cannot commit, and each of those repeats the schedule.
#[test]
#[ignore = "needs the real libraries"]
#[cfg(target_arch = "x86_64")]
fn endless_polling_of_an_elided_mutex_is_a_deadlock() {
    let scratch = Scratch::new();
    scratch.preload("held.so", "broken.c", "-DNEVER_RELEASES=pthread_mutex_unlock");
    let values = "--set acquire=trylock --set type=default --set start=running";
    let command = format!("{RUN} mutex-contend {values} --elision on --preload ./held.so --rounds 10");
    assert_eq!(on(&scratch, "glibc-2.36-x86_64", &command).finding()["kind"], "deadlock");
}

/// The number of the update to Debian 12 that a library came from.
fn debian_update(library: &str) -> u32 {
    let manifest = std::fs::read(test_library(library).join("manifest.json")).unwrap();
    let manifest: Value = serde_json::from_slice(&manifest).unwrap();
    manifest["full_version"].as_str().unwrap().rsplit_once("deb12u").unwrap().1.parse().unwrap()
}

#[test]
#[ignore = "needs the real libraries"]
fn the_condition_variable_loses_a_wake_up_in_the_builds_that_have_the_bug() {
    let mut affected = vec!["glibc-2.28-x86_64", "glibc-2.31-x86_64"];
    let mut fixed = vec!["glibc-2.17-x86_64", "glibc-2.41-x86_64", "glibc-2.43-x86_64"];
    // Debian 12 has the fix from its fifteenth update on, and its mirrors keep only the latest.
    let bookworm = "glibc-2.36-x86_64";
    if debian_update(bookworm) < 15 { &mut affected } else { &mut fixed }.push(bookworm);
    for library in affected {
        assert_eq!(
            cell(library, "cond-lost-wakeup --rounds 50000")["findings"][0]["kind"],
            "lost-wakeup",
            "{library}"
        );
    }
    for library in fixed {
        assert_eq!(cell(library, "cond-lost-wakeup --rounds 6000")["verdict"], "pass", "{library}");
    }
}

#[test]
#[ignore = "needs the real libraries"]
fn the_late_reads_of_old_builds_are_found() {
    for (library, workload, function) in [
        ("glibc-2.17-ppc64le", "mutex-destroy", "pthread_mutex_unlock"),
        ("glibc-2.17-aarch64", "mutex-destroy", "pthread_mutex_unlock"),
        ("glibc-2.17-aarch64", "barrier-destroy", "pthread_barrier_wait"),
        ("glibc-2.17-x86_64", "rwlock-destroy", "pthread_rwlock_unlock"),
        ("glibc-2.12-x86_64", "sem-destroy", "sem_post"),
    ] {
        let finding = &cell(library, &format!("{workload} --rounds 50000"))["findings"][0];
        assert_eq!(
            json!([finding["kind"], finding["function"]]),
            json!(["read-after-destroy", function]),
            "{library}"
        );
        assert_eq!(finding["module"], "libpthread.so.0");
    }
}

#[test]
#[ignore = "needs the real libraries"]
fn later_builds_pass_with_and_without_elision() {
    for library in ["glibc-2.36-ppc64le", "glibc-2.36-aarch64"] {
        for cell in on(&Scratch::new(), library, &format!("{RUN} mutex-destroy adapt-count --rounds 10000"))
            .exits(0)
            .cells()
        {
            assert_eq!(
                json!([cell["verdict"], cell["elision_active"]]),
                json!(["pass", cell["elision"] == "on"]),
                "{cell:#}"
            );
        }
    }
    for library in ["musl-1.2.5-x86_64", "musl-1.2.5-ppc64le"] {
        on(&Scratch::new(), library, &format!("{RUN} --rounds 500")).exits(0);
    }
}

/// The compiler has hoisted the load out of a spin loop, leaving a `beq` to itself.
#[test]
#[ignore = "needs the real libraries"]
fn a_timed_rwlock_call_can_spin_for_ever_on_power() {
    let finding =
        &cell("glibc-2.36-ppc64le", "rwlock-contend --set acquire=expiring --rounds 50000")["findings"][0];
    assert_eq!(finding["kind"], "deadlock");
    assert!(finding["function"].as_str().unwrap().starts_with("pthread_rwlock_timed"), "{finding:#}");
    assert!(finding["stuck"].to_string().contains("reads nothing"), "{finding:#}");
    assert!(finding["hints"][0].as_str().unwrap().contains("the spin after a time-out"), "{finding:#}");
}

#[test]
#[ignore = "needs the real libraries"]
fn the_hang_after_a_readers_delayed_unlock_is_recognised() {
    let finding = &cell("glibc-2.28-x86_64", "rwlock-delayed-hang --rounds 200000")["findings"][0];
    assert!(finding["stuck"].to_string().contains("__wrphase_futex of the rwlock, which holds 0x3"));
    assert!(finding["hints"][0].as_str().unwrap().contains("a reader's delayed unlock"), "{finding:#}");
}

/// Threads that spin take thousands of turns before they count as stuck, and the fault needs none of those.
#[test]
#[ignore = "needs the real libraries"]
fn a_schedule_that_ends_in_a_long_spin_is_cut_short() {
    let libc = Arc::new(Libc::locate(test_library("glibc-2.36-ppc64le")).unwrap());
    let cell = Cell::new(workloads::position("rwlock-contend").unwrap(), Engine::Explore, libc);
    let (mut simulation, combinations) = explore::prepare(&cell).unwrap();
    let mut schedules = (0..200_000).zip(combinations.iter().cycle());
    let long = schedules.find_map(|(seed, &scenario)| {
        let control = &mut Control { scheduler: &mut Random::new(seed), must_stop: &|| false };
        let ScheduleEnd::Fault(evidence) = simulation.run(scenario, control) else { return None };
        (simulation.deviations.len() > 10_000)
            .then(|| (Case { scenario, deviations: simulation.deviations.clone() }, evidence))
    });
    let (case, evidence) = long.expect("some schedule ends in a long spin");
    let short = minimise(&mut simulation, case, &evidence, combinations[0]);
    assert!(short.deviations.len() <= 256, "{} deviations", short.deviations.len());
    assert!(
        matches!(short.run(&mut simulation), ScheduleEnd::Fault(found) if found.signature() == evidence.signature())
    );
}

#[test]
#[ignore = "needs the real libraries"]
fn replay_says_whether_another_build_has_the_fix() {
    let scratch = Scratch::new();
    let finding =
        on(&scratch, "glibc-2.17-aarch64", &format!("{RUN} barrier-destroy --rounds 5000")).finding();
    let replay = format!("replay {}", finding["replay"].as_str().unwrap());
    scratch.lockrattle(&replay).exits(1).says("Reproduced");
    on(&scratch, "glibc-2.17-ppc64le", &format!("{replay} --duration 120s")).exits(1).says("is still there");
    on(&scratch, "glibc-2.36-aarch64", &format!("{replay} --duration 5s")).exits(0).says("is gone");
}
