//! `lockrattle replay`.

use std::fs;

use serde_json::{Value, json};

use crate::RUN_PLAIN;
use crate::common::Scratch;

pub const LATE_WRITE: &str = "-DFUNCTION=sem_post -DOFFSET=20 -DTYPE=uint32_t -DWRITE=1";

/// Finds a fault and leaves its replay file as `found.json`. Returns the finding.
fn find(scratch: &Scratch, command: &str) -> Value {
    let finding = scratch.lockrattle(command).exits(1).finding();
    fs::rename(scratch.path(finding["replay"].as_str().unwrap()), scratch.path("found.json")).unwrap();
    finding
}

fn find_in_model(scratch: &Scratch) -> Value {
    find(scratch, &format!("{RUN_PLAIN} mutex-destroy --preload model:elision-late-write --rounds 20000"))
}

fn edited(scratch: &Scratch, pointer: &str, value: Value) -> &'static str {
    let mut file: Value = serde_json::from_slice(&fs::read(scratch.path("found.json")).unwrap()).unwrap();
    *file.pointer_mut(pointer).unwrap() = value;
    fs::write(scratch.path("edited.json"), file.to_string()).unwrap();
    "replay edited.json"
}

#[test]
fn a_schedule_is_repeated_exactly() {
    let scratch = Scratch::new();
    let found = find_in_model(&scratch);
    assert!(found["found"].as_str().unwrap().contains("1 preemption,"), "{found:#}");
    let again = scratch.lockrattle("replay found.json --json").exits(1).says("Reproduced");
    assert_eq!(again.cell()["rounds"], 1);
    for field in ["kind", "offset", "before", "after", "instruction", "location", "params", "timeline"] {
        assert_eq!(again.finding()[field], found[field], "{field}");
    }
}

#[test]
fn a_finding_outlives_a_change_to_its_model() {
    let scratch = Scratch::new();
    find_in_model(&scratch);
    let replay = edited(&scratch, "/recipe/preloads", json!(["the hash of an earlier release's"]));
    scratch.lockrattle(replay).exits(1).says("Reproduced");
    fs::rename(scratch.path("edited.json"), scratch.path("found.json")).unwrap();
    let replay = edited(&scratch, "/recipe/schedule", json!([]));
    scratch.lockrattle(replay).exits(1).says("no longer fits").says("is still there");
}

#[test]
fn a_preload_may_move_but_not_change() {
    let (here, there) = (Scratch::new(), Scratch::new());
    here.preload("late.so", "late_access.c", LATE_WRITE);
    find(&here, &format!("{RUN_PLAIN} sem-destroy --preload ./late.so --rounds 50000"));
    fs::rename(here.path("found.json"), there.path("found.json")).unwrap();
    fs::rename(here.path("late.so"), there.path("elsewhere.so")).unwrap();
    there.lockrattle("replay found.json").exits(2).says("it needs the preload");
    fs::rename(there.path("elsewhere.so"), there.path("late.so")).unwrap();
    there.lockrattle("replay found.json").exits(1).says("Reproduced");
    there.preload("late.so", "late_access.c", &format!("{LATE_WRITE} -DEARLY"));
    there.lockrattle("replay found.json").exits(2).says("is not the file that the schedule was found with");
    there.lockrattle("replay found.json --libc host --duration 3s").exits(0).says("is gone");
}

#[test]
fn a_stress_finding_is_rerun() {
    let scratch = Scratch::new();
    find(
        &scratch,
        "run mutex-contend --engine stress --elision off --preload model:no-exclusion --duration 60s --json",
    );
    let again = scratch.lockrattle("replay found.json --duration 60s --json").exits(1).says("is still there");
    assert_eq!(again.cell()["engine"], "stress");
}

#[test]
fn a_damaged_file_or_a_missing_library_is_explained() {
    let scratch = Scratch::new();
    find_in_model(&scratch);
    for (pointer, value, complaint) in [
        ("/cell/libc/id", json!("0123abcd"), "with the hash 0123abcd"),
        ("/format", json!(9), "it has format 9"),
        ("/recipe/format", json!(9), "its schedule has format 9"),
        ("/recipe", json!(null), "it has no recipe"),
        ("/recipe/schedule", json!([[1, 2]]), "its schedule is damaged"),
        ("/recipe/schedule", json!([[200, 4_000_000_000u32, 99]]), "it has been altered"),
        ("/recipe/parameters/type", json!("sideways"), "sideways"),
        ("/cell/workload", json!("nothing"), "no workload \"nothing\""),
        ("/cell/threads", json!(0), "too few threads"),
        ("/cell/threads", json!(4_000_000_000u32), "at most"),
        ("/cell/findings", json!([]), "it holds no finding"),
    ] {
        scratch.lockrattle(edited(&scratch, pointer, value)).exits(2).says(complaint);
    }
    fs::write(scratch.path("cut.json"), &fs::read(scratch.path("found.json")).unwrap()[..300]).unwrap();
    scratch.lockrattle("replay cut.json").exits(2).says("it is damaged");
    scratch.lockrattle("replay absent.json").exits(2).says("absent.json");
}
