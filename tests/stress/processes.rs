//! The workloads whose roles are processes, in both engines.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::UNTIL_FOUND;
use crate::common::{Running, Scratch, eventually, send_signal, test_library};
use crate::healthy::assert_all_pass;

const EXPLORE: &str = "--engine explore --elision off --json --seed 1 --jobs 1";

/// Both engines must convict the fault alike, and acquit its twin. Returns their findings.
fn caught(fault: &str, workload: &str, kind: &str, function: &str) -> [Value; 2] {
    let scratch = Scratch::new();
    let workload = format!("{workload} --preload ./lock.so");
    let explore = |rounds: u32| scratch.lockrattle(&format!("run {workload} {EXPLORE} --rounds {rounds}"));
    scratch.preload("lock.so", "processes.c", &format!("-D{fault} -DFAULTY=0"));
    for twin in [explore(100).cell(), scratch.stress(&format!("{workload} --rounds 30")).cell()] {
        assert!(twin["rounds"].as_u64() >= Some(30) && twin["findings"] == json!([]), "{fault}: {twin:#}");
    }
    scratch.preload("lock.so", "processes.c", &format!("-D{fault} -DFAULTY=1"));
    [explore(100_000).finding(), scratch.stress(&format!("{workload} {UNTIL_FOUND}")).finding()].map(
        |finding| {
            assert_eq!([&finding["kind"], &finding["function"]], [kind, function], "{fault}: {finding:#}");
            finding
        },
    )
}

const GENERAL: &str = "shared-contend shared-destroy shared-dead-owner fork-locks";
const ON_A_MUTEX: &str = "--set object=mutex --set acquire=lock";

#[test]
fn a_private_futex_or_a_private_count_loses_a_wake_up() {
    for fault in ["PRIVATE_FUTEX", "COUNTS_OUTSIDE"] {
        caught(fault, &format!("shared-contend {ON_A_MUTEX}"), "lost-wakeup", "pthread_mutex_lock");
    }
}

#[test]
fn a_fork_that_overflows_its_stack_is_a_crash_and_no_error() {
    caught("FILLS_STACK", "fork-locks --set busy=malloc", "crash", "fork");
}

#[test]
fn a_pointer_in_the_object_crashes_the_other_process_at_a_named_instruction() {
    for finding in
        caught("KEEPS_POINTER", &format!("shared-contend {ON_A_MUTEX}"), "crash", "pthread_mutex_lock")
    {
        assert!(finding["module"] == "lock.so" && finding["instruction"].is_string(), "{finding:#}");
    }
}

#[test]
fn a_late_read_is_caught_in_the_process_that_still_has_the_mapping() {
    let workload = format!("shared-destroy {ON_A_MUTEX}");
    for finding in caught("READS_LATE", &workload, "read-after-destroy", "pthread_mutex_unlock") {
        assert_eq!(finding["offset"], 4, "{finding:#}");
    }
}

#[test]
fn a_child_is_killed_inside_its_call() {
    let settings = "--set death=kill-anywhere --set acquire=trylock --set type=robust";
    caught("NOTHING_PENDING", &format!("shared-dead-owner {settings}"), "deadlock", "pthread_mutex_trylock");
}

#[test]
fn a_child_s_exit_must_leave_its_parent_s_mutex_alone() {
    caught("CHILD_INHERITS", "fork-locks", "wrong-result", "pthread_mutex_unlock");
}

#[test]
fn fork_handlers_must_run_in_their_order() {
    for finding in caught("PREPARES_IN_ORDER", "fork-locks", "wrong-result", "fork") {
        assert!(finding["message"].as_str().unwrap().contains("saw 147"), "{finding:#}");
    }
}

#[test]
fn a_child_that_hangs_or_crashes_inside_fork_is_a_finding() {
    for finding in caught("CHILD_NEEDS_LOCK", "fork-locks --set busy=sem-post", "deadlock", "fork") {
        let child =
            finding["stuck"].as_array().unwrap().iter().find(|thread| thread["role"] == "child").unwrap();
        assert!(child["state"].as_str().unwrap().starts_with("is asleep in fork"), "{finding:#}");
    }
    for finding in caught("CHILD_CRASHES", "fork-locks --set busy=sem-post", "crash", "fork") {
        assert!(finding["module"] == "lock.so" && finding["instruction"].is_string(), "{finding:#}");
    }
}

#[test]
fn an_unreported_death_is_a_finding() {
    let scratch = Scratch::new();
    scratch.preload("lock.so", "regressions.c", "-DSILENT_RECOVERY -DFAULTY=1");
    for death in ["exit", "kill"] {
        let workload = format!(
            "shared-dead-owner --set acquire=lock --set death={death} --preload ./lock.so --rounds 50"
        );
        for ran in [scratch.stress(&workload), scratch.lockrattle(&format!("run {workload} {EXPLORE}"))] {
            assert_eq!(ran.says("expected 1, saw 0").finding()["kind"], "wrong-result");
        }
    }
}

#[test]
fn the_host_s_library_passes() {
    let scratch = Scratch::new();
    let cells = scratch.stress(&format!("{GENERAL} fork-robust --rounds 100")).cells();
    assert!(cells.len() == 5 && cells.iter().all(|cell| cell["findings"] == json!([])), "{cells:#?}");
    assert_all_pass(scratch.lockrattle(&format!("run {GENERAL} fork-robust {EXPLORE} --rounds 400")), 5);
}

fn descendants(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    let children: Vec<u32> =
        lists.collect::<String>().split_whitespace().map(|id| id.parse().unwrap()).collect();
    children.iter().flat_map(|child| [*child].into_iter().chain(descendants(*child))).collect()
}

/// Starts an endless cell, and returns once it has so many processes. The worker is the first.
fn start(scratch: &Scratch, workload: &str, count: usize) -> (Running, Vec<u32>) {
    let run = scratch.start(&format!("run {workload} --engine stress --elision off --json --duration 1h"));
    let processes = eventually("the processes", || {
        let mut workers =
            descendants(run.pid()).into_iter().map(|worker| [vec![worker], descendants(worker)].concat());
        workers.find(|processes| processes.len() == count)
    });
    (run, processes)
}

const ROBUST_CROWD: &str = "shared-contend --set object=robust --threads 4";

/// All that they share is nameless, and so goes with the last of them.
#[test]
fn sigkill_leaves_no_process_even_if_one_is_still_inside_fork() {
    let scratch = Scratch::new();
    scratch.preload("stuck.so", "processes.c", "-DCHILD_NEVER_STARTS");
    for (workload, count) in [(ROBUST_CROWD, 4), ("fork-locks --preload ./stuck.so", 2)] {
        let (run, processes) = start(&scratch, workload, count);
        let maps = fs::read_to_string(format!("/proc/{}/maps", processes[0])).unwrap();
        let mut shared = maps.lines().filter(|line| line.split(' ').nth(1).unwrap().ends_with('s'));
        assert!(shared.clone().count() > 2 && shared.all(|line| line.ends_with("(deleted)")), "{maps}");
        // Only once its `fork` has returned does a parent know whom to have killed.
        eventually("the child's tie", || {
            let output = fs::read_to_string(format!("/proc/{}/fdinfo/2", processes[0])).ok()?;
            let flags = output.lines().find_map(|line| line.strip_prefix("flags:"))?;
            (i32::from_str_radix(flags.trim(), 8).ok()? & libc::O_ASYNC != 0).then_some(())
        });
        send_signal(run.pid(), libc::SIGKILL);
        processes.into_iter().for_each(crate::endings::await_end_of);
    }
}

/// The survivors may well be told that a robust mutex's owner has died.
#[test]
fn a_process_that_is_killed_from_outside_accuses_nobody_and_the_rest_are_collected() {
    for victim in [0, 1, 3] {
        let scratch = Scratch::new();
        let (run, processes) = start(&scratch, ROBUST_CROWD, 4);
        send_signal(processes[victim], libc::SIGKILL);
        let cell = run.finish().exits(3).says("was killed by SIGKILL").cell();
        assert_eq!(json!([cell["verdict"], cell["findings"]]), json!(["error", []]), "{cell:#}");
        assert!(!processes.iter().any(|pid| Path::new(&format!("/proc/{pid}")).exists()));
    }
}

#[test]
#[ignore = "needs the real libraries"]
fn real_libraries_pass_on_every_architecture() {
    for library in ["glibc-2.43-aarch64", "glibc-2.43-ppc64le", "musl-1.2.6-x86_64"] {
        let arguments = format!("run {GENERAL} {EXPLORE} --rounds 400 --libc");
        assert_all_pass(Scratch::new().lockrattle_with(&arguments, [test_library(library)]), 4);
    }
}

#[test]
#[ignore = "needs the real libraries"]
fn bugs_of_fork_are_named_in_the_builds_that_have_them() {
    for (workload, library, bug) in [
        ("fork-robust", "glibc-2.12-x86_64", json!("glibc bug 19402")),
        ("fork-robust", "glibc-2.28-x86_64", Value::Null),
        ("fork-robust", "musl-1.2.6-x86_64", json!("LR-6")),
        ("fork-locks --set busy=atfork", "glibc-2.12-x86_64", json!("LR-8")),
    ] {
        let arguments = format!("run {workload} {EXPLORE} --rounds 1000 --libc");
        let cell = Scratch::new().lockrattle_with(&arguments, [test_library(library)]).cell();
        let verdict = if bug.is_null() { "pass" } else { "fail" };
        assert_eq!(
            json!([cell["verdict"], cell["findings"][0]["known_bug"]]),
            json!([verdict, bug]),
            "{cell:#}"
        );
    }
}
