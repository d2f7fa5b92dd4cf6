//! Workers that die, and a harness that is told to stop or is killed.

use std::fs;

use crate::common::{Running, Scratch, eventually, json_lines, send_signal};
use crate::with_fault;

#[test]
fn a_crash_in_a_call_is_a_finding_and_costs_only_its_cell() {
    let cells = with_fault("CRASHES", "sem-contend mutex-contend --rounds 20").exits(1).cells();
    assert_eq!((&cells[0]["verdict"], &cells[1]["verdict"]), (&"fail".into(), &"pass".into()));
    let finding = &cells[0]["findings"][0];
    assert_eq!((finding["kind"].as_str(), finding["module"].as_str()), (Some("crash"), Some("broken.so")));
    assert!(
        finding["message"].as_str().unwrap().contains("SIGSEGV in a legal program, on address 0x8"),
        "{finding:#}"
    );
}

#[test]
fn an_abort_keeps_the_last_words_as_text() {
    let ran = with_fault("ABORTS", "sem-contend --rounds 5").exits(1).says(r"gave up\u{1b}[2J");
    assert_eq!(ran.finding()["kind"], "abort");
    assert!(!ran.stderr.contains('\u{1b}'));
}

#[test]
fn keep_going_outlives_a_crash() {
    let cell = with_fault("CRASHES", "sem-contend --rounds 6 --keep-going").exits(1).cell();
    assert_eq!((cell["rounds"].as_u64(), cell["hits"].as_u64()), (Some(6), Some(6)));
}

#[test]
fn a_library_that_exits_is_an_error_not_a_pass() {
    assert_eq!(
        with_fault("EXITS", "sem-contend --rounds 5").exits(3).says("exited with status 0").cell()["verdict"],
        "error"
    );
}

#[test]
fn a_library_that_hangs_while_loading_is_an_error() {
    let ran = with_fault("HANGS_WHILE_LOADING", "sem-contend --duration 0.2").exits(3).says("still loading");
    assert_eq!(ran.cell()["verdict"], "error");
}

/// Starts an endless second cell, and returns once its worker is running.
fn start_endless(scratch: &Scratch) -> (Running, u32) {
    let preloads = "--preload model:no-exclusion --preload none";
    let run = scratch
        .start(&format!("run spin-contend --engine stress --elision off {preloads} --duration 1h --out out"));
    eventually("the first cell", || {
        fs::read_to_string(scratch.path("out/results.jsonl")).ok()?.contains(r#""type":"cell""#).then_some(())
    });
    let children = format!("/proc/{0}/task/{0}/children", run.pid());
    let worker = eventually("a worker with threads", || {
        let worker: u32 = fs::read_to_string(&children).ok()?.trim().parse().ok()?;
        (fs::read_dir(format!("/proc/{worker}/task")).ok()?.count() == 5).then_some(worker)
    });
    (run, worker)
}

pub fn await_end_of(worker: u32) {
    eventually("the worker's end", || {
        fs::read_to_string(format!("/proc/{worker}/stat"))
            .map_or(Some(()), |stat| stat.contains(") Z").then_some(()))
    });
}

#[test]
fn an_interrupt_keeps_the_results_so_far() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let scratch = Scratch::new();
        let (run, worker) = start_endless(&scratch);
        send_signal(run.pid(), signal);
        run.finish().exits(130).says("Interrupted");
        await_end_of(worker);
        let records = json_lines(&fs::read_to_string(scratch.path("out/results.jsonl")).unwrap());
        assert_eq!(records[2]["verdict"], "fail");
        assert!(
            records.iter().all(|record| record["verdict"] != "pass"),
            "a cell that was cut short has not passed"
        );
        assert_eq!(records.last().unwrap()["interrupted"], true);
    }
}

#[test]
fn sigkill_leaves_no_worker() {
    let scratch = Scratch::new();
    let (run, worker) = start_endless(&scratch);
    send_signal(run.pid(), libc::SIGKILL);
    await_end_of(worker);
}

#[test]
fn a_signal_from_outside_accuses_nobody() {
    for signal in [libc::SIGKILL, libc::SIGSEGV, libc::SIGABRT] {
        let scratch = Scratch::new();
        let (run, worker) = start_endless(&scratch);
        send_signal(worker, signal);
        run.finish();
        let records = json_lines(&fs::read_to_string(scratch.path("out/results.jsonl")).unwrap());
        assert_eq!(records[3]["verdict"], "error", "{:#}", records[3]);
    }
}
