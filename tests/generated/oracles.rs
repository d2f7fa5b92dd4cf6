//! Each rule of the model, against a library that breaks it and a twin that does not.

use serde_json::Value;

use crate::common::Scratch;
use crate::{EXPLORE, STRESS};

fn cell(run: &str, source: &str, flags: &str, mix: &str, rounds: u32) -> Value {
    let scratch = Scratch::new();
    scratch.preload("odd.so", source, flags);
    scratch.lockrattle(&format!("{run} --set mix={mix} --preload ./odd.so --rounds {rounds}")).cell()
}

#[track_caller]
fn assert_caught(cell: &Value, kind: &str, words: &str) {
    let mut findings = cell["findings"].as_array().unwrap().iter();
    let finding = findings.find(|it| it["kind"] == kind && it["message"].as_str().unwrap().contains(words));
    let finding = finding.unwrap_or_else(|| panic!("{cell:#}"));
    assert_eq!(finding["known_bug"], Value::Null, "{cell:#}");
}

#[track_caller]
fn catches(breach: &str, mix: &str, kind: &str, words: &str) {
    let run = |run: &str, rounds| cell(run, "breaches.c", &format!("-D{breach}"), mix, rounds);
    let mut faulty = run(EXPLORE, 20_000);
    // A breach may first show in another way, as when a mutex that it has upset refuses to be destroyed.
    if !faulty["findings"][0]["message"].as_str().is_some_and(|message| message.contains(words)) {
        faulty = run(&format!("{EXPLORE} --keep-going --memory sc"), 2000);
    }
    assert_caught(&faulty, kind, words);
    let twin = cell(EXPLORE, "breaches.c", &format!("-D{breach} -DTWIN"), mix, 1000);
    assert_eq!(twin["verdict"], "pass", "{breach}: {twin:#}");
}

#[test]
fn a_lock_must_exclude() {
    catches("TRYLOCK_ALWAYS_SUCCEEDS", "mutex", "exclusion", "pthread_mutex_trylock succeeded while");
    catches("SPIN_TRYLOCK_ALWAYS_SUCCEEDS", "spin", "exclusion", "succeeded while");
    catches("READS_BESIDE_A_WRITER", "rwlock", "exclusion", "pthread_rwlock_tryrdlock succeeded while");
}

#[test]
fn a_lock_call_needs_a_reason_to_give_up() {
    catches("TIMES_OUT_ON_A_FREE_LOCK", "mutex", "wrong-result", "no thread was in its way");
    catches("READERS_EXCLUDE_READERS", "rwlock", "wrong-result", "no thread was in its way");
    catches("TIMES_OUT_EARLY", "mutex", "wrong-result", "expected 0, saw 110");
}

#[test]
fn a_deadline_is_on_the_clock_that_the_call_names() {
    catches("CLOCKLOCK_IGNORES_ITS_CLOCK", "mutex", "wrong-result", "pthread_mutex_clocklock");
}

#[test]
fn a_mutex_knows_its_holder_and_tells_of_its_death() {
    catches("HIDES_A_DEATH", "mutex", "wrong-result", "did not say that the last holder had died");
    catches("TRYLOCK_REFUSES_ITS_HOLDER", "mutex", "wrong-result", "expected 0, saw 16");
}

#[test]
fn tokens_are_neither_invented_nor_withheld() {
    catches("TRYWAIT_INVENTS_A_TOKEN", "sem", "wrong-result", "that nobody had posted");
    catches("TRYWAIT_SPARES_THE_LAST_TOKEN", "sem", "wrong-result", "tokens to spare");
}

#[test]
fn a_signal_wakes_a_waiter_and_that_gets_its_mutex_back() {
    catches("SIGNALS_NOBODY", "cond", "lost-wakeup", "was owed a wake-up");
    catches("SIGNALS_ONLY_UNDER_THE_MUTEX", "cond", "lost-wakeup", "was owed a wake-up");
    catches("WAIT_FORGETS_ITS_MUTEX", "cond", "exclusion", "pthread_cond_wait succeeded while");
}

#[test]
fn a_barrier_waits_for_all_and_names_one() {
    catches("BARRIER_LEAVES_EARLY", "barrier", "wrong-result", "before all threads had arrived");
    catches("BARRIER_ALL_SERIAL", "barrier", "wrong-result", "serial threads");
    catches("BARRIER_NONE_SERIAL", "barrier", "wrong-result", "serial threads");
}

#[test]
fn a_routine_runs_once_and_before_anybody_returns() {
    catches("ONCE_RUNS_TWICE", "once", "wrong-result", "more than once");
    catches("ONCE_DOES_NOT_WAIT", "once", "wrong-result", "before its routine");
}

#[test]
fn destroying_early_exposes_a_late_access() {
    for (function, mix) in [
        ("pthread_mutex_unlock", "mutex"),
        ("pthread_rwlock_unlock", "rwlock"),
        ("sem_post", "sem"),
        ("pthread_barrier_wait", "barrier"),
        ("pthread_cond_wait", "cond"),
    ] {
        let flags = format!("-DFUNCTION={function} -DOFFSET=9 -DTYPE=uint8_t");
        assert_caught(&cell(EXPLORE, "late_access.c", &flags, mix, 20_000), "read-after-destroy", function);
        let twin = cell(EXPLORE, "late_access.c", &format!("{flags} -DEARLY"), mix, 1000);
        assert_eq!(twin["verdict"], "pass", "{function}: {twin:#}");
    }
}

#[test]
fn real_threads_apply_the_same_rules() {
    for (breach, mix, kind, words) in [
        ("TRYWAIT_INVENTS_A_TOKEN", "sem --set aim=off", "wrong-result", "that nobody had posted"),
        ("SIGNALS_NOBODY", "cond --set aim=off", "lost-wakeup", "was owed a wake-up"),
    ] {
        assert_caught(&cell(STRESS, "breaches.c", &format!("-D{breach}"), mix, 20_000), kind, words);
        let twin = cell(STRESS, "breaches.c", &format!("-D{breach} -DTWIN"), mix, 300);
        assert_eq!(twin["verdict"], "pass", "{breach}: {twin:#}");
    }
}
