//! The 2016 hunt, as docs/hunting-a-crash.md tells it.

use crate::{mentions, with};

const SENTINEL: &str = "model:elision-sentinel";

#[test]
fn the_pool_crashes_only_under_the_late_write_and_bisect_names_it() {
    let scratch = with(&["pool.c"]);
    let preloads = format!("--elision off --preload none --preload model:elision-fixed --preload {SENTINEL}");
    let ran = scratch.lockrattle(&format!("run --json --repeat 20 {preloads} -- ./pool 2 1000"));
    let cells = ran.exits(1).says("The preload makes a difference").cells();
    assert_eq!(cells.iter().map(|cell| &cell["verdict"]).collect::<Vec<_>>(), ["pass", "pass", "fail"]);
    mentions(&cells[2]["findings"], &["0x1111", "sentinel", "mutex-destroy"]);

    let ran = scratch.lockrattle(&format!("bisect --json {preloads} -- ./pool 2 1000"));
    let answer = &ran.of_type("bisect")[0];
    assert_eq!(answer["change"], "broke");
    mentions(&answer["first_new"], &[SENTINEL]);
}

#[test]
fn settle_cures_it_placebo_does_not_and_check_sees_no_misuse() {
    let options = format!("--elision off --repeat 20 --preload {SENTINEL} --guard settle,placebo,check");
    let ran = with(&["pool.c"]).lockrattle(&format!("run --json {options} -- ./pool 2 1000")).exits(1);
    let cells = ran
        .says("Settle helps and placebo does not")
        .says(&format!("run mutex-destroy --preload {SENTINEL}`"))
        .says("does not clear the program")
        .cells();
    assert_eq!([&cells[0]["verdict"], &cells[1]["verdict"]], ["pass", "fail"]);
}
