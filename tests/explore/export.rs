//! `export`, and `replay` on other builds and engines: a finding's way to a maintainer.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::RUN_PLAIN;
use crate::common::{Ran, Scratch, test_library};

/// Returns the replay file.
fn find(scratch: &Scratch, options: &str) -> String {
    let finding = scratch.lockrattle(&format!("{RUN_PLAIN} --rounds 2000000 {options}")).exits(1).finding();
    finding["replay"].as_str().unwrap().into()
}

/// Leaves `./reproducer`, and returns its source.
fn export(scratch: &Scratch, file: &str, compiler: &str) -> String {
    scratch.lockrattle(&format!("export {file} --c reproducer.c")).exits(0);
    let flags = "-O2 -Wall -Wextra -Werror -pthread reproducer.c -o reproducer".split(' ');
    Ran::from(Command::new(compiler).args(flags).current_dir(scratch.path("")).output().unwrap()).exits(0);
    fs::read_to_string(scratch.path("reproducer.c")).unwrap()
}

fn reproduce(scratch: &Scratch, options: &str) -> Ran {
    scratch.lockrattle(&format!("run --repeat 1 --elision off {options} -- ./reproducer"))
}

#[test]
fn a_reproducer_fails_under_the_fault_and_passes_without_it() {
    for (workload, model, fixed, words) in [
        ("mutex-destroy", "elision-late-write", "model:elision-fixed", "wrote 2 bytes into a mutex"),
        ("mutex-destroy", "late-read", "none", "read"),
        ("mutex-contend", "no-exclusion", "none", "pthread_mutex_"),
        ("mutex-contend", "lost-wakeup", "none", "pthread_mutex_"),
        ("generated --set mix=mutex", "lost-wakeup", "none", "pthread_mutex_"),
    ] {
        let scratch = Scratch::new();
        let source = export(&scratch, &find(&scratch, &format!("{workload} --preload model:{model}")), "cc");
        assert!(source.contains("Why this is legal:"));
        reproduce(&scratch, &format!("--preload model:{model}")).exits(1).says("status 1").says(words);
        reproduce(&scratch, &format!("--preload {fixed}")).exits(0);
    }
}

#[test]
fn a_finding_of_stress_is_exported_too() {
    let scratch = Scratch::new();
    let run = "run mutex-destroy --engine stress --elision off --json --duration 60s --preload model:elision-sentinel";
    export(&scratch, scratch.lockrattle(run).finding()["replay"].as_str().unwrap(), "cc");
    reproduce(&scratch, "--preload model:elision-sentinel").exits(1).says("wrote 2 bytes");
}

#[test]
fn text_stays_text_in_c_and_in_markdown() {
    let scratch = Scratch::new();
    let file = find(&scratch, "mutex-destroy --preload model:elision-late-write");
    let mut stored: Value = serde_json::from_slice(&fs::read(scratch.path(&file)).unwrap()).unwrap();
    let odd = "a */ #error \"b\" ??/ /* ```` <img src=x> [c](d) \u{202e} é %s \\";
    (stored["cell"]["findings"][0]["message"], stored["cell"]["env"]["A"]) =
        (odd.into(), format!("\n{odd}").into());
    fs::write(scratch.path("odd.json"), stored.to_string()).unwrap();
    export(&scratch, "odd.json", "cc");
    reproduce(&scratch, "--preload model:elision-late-write").says("#error \"b\" ??/ /* ````");

    stored["cell"]["libc"]["id"] = "absent".into();
    fs::write(scratch.path("odd.json"), stored.to_string()).unwrap();
    scratch.lockrattle("export odd.json --report bug.md").exits(0);
    let report = fs::read_to_string(scratch.path("bug.md")).unwrap();
    let is_markup = |event: &_| {
        use pulldown_cmark::{Event, Tag};
        matches!(
            event,
            Event::Html(_) | Event::InlineHtml(_) | Event::Code(_) | Event::Start(Tag::Link { .. })
        )
    };
    assert_eq!(pulldown_cmark::Parser::new(&report).find(is_markup), None, "{report}");
    assert!(
        report.contains("## Why the scenario is legal") && report.contains("There is none in C"),
        "{report}"
    );
}

#[test]
fn what_has_no_reproducer_is_refused_with_the_reason_and_still_has_a_report() {
    let scratch = Scratch::new();
    scratch.compile("corpus", "corpus/atomicity.c", "-g");
    let file = find(&scratch, "-- ./corpus lost_update faulty");
    scratch
        .lockrattle(&format!("export {file} --c out.c --report bug.md"))
        .exits(2)
        .says("its own reproducer");
    assert!(fs::read_to_string(scratch.path("bug.md")).unwrap().contains("reads counter = 0"));
    scratch.lockrattle(&format!("export {file} --report {file}")).exits(2).says("the replay file itself");
    scratch.lockrattle(&format!("export {file}")).exits(2);
    fs::write(scratch.path("torn.json"), &fs::read(scratch.path(&file)).unwrap()[..300]).unwrap();
    scratch.lockrattle("export torn.json --c out.c").exits(2).says("damaged");
    assert!(!scratch.path("out.c").exists());
}

#[test]
fn a_finding_of_explore_goes_to_real_threads_with_its_parameters() {
    let scratch = Scratch::new();
    let file = find(&scratch, "mutex-destroy --preload model:late-read");
    let cell =
        scratch.lockrattle(&format!("replay {file} --engine stress --duration 120s --json")).exits(1).cell();
    assert!(cell["engine"] == "stress" && cell["params"]["storage"] == "protected", "{cell:#}");
    assert_eq!(cell["findings"][0]["kind"], "read-after-destroy");
}

#[test]
fn a_line_comes_from_a_library_or_its_debug_file_and_is_that_of_addr2line() {
    let scratch = Scratch::new();
    let library = scratch.preload(
        "late.so",
        "late_access.c",
        &format!("-g -Wl,--build-id=0x{} {}", "ab".repeat(20), crate::replay::LATE_WRITE),
    );
    let check = || {
        let run = format!("{RUN_PLAIN} sem-destroy --rounds 50000 --preload {}", library.display());
        let finding = scratch.lockrattle(&run).exits(1).finding();
        let address = finding["location"].as_str().unwrap().split(['+', ' ']).nth(1).unwrap().to_owned();
        let last = finding["timeline"]["events"].as_array().unwrap().last().unwrap()["source"].clone();
        assert_eq!(last, finding["source"]);
        (address, last)
    };
    let tool = |name: &str, words: &[&str]| {
        Ran::from(Command::new(name).args(words).current_dir(scratch.path("")).output().unwrap())
            .exits(0)
            .stdout
    };
    let (address, source) = check();
    let line = tool("addr2line", &["-s", "-e", "late.so", &address]);
    assert_eq!(source, line.split_whitespace().next().unwrap());

    let debug = format!("usr/lib/debug/.build-id/ab/{}.debug", "ab".repeat(19));
    fs::create_dir_all(scratch.path(&debug).parent().unwrap()).unwrap();
    tool("objcopy", &["--only-keep-debug", "--compress-debug-sections", "late.so", &debug]);
    tool("objcopy", &["--strip-debug", "late.so"]);
    assert_eq!(check().1, source);
    fs::remove_file(scratch.path(&debug)).unwrap();
    assert_eq!(check().1, Value::Null);
}

mod real {
    use super::*;

    #[test]
    #[ignore = "needs the real libraries"]
    fn results_that_only_weak_memory_makes_wrong_get_no_reproducer() {
        let (scratch, libc) = (Scratch::new(), test_library("glibc-2.17-aarch64"));
        let file = find(&scratch, &format!("barrier-contend --libc {}", libc.display()));
        scratch.lockrattle(&format!("export {file} --c out.c")).exits(2).says("from a correct run");
    }

    #[test]
    #[ignore = "needs the real libraries"]
    fn gone_has_a_confidence_and_is_not_said_after_too_little() {
        let scratch = Scratch::new();
        let [old, new] =
            ["glibc-2.17-x86_64", "glibc-2.28-x86_64"].map(|it| test_library(it).display().to_string());
        let file = find(&scratch, &format!("rwlock-destroy --libc {old}"));
        let replay = format!("replay {file} --libc {new} --duration 4s");
        scratch.lockrattle(&replay).exits(0).says("had the finding's own parameters").says("% confidence");

        let file = find(&scratch, &format!("cond-stolen-signal --libc {old}"));
        let mut stored: Value = serde_json::from_slice(&fs::read(scratch.path(&file)).unwrap()).unwrap();
        (stored["cell"]["rounds"], stored["cell"]["threads"]) = (1_000_000_000.into(), 6.into());
        fs::write(scratch.path("rare.json"), stored.to_string()).unwrap();
        let new = test_library("glibc-2.43-x86_64");
        scratch
            .lockrattle(&format!("replay rare.json --libc {} --duration 1s", new.display()))
            .exits(3)
            .says("Cannot tell");
    }

    #[test]
    #[ignore = "needs the real libraries"]
    fn a_time_out_that_is_the_fault_is_not_made_legal() {
        let scratch = Scratch::new();
        let libc = test_library("glibc-2.31-x86_64");
        let file = find(
            &scratch,
            &format!("generated --set mix=mutex --set program=7339756189 --libc {}", libc.display()),
        );
        assert!(export(&scratch, &file, "cc").contains("3600000)), ETIMEDOUT)"));
        reproduce(&scratch, "").exits(0);
    }

    #[test]
    #[ignore = "needs the real libraries"]
    fn real_bugs_show_on_real_threads() {
        for (workload, fixed) in
            [("cond-lost-wakeup", Some("glibc-2.43-x86_64")), ("rwlock-delayed-write", None)]
        {
            let (scratch, build) = (Scratch::new(), test_library("glibc-2.28-x86_64"));
            let (libc, build) = (format!("--libc {}", build.display()), build.display());
            let source = export(&scratch, &find(&scratch, &format!("{workload} {libc}")), "cc");
            // The build is older than the host's libc, so the program is linked against it.
            let flags = format!(
                "-nodefaultlibs -Wl,--allow-shlib-undefined {build}/lib/libpthread.so.0 {build}/lib/libc.so.6"
            );
            scratch.compile("reproducer", scratch.path("reproducer.c").to_str().unwrap(), &flags);
            reproduce(&scratch, &libc).exits(1).says("status 1");
            if let Some(fixed) = fixed {
                reproduce(&scratch, &format!("--libc {}", test_library(fixed).display())).exits(0);
            } else {
                assert!(source.contains("PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP"));
            }
        }
    }
}
