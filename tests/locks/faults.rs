//! Broken locks are caught on both engines, and their correct twin is not.

use serde_json::Value;

use crate::common::Scratch;
use crate::{OWN, assert_passes, describe, own_lock};

/// The finding of each engine.
fn findings(fault: &str, workload: &str) -> Vec<Value> {
    let command = format!("run {workload} --lock own.toml --seed 1 --duration 120 --json");
    let cells = own_lock(fault).lockrattle(&command).exits(1).cells();
    assert_eq!(cells.len(), 2);
    for cell in &cells {
        let text = cell["findings"].to_string();
        assert_eq!(cell["verdict"], "fail", "{cell:#}");
        assert!(
            ["pthread_", "glibc bug", "__lock", "knows"].iter().all(|word| !text.contains(word)),
            "{text}"
        );
    }
    cells.iter().map(|cell| cell["findings"][0].clone()).collect()
}

#[test]
fn the_correct_lock_passes_in_every_way_that_it_can_be_taken() {
    for cell in assert_passes(&own_lock(""), "--lock own.toml", 4) {
        let ways: Vec<&String> = cell["rotation"]["acquire"].as_object().unwrap().keys().collect();
        match cell["workload"].as_str().unwrap().ends_with("destroy") {
            true => assert_eq!(ways, ["lock", "trylock"]),
            false => assert_eq!(ways, ["expiring", "lock", "mixed", "trylock"]),
        }
        assert!(cell["served_by"]["own_unlock"].as_str().unwrap().ends_with("/own.so"), "{cell:#}");
    }
}

#[test]
fn a_lock_needs_only_two_functions() {
    let scratch = own_lock("");
    describe(&scratch, "library = './own.so'\nsize = 256\nlock = 'own_lock'\nunlock = 'own_unlock'");
    assert_passes(&scratch, "--lock own.toml", 2);
}

#[test]
fn a_late_write_far_into_a_large_lock() {
    for finding in findings("-DCOUNTS_LATE", "mutex-destroy") {
        assert_eq!(finding["kind"], "write-after-destroy", "{finding:#}");
        assert_eq!((&finding["function"], &finding["module"]), (&"own_unlock".into(), &"own.so".into()));
        assert_eq!((&finding["offset"], &finding["field"]), (&200.into(), &Value::Null));
    }
}

#[test]
fn a_late_read_by_a_reader() {
    for finding in findings("-DREADER_LOOKS_BACK", "rwlock-destroy") {
        assert_eq!(finding["kind"], "read-after-destroy", "{finding:#}");
        assert_eq!((&finding["function"], &finding["offset"]), (&"own_read_unlock".into(), &204.into()));
    }
}

#[test]
fn a_late_write_by_a_reader_that_is_not_the_last() {
    for finding in findings("-DEARLIER_READER_COUNTS_LATE", "rwlock-destroy --threads 3") {
        assert_eq!(finding["kind"], "write-after-destroy", "{finding:#}");
    }
}

#[test]
fn a_timed_lock_that_gives_up_for_ever() {
    let scratch = own_lock("-DSTAYS_TIMED_OUT");
    describe(&scratch, format!("{OWN}timedlock = {{ name = 'own_timed', success = 'zero' }}"));
    let ran =
        scratch.lockrattle("run mutex-contend --lock own.toml --set acquire=timedlock --duration 120 --json");
    let kinds: Vec<Value> =
        ran.exits(1).cells().iter().map(|cell| cell["findings"][0]["kind"].clone()).collect();
    assert_eq!(kinds, ["deadlock"; 2]);
}

#[test]
fn a_reader_beside_a_writer() {
    for finding in findings("-DREADS_BESIDE_A_WRITER", "rwlock-contend") {
        assert_eq!(finding["kind"], "exclusion", "{finding:#}");
    }
}

#[test]
fn a_forgotten_sleeper() {
    for finding in findings("-DFORGETS_SLEEPERS", "mutex-contend") {
        assert_eq!((&finding["kind"], &finding["function"]), (&"lost-wakeup".into(), &"own_lock".into()));
    }
}

#[test]
fn a_wrong_description_is_an_error_and_accuses_nobody() {
    let scratch = own_lock("");
    for (right, wrong, cause) in [
        ("size = 256", "size = 128", "own_unlock wrote at offset 200, outside the lock's 128 bytes"),
        ("[7, -2]", "[7]", "own_init failed"),
        ("'own_read_try', success = 'zero'", "'own_read_try', success = 'nonzero'", "own_read_try failed"),
    ] {
        describe(&scratch, OWN.replace(right, wrong).replace("size = 128", "size = 128\nalign = 128"));
        let command = "run rwlock-contend --lock own.toml --set acquire=lock --rounds 20 --json";
        for cell in scratch.lockrattle(command).exits(3).cells() {
            assert!(cell["reason"].as_str().is_some_and(|reason| reason.contains(cause)), "{cell:#}");
        }
    }
}

#[test]
fn a_dependency_is_found_through_its_runpath() {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("private")).unwrap();
    std::fs::write(scratch.path("helper.c"), "int helper;").unwrap();
    scratch.preload("private/libhelper.so", scratch.path("helper.c").to_str().unwrap(), "");
    let folder = scratch.path("private");
    let flags = format!(
        "-Wl,--no-as-needed,--enable-new-dtags,-rpath,$ORIGIN/private -L{} -lhelper",
        folder.display()
    );
    scratch.preload("own.so", "custom_lock.c", &flags);
    describe(&scratch, OWN);
    assert_passes(&scratch, "--lock own.toml", 4);
}
