//! `--shard`, with real runs.

use std::fs;

use crate::common::{Scratch, eventually, send_signal};
use crate::{cells_in, keys, read};

const RUN: &str = "run mutex-contend sem-contend --engine stress --elision off --threads 2,3,4 --rounds 20";

#[test]
fn shards_make_up_the_whole_run_and_one_that_is_lost_is_named() {
    let scratch = Scratch::new();
    let whole = scratch.lockrattle(&format!("{RUN} --dry-run --json")).of_type("planned");
    let mut cells = Vec::new();
    for number in 1..=3 {
        scratch.lockrattle(&format!("{RUN} --shard {number}/3 --out all/{number}")).exits(0);
        assert_eq!(cells_in(&scratch, &format!("all/{number}")).len(), 2);
        cells.extend(cells_in(&scratch, &format!("all/{number}")));
    }
    assert_eq!(keys(&cells), keys(&whole));
    scratch.lockrattle("report all").exits(0).says("6 passed");
    scratch.lockrattle("report all all/2/results.jsonl").exits(0).says("6 passed");
    fs::remove_dir_all(scratch.path("all/2")).unwrap();
    scratch.lockrattle("report all").exits(3).says("Missing: shard 2/3, with 2 cells");
}

#[test]
fn a_shard_waits_for_another_on_the_same_cpus_unless_told_not_to() {
    let scratch = Scratch::new();
    // The variable keeps this run apart from the same test in another checkout.
    let run = format!(
        "run sem-contend --engine stress --elision off --threads 2,3 --env TEST={}",
        std::process::id()
    );
    let first = scratch.start(&format!("{run} --shard 1/2 --duration 1h --out first"));
    eventually("the first shard", || scratch.path("first/results.jsonl").exists().then_some(()));

    scratch.lockrattle(&format!("{run} --shard 2/2 --rounds 20 --share-cpus")).exits(0);
    let log = fs::File::create(scratch.path("log")).unwrap();
    let mut second = scratch.command(&format!("{run} --shard 2/2 --rounds 20 --out second"));
    let second = second.stderr(log).stdout(std::process::Stdio::piped()).spawn().unwrap();
    let second = crate::common::Running(Some(second));
    eventually("the second to wait", || {
        read(&scratch, "log").contains("Waiting for another shard").then_some(())
    });
    assert!(!scratch.path("second/results.jsonl").exists());

    send_signal(first.pid(), libc::SIGKILL);
    second.finish().exits(0);
}

#[test]
fn a_shard_that_does_not_exist_is_bad_usage() {
    Scratch::new().lockrattle("run --shard 0/3").exits(2).says("counted from 1");
}
