//! Real bugs, rediscovered with no hint, and the builds that have none.

use serde_json::{Value, json};

use crate::common::{Ran, Scratch, test_library};
use crate::{EXPLORE, STRESS};

fn on(library: &str, command: &str) -> Ran {
    Scratch::new().lockrattle_with(&format!("{command} --libc"), [test_library(library)])
}

fn findings(library: &str, options: &str) -> Vec<Value> {
    let cells = on(library, &format!("{EXPLORE} {options}")).exits(1).cells();
    cells.iter().flat_map(|cell| cell["findings"].as_array().unwrap().clone()).collect()
}

#[test]
#[ignore = "needs the real libraries"]
fn known_bugs_are_rediscovered_and_named() {
    let all = [("glibc-2.12-x86_64", 2000), ("glibc-2.17-aarch64", 40_000)]
        .map(|(library, rounds)| findings(library, &format!("--keep-going --rounds {rounds}")));
    let names: Vec<_> =
        all.iter().flatten().map(|finding| finding["known_bug"].as_str().unwrap_or("none")).collect();
    for bug in ["12674", "13690", "13065", "old rwlock unlock"] {
        assert!(names.iter().any(|name| name.contains(bug)), "{bug} is not among {names:?}");
    }
}

/// The program takes a long search to find, and a short one to confirm. The build's late read would end that.
#[test]
#[ignore = "needs the real libraries"]
fn a_stolen_signal_is_named() {
    let program = "--set mix=cond --set program=3111175001 --set omit=0x1f8f1f --set plain=0x30000021f0";
    let found = findings("glibc-2.17-ppc64le", &format!("{program} --keep-going --rounds 60000"));
    assert!(found.iter().any(|finding| finding["known_bug"] == "glibc bug 13165"), "{found:#?}");
}

/// As above: only about one drawn program in 30,000 shows it.
#[test]
#[ignore = "needs the real libraries"]
fn a_stranded_reader_is_named() {
    let program = "--set mix=rwlock --set omit=0x1effff5 --set plain=0x100300000 --set program=8058864743";
    let found = findings("glibc-2.17-aarch64", &format!("{program} --keep-going --rounds 5000"));
    assert!(found.iter().any(|finding| finding["known_bug"] == "glibc bug 18324"), "{found:#?}");
}

#[test]
#[ignore = "needs the real libraries"]
fn the_monotonic_wait_that_times_out_at_once_is_named() {
    let program = "--set mix=mutex --set omit=0x0009 --set plain=0x1000000005 --set program=5456813544";
    assert_eq!(
        findings("glibc-2.31-x86_64", &format!("{program} --rounds 5000"))[0]["known_bug"],
        "glibc bug 26801"
    );
}

/// The destroy waits for a woken thread to leave, and the kernel keeps that one until it has the mutex.
#[test]
#[ignore = "needs the real libraries"]
fn the_destroy_under_a_priority_inheriting_mutex_is_named() {
    let finding = &findings("glibc-2.17-x86_64", "--set mix=cond --rounds 5000")[0];
    assert_eq!(json!([finding["kind"], finding["known_bug"]]), json!(["lost-wakeup", "LR-2"]));
    assert!(finding["stuck"].to_string().contains("asleep in pthread_cond_destroy"), "{finding:#}");
    assert!(finding["hints"][1].as_str().unwrap().contains("unlock the mutex before"), "{finding:#}");
    assert!(finding["program"]["objects"].to_string().contains("pi mutex"), "{finding:#}");
}

/// A writer that inherits the claim of one that timed out does not wait for the last reader's hand-over.
#[test]
#[ignore = "needs the real libraries"]
fn a_current_rwlock_is_written_to_after_its_destroy() {
    let program = "--set mix=rwlock --set program=1530205880 --set omit=0x7da --set plain=0x1000000000";
    let finding = &findings("glibc-2.43-ppc64le", &format!("{program} --rounds 100000"))[0];
    assert_eq!(
        json!([finding["kind"], finding["field"], finding["known_bug"]]),
        json!(["write-after-destroy", "__wrphase_futex", "LR-1"])
    );
    assert!(finding["hints"][0].as_str().unwrap().contains("a reader's delayed unlock"), "{finding:#}");
}

#[test]
#[ignore = "needs the real libraries"]
fn the_rarer_faults_of_current_builds_are_named() {
    for (library, [mix, program, omit, plain], bug) in [
        ("glibc-2.43-x86_64", ["rwlock", "7896368466", "0x7ffff0", "0"], "LR-1"),
        ("musl-1.2.6-x86_64", ["mutex", "7385595249", "0xf2", "0x2"], "LR-7"),
    ] {
        let program =
            format!("--set mix={mix} --set program={program} --set omit={omit} --set plain={plain}");
        let found = findings(library, &format!("{program} --keep-going --rounds 50000"));
        assert!(found.iter().all(|finding| finding["known_bug"] == bug), "{found:#?}");
    }
}

/// Drawn programs now and then meet one of these bugs. Whatever the seed, they meet nothing else.
#[test]
#[ignore = "needs the real libraries"]
fn clean_builds_pass() {
    let is_known = |finding: &Value| {
        ["LR-1", "LR-7", "LR-16", "LR-20", "LR-21", "LR-22"].iter().any(|bug| finding["known_bug"] == *bug)
    };
    for arch in ["x86_64", "aarch64", "ppc64le"] {
        for library in [format!("glibc-2.43-{arch}"), format!("musl-1.2.6-{arch}")] {
            let stress = (arch == std::env::consts::ARCH).then_some((STRESS, 300));
            for (command, rounds) in [(EXPLORE, 5000)].into_iter().chain(stress) {
                for seed in 1..=3 {
                    let command = command.replace("--seed 1", &format!("--seed {seed}"));
                    for cell in on(&library, &format!("{command} --rounds {rounds} --keep-going")).cells() {
                        let findings = cell["findings"].as_array().unwrap();
                        let is_excused = !findings.is_empty() && findings.iter().all(is_known);
                        assert!(cell["verdict"] == "pass" || is_excused, "{cell:#}");
                    }
                }
            }
        }
    }
}
