//! What programs read: the records on standard output and in `--out`.

use std::fs;

use lockrattle::record::Record;
use serde_json::{Value, json};

use crate::common::{Scratch, json_lines};

#[test]
fn a_run_is_a_header_a_control_cells_and_a_summary() {
    let ran = Scratch::new().stress("sem-destroy --rounds 600").exits(0).says("control caught");
    let records = ran.records();
    let types: Vec<&Value> = records.iter().map(|record| &record["type"]).collect();
    assert_eq!(json!(types), json!(["run", "control", "cell", "summary"]));
    assert!(records.iter().all(|record| record["format"] == 1));
    assert_eq!(records[0]["cells"], json!([records[2]["cell"]]));
    assert_eq!(records[1]["findings"][0]["offset"], 22);
    for line in ran.stdout.lines() {
        serde_json::from_str::<Record>(line).unwrap();
    }
}

#[test]
fn a_cell_has_every_promised_field() {
    let cell = Scratch::new().stress("sem-destroy --set storage=heap --rounds 600").exits(0).cell();
    let expected = json!({
        "workload": "sem-destroy", "params": {"storage": "heap"}, "engine": "stress", "preload": [], "placement": "any",
        "threads": 2, "elision": "off", "elision_active": false, "guard": "none", "env": {}, "verdict": "pass",
        "reason": null, "rounds": 600, "hits": 0, "findings": [],
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(cell.get(field), Some(value), "{field}");
    }
    assert!(["name", "kind", "version", "arch", "id"].iter().all(|field| cell["libc"][field].is_string()));
    assert!(cell["seed"].is_u64() && cell["seconds"].is_f64() && cell["smt"].is_string());
}

#[test]
fn rotating_values_share_exactly_the_cell_s_rounds() {
    let cell =
        Scratch::new().stress("sem-destroy --set storage=heap --rounds 601 --threads 4").exits(0).cell();
    let rotation = cell["rotation"].as_object().unwrap();
    assert_eq!(rotation.keys().collect::<Vec<_>>(), ["acquire", "aim", "sentinel", "sharing"]);
    for values in rotation.values() {
        let rounds: Vec<u64> =
            values.as_object().unwrap().values().map(|tally| tally["rounds"].as_u64().unwrap()).collect();
        assert!(!rounds.contains(&0) && rounds.iter().sum::<u64>() == 601, "{values}");
    }
}

#[test]
fn the_failing_round_counts_as_reached_in_the_rotation() {
    let cell =
        Scratch::new().stress("mutex-contend --preload model:no-exclusion --duration 120").exits(1).cell();
    for values in cell["rotation"].as_object().unwrap().values() {
        let tallies = values.as_object().unwrap().values();
        assert_eq!(cell["reached"], tallies.map(|tally| tally["reached"].as_u64().unwrap()).sum::<u64>());
    }
}

#[test]
fn a_short_cell_still_tries_every_value() {
    let cell = Scratch::new().stress("spin-contend --rounds 18").cell();
    for values in cell["rotation"].as_object().unwrap().values() {
        assert!(values.as_object().unwrap().values().all(|tally| tally["rounds"] != 0), "{values}");
    }
}

#[test]
fn a_cell_s_seed_depends_on_the_run_s_and_on_its_key_alone() {
    let scratch = Scratch::new();
    let seed = |run_seed, workloads| {
        scratch.stress_seeded(run_seed, &format!("{workloads} --rounds 1")).cells().pop().unwrap()["seed"]
            .clone()
    };
    assert_eq!(seed(7, "sem-contend"), seed(7, "mutex-contend sem-contend"));
    assert_ne!(seed(7, "sem-contend"), seed(8, "sem-contend"));
    assert_ne!(seed(7, "sem-contend"), seed(7, "mutex-contend"));
}

#[test]
fn the_folder_holds_the_same_lines_and_can_be_moved() {
    let scratch = Scratch::new();
    let ran = scratch.stress("mutex-contend --preload model:no-exclusion --out out").exits(1);
    fs::rename(scratch.path("out"), scratch.path("moved")).unwrap();
    assert_eq!(fs::read_to_string(scratch.path("moved/results.jsonl")).unwrap(), ran.stdout);
    let replay =
        fs::read_to_string(scratch.path("moved").join(ran.finding()["replay"].as_str().unwrap())).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&replay).unwrap()["format"], 1);
}

#[test]
fn earlier_results_are_not_overwritten() {
    let scratch = Scratch::new();
    for seed in [5, 6] {
        scratch.stress_seeded(seed, "sem-contend --rounds 1 --out out");
    }
    let seed_in = |name: &str| {
        json_lines(&fs::read_to_string(scratch.path("out").join(name)).unwrap())[0]["seed"].clone()
    };
    assert_eq!((seed_in("results.1.jsonl"), seed_in("results.jsonl")), (json!(5), json!(6)));
}

#[test]
fn the_text_ends_with_the_next_command() {
    let ran =
        Scratch::new().lockrattle("run sem-contend --engine stress --rounds 5").exits(0).says("Not tested: ");
    assert_eq!(ran.stdout.lines().last(), Some("Next: lockrattle run all"));
}
