//! The guard's modes, under the harness and under plain `LD_PRELOAD`.

use std::process::Command;

use crate::common::Ran;
use crate::{mentions, once, with};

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
    let ran = once(&with(&["mutexes.c"]), "--guard check,shake,settle,placebo", "./mutexes legal");
    assert_eq!(ran.exits(0).cells().len(), 4);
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
    scratch.lockrattle("guard none --out x.so").exits(2);
    scratch.lockrattle("guard chek --out x.so").exits(2).says("check");
    scratch.lockrattle("guard check --out no/such/x.so").exits(2).says("cannot write");
}
