//! Shards, hosts and nights in one report.

use crate::common::{Ran, Scratch};
use crate::write;
use crate::written::{Written, cell, fail, pass};

const LATE: &str = "write-after-destroy";

fn compare(runs: &[Written], baseline: &[Written]) -> Ran {
    let scratch = Scratch::new();
    for (folder, runs) in [("results", runs), ("baseline", baseline)] {
        for (index, run) in runs.iter().enumerate() {
            write(&scratch, &format!("{folder}/{index}/results.jsonl"), run.text());
        }
    }
    scratch.lockrattle(if baseline.is_empty() {
        "report results"
    } else {
        "report results --baseline baseline"
    })
}

fn report(runs: &[Written]) -> Ran {
    compare(runs, &[])
}

#[test]
fn only_a_run_that_tested_something_and_left_nothing_open_is_green() {
    for (verdicts, status) in
        [(["pass", "skip"], 0), (["skip", "skip"], 3), (["pass", "error"], 3), (["pass", "inconclusive"], 3)]
    {
        report(&[Written::on(1, [cell("a", verdicts[0]), cell("b", verdicts[1])])]).exits(status);
    }
    report(&[Written::on(1, [fail("a", LATE), cell("b", "error")])]).exits(1);
    let known = Written::on(1, [fail("a", LATE)]);
    compare(&[Written::on(2, [fail("a", LATE), cell("b", "error")])], &[known]).exits(3);
}

#[test]
fn last_night_cannot_stand_in_for_a_lost_shard_or_cell() {
    let shard = |night, number: u32| Written::on(night, [pass(&format!("w{number}"))]).shard(number, 2);
    report(&[shard(1, 1), shard(1, 2), shard(2, 2)]).exits(3).says("Missing: shard 1/2");
    report(&[shard(1, 1), shard(2, 2)]).exits(3).says("Missing: shard 1/2");
    report(&[shard(1, 1), shard(2, 1), shard(2, 2)]).exits(0);
    let later = |run: Written| run.with("started", 1_767_236_999);
    report(&[shard(1, 1), shard(1, 2), later(shard(1, 2))]).exits(3).says("Missing: shard 1/2");
    report(&[shard(1, 1), shard(1, 2), shard(1, 2)]).exits(0).says("2 passed");

    let mut killed = Written::on(2, [pass("a"), pass("b")]);
    killed.cells.pop();
    report(&[Written::on(1, [pass("a"), pass("b")]), killed]).exits(3).says("b libc=host");
}

#[test]
fn a_named_night_holds_late_shards_and_retries_together() {
    let shard = |day, number: u32, verdict| {
        Written::on(day, [cell(&format!("w{number}"), verdict)]).shard(number, 2).with("night", "n")
    };
    report(&[shard(1, 1, "pass"), shard(1, 2, "error"), shard(3, 2, "pass")]).exits(0).says("2 passed");
}

#[test]
fn shards_of_different_plans_do_not_complete_each_other() {
    let mut other = Written::on(1, [pass("b")]).shard(2, 2);
    other.opening["shard"]["matrix"] = "other".into();
    report(&[Written::on(1, [pass("a")]).shard(1, 2), other]).exits(3).says("shard 1/2").says("shard 2/2");
}

#[test]
fn history_says_since_when_and_what_changed_then() {
    let broken = |night| Written::on(night, [fail("a", LATE)]).libc_id("bbbb").host("kernel", "6.2");
    let history = [
        Written::on(1, [pass("a")]),
        broken(2),
        Written::on(3, [cell("a", "error")]),
        broken(4).host("cpu", "POWER10"),
    ];
    let said = "Failing since 2026-01-02 03:00 UTC, 2 runs in a row; it passed 2026-01-01 03:00 UTC. \
        What changed: libc 2.36 (aaaa) -> 2.36 (bbbb); kernel 6.1 -> 6.2.";
    report(&history).exits(1).says(said);
    compare(&history[3..], &history[..3]).exits(0).says(said);

    let moved = Written::on(2, [fail("a", LATE)]).host("cpu", "POWER10").host("smt", "off");
    compare(&[moved], &history[..1]).exits(1).says("CPU POWER9 -> POWER10; SMT on -> off");
}

#[test]
fn a_later_night_replaces_a_result_but_a_lucky_pass_does_not() {
    let (failed, passed) = (Written::on(1, [fail("a", LATE)]), Written::on(1, [pass("a")]));
    report(&[failed.clone(), Written::on(2, [pass("a")]).host("name", "beta")]).exits(0);
    report(&[failed.clone(), passed.clone().libc_id("bbbb")]).exits(0);
    report(&[failed.clone(), passed.clone()]).exits(1);
    report(&[failed, passed.libc_id("bbbb").host("name", "beta")]).exits(1);
}

#[test]
fn a_cell_that_left_the_plan_stops_counting_but_another_plan_does_not() {
    let old = Written::on(1, [pass("a"), fail("b", LATE)]).with("plan", "nightly.toml");
    report(&[old.clone(), Written::on(2, [pass("a")]).with("plan", "nightly.toml")]).exits(0);
    report(&[old, Written::on(2, [pass("a")]).with("plan", "gate.toml")]).exits(1);
}

#[test]
fn a_baseline_excuses_only_the_same_finding_in_the_same_cell() {
    let baseline = [Written::on(1, [fail("a", LATE), pass("b"), fail("c", LATE)])];
    let tonight = |cells| compare(&[Written::on(2, cells)], &baseline);
    tonight([fail("a", LATE), pass("b"), pass("c")]).exits(0).says("Nothing new, 1 still there, 1 fixed.");
    tonight([fail("a", "deadlock"), pass("b"), pass("c")]).exits(1).says("New: deadlock");
    tonight([pass("a"), fail("b", LATE), pass("c")])
        .exits(1)
        .says("1 new failure (write-after-destroy in b), 2 fixed.");
    let undecided = tonight([cell("a", "inconclusive"), pass("b"), cell("c", "skip")]).exits(3);
    assert!(!undecided.stdout.to_lowercase().contains("fixed"));
}

#[test]
fn a_fault_with_two_faces_is_new_once_for_each_until_the_cell_passes() {
    let night = |night, kind| Written::on(night, [fail("a", kind)]);
    let mut baseline = vec![night(1, LATE), night(2, "exclusion")];
    compare(&[night(4, LATE)], &baseline)
        .exits(0)
        .says("since at least 2026-01-01 03:00 UTC, 3 runs in a row");
    baseline.push(Written::on(3, [pass("a")]));
    compare(&[night(4, LATE)], &baseline).exits(1);
}

#[test]
fn hosts_with_and_without_smt_are_compared_and_keep_their_own_baselines() {
    let on = |night| Written::on(night, [fail("a", LATE), pass("b")]);
    let off = |night, a| Written::on(night, [a, pass("b")]).host("name", "beta").host("smt", "off");
    let first = [on(1), off(1, pass("a"))];
    report(&first)
        .exits(1)
        .says("in 2 cells run both ways: 1 failed only with SMT on, 0 only with SMT off, 0 with both.")
        .says("on, 5 hits in 1,000 rounds; off, 0 hits in 1,000 rounds");
    compare(&[on(2), off(2, pass("a"))], &first).exits(0).says("Nothing new, 1 still there.");
    compare(&[on(2), off(2, fail("a", LATE))], &first)
        .exits(1)
        .says("1 new failure (write-after-destroy in a), 1 still there.");
    assert!(!report(&[on(1)]).stdout.contains("SMT on against off"));
}
