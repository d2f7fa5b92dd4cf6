//! The `regressions` workloads on builds with each bug and without it, and the names that findings get.

use serde_json::{Value, json};

use crate::UNTIL_FOUND;
use crate::common::{Scratch, test_library};
use crate::healthy::assert_all_pass;

#[test]
fn the_regressions_find_nothing_in_the_host_s_library() {
    // The others have bugs that a current distribution may still ship.
    let workloads = "cond-stolen-signal rwlock-overtaken-writer rwlock-expired-writer rwlock-trylock-stall \
                     rwlock-prefer-writer robust-dead-owner mutex-first-lock mutex-elided-trylock \
                     fork-stdio-deadlock sem-stale-post sem-held-post cond-destroy-pi rwlock-timeout-spin";
    let ran = Scratch::new().stress(&format!("{workloads} --rounds 60"));
    ran.cells().iter().for_each(|cell| assert_eq!(cell["findings"], json!([]), "{cell:#}"));
    assert_eq!(ran.cells().len(), 13);
}

#[test]
fn each_planted_fault_is_caught_and_its_twin_is_not() {
    for (lock, workload, kind, function) in [
        ("ERASED_SLEEPER", "rwlock-trylock-stall --set try=write", "lost-wakeup", "pthread_rwlock_"),
        ("STALE_WAIT", "rwlock-prefer-writer", "lost-wakeup", "pthread_rwlock_rdlock"),
        ("RACY_PROMOTION", "mutex-first-lock", "wrong-result", "pthread_mutex_destroy"),
        ("UNMARKED_TRYLOCK", "mutex-elided-trylock", "wrong-result", "pthread_mutex_destroy"),
        ("NESTING_TRYLOCK", "mutex-elided-trylock", "exclusion", "pthread_mutex_trylock"),
        ("SILENT_RECOVERY", "robust-dead-owner --set acquire=lock", "wrong-result", "pthread_mutex_lock"),
        ("LOCKED_POST", "sem-held-post", "lost-wakeup", "sem_wait"),
    ] {
        let scratch = Scratch::new();
        let explore = |faulty: u8, rounds: u32| {
            scratch.preload("lock.so", "regressions.c", &format!("-D{lock} -DFAULTY={faulty}"));
            let options = "--engine explore --elision off --json --seed 1 --preload ./lock.so";
            scratch.lockrattle(&format!("run {workload} {options} --rounds {rounds}"))
        };
        let finding = explore(1, 100_000).finding();
        assert_eq!(
            json!([finding["kind"], finding["known_bug"]]),
            json!([kind, null]),
            "{lock}: {finding:#}"
        );
        assert!(finding["function"].as_str().unwrap().starts_with(function), "{lock}: {finding:#}");
        let twin = explore(0, 2000).cell();
        assert!(twin["rounds"] == 2000 && twin["hits"] == 0, "{lock}: {twin:#}");
        let twin = scratch.stress(&format!("{workload} --preload ./lock.so --rounds 100")).cell();
        assert!(twin["rounds"] == 100 && twin["hits"] == 0, "{lock}: {twin:#}");
    }
}

#[test]
fn what_posix_permits_is_said_of_any_library() {
    let scratch = Scratch::new();
    scratch.preload("kill.so", "broken.c", "-DKILL_FINDS_NO_THREAD");
    let ran = scratch.stress(&format!("thread-kill-exited --preload kill.so {UNTIL_FOUND}"));
    assert_eq!(ran.says("POSIX.1-2001 permitted this").finding()["known_bug"], Value::Null);
}

#[test]
fn a_workload_that_needs_the_emulated_kernel_is_left_to_explore() {
    let scratch = Scratch::new();
    let planned =
        scratch.lockrattle("run thread-kill-recycled --elision off --dry-run --json").of_type("planned");
    assert!(
        planned.len() == 1 && planned[0]["cell"].as_str().unwrap().contains("engine=explore"),
        "{planned:?}"
    );
    assert_eq!(scratch.stress("thread-kill-recycled").says("use --engine explore").cell()["verdict"], "skip");
}

#[test]
fn everything_is_planned_within_three_minutes() {
    let planned = Scratch::new().lockrattle("run all --dry-run --json").of_type("planned");
    let seconds = || planned.iter().filter_map(|cell| cell["seconds"].as_f64());
    assert!(seconds().sum::<f64>() < 172.0, "{planned:?}");
    let mut longer = planned.iter().filter(|cell| cell["seconds"].as_f64() > Some(2.0));
    assert!(longer.all(|cell| cell["cell"].to_string().contains("cond-lost-wakeup engine=explore")));
}

#[test]
fn evidence_that_fits_a_known_bug_names_it() {
    let ran =
        Scratch::new().stress(&format!("mutex-destroy --preload model:elision-late-write {UNTIL_FOUND}"));
    assert_eq!(ran.says("fixed in 2.25").finding()["known_bug"], "glibc bug 20822");
}

#[test]
fn other_evidence_is_called_unknown() {
    let scratch = Scratch::new();
    scratch.preload("late.so", "late_access.c", "-DFUNCTION=pthread_mutex_unlock -DOFFSET=36 -DTYPE=short");
    for (arguments, words) in [
        ("mutex-destroy --preload late.so", "not one of the bugs"),
        ("cond-stolen-signal --preload model:lost-wakeup", "a preload could be the cause"),
    ] {
        let ran = scratch.stress(&format!("{arguments} {UNTIL_FOUND}")).says(words);
        assert_eq!(ran.finding()["known_bug"], Value::Null);
    }
}

mod real {
    use super::*;

    /// Explore's verdict does not depend on the host or its load.
    fn found_and_fixed(workload: &str, bug: &str, affected: &str, fixed: &str) {
        let explore = |library: &str, bound: &str| {
            let arguments =
                format!("run {workload} --engine explore --elision off --json --seed 1 {bound} --libc");
            Scratch::new().lockrattle_with(&arguments, [test_library(library)])
        };
        let finding = explore(affected, "--rounds 2000000").finding();
        assert_eq!(finding["known_bug"], bug, "{finding:#}");
        assert_all_pass(explore(fixed, "--rounds 5000"), 1);
    }

    #[test]
    #[ignore = "needs the real libraries"]
    fn each_bug_is_found_in_a_build_that_has_it_and_not_in_a_fixed_one() {
        for (workload, bug, affected, fixed) in [
            ("cond-stolen-signal", "glibc bug 13165", "glibc-2.17-x86_64", "glibc-2.41-x86_64"),
            ("rwlock-overtaken-writer", "glibc bug 14958", "glibc-2.17-x86_64", "glibc-2.28-x86_64"),
            ("rwlock-expired-writer", "glibc bug 18324", "glibc-2.17-x86_64", "glibc-2.28-x86_64"),
            ("robust-dead-owner", "glibc bug 20973", "glibc-2.12-x86_64", "glibc-2.28-x86_64"),
            ("thread-kill-exited", "glibc bug 19193", "glibc-2.31-x86_64", "glibc-2.34-x86_64"),
            ("thread-kill-recycled", "glibc bug 12889", "glibc-2.31-aarch64", "glibc-2.34-aarch64"),
            ("thread-detach-exiting", "glibc bug 19951", "glibc-2.36-ppc64le", "glibc-2.43-ppc64le"),
            ("fork-stdio-deadlock", "glibc bug 19431", "glibc-2.12-x86_64", "glibc-2.28-x86_64"),
            ("cond-destroy-pi", "LR-2", "glibc-2.17-x86_64", "glibc-2.28-x86_64"),
            ("rwlock-timeout-spin", "LR-3", "glibc-2.36-ppc64le", "glibc-2.43-ppc64le"),
            ("sem-stale-post", "musl's lost semaphore wake-up", "musl-1.2.3-x86_64", "musl-1.2.5-x86_64"),
            ("sem-held-post", "musl's skipped semaphore wake-up", "musl-1.2.5-x86_64", "musl-1.2.6-x86_64"),
        ] {
            found_and_fixed(workload, bug, affected, fixed);
        }
    }

    /// No release is fixed, so the quiet case is the same scenario on a lock of the default kind.
    #[test]
    #[ignore = "needs the real libraries"]
    fn the_rwlock_s_delayed_store_is_found_in_every_seed_and_only_where_writers_are_preferred() {
        let scratch = Scratch::new();
        scratch.preload("default.so", "broken.c", "-DIGNORES_RWLOCK_KIND");
        let run = |library: &str, options: &str| {
            let workloads = "rwlock-delayed-write rwlock-delayed-hang";
            let arguments = format!("run {workloads} --engine explore --elision off --json {options} --libc");
            scratch.lockrattle_with(&arguments, [test_library(library)])
        };
        for library in ["glibc-2.28-x86_64", "glibc-2.39-aarch64", "glibc-2.43-ppc64le"] {
            for seed in 1..=3 {
                let cells = run(library, &format!("--seed {seed} --rounds 200000")).cells();
                let found = cells.iter().map(|cell| &cell["findings"][0]);
                let found: Vec<_> =
                    found.map(|finding| json!([finding["known_bug"], finding["offset"]])).collect();
                assert_eq!(found, [json!(["LR-1", 8]), json!(["LR-1", null])], "{library}, seed {seed}");
            }
        }
        assert_all_pass(run("glibc-2.43-x86_64", "--seed 1 --rounds 30000 --preload ./default.so"), 2);
    }

    #[test]
    #[ignore = "needs the real libraries"]
    fn real_threads_find_these_too() {
        for (workload, bug, library) in [
            ("robust-dead-owner", "glibc bug 20973", "glibc-2.12-x86_64"),
            ("fork-stdio-deadlock", "glibc bug 19431", "glibc-2.12-x86_64"),
            ("thread-kill-exited", "glibc bug 19193", "glibc-2.31-x86_64"),
            ("rwlock-delayed-write", "LR-1", "glibc-2.43-x86_64"),
            ("cond-destroy-pi", "LR-2", "glibc-2.17-x86_64"),
            ("thread-detach-exiting", "glibc bug 19951", "glibc-2.39-x86_64"),
        ] {
            let ran = Scratch::new().stress_on(&test_library(library), &format!("{workload} {UNTIL_FOUND}"));
            assert_eq!(ran.finding()["known_bug"], bug);
        }
    }
}
