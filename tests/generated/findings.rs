//! A finding shows a small program, and can be had again.

use serde_json::{Value, json};

use crate::common::Scratch;
use crate::{EXPLORE, STRESS};

fn with_late_read() -> Scratch {
    let scratch = Scratch::new();
    scratch.preload("odd.so", "late_access.c", "-DFUNCTION=sem_post -DOFFSET=20 -DTYPE=uint32_t");
    scratch
}

/// Each thread's steps, in sorted order of the threads.
fn columns(finding: &Value) -> Value {
    let threads = finding["program"]["threads"].as_array().unwrap();
    let mut columns: Vec<Value> = threads.iter().map(|column| column["steps"].clone()).collect();
    columns.sort_by_key(Value::to_string);
    columns.into()
}

/// The options that fix every parameter as it was in a finding.
fn settings(finding: &Value) -> String {
    let params = finding["params"].as_object().unwrap();
    params.iter().map(|(name, value)| format!(" --set {name}={}", value.as_str().unwrap())).collect()
}

#[test]
fn explore_shrinks_the_program_shows_it_and_replays_it_exactly() {
    let scratch = with_late_read();
    let finding =
        scratch.lockrattle(&format!("{EXPLORE} --set mix=mixed --preload ./odd.so --rounds 20000")).finding();
    assert_eq!(columns(&finding), json!([["sem_post(s)"], ["sem_wait(s)"]]), "{finding:#}");
    assert_eq!(finding["program"]["objects"].as_array().unwrap().len(), 1);

    let replay = format!("replay {}", finding["replay"].as_str().unwrap());
    let again = scratch.lockrattle(&format!("{replay} --json")).exits(1).finding();
    assert_eq!([&again["program"], &again["timeline"]], [&finding["program"], &finding["timeline"]]);
    let shown = scratch.lockrattle(&replay).says("Reproduced").says("not one of the bugs").stdout;
    assert!(
        shown.lines().any(|line| line.contains("sem_post(s)") && line.contains("sem_wait(s)")),
        "{shown}"
    );

    // Its parameters name it, and one program can be searched systematically.
    let alone = format!("{EXPLORE}{} --rounds 3000", settings(&finding));
    assert_eq!(
        scratch.lockrattle(&format!("{alone} --preload ./odd.so")).finding()["program"],
        finding["program"]
    );
    scratch.lockrattle(&alone).exits(0).says("Every schedule with up to");
}

#[test]
fn the_finding_does_not_depend_on_the_number_of_cores() {
    let scratch = with_late_read();
    let [one, many] = [1, 5].map(|jobs| {
        let finding = scratch
            .lockrattle(&format!("{EXPLORE} --preload ./odd.so --rounds 20000 --jobs {jobs}"))
            .finding();
        json!([finding["found"], finding["params"], finding["timeline"]])
    });
    assert_eq!(one, many);
}

#[test]
fn stress_names_the_program_that_failed() {
    let scratch = Scratch::new();
    scratch.preload("odd.so", "breaches.c", "-DTIMES_OUT_ON_A_FREE_LOCK");
    let run = format!("{STRESS} --preload ./odd.so --rounds 20000");
    let finding = scratch.lockrattle(&format!("{run} --set aim=off")).finding();
    // The preload lacks the call that takes a clock, so the timed one stands in for it.
    let steps = columns(&finding).to_string();
    assert!(steps.contains("mutex_timedlock(m") || steps.contains("mutex_clocklock(m"), "{finding:#}");
    let again = scratch.lockrattle(&format!("{run}{}", settings(&finding))).finding();
    assert_eq!(
        [&again["message"], &again["params"]["program"]],
        [&finding["message"], &finding["params"]["program"]]
    );
}

#[test]
fn there_is_no_program_number_zero() {
    Scratch::new().lockrattle("run generated --set program=0").exits(2).says("from 1 to 8589934591");
}
