//! `bisect` and `run --git-bisect`, as users call them.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use crate::sandbox::{Sandbox, assert_says, checked};

const GOOD: &str = "model:elision-fixed";
const BAD: &str = "model:elision-late-write";
const STRESS: &str = "mutex-destroy --engine stress --elision off --seed 1";

fn preloads(names: &[&str]) -> String {
    names.iter().map(|name| format!(" --preload {name}")).collect()
}

fn answer(sandbox: &Sandbox, status: i32, arguments: &str) -> Value {
    let records = sandbox.records(status, &format!("bisect --json {arguments}"));
    assert_eq!(
        (&records[0]["type"], &records[records.len() - 1]["type"]),
        (&"run".into(), &"summary".into())
    );
    records.into_iter().find(|record| record["type"] == "bisect").unwrap()
}

fn change(answer: &Value) -> [&str; 3] {
    ["change", "last_old", "first_new"].map(|field| answer[field].as_str().unwrap_or("null"))
}

#[test]
fn finds_a_break_and_a_fix_among_preloads() {
    let (sandbox, sentinel) = (Sandbox::new(), "model:elision-sentinel");
    let broke = answer(
        &sandbox,
        0,
        &format!("{STRESS} --rounds 30 --out out{}", preloads(&["none", GOOD, BAD, sentinel])),
    );
    assert_eq!(change(&broke), ["broke", GOOD, BAD]);
    assert!(broke["confidence"].as_f64().unwrap() >= 0.99);
    let replay = broke["example"]["findings"][0]["replay"].as_str().unwrap();
    assert!(sandbox.path("out").join(replay).is_file());

    let text = sandbox
        .expect(0, &format!("bisect {STRESS} --rounds 30{}", preloads(&[sentinel, BAD, GOOD, "none"])));
    assert_says(&text, &format!("mutex-destroy was fixed between {BAD} and {GOOD}"));
    assert_says(&text, "ffset 22");
    assert!(!sandbox.path("lockrattle-results").exists());
}

/// Writes libraries `0.so`, `1.so` and so on. Each does this when a program starts.
fn libraries(sandbox: &Sandbox, statements: &[&str]) -> String {
    for (number, statement) in statements.iter().enumerate() {
        let includes = "#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n";
        sandbox.write(
            "it.c",
            format!("{includes}__attribute__((constructor)) static void start(void) {{ {statement}; }}"),
        );
        let compiled = std::process::Command::new("cc")
            .current_dir(sandbox.path(""))
            .args(["-shared", "-fPIC", "it.c", "-o", &format!("{number}.so")])
            .output();
        checked(0, compiled.unwrap());
    }
    (0..statements.len()).map(|number| format!(" --preload ./{number}.so")).collect()
}

#[test]
fn a_programs_flaky_failure_is_told_from_the_one_that_it_always_had() {
    // Every run counts itself, so the pattern is the same on any machine.
    let count = "FILE *log = fopen(\"runs\", \"a\"); fputc(0, log); long runs = ftell(log); fclose(log);";
    let sandbox = Sandbox::new();
    let always = format!("{count} if (runs % 7 == 0) _exit(1)");
    let flaky = format!("{always}; if (runs % 3 == 0) abort()");
    let list = libraries(&sandbox, &[&always, &always, &always, &flaky, &flaky]);
    let found = answer(&sandbox, 0, &format!("--elision off{list} -- true"));
    assert_eq!(change(&found), ["broke", "./2.so", "./3.so"]);
    assert_eq!(found["ignored_kinds"], serde_json::json!(["exit-status"]));
}

#[test]
fn says_why_there_is_no_answer() {
    let sandbox = Sandbox::new();
    for (list, bounds, reason) in [
        (&[GOOD, BAD, GOOD, BAD][..], "--rounds 30", "no single change"),
        (&[BAD, GOOD, BAD], "--rounds 30", "Both ends fail"),
        (&["none", GOOD], "--budget 1s", "budget ran out"),
        (&["none", BAD], "--threads 1", "cannot be tested"),
    ] {
        let found = answer(&sandbox, 3, &format!("{STRESS} {bounds}{}", preloads(list)));
        assert_eq!(change(&found), ["null"; 3]);
        assert_says(found["reason"].as_str().unwrap(), reason);
    }
}

#[test]
fn a_revision_that_cannot_run_is_stepped_round_and_named() {
    let sandbox = Sandbox::new();
    sandbox.write("junk.so", "no library");
    let found = answer(&sandbox, 0, &format!("{STRESS} --rounds 30{}", preloads(&[GOOD, "junk.so", BAD])));
    assert_eq!(change(&found), ["broke", GOOD, BAD]);
    assert_eq!(found["untested"], serde_json::json!(["junk.so"]));
}

#[test]
fn goes_on_after_an_interruption_or_a_kill() {
    let arguments = format!("bisect --json {STRESS} --duration 100ms{}", preloads(&["none", GOOD, BAD]));
    for (signal, status) in [(libc::SIGINT, Some(130)), (libc::SIGKILL, None)] {
        let sandbox = Sandbox::new();
        let mut child =
            sandbox.command(&arguments).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
        let early: Vec<Value> =
            lines.by_ref().take(6).map(|line| serde_json::from_str(&line).unwrap()).collect();
        // SAFETY: the child has not been waited for, so the id is still its own.
        unsafe { libc::kill(child.id() as i32, signal) };
        lines.for_each(drop);
        assert_eq!(child.wait().unwrap().code(), status);

        let resumed = sandbox.records(0, &arguments);
        assert_eq!(resumed[1..5], early[1..5], "the same runs, down to their times");
        assert_eq!(change(&resumed[resumed.len() - 2]), ["broke", GOOD, BAD]);
        assert_eq!(std::fs::read_dir(sandbox.path("home/cache")).unwrap().count(), 0);
    }
}

#[test]
fn bad_usage_names_its_cause() {
    let sandbox = Sandbox::new();
    for (arguments, cause) in [
        ("mutex-destroy", "at least two"),
        ("mutex-destory --preload none --preload none", "mutex-destroy"),
        ("--preload none --preload missing.so", "missing.so"),
        ("--libc host --libc host --preload none --preload none", "not both"),
        ("--libc host --libc host --confidence 99", "0.99"),
        ("--libc host --libc host --arch ppc64le", "need --git"),
        ("--git . --old a", "--new"),
    ] {
        assert_says(&sandbox.expect(2, &format!("bisect {arguments}")), cause);
    }
}

#[test]
fn git_bisect_statuses_blame_a_commit_only_for_a_finding() {
    let sandbox = Sandbox::new();
    sandbox.write("unbuilt/Makefile", "");
    for (status, arguments) in [
        (0, "--rounds 30"),
        (1, "--preload model:elision-late-write"),
        (125, "--threads 1"),
        (125, "--preload missing.so"),
        (125, "--libc unbuilt"),
        (128, "--libc missing/folder"),
        (128, "--no-such-option"),
        (128, "no-such-workload"),
    ] {
        sandbox.expect(status, &format!("run {STRESS} --git-bisect {arguments}"));
    }
}

mod real {
    use super::*;

    #[test]
    #[ignore = "needs the libraries of scripts/fetch-test-libs"]
    fn the_sem_post_read_was_fixed_between_2_12_and_2_17() {
        let sandbox = Sandbox::new();
        for version in ["2.39", "2.12", "2.28", "2.17", "2.34"] {
            let added = sandbox
                .command("libc add")
                .arg(crate::common::test_library(&format!("glibc-{version}-x86_64")))
                .output();
            checked(0, added.unwrap());
        }
        let found = answer(&sandbox, 0, "sem-destroy --libc glibc-* --seed 1");
        assert_eq!(change(&found), ["fixed", "glibc-2.12-x86_64", "glibc-2.17-x86_64"]);
    }
}

mod tools {
    use super::*;

    #[test]
    #[ignore = "needs make, gawk and git"]
    fn a_history_is_built_as_it_goes_and_its_work_tree_is_left_alone() {
        let sandbox = Sandbox::new();
        sandbox.write_small_glibc();
        sandbox.git("init -q");
        for number in 0..16 {
            let text = match number {
                7 | 8 => "#error unfinished",
                ..11 => "",
                _ => "int pthread_spin_lock(void *lock) { return 22; }",
            };
            sandbox.write("glibc/nptl/lock.c", format!("int step = {number};\n{text}\n"));
            sandbox.git("add .");
            sandbox.git(&format!("commit -qm step-{number}"));
        }
        sandbox.write("glibc/nptl/lock.c", "work in progress");
        let state = || [sandbox.git("status --porcelain --branch --ignored"), sandbox.git("reflog --all")];
        let before = state();

        let arguments = "spin-contend --engine stress --elision off --rounds 20 --git glibc";
        let found = answer(&sandbox, 0, &format!("{arguments} --old HEAD~15 --new HEAD"));
        assert_eq!(
            change(&found),
            ["broke", &sandbox.git("rev-parse HEAD~5"), &sandbox.git("rev-parse HEAD~4")]
        );
        assert_eq!(state(), before);
        assert_says(&sandbox.expect(2, &format!("bisect {arguments} --old HEAD --new HEAD~3")), "swap");
        assert_says(
            &sandbox.expect(2, &format!("bisect {arguments} --old HEAD~7 --new HEAD")),
            "#error unfinished",
        );
    }
}
