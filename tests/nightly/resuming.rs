//! `--resume`.

use std::fs;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::common::{Scratch, eventually, json_lines, send_signal};
use crate::{cells_in, keys, late_write, read, write};

const RUN: &str = "run sem-contend --engine stress --elision off --out out";

fn so_far(scratch: &Scratch) -> String {
    fs::read_to_string(scratch.path("out/results.jsonl")).unwrap_or_default()
}

#[test]
fn after_kills_at_random_moments_every_cell_has_run_once() {
    let scratch = Scratch::new();
    let run = format!("{RUN} --threads 2,3,4,5 --env A=1 --env A=2 --env A=3 --rounds 200 --resume");
    let mut random = Xoshiro256PlusPlus::seed_from_u64(7);
    let mut finished = Vec::new();
    for round in 0..8 {
        let mut running = scratch.start(&run);
        // Every other kill waits for progress, so that some hit the start and some the middle.
        let has_progressed = || so_far(&scratch).matches("\"type\":\"cell\"").count() > finished.len();
        eventually("a cell", || (round % 2 == 0 || has_progressed() || running.has_ended()).then_some(()));
        std::thread::sleep(Duration::from_micros(random.random_range(0..15_000)));
        drop(running);
        let text = so_far(&scratch);
        let mut now = json_lines(&text[..text.rfind('\n').unwrap_or(0)]);
        now.retain(|record| record["type"] == "cell");
        assert!(now.starts_with(&finished));
        finished = now;
    }
    assert!(!finished.is_empty());
    let last = scratch.lockrattle(&format!("{run} --json")).exits(0);
    let cells = cells_in(&scratch, "out");
    let planned =
        scratch.lockrattle(&format!("{} --dry-run --json", run.replace("--resume", ""))).of_type("planned");
    assert!(cells.starts_with(&finished));
    assert_eq!((keys(&cells), keys(&last.cells())), (keys(&planned), keys(&planned)));
    assert_eq!(last.of_type("summary")[0]["pass"], 12);
}

#[test]
fn a_torn_line_is_run_again_with_the_recorded_command_and_seed() {
    let scratch = Scratch::new();
    scratch.lockrattle(&format!("{RUN} --threads 2,3,4 --rounds 20")).exits(0);
    let (before, text) = (cells_in(&scratch, "out"), so_far(&scratch));
    let torn = text.rfind("\"verdict\"").unwrap();
    write(&scratch, "out/results.jsonl", &text[..torn]);
    scratch.lockrattle("report out").exits(3).says("cut short").says("threads=4");

    scratch.lockrattle("run --resume --out out").exits(0).says("Resuming after 2 finished cells");
    let after = cells_in(&scratch, "out");
    assert_eq!((keys(&after), &after[2]["seed"]), (keys(&before), &before[2]["seed"]));
    assert!(so_far(&scratch).starts_with(&text[..text[..torn].rfind('\n').unwrap()]));
    scratch.lockrattle("report out").exits(0);
}

#[test]
fn a_cell_that_a_signal_cut_short_is_run_again() {
    let scratch = Scratch::new();
    let running = scratch.start(&format!("{RUN} --duration 1h"));
    eventually("the control", || so_far(&scratch).contains("control").then_some(()));
    scratch.lockrattle(&format!("{RUN} --rounds 20")).exits(2).says("another run is writing in out");
    send_signal(running.pid(), libc::SIGTERM);
    running.finish().exits(130).says("Next: lockrattle run --resume --out out");
    assert_eq!(cells_in(&scratch, "out")[0]["interrupted"], true);

    scratch.lockrattle(&format!("{RUN} --rounds 20 --resume")).exits(0);
    assert!(matches!(&cells_in(&scratch, "out")[..], [cell] if cell["verdict"] == "pass"));
    assert_eq!(so_far(&scratch).matches("\"summary\"").count(), 1);
}

#[test]
fn an_earlier_finding_still_counts_and_nothing_else_may_have_changed() {
    let scratch = Scratch::new();
    late_write(&scratch, "late.so", 23, "");
    let run = "run mutex-destroy --engine stress --elision off --preload ./late.so --duration 60 --out out --resume";
    scratch.lockrattle(run).exits(1);
    scratch.lockrattle(run).exits(1).says("Found: write-after-destroy");
    let results = read(&scratch, "out/results.jsonl");

    scratch.lockrattle(&format!("{run} --threads 4")).exits(2).says("it had other cells");
    scratch.lockrattle(&format!("{run} --seed 99999999999")).exits(2).says("its seed was");
    scratch.lockrattle(&format!("{run} --baseline out")).exits(2).says("its own baseline");
    late_write(&scratch, "late.so", 22, "");
    scratch.lockrattle(run).exits(2).says("has changed since");
    assert_eq!(read(&scratch, "out/results.jsonl"), results);
}

#[test]
fn a_run_that_moves_to_another_machine_says_which_cells_ran_where() {
    let scratch = Scratch::new();
    scratch.lockrattle(&format!("{RUN} --threads 2,3 --rounds 20")).exits(0);
    let mut records = json_lines(&so_far(&scratch));
    records[0]["host"]["name"] = "elsewhere".into();
    write(
        &scratch,
        "out/results.jsonl",
        records[..3].iter().map(|line| format!("{line}\n")).collect::<String>(),
    );
    scratch.lockrattle("run --resume --out out").exits(0);
    assert_eq!(json_lines(&so_far(&scratch))[0]["moves"][0]["cells_before"], 1);
    let here = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    scratch.lockrattle("report out").exits(0).says("elsewhere").says(here.trim());
}
