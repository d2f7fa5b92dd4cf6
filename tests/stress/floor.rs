//! The least work behind a pass, and what the default run spends its time on.

use serde_json::{Value, json};

use crate::common::Scratch;

/// The values of a parameter that had no round.
fn untried(cell: &Value) -> Vec<String> {
    let parameters = cell["rotation"].as_object().unwrap().values();
    let values = parameters.flat_map(|values| values.as_object().unwrap());
    values.filter(|(_, tally)| tally["rounds"] == 0).map(|(value, _)| value.clone()).collect()
}

#[test]
fn whatever_the_time_no_cell_passes_below_the_floor() {
    for duration in ["1ms", "30ms"] {
        let ran =
            Scratch::new().lockrattle(&format!("run --elision off --json --seed 1 --duration {duration}"));
        assert_eq!(ran.cells().len(), 26);
        for cell in ran.cells() {
            let meets_floor = cell["reached"].as_u64().unwrap() >= 100 && untried(&cell).is_empty();
            match cell["verdict"].as_str().unwrap() {
                "pass" => assert!(meets_floor || cell["exhaustive"] == true, "{cell:#}"),
                verdict => assert_eq!(verdict, "inconclusive", "{cell:#}"),
            }
        }
    }
}

#[test]
fn a_cell_with_no_bound_goes_on_until_it_has_met_the_floor() {
    let cell = Scratch::new().stress("sem-held-post").exits(0).cell();
    assert!(cell["reached"].as_u64().unwrap() >= 100, "{cell:#}");
}

#[test]
fn a_count_of_rounds_below_the_floor_passes_and_says_so() {
    let run = "run spin-contend --engine explore --elision off --json --seed 1 --rounds";
    let cell = Scratch::new().lockrattle(&format!("{run} 40")).exits(0).says("Below the floor").cell();
    assert!(!untried(&cell).is_empty(), "{cell:#}");
    assert_eq!(Scratch::new().lockrattle(&format!("{run} 2000")).exits(0).cell()["notes"], json!([]));
}

#[test]
fn a_budget_too_short_for_the_floor_names_one_that_would_do() {
    let ran = Scratch::new().lockrattle("run sem-contend spin-contend --json --seed 1 --budget=1ns").exits(3);
    assert_eq!(ran.of_type("summary")[0]["budget_needed"], 4.0);
    ran.says("Next: lockrattle run sem-contend spin-contend --json --seed 1 --budget 4s");
}

#[test]
fn the_plan_for_package_builds_meets_the_floor() {
    // The rest of `all` is checked with the matrix.
    let gate = concat!(env!("CARGO_MANIFEST_DIR"), "/plans/gate.toml");
    let workloads = "sem-held-post cond-stolen-signal sem-stale-post thread-kill-recycled mutex-first-lock";
    let ran = Scratch::new().lockrattle_with(&format!("run {workloads} --elision off --json --plan"), [gate]);
    assert_eq!(ran.cells().len(), 5);
    for cell in ran.cells() {
        assert!(cell["verdict"] == "fail" || cell["reached"].as_u64().unwrap() >= 100, "{cell:#}");
    }
}

#[test]
fn most_of_the_default_run_is_on_real_threads() {
    let planned = Scratch::new().lockrattle("run --dry-run --json").of_type("planned");
    let seconds = |engine: &str| -> f64 {
        let cells = planned.iter().filter(|cell| cell["cell"].as_str().unwrap().contains(engine));
        cells.map(|cell| cell["seconds"].as_f64().unwrap()).sum()
    };
    assert!(seconds("engine=stress") > seconds("engine=explore"), "{planned:?}");
    assert!(seconds("engine=") < 24.01, "{planned:?}");
}

#[test]
fn writers_that_time_out_meet_a_preference_for_writers_only_when_asked() {
    for engine in ["stress", "explore"] {
        let scratch = Scratch::new();
        scratch.preload("picky.so", "broken.c", "-DPREFERRED_WRITER_ABORTS_AT_A_NEAR_DEADLINE");
        let run = format!("run rwlock-contend --engine {engine} --elision off --seed 1 --preload ./picky.so");
        scratch
            .lockrattle(&format!("{run} --rounds 4000"))
            .exits(0)
            .says("Left out: rwlocks that prefer writers");
        for setting in ["type=prefer-writer", "acquire=expiring"] {
            let ran = scratch.lockrattle(&format!("{run} --rounds 4000 --json --set {setting}"));
            assert_eq!(ran.finding()["kind"], "abort");
        }
    }
}

mod real {
    use super::*;
    use crate::common::test_library;

    fn twins(library: &str, options: &str) -> Vec<String> {
        let ran = Scratch::new()
            .lockrattle_with(&format!("run --dry-run --json {options} --libc"), [test_library(library)]);
        let keys = ran.of_type("planned").into_iter().map(|cell| cell["cell"].as_str().unwrap().to_owned());
        keys.filter(|key| key.contains("elision=on"))
            .map(|key| key.split(' ').next().unwrap().into())
            .collect()
    }

    #[test]
    #[ignore = "needs the real libraries"]
    fn only_a_workload_whose_locks_are_elided_gets_a_twin() {
        let with_mutexes = [
            "mutex-destroy",
            "adapt-count",
            "alloc-churn",
            "cond-destroy",
            "mutex-contend",
            "cond-completion",
        ];
        assert_eq!(twins("glibc-2.39-x86_64", "--engine explore"), with_mutexes);
        assert_eq!(twins("glibc-2.36-ppc64le", ""), with_mutexes);
        assert_eq!(
            twins("glibc-2.36-ppc64le", "mutex-destroy --set type=normal --set acquire=lock"),
            [""; 0]
        );
        assert_eq!(twins("glibc-2.36-ppc64le", "sem-destroy --elision on,off"), ["sem-destroy"]);

        let plan = Scratch::new();
        let matrices = "workloads = 'sem-destroy'\n[[matrix]]\nelision = 'on'\n[[matrix]]";
        std::fs::write(plan.path("plan.toml"), matrices).unwrap();
        let options = format!("--plan {}", plan.path("plan.toml").display());
        assert_eq!(twins("glibc-2.36-ppc64le", &options), ["sem-destroy"]);
    }
}
