//! What a report may say when nothing was found.

use std::fs;

use serde_json::{Value, json};

use crate::common::{Scratch, json_lines};
use crate::script;

/// The terminal's report of `out`, and then each of the other formats.
fn reports(scratch: &Scratch) -> Vec<String> {
    let terminal =
        scratch.lockrattle("report out --html r.html --markdown r.md --junit r.xml").exits(0).stdout;
    let files = ["r.html", "r.md", "r.xml"].map(|name| fs::read_to_string(scratch.path(name)).unwrap());
    std::iter::once(terminal).chain(files).collect()
}

#[test]
fn every_format_says_what_the_guard_watched() {
    let scratch = Scratch::new();
    script(&scratch, "--repeat 2 --guard check --out out", "true").exits(0);
    let results = scratch.path("out/results.jsonl");
    let mut records = json_lines(&fs::read_to_string(&results).unwrap());
    for (watched, wanted) in [
        (
            json!({"mutex": 1200, "rwlock": 34}),
            "no misuse in 1,234 calls (mutex 1,200, rwlock 34), in 2 runs",
        ),
        (json!({"mutex": 5, "forgotten": 3}), "had to forget a lock 3 times"),
        (json!({}), "nothing was checked"),
        (Value::Null, "calls were not counted"),
    ] {
        records
            .iter_mut()
            .filter(|it| it["type"] == "cell")
            .for_each(|cell| cell["watched"] = watched.clone());
        fs::write(&results, records.iter().map(|record| format!("{record}\n")).collect::<String>()).unwrap();
        for report in reports(&scratch) {
            assert!(report.contains(wanted) && !report.contains("innocent"), "no {wanted:?} in {report}");
        }
    }
    script(&scratch, "--repeat 1", "true").says("No call on a lock was checked");
}

#[test]
fn ignored_failures_are_counted_and_clear_nothing() {
    for (options, body) in [("", "echo flaky; exit 1"), ("--fail-on flaky", "echo flaky")] {
        let scratch = Scratch::new();
        let ran =
            script(&scratch, &format!("--repeat 3 --guard check --ignore flaky --out out {options}"), body);
        for report in reports(&scratch).into_iter().chain([ran.exits(0).stderr]) {
            assert!(report.contains("3 failures were ignored"), "{report}");
            let claims = ["No run failed", "No fault was found", "saw no misuse", "innocent"];
            assert!(!claims.iter().any(|claim| report.contains(claim)), "{report}");
        }
    }
}

#[test]
fn the_next_command_keeps_what_the_program_needs() {
    let kept = "--timeout 90s --stall=80s --fail-on BAD --ignore harmless --env A=1 --jobs 1";
    script(&Scratch::new(), &format!("--repeat 2 {kept} --guard none --seed 1"), "true")
        .says(&format!("{kept} --guard check,order,shake --repeat 20 -- sh -c true"));
}

#[test]
fn a_failure_with_no_mark_of_the_library_does_not_suggest_it() {
    let said = script(&Scratch::new(), "--repeat 2 --guard none,check", "kill -SEGV $$").exits(1).stderr;
    assert!(said.contains("does not clear the program") && !said.contains("library"), "{said}");
}
