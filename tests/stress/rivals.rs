//! The contention workloads beyond `core`, and the bugs that they led to.

use crate::UNTIL_FOUND;
use crate::common::{Scratch, test_library};
use crate::healthy::assert_all_pass;

const EXPLORE: &str = "--engine explore --elision off --json --seed 1";

#[test]
fn each_planted_fault_is_caught_and_its_twin_is_not() {
    for (fixture, fault, workload, kinds) in [
        ("rivals.c", "INTERRUPTION_GIVES_A_TOKEN", "interrupt-contend --set lock=sem", "exclusion"),
        ("rivals.c", "READERS_EXCLUDE_EACH_OTHER", "rwlock-readers", "deadlock"),
        ("rivals.c", "TIME_OUT_GIVES_THE_LOCK", "rwlock-expiring --set held=read", "exclusion"),
        ("rivals.c", "SIGNALS_MERGE", "cond-contend --set wake=signal", "lost-wakeup"),
        ("rivals.c", "LATE_WAITER_STEALS", "cond-late-waiter --set wait=wait", "lost-wakeup"),
        ("breaches.c", "BARRIER_ALL_SERIAL", "barrier-contend", "wrong-result"),
        ("breaches.c", "HIDES_A_DEATH", "robust-contend --set acquire=trylock", "wrong-result"),
        (
            "breaches.c",
            "TRYLOCK_ALWAYS_SUCCEEDS",
            "ceiling-contend --set rival=trylock",
            "exclusion wrong-result",
        ),
    ] {
        let scratch = Scratch::new();
        let explore = |flags: &str, rounds: u32| {
            scratch.preload("lock.so", fixture, &format!("-D{fault} {flags}"));
            scratch.lockrattle(&format!("run {workload} {EXPLORE} --preload ./lock.so --rounds {rounds}"))
        };
        let finding = explore("", 100_000).finding();
        assert!(
            kinds.split(' ').any(|kind| finding["kind"] == kind) && finding["known_bug"].is_null(),
            "{fault}: {finding:#}"
        );
        assert_all_pass(explore("-DTWIN", 600), 1);
    }
}

#[test]
fn real_threads_find_nothing_in_the_host_s_library() {
    let workloads = "mutex-types clock-contend interrupt-contend cond-contend ceiling-contend robust-contend \
                     rwlock-readers rwlock-expiring barrier-contend cond-late-waiter";
    let cells = Scratch::new().stress(&format!("{workloads} --rounds 150")).cells();
    assert_eq!(cells.len(), 10);
    cells.iter().for_each(|cell| assert!(cell["rounds"] == 150 && cell["hits"] == 0, "{cell:#}"));
}

#[test]
fn what_needs_a_forbidden_priority_is_left_out_and_named() {
    let scratch = Scratch::new();
    scratch.preload("forbid.so", "rivals.c", "-DFORBIDS_PRIORITIES");
    let run =
        |workload: &str| scratch.stress(&format!("{workload} --preload ./forbid.so --rounds 300")).cell();
    let (partly, wholly) = (run("mutex-types"), run("mutex-ceiling"));
    assert!(partly["hits"] == 0 && partly["notes"].to_string().contains("type=protect"), "{partly:#}");
    assert!(
        wholly["verdict"] == "skip" && wholly["reason"].to_string().contains("setschedparam"),
        "{wholly:#}"
    );
}

mod real {
    use super::*;

    const GLIBC: &str = "glibc-2.43-x86_64";
    const UNRECOVERABLE: &str = "robust-unrecoverable --set type=robust --set acquire";

    #[test]
    #[ignore = "needs the real libraries"]
    fn both_engines_find_and_name_each_bug() {
        for (workload, library, bug) in [
            ("mutex-ceiling".into(), GLIBC, "LR-11"),
            ("mutex-ceiling-destroy".into(), GLIBC, "LR-12"),
            (format!("{UNRECOVERABLE}=trylock"), GLIBC, "LR-13"),
            (format!("{UNRECOVERABLE}=lock"), GLIBC, "LR-14"),
            (format!("{UNRECOVERABLE}=condwait"), "musl-1.2.6-x86_64", "LR-15"),
            ("cond-delayed-wake".into(), GLIBC, "LR-16"),
            ("cond-delayed-wake".into(), "glibc-2.39-x86_64", "LR-16"),
            ("mutex-ceiling-change".into(), GLIBC, "LR-17"),
        ] {
            let (scratch, library) = (Scratch::new(), test_library(library));
            let searched = scratch
                .lockrattle_with(&format!("run {workload} {EXPLORE} --rounds 100000 --libc"), [&library]);
            assert_eq!(searched.finding()["known_bug"], bug);
            // These two need a thread to be delayed at one instant. Most of the others need a priority.
            if !["LR-14", "LR-16"].contains(&bug) {
                let cell = scratch.stress_on(&library, &format!("{workload} {UNTIL_FOUND}")).cell();
                assert!(cell["verdict"] == "skip" || cell["findings"][0]["known_bug"] == bug, "{cell:#}");
            }
        }
    }

    /// No release is fixed, so the quiet cases are the same scenarios off the faulty paths.
    #[test]
    #[ignore = "needs the real libraries"]
    fn the_same_scenarios_pass_on_other_paths() {
        let scratch = Scratch::new();
        scratch.preload("plain.so", "rivals.c", "-DIGNORES_THE_PROTOCOL");
        for workload in [
            "mutex-ceiling --set acquire=lock",
            "mutex-ceiling-destroy --preload ./plain.so",
            "mutex-ceiling-change --preload ./plain.so",
            "robust-unrecoverable --set type=robust-pi",
        ] {
            let arguments = format!("run {workload} {EXPLORE} --rounds 3000 --libc");
            assert_all_pass(scratch.lockrattle_with(&arguments, [test_library(GLIBC)]), 1);
        }
    }

    /// Before the fix for bug 25847, a signal waited for the sleepers of the word that it reused.
    #[test]
    #[ignore = "needs the real libraries"]
    fn a_delayed_wake_harms_no_older_condition_variable() {
        for library in ["glibc-2.31-x86_64", "musl-1.2.6-x86_64"] {
            let arguments = format!("run cond-delayed-wake {EXPLORE} --rounds 5000 --libc");
            assert_all_pass(Scratch::new().lockrattle_with(&arguments, [test_library(library)]), 1);
        }
    }
}
