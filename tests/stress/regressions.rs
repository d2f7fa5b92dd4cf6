//! The `regressions` workloads on builds with each bug and without it, and the names that findings get.

use serde_json::Value;

use crate::UNTIL_FOUND;
use crate::common::{Scratch, test_library};
use crate::healthy::assert_all_pass;

#[test]
fn the_regressions_find_nothing_in_the_host_s_library() {
    let workloads = "cond-stolen-signal rwlock-overtaken-writer rwlock-expired-writer sem-stale-post";
    let ran = Scratch::new().stress(&format!("{workloads} --rounds 300"));
    ran.cells().iter().for_each(|cell| assert_eq!(cell["findings"], Value::Array(Vec::new()), "{cell:#}"));
    assert_eq!(ran.cells().len(), 4);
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
    for arguments in ["mutex-destroy --preload late.so", "cond-stolen-signal --preload model:lost-wakeup"] {
        let ran = scratch.stress(&format!("{arguments} {UNTIL_FOUND}")).says("not one of the bugs");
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
    fn stolen_signal() {
        found_and_fixed("cond-stolen-signal", "glibc bug 13165", "glibc-2.17-x86_64", "glibc-2.41-x86_64");
    }

    #[test]
    #[ignore = "needs the real libraries"]
    fn overtaken_writer() {
        found_and_fixed(
            "rwlock-overtaken-writer",
            "glibc bug 14958",
            "glibc-2.17-x86_64",
            "glibc-2.28-x86_64",
        );
    }

    #[test]
    #[ignore = "needs the real libraries"]
    fn expired_writer() {
        found_and_fixed("rwlock-expired-writer", "glibc bug 18324", "glibc-2.17-x86_64", "glibc-2.28-x86_64");
    }

    #[test]
    #[ignore = "needs the real libraries"]
    fn stale_post() {
        found_and_fixed(
            "sem-stale-post",
            "musl's lost semaphore wake-up",
            "musl-1.2.3-x86_64",
            "musl-1.2.5-x86_64",
        );
    }
}
