//! Stuck, slow and starved are three different things.

use crate::common::Scratch;
use crate::{UNTIL_FOUND, with_fault};

#[test]
fn a_lock_that_is_never_released_is_a_deadlock() {
    let finding = with_fault(
        "NEVER_RELEASES=pthread_mutex_unlock",
        &format!("mutex-contend --set acquire=lock {UNTIL_FOUND}"),
    )
    .finding();
    assert_eq!(finding["kind"], "deadlock");
    let stuck = finding["stuck"].as_array().unwrap();
    assert!(stuck.iter().any(|threads| threads["state"] == "is asleep in pthread_mutex_lock"), "{finding:#}");
    assert_eq!(stuck.iter().map(|threads| threads["count"].as_u64().unwrap()).sum::<u64>(), 4);
}

#[test]
fn so_it_is_for_timed_spinning_and_polling_waiters() {
    for (function, workload, state) in [
        (
            "pthread_mutex_unlock",
            "mutex-contend --set acquire=timedlock",
            "is asleep in pthread_mutex_timedlock",
        ),
        ("pthread_mutex_unlock", "mutex-contend --set acquire=trylock", "pthread_mutex_trylock"),
        (
            "pthread_spin_unlock",
            "spin-contend --set acquire=lock --threads 3",
            "is spinning in pthread_spin_lock",
        ),
    ] {
        let finding =
            with_fault(&format!("NEVER_RELEASES={function}"), &format!("{workload} {UNTIL_FOUND}")).finding();
        assert_eq!(finding["kind"], "deadlock", "{finding:#}");
        assert!(finding["stuck"].to_string().contains(state), "{finding:#}");
    }
}

#[test]
fn a_sleeper_on_a_free_lock_has_lost_its_wakeup() {
    let finding =
        Scratch::new().stress(&format!("mutex-contend --preload model:lost-wakeup {UNTIL_FOUND}")).finding();
    assert_eq!(finding["kind"], "lost-wakeup");
    assert!(finding["message"].as_str().unwrap().contains("a signal freed it"), "{finding:#}");
}

#[test]
fn a_dropped_post_is_a_lost_wakeup() {
    let finding =
        with_fault("NEVER_RELEASES=sem_post", &format!("sem-destroy --set acquire=wait {UNTIL_FOUND}"))
            .finding();
    assert_eq!(
        (finding["kind"].as_str(), finding["function"].as_str()),
        (Some("lost-wakeup"), Some("sem_wait"))
    );
}

#[test]
fn one_stuck_team_is_seen_among_others() {
    let finding = Scratch::new()
        .stress(&format!(
            "cond-destroy --set wake=signal --threads 8 --preload model:lost-wakeup {UNTIL_FOUND}"
        ))
        .finding();
    assert_eq!(finding["kind"], "lost-wakeup");
}

#[test]
fn a_slow_unlock_is_not_accused() {
    with_fault("SLOW_UNLOCK=1500000", "mutex-contend --rounds 20").exits(0);
}

#[test]
fn a_lock_that_polls_with_a_timeout_is_not_accused() {
    with_fault(
        "POLLING_LOCK",
        "mutex-contend --rounds 3 --set acquire=lock --set turns=1 --set type=default --set start=asleep",
    )
    .exits(0);
}

#[test]
fn a_call_that_outlasts_the_cell_is_inconclusive() {
    let cell = with_fault("SLOW_UNLOCK=60000000", "mutex-contend --duration 1s").exits(3).cell();
    assert_eq!(cell["verdict"], "inconclusive");
}

#[test]
fn a_call_that_takes_many_seconds_is_slow_progress() {
    let finding = with_fault("SLOW_UNLOCK=600000000", "mutex-contend --rounds 5").exits(1).finding();
    assert_eq!(finding["kind"], "slow-progress");
    assert_eq!(finding["function"], "pthread_mutex_unlock");
}
