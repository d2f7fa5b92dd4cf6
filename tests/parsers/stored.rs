//! What lockrattle writes and later reads back.

use std::fs;
use std::io::sink;

use lockrattle::host::Host;
use lockrattle::libc::Libc;
use lockrattle::libc::store::Store;
use lockrattle::record::Record;
use lockrattle::report;
use lockrattle::results::{self, Found, Review};
use lockrattle::run::Replay;
use serde_json::{Value, json};

use crate::common::{Scratch, json_lines};
use crate::fuzz::{check, edited, json_edits, text};
use crate::write;

fn lines(records: &Value) -> String {
    records.as_array().unwrap().iter().map(|record| format!("{record}\n")).collect()
}

/// The records of a run with passes and findings, in `out`.
fn sample_run(scratch: &Scratch) -> Value {
    let options = "--elision off --rounds 300 --keep-going --seed 1 --shard 1/1 --out out";
    let cells = "generated --set mix=mutex --threads 4,5 --preload none --preload model:no-exclusion";
    scratch.lockrattle(&format!("run {cells} --engine explore {options}")).exits(1);
    json_lines(&fs::read_to_string(scratch.path("out/results.jsonl")).unwrap()).into()
}

/// Does with some results all that `report` does.
fn report_on(tonight: &Found, baseline: &Found) {
    let review = Review::of_all(tonight, Some(&baseline.runs));
    report::describe_closing(&review, &review.summary(), false);
    report::describe_review(&review);
    review.records().for_each(|record| drop(report::describe_cell(record, "out".as_ref())));
    for writer in [report::write_html, report::write_junit, report::write_markdown] {
        writer(&review, &mut sink()).unwrap();
    }
}

#[test]
fn results() {
    let scratch = Scratch::new();
    let sample = sample_run(&scratch);
    let sound = results::find_results(&[scratch.path("out")]).unwrap();
    let read = |text: &str| {
        write(&scratch.path("odd/results.jsonl"), text);
        results::find_results(&[scratch.path("odd")])
    };
    let written = |found: &Found| -> String {
        let cells = found.runs.iter().flat_map(|run| &run.cells);
        cells.map(|cell| Record::Cell(cell.clone()).to_line() + "\n").collect()
    };
    let try_out = |text: String| {
        let Ok(odd) = read(&text) else { return false };
        report_on(&odd, &sound);
        report_on(&sound, &odd);
        let once = written(&odd);
        assert!(once.is_empty() || once == written(&read(&once).unwrap()));
        true
    };
    check(500, json_edits(&sample), |edits| try_out(lines(&edited(&sample, &edits))));
    check(100, text(&[lines(&sample)]), try_out);
}

#[test]
fn replay_files() {
    let (scratch, host, libc) = (Scratch::new(), Host::detect(), Libc::host().unwrap());
    for (run, cases) in [
        ("generated --set mix=mutex --engine explore --preload model:no-exclusion --rounds 5000", 30),
        ("--repeat 1 --timeout 1m --fail-on x+ -- false", 200),
    ] {
        let finding =
            scratch.lockrattle(&format!("run --json --elision off --seed 1 --out out {run}")).finding();
        let path = scratch.path("out").join(finding["replay"].as_str().unwrap());
        let sample: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        // Most of a file is the finding's text, which is only shown.
        let sample = edited(&sample, &[("/cell/findings/0/timeline".into(), Value::Null)]);
        check(cases, json_edits(&sample), |edits| {
            write(&path, edited(&sample, &edits).to_string());
            let Ok(replay) = Replay::read(&path, Some(libc.clone())) else { return false };
            !replay.patience().is_zero() && replay.exactly(&host).is_ok()
        });
    }
}

#[test]
fn the_journal_of_a_bisect() {
    let scratch = Scratch::new();
    let cell = "mutex-destroy --engine stress --elision off --rounds 30 --seed 1";
    let (good, bad) = ("--preload model:elision-fixed", "--preload model:elision-late-write");
    // A bisect that is out of time leaves its journal.
    let bisect = format!("bisect {cell} {good} --preload none {bad} --budget 1ns --out out");
    scratch.lockrattle(&bisect);
    let mut files = fs::read_dir(scratch.path("out")).unwrap().map(|entry| entry.unwrap().path());
    let path = files.find(|path| path.extension().is_some_and(|ending| ending == "journal")).unwrap();
    let entry = |(revision, record): (usize, Value)| json!({"format": 1, "track": 0, "revision": revision, "length": {"secs": 1, "nanos": 0}, "record": record});
    let records = scratch.lockrattle(&format!("run --json {cell} {good} --preload none {bad}")).cells();
    let sample: Value = records.into_iter().enumerate().map(entry).collect();
    check(25, json_edits(&sample), |edits| {
        write(&path, lines(&edited(&sample, &edits)));
        let ran = scratch.lockrattle(&bisect);
        assert!(matches!(ran.status, Some(0..=3)) && !ran.stderr.contains("panicked"), "{}", ran.stderr);
        ran.stderr.contains("resuming from 3 runs")
    });
}

#[test]
fn manifests_in_the_store() {
    let scratch = Scratch::new();
    let manifest = |version: &str| {
        json!({
            "format": 1, "kind": "glibc", "version": "2.36", "full_version": version, "release": "Debian",
            "arch": "x86_64", "id": "0123", "has_elision": true, "source": "libc6.deb", "built": false,
        })
    };
    let sample = json!(["2.36-9+deb12u4", "1:2.36~rc1", "2.36-10"].map(manifest));
    check(300, json_edits(&sample), |edits| {
        let manifests = edited(&sample, &edits);
        for number in 0..3 {
            write(&scratch.path(format!("libcs/{number}/manifest.json")), manifests[number].to_string());
        }
        let (entries, errors) = Store::at(scratch.path("")).list();
        assert_eq!(entries.len() + errors.len(), 3);
        for entry in entries {
            assert!(entry.libc().is_err());
            assert_eq!(json!(entry.manifest), manifests[entry.name.parse::<usize>().unwrap()]);
        }
        errors.is_empty()
    });
}
