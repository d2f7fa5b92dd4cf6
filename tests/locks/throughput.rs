//! What is sampled, and how it is shown. No real rate is judged: the ratios come from rewritten records.

use std::fs;

use serde_json::{Value, json};

use crate::common::Scratch;

const RUN: &str = "run --elision off --rounds 50 --threads 2 --json";

#[test]
fn only_contention_cells_that_pass_under_stress_have_it() {
    let matrix = "mutex-contend mutex-destroy --preload none --preload model:no-exclusion";
    let cells = Scratch::new().lockrattle(&format!("{RUN} {matrix}")).cells();
    let measured: Vec<&Value> = cells.iter().filter(|cell| cell.get("throughput").is_some()).collect();
    assert_eq!(measured.len(), 1, "{measured:#?}");
    assert!(
        measured[0]["cell"].as_str().unwrap().starts_with("mutex-contend engine=stress libc=host placement")
    );
    for rates in ["alone", "contended"] {
        assert!(measured[0]["throughput"][rates][0].as_u64() > Some(0));
    }
}

#[test]
fn cells_that_were_sampled_in_turns_are_compared() {
    let scratch = Scratch::new();
    let matrix = "mutex-contend --engine stress --preload none --preload model:elision-fixed";
    let ran = scratch
        .lockrattle(&format!("{RUN} {matrix}"))
        .exits(0)
        .says("Throughput of mutex-contend, 2 threads");
    let mut records = ran.records();
    let report = |records: &[Value]| {
        let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
        fs::write(scratch.path("results.jsonl"), lines).unwrap();
        scratch.lockrattle("report results.jsonl --html page.html --markdown page.md").exits(0).stdout
    };
    let second = records.iter().rposition(|record| record["type"] == "cell").unwrap();
    records[second - 1]["throughput"] =
        json!({"series": "a", "alone": vec![1000; 6], "contended": vec![100; 6]});
    records[second]["throughput"] = json!({"series": "a", "alone": [900, 910, 920, 920, 930, 940], "contended": [80, 90, 90, 90, 90, 110]});
    let terminal = report(&records);
    let [html, markdown] =
        ["page.html", "page.md"].map(|name| fs::read_to_string(scratch.path(name)).unwrap());
    for page in [terminal, html, markdown] {
        let ratios = "alone 0.920× (0.900 to 0.940); contended 0.900× (0.800 to 1.100, which includes 1";
        assert!(page.contains(ratios), "{page}");
    }
    records[second]["throughput"]["series"] = "b".into();
    assert!(!report(&records).contains("Throughput of"));
}
