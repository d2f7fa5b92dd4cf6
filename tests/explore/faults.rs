//! Each detector fires on a faulty library, and stays quiet on its correct twin.

use serde_json::{Value, json};

use crate::common::Scratch;
use crate::{RUN, RUN_PLAIN};

fn on_model(workload: &str, model: &str) -> Value {
    Scratch::new()
        .lockrattle(&format!("{RUN_PLAIN} {workload} --preload model:{model} --rounds 20000"))
        .exits(1)
        .finding()
}

fn on_fixture(workload: &str, source: &str, flags: &str, rounds: u32) -> Value {
    let scratch = Scratch::new();
    scratch.preload("odd.so", source, flags);
    scratch.lockrattle(&format!("{RUN_PLAIN} {workload} --preload ./odd.so --rounds {rounds}")).cell()
}

fn place(finding: &Value) -> Value {
    json!([finding["kind"], finding["function"], finding["offset"], finding["size"]])
}

#[test]
fn the_models_are_caught() {
    for model in ["elision-late-write", "elision-sentinel"] {
        for workload in ["mutex-destroy", "adapt-count"] {
            let finding = on_model(workload, model);
            assert_eq!(
                place(&finding),
                json!(["write-after-destroy", "pthread_mutex_unlock", 22, 2]),
                "{model}"
            );
            assert_eq!(finding["module"], format!("model:{model}"));
            assert_eq!(
                finding["timeline"]["events"].as_array().unwrap().last().unwrap()["remark"],
                "<- here"
            );
        }
    }
    assert_eq!(on_model("mutex-destroy", "late-read")["kind"], "read-after-destroy");
    for workload in ["mutex-contend", "cond-completion", "cond-lost-wakeup"] {
        let finding = on_model(workload, "lost-wakeup");
        assert_eq!(finding["kind"], "lost-wakeup", "{workload}");
        assert!(finding["stuck"].to_string().contains("is asleep in pthread_"), "{finding:#}");
    }
    for workload in ["mutex-contend", "rwlock-contend", "spin-contend"] {
        assert_eq!(on_model(workload, "no-exclusion")["kind"], "exclusion", "{workload}");
    }
}

#[test]
fn the_fixed_model_passes_and_says_what_was_covered() {
    let command = "mutex-destroy --set storage=stack --set type=default --set acquire=lock --preload model:elision-fixed";
    let cell = Scratch::new().lockrattle(&format!("{RUN_PLAIN} {command} --rounds 10000")).exits(0).cell();
    let coverage = cell["coverage"].as_str().unwrap();
    assert!(
        coverage.starts_with("Every schedule") && coverage.contains("sequentially consistent"),
        "{coverage}"
    );
    assert_eq!(cell["rounds"], 10000);
}

#[test]
fn the_hosts_mutexes_know_their_holders() {
    Scratch::new().lockrattle(&format!("{RUN} mutex-contend --set ownership=1 --rounds 1000")).exits(0);
}

#[test]
fn core_passes_on_the_host() {
    let cells = Scratch::new().lockrattle(&format!("{RUN} --rounds 1000")).exits(0).cells();
    for cell in &cells {
        assert_eq!(cell["verdict"], "pass", "{cell:#}");
        assert_eq!(cell["elision_active"], cell["elision"] == "on", "{cell:#}");
    }
    assert!(cells.len() >= 13);
}

#[test]
fn late_accesses_that_no_model_resembles_are_caught_and_their_twins_pass() {
    for (workload, function, offset, size, access, kind) in [
        ("sem-destroy", "sem_post", 9, 1, "-DWRITE=0x42", "write-after-destroy"),
        ("rwlock-destroy", "pthread_rwlock_unlock", 40, 8, "-DSAME_VALUE", "write-after-destroy"),
        ("spin-destroy", "pthread_spin_unlock", 0, 4, "", "read-after-destroy"),
        ("sem-destroy", "sem_post", 20, 4, "-DWRITE=1 -DEVERY=50", "write-after-destroy"),
    ] {
        let flags = format!("-DFUNCTION={function} -DOFFSET={offset} -DTYPE=uint{}_t {access}", 8 * size);
        let cell = on_fixture(workload, "late_access.c", &flags, 50_000);
        assert_eq!(place(&cell["findings"][0]), json!([kind, function, offset, size]), "{flags}");
        assert_eq!(cell["findings"][0]["module"], "odd.so");
    }
    let twin = "-DFUNCTION=sem_post -DOFFSET=20 -DTYPE=uint32_t -DWRITE=1 -DEARLY";
    assert_eq!(on_fixture("sem-destroy", "late_access.c", twin, 2000)["verdict"], "pass");
}

#[test]
fn other_faults_get_their_own_kinds() {
    for (workload, flag, kind) in [
        ("mutex-contend", "NEVER_RELEASES=pthread_mutex_unlock", "deadlock"),
        ("spin-contend", "NEVER_RELEASES=pthread_spin_unlock", "deadlock"),
        ("sem-contend", "CRASHES", "crash"),
        ("sem-destroy", "ABORTS", "abort"),
        ("sem-destroy", "WRITES_PAST_THE_END", "heap-corruption"),
        ("mutex-destroy", "DESTROY_SAYS_BUSY", "wrong-result"),
        ("sem-contend", "RETURNS_ITS_ERRNO", "wrong-result"),
        ("mutex-contend --set ownership=1", "HIDES_ERRORS=pthread_mutex_lock", "wrong-result"),
        ("cond-destroy", "BROADCAST_WAKES_ONE", "lost-wakeup"),
        ("cond-destroy", "LOOKS_BACK_AFTER_A_TIMEOUT", "read-after-destroy"),
    ] {
        let cell = on_fixture(workload, "broken.c", &format!("-D{flag}"), 5000);
        assert_eq!(cell["findings"][0]["kind"], kind, "{flag}: {cell:#}");
    }
}

#[test]
fn odd_but_correct_libraries_pass() {
    for flag in ["SLOW_UNLOCK=3000000", "POLLING_LOCK", "BLOCKS_SIGNALS"] {
        let cell = on_fixture("mutex-contend", "broken.c", &format!("-D{flag}"), 500);
        assert_eq!(cell["verdict"], "pass", "{flag}: {cell:#}");
    }
}

#[test]
fn the_result_does_not_depend_on_the_number_of_cores() {
    let scratch = Scratch::new();
    for command in [
        "mutex-destroy --preload model:late-read --keep-going",
        "mutex-contend --preload model:lost-wakeup",
        "barrier-destroy",
    ] {
        let [one, many] = [1, 5].map(|jobs| {
            let cell =
                scratch.lockrattle(&format!("{RUN_PLAIN} {command} --rounds 3000 --jobs {jobs}")).cell();
            let finding = &cell["findings"][0];
            json!([
                cell["rounds"],
                cell["reached"],
                cell["hits"],
                cell["coverage"],
                cell["rotation"],
                finding["found"],
                finding["timeline"]
            ])
        });
        assert_eq!(one, many, "{command}");
    }
}
