//! Results files that are damaged, edited or from the future.

use crate::common::{Ran, Scratch};
use crate::written::{Written, fail, pass};
use crate::{read, write};

fn report(contents: impl AsRef<[u8]>) -> Ran {
    let scratch = Scratch::new();
    write(&scratch, "r.jsonl", contents);
    scratch.lockrattle("report r.jsonl --html r.html --junit r.xml --markdown r.md")
}

fn two_passes() -> String {
    Written::on(1, [pass("a"), pass("bé")]).text()
}

#[test]
fn a_last_line_torn_anywhere_is_a_warning_and_its_cell_is_missing() {
    let text = two_passes();
    let last = text.trim_end().rfind('\n').unwrap() + 1;
    let inside_a_character = text.rfind('é').unwrap() + 1;
    let after_a_brace = last + text[last..].find('}').unwrap() + 1;
    for end in (last + 1..text.len() - 1).step_by(37).chain([inside_a_character, after_a_brace]) {
        report(&text.as_bytes()[..end])
            .exits(3)
            .says("line 3: the last line is cut short")
            .says("1 passed, 1 missing");
    }
    report(format!("{text}{{\"format\":1,\"type\":\"summ")).exits(0).says("cut short");
    report(format!("{text}\0\0\0\0")).exits(0).says("cut short");
}

#[test]
fn damage_elsewhere_is_refused_with_its_line() {
    report(two_passes().replacen("\"workload\":\"a\"}", "", 1)).exits(2).says("r.jsonl, line 2");
    report(two_passes().replace("\"pass\"", "\"pas\"")).exits(2).says("line 2").says("did you mean `pass`");
    report("hello\n").exits(2).says("not a lockrattle record");
    report(b"\x7fELF\x02\x01\0\0\0").exits(2).says("not a lockrattle record");
    report("{\n  \"format\": 1\n}\n").exits(2).says("is this a replay file?");
}

#[test]
fn a_newer_format_is_refused_but_new_fields_and_types_are_not() {
    report("{\"format\":2,\"type\":\"run\",\"host\":7}\n")
        .exits(2)
        .says("format is 2")
        .says("upgrade lockrattle");
    report(
        two_passes().replace("\"seed\"", "\"novel\":[1],\"seed\"") + "{\"format\":1,\"type\":\"novel\"}\n",
    )
    .exits(0);
}

#[test]
fn edited_and_joined_files_are_read() {
    report(format!("\u{feff}{}", two_passes().replace('\n', "\r\n\r\n"))).exits(0).says("2 passed");
    report(two_passes() + &Written::on(1, [fail("c", "crash")]).text()).exits(1).says("2 passed, 1 failed");
    report(format!("{}", fail("c", "crash"))).exits(1);
}

#[test]
fn absent_results_are_never_green() {
    report("").exits(3).says("no results in r.jsonl");
    let scratch = Scratch::new();
    write(&scratch, "here/results.jsonl", two_passes());
    scratch.lockrattle("report gone").exits(2).says("no results in gone");
    scratch.lockrattle("report here gone").exits(3).says("Missing: no results in gone");
    scratch.lockrattle("report here --baseline gone").exits(0).says("warning: there is no baseline in gone");
}

#[test]
fn a_report_never_overwrites_results() {
    let scratch = Scratch::new();
    ["a", "b"].iter().for_each(|name| write(&scratch, &format!("{name}/results.jsonl"), two_passes()));
    scratch
        .lockrattle("report --html a/results.jsonl b/results.jsonl")
        .exits(2)
        .says("name of a results file");
    assert_eq!(read(&scratch, "a/results.jsonl"), two_passes());
}

#[test]
fn absurd_numbers_do_no_harm() {
    let mut cell = fail("a", "crash");
    (cell["rounds"], cell["hits"], cell["seconds"], cell["threads"]) =
        (0.into(), u64::MAX.into(), 1e300.into(), u32::MAX.into());
    let long = "x".repeat(70_000);
    cell["findings"][0]["timeline"] = serde_json::json!({"threads": ["t"], "events": [{"thread": 0, "depth": 255, "text": long}, {"thread": 9, "depth": 0, "text": ""}]});
    report(Written::on(1, [cell]).with("started", 1e300).shard(7, u32::MAX).text()).exits(1);
}
