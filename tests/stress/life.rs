//! The workloads for a thread's life, `exit` and `dlopen`, in both engines.

use std::fs;

use serde_json::json;

use crate::UNTIL_FOUND;
use crate::common::{Scratch, eventually, send_signal, test_library};
use crate::endings::await_end_of;
use crate::healthy::assert_all_pass;

const EXPLORE: &str = "--engine explore --elision off --json --seed 1";

/// Explore must find the fault, and with `is_plain` real threads too. Neither may find anything in its twin.
fn assert_caught(fault: &str, workload: &str, kind: &str, function: &str, is_plain: bool) {
    let scratch = Scratch::new();
    scratch.preload("faulty.so", "life.c", &format!("-D{fault} -DFAULTY=1"));
    scratch.preload("twin.so", "life.c", &format!("-D{fault} -DFAULTY=0"));
    let explore = |options| scratch.lockrattle(&format!("run {workload} {EXPLORE} {options}"));
    let stressed =
        is_plain.then(|| scratch.stress(&format!("{workload} --preload ./faulty.so {UNTIL_FOUND}")));
    for ran in stressed.into_iter().chain([explore("--preload ./faulty.so --rounds 50000")]) {
        let finding = ran.finding();
        assert_eq!(finding["kind"], kind, "{fault}: {finding:#}");
        assert_eq!(finding["function"], function, "{fault}: {finding:#}");
    }
    assert_all_pass(explore("--preload ./twin.so --rounds 96"), 1);
    assert_all_pass(scratch.stress(&format!("{workload} --preload ./twin.so --rounds 100")), 1);
}

#[test]
fn faults_in_a_thread_s_life_are_caught() {
    let detached = "thread-churn --set end=detached --set attributes=huge-stack";
    assert_caught("LATE_DESCRIPTOR", detached, "crash", "pthread_create", false);
    assert_caught(
        "RESULT_LOST",
        "thread-churn --set end=tryjoin",
        "wrong-result",
        "pthread_tryjoin_np",
        true,
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_handler_on_a_misaligned_stack_is_caught() {
    assert_caught("MISALIGNS", "thread-keys", "wrong-result", "pthread_exit", true);
}

#[test]
fn faults_in_keys_are_caught() {
    assert_caught("KEY_IN_COMMON", "thread-keys --set keys=0", "wrong-result", "pthread_key_create", false);
    assert_caught("DESTRUCTOR_DROPPED", "thread-exit", "wrong-result", "pthread_exit", true);
}

#[test]
fn faults_in_exit_are_caught() {
    assert_caught("HANDLER_TWICE", "exit-handlers", "wrong-result", "exit", true);
    assert_caught("HASTY_EXIT", "exit-streams", "wrong-result", "exit", true);
}

#[test]
fn a_variable_without_its_initial_value_is_caught() {
    assert_caught("VARIABLE_SHIFTED", "dlopen-tls", "wrong-result", "__tls_get_addr", true);
}

fn faulty(fault: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.preload("faulty.so", "life.c", &format!("-D{fault} -DFAULTY=1"));
    scratch
}

#[test]
fn what_ends_or_stops_a_round_s_process_is_a_finding() {
    for (fault, workload, kind) in [
        ("GIVES_UP", "dlopen-tls", "exit-status"),
        ("HUNG_EXIT", "exit-handlers", "deadlock"),
        ("NEVER_STARTS", "thread-churn --set end=detached", "deadlock"),
    ] {
        let finding =
            faulty(fault).stress(&format!("{workload} --preload ./faulty.so {UNTIL_FOUND}")).finding();
        assert_eq!(json!([fault, finding["kind"]]), json!([fault, kind]), "{finding:#}");
    }
}

#[test]
fn sigkill_leaves_no_round_s_process() {
    let scratch = faulty("BUSY_EXIT");
    let run =
        scratch.start("run exit-handlers --engine stress --elision off --preload ./faulty.so --duration 1h");
    let child_of =
        |pid: u32| fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).ok()?.trim().parse().ok();
    let round = eventually("a round's process", || child_of(child_of(run.pid())?));
    send_signal(run.pid(), libc::SIGKILL);
    await_end_of(round);
}

mod real {
    use super::*;

    fn explore(arguments: &str, library: &str) -> crate::common::Ran {
        Scratch::new().lockrattle_with(&format!("run {arguments} {EXPLORE} --libc"), [test_library(library)])
    }

    #[test]
    #[ignore = "needs the real libraries"]
    fn each_bug_is_found_in_a_build_that_has_it() {
        for (workload, bug, library) in [
            ("exit-handlers", "glibc bug 27749", "glibc-2.28-aarch64"),
            ("exit-streams", "glibc bug 15142", "glibc-2.36-ppc64le"),
            ("dlopen-tls --set change=open", "glibc bug 19329", "glibc-2.31-x86_64"),
            ("dlopen-tls --set change=close", "glibc bug 27111", "glibc-2.17-x86_64"),
            ("thread-keys --set heir=1 --set delete=during --set keys=0", "LR-4", "glibc-2.43-x86_64"),
            ("dlopen-tls --set static=1 --set change=open --set hold=creator", "LR-5", "glibc-2.43-x86_64"),
        ] {
            let finding = explore(&format!("{workload} --rounds 200000"), library).finding();
            assert_eq!(finding["known_bug"], bug, "{finding:#}");
        }
    }

    #[test]
    #[ignore = "needs the real libraries"]
    fn fixed_builds_pass() {
        let all = "thread-churn thread-keys thread-exit dlopen-tls exit-handlers exit-streams --rounds 128";
        for library in ["glibc-2.43-aarch64", "musl-1.2.6-ppc64le"] {
            assert_all_pass(explore(all, library), 6);
        }
        assert_all_pass(Scratch::new().stress_on(&test_library("glibc-2.43-x86_64"), all), 6);
    }

    /// Its timed join reads the clock through the vsyscall page.
    #[test]
    #[ignore = "needs the real libraries"]
    fn the_oldest_timed_join_is_not_accused() {
        assert_all_pass(explore("thread-churn --set end=timedjoin --rounds 128", "glibc-2.12-x86_64"), 1);
    }
}
