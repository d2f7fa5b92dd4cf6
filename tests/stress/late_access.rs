//! Reads and writes after destroy: every aim and every storage must catch them, and their twins must pass.

use serde_json::{Value, json};

use crate::UNTIL_FOUND;
use crate::common::{Ran, Scratch};

fn evidence(finding: &Value) -> Value {
    json!([finding["kind"], finding["function"], finding["offset"], finding["size"]])
}

/// Only x86-64 can single-step, and so be sure of pinning a write down to its instruction.
#[cfg(target_arch = "x86_64")]
fn caught_in_every_seed(model: &str, workload: &str, expected: Value) {
    let scratch = Scratch::new();
    for seed in 0..100 {
        let ran = scratch.stress_seeded(seed, &format!("{workload} --preload model:{model} {UNTIL_FOUND}"));
        let finding = ran.exits(1).finding();
        let mut seen = evidence(&finding);
        if expected[1].is_null() {
            seen[1] = Value::Null;
        }
        assert_eq!(seen, expected, "seed {seed}: {finding:#}");
    }
}

#[cfg(target_arch = "x86_64")]
mod in_100_of_100_seeds {
    use super::*;

    #[test]
    fn elision_late_write() {
        let expected = json!(["write-after-destroy", "pthread_mutex_unlock", 22, 2]);
        caught_in_every_seed("elision-late-write", "mutex-destroy", expected);
    }

    #[test]
    fn elision_sentinel() {
        let expected = json!(["write-after-destroy", "pthread_mutex_unlock", 22, 2]);
        caught_in_every_seed("elision-sentinel", "mutex-destroy", expected);
    }

    #[test]
    fn late_read() {
        caught_in_every_seed(
            "late-read",
            "mutex-destroy",
            json!(["read-after-destroy", "pthread_mutex_unlock", 16, 4]),
        );
    }

    #[test]
    fn lost_wakeup() {
        caught_in_every_seed("lost-wakeup", "cond-completion", json!(["lost-wakeup", null, null, null]));
    }

    #[test]
    fn no_exclusion() {
        caught_in_every_seed("no-exclusion", "mutex-contend", json!(["exclusion", null, null, null]));
    }
}

#[test]
fn a_finding_carries_its_evidence() {
    let arguments =
        format!("mutex-destroy --preload model:elision-late-write --set sentinel=0x1234 {UNTIL_FOUND}");
    let finding = Scratch::new().stress(&format!("{arguments} --set storage=protected")).exits(1).finding();
    assert_eq!(finding["module"], "model:elision-late-write");
    assert_eq!(finding["params"]["storage"], "protected");
    assert!(finding["location"].as_str().unwrap().contains("(pthread_mutex_unlock+0x"), "{finding:#}");
    if cfg!(target_arch = "x86_64") {
        assert_eq!((&finding["field"], &finding["before"]), (&json!("__elision"), &json!("0x1234")));
        assert!(finding["instruction"].as_str().unwrap().contains("0x16]"), "{finding:#}");
    }
}

#[test]
fn every_storage_and_acquisition_shows_the_write() {
    let axes = "--set storage=stack,heap,protected,unmapped --set acquire=lock,trylock,timedlock,condwait";
    let ran = Scratch::new()
        .stress(&format!("mutex-destroy --preload model:elision-late-write {axes} {UNTIL_FOUND}"));
    assert_eq!(ran.cells().len(), 16);
    for cell in ran.cells() {
        assert_eq!(cell["findings"][0]["kind"], "write-after-destroy", "{cell:#}");
        assert_eq!(cell["findings"][0]["offset"], 22, "{cell:#}");
    }
}

#[test]
fn every_mutex_type_shows_the_read() {
    let types = "--set type=default,normal,adaptive,recursive,errorcheck,robust,pi,shared";
    let ran =
        Scratch::new().stress(&format!("mutex-destroy --preload model:late-read {types} {UNTIL_FOUND}"));
    assert_eq!(ran.cells().len(), 8);
    ran.cells()
        .iter()
        .for_each(|cell| assert_eq!(cell["findings"][0]["kind"], "read-after-destroy", "{cell:#}"));
}

#[test]
fn each_holding_aim_finds_the_read_by_itself() {
    let fixed = "--set aim=step,straddle,stall --set storage=protected --set acquire=lock --set type=default";
    let ran =
        Scratch::new().stress(&format!("mutex-destroy --preload model:late-read {fixed} {UNTIL_FOUND}"));
    assert_eq!(ran.cells().len(), 3);
    ran.cells().iter().for_each(|cell| assert_eq!(cell["findings"][0]["offset"], 16, "{cell:#}"));
}

#[test]
fn one_cpu_is_enough() {
    for (model, kind) in [("elision-late-write", "write-after-destroy"), ("late-read", "read-after-destroy")]
    {
        let ran = Scratch::new()
            .stress(&format!("mutex-destroy --placement same-cpu --preload model:{model} {UNTIL_FOUND}"));
        assert_eq!(ran.finding()["kind"], kind);
        assert_eq!(ran.cell()["cpus"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn the_other_workloads_that_destroy_a_mutex_see_the_write_too() {
    for workload in ["adapt-count", "alloc-churn", "cond-completion"] {
        let finding = Scratch::new()
            .stress(&format!("{workload} --preload model:elision-late-write {UNTIL_FOUND}"))
            .finding();
        assert_eq!(
            (&finding["kind"], &finding["offset"]),
            (&json!("write-after-destroy"), &json!(22)),
            "{finding:#}"
        );
    }
}

#[test]
fn a_sentinel_that_is_not_positive_leaves_only_the_read() {
    let fixed = "--set sentinel=0 --set storage=protected --set aim=straddle --set acquire=lock";
    let arguments = format!("mutex-destroy --preload model:elision-late-write {fixed} {UNTIL_FOUND}");
    let finding = Scratch::new().stress(&arguments).finding();
    // The count can also have been read just before the destroy, and be written back after it.
    let held_between_read_and_write =
        finding["kind"] == "write-after-destroy" && finding["after"] == "0x0002";
    assert!(finding["kind"] == "read-after-destroy" || held_between_read_and_write, "{finding:#}");
}

/// Runs under a preload of `late_access.c`.
fn touching(function: &str, flags: &str, arguments: &str) -> Ran {
    let scratch = Scratch::new();
    scratch.preload("late.so", "late_access.c", &format!("-DFUNCTION={function} {flags}"));
    scratch.stress(&format!("{arguments} --preload late.so"))
}

/// A workload, its releasing function, and an offset that the library itself does not use while the object lives.
const PRIMITIVES: [(&str, &str, i64); 5] = [
    ("mutex-destroy --set type=default", "pthread_mutex_unlock", 37),
    ("rwlock-destroy", "pthread_rwlock_unlock", 41),
    ("sem-destroy", "sem_post", 29),
    ("barrier-destroy", "pthread_barrier_wait", 27),
    ("alloc-churn --set lock=sem", "sem_post", 31),
];

#[test]
fn faults_that_no_model_resembles_are_caught() {
    let mut cases: Vec<_> = PRIMITIVES.to_vec();
    cases.extend([
        ("spin-destroy", "pthread_spin_unlock", 3),
        ("cond-destroy --set wait=wait", "pthread_cond_wait", 5),
    ]);
    for (workload, function, offset) in cases {
        // A write to a live spinlock or condition variable would break it before it is destroyed.
        let write = if offset < 8 { "-DSAME_VALUE" } else { "-DWRITE=0x42" };
        for (flags, kind) in [(write, "write-after-destroy"), ("", "read-after-destroy")] {
            // Blocks from malloc have no guard pages, so reads of them go unseen.
            if workload.starts_with("alloc-churn") && flags.is_empty()
                || workload == "spin-destroy" && !flags.is_empty()
            {
                continue;
            }
            let flags = format!("-DOFFSET={offset} -DTYPE=uint8_t {flags}");
            let finding = touching(function, &flags, &format!("{workload} {UNTIL_FOUND}")).exits(1).finding();
            assert_eq!(finding["kind"], kind, "{workload}: {finding:#}");
            assert_eq!(
                (&finding["function"], &finding["offset"]),
                (&json!(function), &json!(offset)),
                "{finding:#}"
            );
            assert_eq!(finding["module"], "late.so");
            assert!(finding["size"] == 1 || !cfg!(target_arch = "x86_64"), "{finding:#}");
        }
    }
}

#[test]
fn the_same_accesses_before_the_release_pass() {
    for (workload, function, offset) in PRIMITIVES {
        let flags = format!("-DOFFSET={offset} -DTYPE=uint8_t -DWRITE=0x42 -DEARLY");
        touching(function, &flags, &format!("{workload} --rounds 200")).exits(0);
    }
}

#[test]
fn a_straddle_gets_past_changes_that_come_before_the_release() {
    let fixed = "--set aim=straddle --set storage=protected --set acquire=lock --set type=normal";
    let arguments = format!("mutex-destroy {fixed} --elision off --keep-going --rounds 1000");
    let cell = touching("pthread_mutex_unlock", "-DOFFSET=37 -DTYPE=uint8_t -DRESTLESS", &arguments).cell();
    // Holding at the first change alone gives a handful, by luck.
    assert!(cell["hits"].as_u64().unwrap() >= 30, "{cell:#}");
}

#[test]
fn a_rare_wide_write_is_caught() {
    let flags = "-DOFFSET=32 -DTYPE=uint64_t -DWRITE=0 -DEVERY=51";
    let finding =
        touching("pthread_mutex_unlock", flags, &format!("mutex-destroy --set type=normal {UNTIL_FOUND}"))
            .finding();
    assert_eq!(evidence(&finding), json!(["write-after-destroy", "pthread_mutex_unlock", 32, 8]));
    assert_eq!(finding["after"], "0x0000000000000000");
}

#[test]
fn keep_going_counts_hits() {
    let fixed = "--set type=default --set storage=stack --set aim=step,stall";
    let ran = Scratch::new().stress(&format!(
        "mutex-destroy --preload model:elision-late-write {fixed} --keep-going --rounds 300"
    ));
    let cell = &ran.exits(1).cells()[0];
    assert_eq!(cell["rounds"], 300);
    assert!((2..=300).contains(&cell["hits"].as_u64().unwrap()) || !cfg!(target_arch = "x86_64"), "{cell:#}");
    assert_eq!(cell["findings"].as_array().unwrap().len(), 1);
}

#[test]
fn keep_going_finds_each_of_two_faults_under_both_engines() {
    // Both writes in every call, and then each in calls of its own.
    for flags in ["", "-DEVERY=3"] {
        let scratch = Scratch::new();
        let fault = "-DFUNCTION=pthread_mutex_unlock -DOFFSET=26 -DALSO=36 -DTYPE=uint16_t -DWRITE=0x4242";
        scratch.preload("late.so", "late_access.c", &format!("{fault} {flags}"));
        let options = "--set type=normal --elision off --keep-going --rounds 4000 --json --seed 1";
        let cells = scratch.lockrattle(&format!("run mutex-destroy --preload ./late.so {options}")).cells();
        assert_eq!(cells.len(), 2);
        for cell in cells {
            let findings = cell["findings"].as_array().unwrap().iter();
            let mut offsets: Vec<_> = findings.map(|finding| finding["offset"].as_i64().unwrap()).collect();
            offsets.sort_unstable();
            assert_eq!(offsets, [26, 36], "{flags}: {cell:#}");
        }
    }
}
