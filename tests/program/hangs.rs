//! Programs that do not end.

use serde_json::Value;

use crate::{mentions, once, script, with};

fn hang(scratch: &crate::Scratch, scene: &str, kind: &str) -> Value {
    let finding = once(scratch, "--timeout 2s", &format!("./hangs {scene}")).exits(1).finding();
    assert_eq!(finding["kind"], kind, "{finding:#}");
    finding
}

#[test]
fn a_cycle_is_named_link_by_link() {
    let scratch = with(&["hangs.c"]);
    let finding = hang(&scratch, "cycle", "deadlock");
    mentions(&finding["message"], &["mutex `journal`, held by", "mutex `accounts`, held by"]);
    assert_eq!(finding["signature"], "deadlock blocked in audit; blocked in cycle");
}

#[test]
fn spinning_is_told_from_blocked_and_equal_stacks_are_grouped() {
    let stacks = &hang(&with(&["hangs.c"]), "spinning_holder", "hang")["stacks"];
    assert_eq!(stacks.as_array().unwrap().len(), 2);
    mentions(&stacks[0]["title"], &[": spinning"]);
    mentions(
        &stacks[1]["title"],
        &["3 threads", "blocked in pthread_mutex_lock on mutex `accounts`, held by"],
    );
}

#[test]
fn waits_with_no_cycle_are_explained() {
    let scratch = with(&["hangs.c"]);
    mentions(&hang(&scratch, "dead_holder", "hang")["stacks"], &["which has exited"]);
    mentions(&hang(&scratch, "never_signalled", "hang")["stacks"], &["condition variable `never`"]);
}

#[test]
fn a_stall_is_silence_and_not_age() {
    let scratch = with(&["hangs.c"]);
    let stalled =
        script(&scratch, "--repeat 1 --stall 2s", "./hangs never_signalled; true").exits(1).finding();
    mentions(&stalled, &["printed nothing for 2s", "never_signalled"]);
    script(&scratch, "--repeat 1 --stall 2s", "for i in $(seq 25); do echo $i; sleep 0.1; done").exits(0);
}

#[test]
fn a_run_that_outlives_the_duration_has_survived_unless_it_is_deadlocked() {
    let scratch = with(&["hangs.c"]);
    let cell =
        once(&scratch, "--duration 1s", "./hangs never_signalled").exits(0).says("failures per hour").cell();
    assert_eq!([&cell["rounds"], &cell["exposure"]["survived"]], [1, 1]);
    assert_eq!(
        once(&scratch, "--duration 3s", "./hangs joins_its_waiter").exits(1).finding()["kind"],
        "deadlock"
    );
}
