//! The matrix options, and what happens to bad ones.

use serde_json::{Value, json};

use crate::common::Scratch;

#[test]
fn bad_names_get_the_nearest_good_one() {
    let scratch = Scratch::new();
    for (arguments, nearest) in [
        ("mutex-destory", "mutex-destroy"),
        ("cor", "core"),
        ("mutex-destroy --set storge=stack", "storage"),
        ("mutex-destroy --set storage=stak", "stack"),
        ("--placement same-cpus", "same-cpu"),
        ("--engine stres", "stress"),
        ("--elision of", "off"),
        ("--preload model:late-raed", "late-read"),
    ] {
        scratch.lockrattle(&format!("run {arguments}")).exits(2).says(&format!("did you mean `{nearest}`"));
    }
}

#[test]
fn bad_values_are_refused_before_anything_runs() {
    let scratch = Scratch::new();
    for arguments in [
        "--threads 0",
        "--threads 99999",
        "--rounds 0",
        "--duration soon",
        "--budget=-1",
        "--seed x",
        "--set storage",
        "--set sentinel=0x10000",
        "--preload a.so::b.so",
        "--env NOVALUE",
        "--env LD_PRELOAD=x.so",
        "--out /proc/nowhere",
    ] {
        let ran = scratch.lockrattle(&format!("run --json {arguments}")).exits(2);
        assert!(ran.stdout.is_empty() && !ran.stderr.contains("panicked"), "{arguments}: {}", ran.stderr);
    }
}

#[test]
fn axes_multiply_and_ignored_ones_collapse() {
    let ran = Scratch::new()
        .stress("sem-destroy sem-contend --set storage=stack,heap --threads 2,4 --threads 4 --rounds 1");
    let cells: Vec<Value> =
        ran.cells().iter().map(|cell| json!([cell["workload"], cell["params"], cell["threads"]])).collect();
    let expected = json!([
        ["sem-destroy", {"storage": "stack"}, 2],
        ["sem-destroy", {"storage": "stack"}, 4],
        ["sem-destroy", {"storage": "heap"}, 2],
        ["sem-destroy", {"storage": "heap"}, 4],
        ["sem-contend", {}, 2],
        ["sem-contend", {}, 4],
    ]);
    assert_eq!(json!(cells), expected);
}

#[test]
fn a_run_of_nothing_but_skips_is_no_success() {
    let cell = Scratch::new().stress("sem-destroy --threads 1").exits(3).says("at least 2 threads").cell();
    assert_eq!(cell["verdict"], "skip");
}

#[test]
fn a_race_that_was_never_reached_is_inconclusive() {
    // A healthy unlock crosses no page after its release, so only a chance preemption can reach the race.
    let ran = Scratch::new().stress("mutex-destroy --rounds 1 --set aim=straddle --set storage=protected --set acquire=lock --set type=default");
    let cell = ran.cell();
    assert_eq!(cell["verdict"], if cell["reached"] == 0 { "inconclusive" } else { "pass" });
    assert_eq!(ran.status, Some(if cell["reached"] == 0 { 3 } else { 0 }));
}

#[test]
fn list_shows_workloads_parameters_and_models() {
    let ran = Scratch::new()
        .lockrattle("list")
        .exits(0)
        .says("storage=stack,heap,protected,unmapped")
        .says("elision-sentinel");
    lockrattle::workloads::ALL.iter().for_each(|workload| assert!(ran.stdout.contains(workload.name)));
}

#[test]
fn host_says_what_can_be_tested() {
    Scratch::new().lockrattle("host").exits(0).says("SMT").says("HTM").says("--placement smt-siblings");
}
