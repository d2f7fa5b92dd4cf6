//! The guard's modes, under the harness and under plain `LD_PRELOAD`.

use std::process::Command;

use serde_json::json;

use crate::common::{Ran, Scratch};
use crate::{PLAIN_FRAMES, confined, mentions, once, script, with};

/// Each scene, its name in a report, and the functions that make the wrong call and the one before it.
pub const MISUSES: [[&str; 4]; 4] = [
    ["double_unlock", "double unlock", "wrong_unlock", "first_unlock"],
    ["foreign_unlock", "unlock by a non-owner", "wrong_unlock", "first_lock"],
    ["destroy_locked", "destroying a locked mutex", "wrong_destroy", "first_lock"],
    ["use_after_destroy", "use after destroy", "wrong_lock", "first_destroy"],
];

#[test]
fn check_reports_each_misuse_with_both_stacks() {
    let scratch = with(&["mutexes.c"]);
    for [scene, name, wrong, earlier] in MISUSES {
        once(&scratch, "", &format!("./mutexes {scene}")).exits(0);
        let finding = once(&scratch, "--guard check", &format!("./mutexes {scene}")).exits(1).finding();
        assert_eq!([&finding["kind"], &finding["function"]], ["misuse", wrong]);
        mentions(&finding["message"], &[name, "`shared`"]);
        let caller = if scene == "foreign_unlock" { "lock_and_exit" } else { scene };
        mentions(&finding["stacks"][1], &[earlier, caller]);
    }
}

#[test]
fn every_mode_allows_what_is_legal() {
    let ran = once(&with(&["mutexes.c"]), "--guard check,order,shake,settle,placebo", "./mutexes legal");
    assert_eq!(ran.exits(0).cells().len(), 5);
}

/// The scenes of a fixture that is built on `twins.h`, each with what a report of it must say.
fn scenes(scratch: &Scratch, options: &str, program: &str) -> Vec<(String, String)> {
    let options = format!("run --elision off --repeat 1 {options} --");
    scratch.lockrattle(&format!("{options} ./{program} --list scenes")).exits(0);
    let list = std::fs::read_to_string(scratch.path("scenes")).unwrap();
    let scenes = list.lines().map(|line| line.split_once(' ').unwrap());
    let scenes: Vec<_> = scenes.map(|(scene, report)| (scene.into(), report.into())).collect();
    assert!(scenes.len() >= 10, "{list}");
    scenes
}

/// Runs all the twins of `program` under both guards, and each fault under the one that must report it.
pub fn faults_are_found_and_twins_are_not(scratch: &Scratch, options: &str, program: &str, guard: &str) {
    for (scene, report) in scenes(scratch, options, program) {
        once(scratch, &format!("{options} --guard check,order"), &format!("./{program} {scene} twin"))
            .exits(0);
        let finding =
            once(scratch, &format!("{options} --guard {guard}"), &format!("./{program} {scene}")).finding();
        assert_eq!(finding["kind"], if guard == "check" { "misuse" } else { "lock-order" }, "{finding:#}");
        mentions(&finding["message"], &[&report]);
        let stacks = finding["stacks"].as_array().unwrap();
        mentions(&stacks[0]["frames"], &["wrong"]);
        mentions(&stacks[1]["frames"], &["earlier"]);
        match report.strip_suffix(" threads") {
            Some(threads) => assert_eq!(stacks.len().to_string(), threads),
            None if report.contains("fork") => mentions(&stacks[2], &["in_child_of_holder", "forked"]),
            None => assert_eq!(stacks.len(), 2),
        }
    }
}

pub fn legal_programs_pass(scratch: &Scratch, options: &str) {
    for (scene, _) in scenes(scratch, options, "legal").iter().filter(|(_, report)| report == "legal") {
        once(scratch, &format!("{options} --guard check,order"), &format!("./legal {scene}")).exits(0);
    }
}

#[test]
fn check_tells_each_misuse_of_each_object_from_its_twin() {
    faults_are_found_and_twins_are_not(&with(&["misuses.c"]), "", "misuses", "check");
}

#[test]
fn order_reports_a_cycle_unless_something_rules_it_out() {
    let scratch = with(&["orders.c", "confined.c"]);
    faults_are_found_and_twins_are_not(&scratch, "", "orders", "order");
    let finding = once(&scratch, "--guard order", "./orders writer_against_reader").finding();
    mentions(&finding["stacks"][0]["title"], &["held mutex `mutexes`", "asked for rwlock `table`"]);
    mentions(&finding["stacks"][1]["title"], &["held rwlock `table`", "asked for mutex `mutexes`"]);
    let untraced =
        confined(&scratch, "run --json --elision off --repeat 1 --guard order -- ./orders ring_of_three");
    assert_eq!(untraced.finding()["kind"], "lock-order");
}

#[test]
fn what_only_looks_wrong_is_allowed_and_all_is_counted() {
    let scratch = with(&["legal.c"]);
    legal_programs_pass(&scratch, "");
    let twice = "./legal known_calls; exec env -i ./legal known_calls";
    let cells = script(&scratch, "--repeat 3 --guard check,order,shake", twice).exits(0).cells();
    let calls = json!({"mutex": 12000, "cond": 6, "rwlock": 12, "spin": 18, "sem": 24, "barrier": 30, "forgotten": 0, "unwatched_heaps": 0});
    assert_eq!(cells.iter().map(|cell| &cell["watched"]).collect::<Vec<_>>(), [&calls, &calls, &json!(null)]);
    for cell in once(&scratch, "--guard check,order", "./legal a_million_locks").exits(0).cells() {
        assert!(cell["watched"]["forgotten"].as_u64().unwrap() > 0, "{cell:#}");
    }
}

#[test]
fn the_quarantine_hides_no_damage_from_the_allocator() {
    let finding =
        once(&with(&["legal.c"]), "--guard check", "./legal block_with_a_lock_freed_twice").finding();
    assert_eq!(finding["kind"], "heap-corruption");
}

#[test]
#[ignore = "needs the sanitizers' runtimes"]
fn sanitized_programs_run_under_every_guard() {
    let scratch = Scratch::new();
    for sanitizer in ["address", "thread"] {
        scratch.compile(
            "misuses",
            "program/misuses.c",
            &format!("{PLAIN_FRAMES} -O0 -fsanitize={sanitizer}"),
        );
        // Their shadow memory clashes with the address randomisation of recent kernels.
        let run = |guards, scene| once(&scratch, guards, &format!("setarch -R ./misuses {scene}"));
        run("--guard check,order,shake,settle,placebo", "waits_with_two_mutexes twin").exits(0);
        assert_eq!(run("--guard check", "waits_with_two_mutexes").finding()["kind"], "misuse");
    }
}

/// A wrapper such as `setarch` hands on the steered environment, and so hides whether the first process has it.
#[test]
#[ignore = "needs the sanitizers' runtimes"]
fn address_sanitizer_needs_no_wrapper_and_is_named_when_it_refuses() {
    let scratch = Scratch::new();
    // Without PIE it is clear of the shadow memory, however addresses are randomised.
    scratch.compile("misuses", "program/misuses.c", "-O0 -no-pie -fsanitize=address");
    let twin = "./misuses waits_with_two_mutexes twin";
    once(&scratch, "--guard check,order", twin).exits(0);
    once(&scratch, "--guard check --env ASAN_OPTIONS=detect_leaks=0", twin).exits(0);
    once(&scratch, "--guard check", &format!("env -i {twin}")).exits(3).says("AddressSanitizer");
}

#[test]
fn shake_makes_a_rare_order_frequent() {
    let ran = with(&["order.c"])
        .lockrattle("run --json --elision off --seed 1 --repeat 150 --guard none,shake -- ./order");
    let hits: Vec<u64> = ran.exits(1).cells().iter().map(|cell| cell["hits"].as_u64().unwrap()).collect();
    assert!(hits[1] >= hits[0] + 15, "{hits:?}");
}

#[test]
fn a_written_guard_works_by_itself() {
    let scratch = with(&["mutexes.c"]);
    scratch.lockrattle("guard check --out mine.so").exits(0).says("LD_PRELOAD=");
    let run = |scene| {
        let mut command = Command::new(scratch.path("mutexes"));
        command.arg(scene).current_dir(scratch.path("")).env("LD_PRELOAD", scratch.path("mine.so"));
        Ran::from(command.output().unwrap())
    };
    run("legal").exits(0);
    assert_eq!(
        run("double_unlock").says("double unlock").says("unlocked it here").says("is here").status,
        None
    );
    scratch.lockrattle("guard order --libc nonesuch --out x.so").exits(2).says("nonesuch");
    scratch.lockrattle("guard none --out x.so").exits(2);
    scratch.lockrattle("guard chek --out x.so").exits(2).says("check");
    scratch.lockrattle("guard check --out no/such/x.so").exits(2).says("cannot write");
}
