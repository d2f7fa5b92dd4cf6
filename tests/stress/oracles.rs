//! Each of the workloads' own checks, against a library that breaks just that promise.

use serde_json::json;

use crate::common::Scratch;
use crate::{UNTIL_FOUND, with_fault};

#[track_caller]
fn assert_finds(fault: &str, workload: &str, kind: &str, words: &str) {
    let finding = with_fault(fault, &format!("{workload} {UNTIL_FOUND}")).exits(1).finding();
    assert_eq!(finding["kind"], kind, "{finding:#}");
    assert!(finding["message"].as_str().unwrap().contains(words), "{finding:#}");
}

#[test]
fn every_kind_of_lock_is_checked_for_exclusion() {
    let workloads = "mutex-contend rwlock-contend spin-contend adapt-count rwlock-destroy spin-destroy";
    let ran = Scratch::new()
        .stress(&format!("{workloads} --preload model:no-exclusion --set storage=stack {UNTIL_FOUND}"));
    for cell in &ran.cells()[..4] {
        assert_eq!(cell["findings"][0]["kind"], "exclusion", "{cell:#}");
    }
    // In a handoff the intruder may also get as far as the destroy.
    ran.cells()[4..].iter().for_each(|cell| assert_eq!(cell["verdict"], "fail", "{cell:#}"));
}

#[test]
fn invented_tokens_are_counted() {
    assert_finds("INVENTS_TOKENS", "sem-contend --set tokens=1000", "wrong-result", "wrong number of tokens");
}

#[test]
fn a_lost_token_is_counted() {
    assert_finds("LOSES_A_TOKEN", "sem-contend --set tokens=8", "wrong-result", "expected 8, saw 7");
}

#[test]
fn a_barrier_must_name_one_serial_thread() {
    assert_finds("BARRIER_WITHOUT_SERIAL_THREAD", "barrier-destroy", "wrong-result", "serial threads");
}

#[test]
fn a_barrier_must_wait() {
    let arguments = "barrier-destroy --placement same-cpu --set aim=off";
    assert_finds("BARRIER_THAT_DOES_NOT_WAIT", arguments, "wrong-result", "before all threads had arrived");
}

#[test]
fn return_codes_are_checked() {
    assert_finds("DESTROY_SAYS_BUSY", "mutex-contend", "wrong-result", "expected 0, saw 16");
}

#[test]
fn a_semaphore_fails_with_minus_one() {
    assert_finds(
        "RETURNS_ITS_ERRNO",
        "sem-contend",
        "wrong-result",
        "sem_trywait returned neither 0 nor -1.",
    );
}

#[test]
fn a_mutex_that_knows_its_holder_must_act_on_it() {
    let checking = "mutex-contend --set ownership=1 --set type=errorcheck";
    assert_finds("HIDES_ERRORS=pthread_mutex_lock", checking, "wrong-result", "expected 35, saw 0");
    assert_finds("HIDES_ERRORS=pthread_mutex_unlock", checking, "wrong-result", "expected 1, saw 0");
    with_fault(
        "FORGETS_THE_DEPTH",
        &format!("mutex-contend --set ownership=1 --set type=recursive {UNTIL_FOUND}"),
    )
    .exits(1);
    with_fault("FORGETS_THE_DEPTH", &format!("{checking} --rounds 200")).exits(0);
}

#[test]
fn a_broadcast_must_wake_everybody() {
    assert_finds("BROADCAST_WAKES_ONE", "cond-destroy", "lost-wakeup", "");
}

#[test]
fn only_a_near_deadline_may_pass() {
    let contend = "mutex-contend --set type=normal --set acquire";
    assert_finds("TIMES_OUT_AT_ONCE", &format!("{contend}=timedlock"), "wrong-result", "expected 0, saw 110");
    with_fault("TIMES_OUT_AT_ONCE", &format!("{contend}=expiring --rounds 200")).exits(0);
}

#[test]
fn a_write_outside_a_live_object_is_caught() {
    let finding = with_fault("WRITES_PAST_THE_END", &format!("sem-contend {UNTIL_FOUND}")).finding();
    assert_eq!(json!([finding["kind"], finding["offset"], finding["size"]]), json!(["stack-smash", 34, 1]));
}

#[test]
fn overlapping_heap_blocks_are_caught() {
    assert_finds("OVERLAPPING_BLOCKS", "alloc-churn --set aim=off", "heap-corruption", "heap block changed");
}

#[test]
fn adapt_count_says_who_changes_the_count() {
    let seen = |preload: &str| {
        let cell =
            Scratch::new().stress(&format!("adapt-count --rounds 100 --preload {preload}")).exits(0).cell();
        assert_eq!(cell["elision_active"], false, "a model's count is not elision");
        cell["observations"].clone()
    };
    let counting = seen("model:elision-fixed");
    assert_eq!(counting["pthread_mutex_lock raised the count"], 100);
    assert_eq!(counting["pthread_mutex_unlock lowered the count"], 300);
    assert_eq!(counting["the planted count had changed when the next holder got the lock"], 100);
    assert_eq!(
        seen("none"),
        json!({"the library kept no count, so the sentinel was planted only after destroy": 100})
    );
}
