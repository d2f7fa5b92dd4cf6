//! A user's own program under explore.

use std::fs;
use std::process::Command;

use lockrattle::arch::Arch;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::RUN_PLAIN;
use crate::common::{Ran, Scratch, usual_glibc};

fn everyday(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("everyday", "everyday.c", &format!("-g {flags} -lm"));
    scratch
}

fn explore(scratch: &Scratch, options: &str, command: &str) -> Ran {
    scratch.lockrattle(&format!("{RUN_PLAIN} {options} -- {command}"))
}

fn corpus(file: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("corpus", &format!("corpus/{file}"), "-O1 -g");
    scratch
}

/// `kinds` has each program's name, and the kinds of finding that it may give.
fn check_corpus(scratch: &Scratch, kinds: &str) {
    let listed = Command::new(scratch.path("corpus")).output().unwrap().stdout;
    let programs: Vec<_> = kinds.split_whitespace().map(|it| it.split_once('=').unwrap()).collect();
    assert!(String::from_utf8(listed).unwrap().lines().eq(programs.iter().map(|it| it.0)));
    for (name, kinds) in programs {
        let finding =
            explore(scratch, "--rounds 1000000", &format!("./corpus {name} faulty")).exits(1).finding();
        assert!(kinds.split(',').any(|kind| finding["kind"] == kind), "{name}: {finding:#}");
        let twin = explore(scratch, "--rounds 200", &format!("./corpus {name} twin")).cell();
        assert_eq!(twin["verdict"], "pass", "{name}: {twin:#}");
    }
}

#[test]
fn atomicity_violations_are_found_and_their_twins_pass() {
    let kinds = "lost_update=abort check_then_act=abort checked_pointer=crash torn_pair=abort lazy_singleton=abort \
                 rare_round=abort lock_upgrade=abort three_windows=abort";
    check_corpus(&corpus("atomicity.c"), kinds);
}

#[test]
fn order_violations_are_found_and_their_twins_pass() {
    let kinds = "late_setup=crash shared_index=abort early_flag=abort early_close=abort hundred_tellers=abort \
                 hundred_clerks=abort early_destroy=misuse,abort";
    check_corpus(&corpus("order.c"), kinds);
}

#[test]
fn lost_wake_ups_and_deadlocks_are_found_and_their_twins_pass() {
    let kinds = "unlocked_predicate=hang if_for_while=abort wrong_waiter=hang missed_eventfd=hang endless_poll=hang \
                 two_locks=deadlock five_philosophers=deadlock join_under_lock=deadlock";
    check_corpus(&corpus("waiting.c"), kinds);
}

#[test]
fn faults_in_lock_free_code_are_found_and_their_twins_pass() {
    let kinds = "stack_frees_early=use-after-free stack_aba=abort deque_last_task=abort deque_without_fence=abort \
                 flags_without_fence=abort reference_count=use-after-free odd_sequence=abort";
    check_corpus(&corpus("lock_free.c"), kinds);
}

#[test]
fn faults_in_cpp_and_rust_are_found_and_their_twins_pass() {
    let kinds = "growing_vector=use-after-free replaced_shared_pointer=use-after-free \
                 notified_after_unlock=use-after-free,misuse erased_entry=abort";
    let scratch = corpus("objects.cpp");
    check_corpus(&scratch, kinds);
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/corpus/channels.rs");
    let mut compiler = Command::new("rustc");
    assert!(
        compiler
            .args(["--edition", "2024", source, "-o"])
            .arg(scratch.path("corpus"))
            .status()
            .unwrap()
            .success()
    );
    check_corpus(&scratch, "split_update=exit-status early_message=exit-status");
}

#[test]
fn a_finding_speaks_of_the_programs_own_lines_and_variables() {
    let scratch = corpus("atomicity.c");
    let finding = explore(&scratch, "--rounds 100000", "./corpus lost_update faulty").finding();
    let rows: Vec<String> =
        finding["timeline"]["events"].as_array().unwrap().iter().map(Value::to_string).collect();
    let count =
        |words: &[&str]| rows.iter().filter(|row| words.iter().all(|word| row.contains(word))).count();
    assert_eq!(count(&["increment at atomicity.c:", "reads counter = 0"]), 2, "{rows:#?}");
    assert_eq!([count(&["counter 1 -> 1"]), count(&["<- switch"]), count(&["<- here"])], [1; 3], "{rows:#?}");
    assert!(finding["found"].as_str().unwrap().contains("; 1 preemption,"), "{finding:#}");
    assert!(
        finding["stacks"][0]["frames"].to_string().contains("lost_update at atomicity.c:"),
        "{finding:#}"
    );

    let scratch = corpus("lock_free.c");
    let finding = explore(&scratch, "--rounds 100000", "./corpus stack_frees_early faulty").finding();
    assert!(finding["stacks"][1].to_string().contains("had freed it here"), "{finding:#}");
    let finding = explore(&scratch, "--rounds 100000", "./corpus flags_without_fence faulty").finding();
    assert!(finding["orderings"][0]["later"].as_str().unwrap().contains("lock_free.c:"), "{finding:#}");
    explore(&scratch, "--rounds 3000 --memory sc", "./corpus flags_without_fence faulty").exits(0);
}

#[test]
fn a_replay_is_exact_until_the_binary_changes() {
    let scratch = everyday("");
    let first = explore(&scratch, "--rounds 5000 --fail-on total.1", "./everyday race").finding();
    let replay = format!("replay {}", first["replay"].as_str().unwrap());
    scratch.lockrattle(&replay).exits(1).says("All of its output:\ntotal 1\n").says("Reproduced.");
    assert_eq!(scratch.lockrattle(&format!("{replay} --json")).finding()["timeline"], first["timeline"]);
    scratch.compile("everyday", "everyday.c", "-O0 -lm");
    scratch.lockrattle(&replay).exits(1).says("binary has changed").says("is still there");
}

#[test]
fn the_result_depends_on_the_seed_and_not_on_the_jobs() {
    let scratch = corpus("atomicity.c");
    let [one, two] = [1, 2].map(|jobs| {
        let cell = explore(
            &scratch,
            &format!("--rounds 600 --keep-going --jobs {jobs}"),
            "./corpus torn_pair faulty",
        )
        .cell();
        json!([cell["rounds"], cell["hits"], cell["explored"], cell["findings"][0]["timeline"]])
    });
    assert_eq!((&one[0], &one), (&json!(600), &two));
}

/// Each of these prints the same in every schedule.
const STEADY: [&str; 7] =
    ["files", "descriptors", "signals", "numbers", "many-threads", "strings", "legal-locks"];

fn assert_as_native(scratch: &Scratch, options: &str, native: impl Fn() -> Command) {
    for name in STEADY {
        ["kept", "doomed"].into_iter().for_each(|file| fs::write(scratch.path(file), "0123456789").unwrap());
        let cell = explore(scratch, &format!("--rounds 40 {options}"), &format!("./everyday {name}")).cell();
        assert_eq!(cell["verdict"], "pass", "{name}: {cell:#}");
        assert_eq!(fs::read(scratch.path("kept")).unwrap(), b"0123456789");
        assert_eq!(["doomed", "made", "folder"].map(|it| scratch.path(it).exists()), [true, false, false]);

        let output = native().arg(name).current_dir(scratch.path("")).output().unwrap();
        let hash: String = Sha256::digest(&output.stdout).iter().map(|byte| format!("{byte:02x}")).collect();
        assert!(output.status.success() && cell["explored"]["output_sha256"] == hash, "{name}: {output:?}");
        let _ = fs::remove_dir_all(scratch.path("folder"));
    }
}

#[test]
fn it_prints_what_it_does_on_the_real_cpu_and_leaves_the_files_alone() {
    for flags in ["", "-no-pie", "-static"] {
        let scratch = everyday(flags);
        assert_as_native(&scratch, "", || Command::new(scratch.path("everyday")));
    }
}

#[test]
fn the_corners_of_system_calls_are_as_on_linux() {
    let scratch = Scratch::new();
    let native = Command::new(scratch.compile("calls", "system_calls.c", "")).output().unwrap();
    let finding = explore(&scratch, "--rounds 1 --fail-on .", "./calls").finding();
    let emulated = fs::read_to_string(scratch.path(finding["files"][0].as_str().unwrap())).unwrap();
    assert_eq!(emulated, String::from_utf8(native.stdout).unwrap());
    explore(&scratch, "--rounds 300", "./calls").exits(0);
}

fn assert_linux_programs_pass(scratch: &Scratch, options: &str, native: impl Fn() -> Command) {
    let listed = String::from_utf8(native().output().unwrap().stdout).unwrap();
    assert!(listed.lines().count() > 10, "{listed}");
    for name in listed.lines() {
        assert!(native().arg(name).status().unwrap().success(), "{name}");
        let cell = explore(scratch, &format!("--rounds 300 {options}"), &format!("./linux {name}")).cell();
        assert_eq!(cell["verdict"], "pass", "{name}: {cell:#}");
    }
}

#[test]
fn signals_and_descriptors_are_as_on_linux() {
    let scratch = Scratch::new();
    let program = scratch.compile("linux", "signals_and_descriptors.c", "");
    assert_linux_programs_pass(&scratch, "", || Command::new(&program));
}

#[test]
fn what_a_librarys_constructor_does_is_seen() {
    let scratch = Scratch::new();
    let library = scratch.compile("libearly.so", "constructor.c", "-shared -fPIC");
    scratch.compile("early", "constructor.c", &format!("-DPROGRAM {}", library.display()));
    explore(&scratch, "--rounds 100 --env FLAVOUR=mint", "./early").exits(0);
    let mut withheld = scratch.command(&format!("{RUN_PLAIN} --rounds 5 -- ./early"));
    Ran::from(withheld.env("FLAVOUR", "mint").output().unwrap()).exits(3).says("FLAVOUR, which only --env");
}

#[test]
fn a_string_function_gets_junk_from_a_freed_block() {
    explore(&everyday(""), "--rounds 5", "./everyday freed-string").exits(1).says("strlen(text) == 8");
}

#[test]
fn time_outs_and_long_sleeps_are_no_fault() {
    explore(&everyday(""), "--rounds 60 --fail-on =.-1", "./everyday patience").exits(0);
}

#[test]
fn a_pass_says_how_much_it_did() {
    let scratch = everyday("");
    let cell = explore(&scratch, "--rounds 3000", "./everyday race").cell();
    let explored = &cell["explored"];
    assert!(
        explored["threads"] == 4 && explored["racing_instructions"] != 0 && explored["allocations"] != 0,
        "{cell:#}"
    );
    assert!(
        cell["preemption_bound"].is_u64() && cell["coverage"].as_str().unwrap().contains("up to 4 threads")
    );
    explore(&scratch, "--rounds 10", "./everyday tolerates")
        .exits(0)
        .says("Not modelled: a use of the system call openat");
    explore(&everyday("-static -s"), "--rounds 10", "./everyday")
        .exits(0)
        .says("allocator could not be watched");
    scratch
        .lockrattle("run --repeat 2 -- ./everyday race")
        .exits(0)
        .says("lockrattle run --engine explore -- ./everyday race");
}

#[test]
fn misuse_is_found_and_a_failure_without_preemption_is_not_called_a_race() {
    let scratch = everyday("");
    for (name, words) in [
        ("double-unlock", "double unlock"),
        ("foreign-unlock", "unlock by a non-owner"),
        ("destroy-locked", "destroying a locked mutex"),
        ("rwlock-unlock", "Rwlock misuse, double unlock"),
        ("wait-unlocked", "wait without the mutex"),
        ("two-mutexes", "waits with two mutexes"),
        ("destroy-awaited", "destroyed during a wait"),
        ("signal-destroyed", "use after destroy"),
        ("ticking-deadlock", "Deadlock, in a cycle"),
    ] {
        explore(&scratch, "--rounds 10", &format!("./everyday {name}"))
            .exits(1)
            .says(words)
            .says("with no preemption");
    }
}

#[test]
fn an_ignored_failure_is_counted() {
    let ran =
        explore(&corpus("atomicity.c"), "--rounds 500 --ignore lost_update", "./corpus lost_update faulty");
    ran.exits(0).says("--ignore matched the failure of");
}

#[test]
fn one_failure_hides_no_other_and_makes_no_pass() {
    let scratch = everyday("");
    let finding = explore(&scratch, "--rounds 5000 --ignore known", "./everyday two-faults").finding();
    assert!(finding["stacks"][0].to_string().contains("fresh"), "{finding:#}");
    explore(&scratch, "--rounds 500 --ignore known", "./everyday always-fails")
        .exits(3)
        .says("every schedule");
    let cell = explore(&scratch, "--rounds 20 --keep-going", "./everyday always-fails").cell();
    assert_eq!(cell["hits"], 20);
}

#[test]
fn what_cannot_be_explored_is_named_with_the_native_command() {
    let scratch = everyday("");
    for (name, verdict, words) in [
        ("alone", "inconclusive", "it started no thread"),
        ("ticks", "inconclusive", "it had not ended"),
        ("fork", "error", "fork"),
        ("exec", "error", "execve"),
        ("network", "error", "the network"),
        ("refused", "error", "explore had refused it a use of the system call openat"),
        ("cpu-time", "error", "the system call clock_gettime"),
        ("limit", "error", "the system call prlimit64"),
        ("mode", "error", "the system call fchmod"),
        ("mapped", "error", "the system call mmap"),
        ("crowd", "error", "more than 128 threads"),
        ("prints", "error", "printing more than 16 MiB"),
        ("allocates", "error", "1024 MiB"),
    ] {
        let ran = explore(&scratch, "--rounds 10", &format!("./everyday {name}")).exits(3).says(words);
        assert_eq!(ran.says(&format!("lockrattle run -- ./everyday {name}")).cell()["verdict"], verdict);
    }
    let mut with_variable = scratch.command(&format!("{RUN_PLAIN} --rounds 5 -- ./everyday variable"));
    Ran::from(with_variable.env("FLAVOUR", "mint").output().unwrap())
        .exits(3)
        .says("FLAVOUR, which only --env");
    explore(&scratch, "--rounds 5 --env FLAVOUR=mint", "./everyday variable").exits(0);

    let whole = fs::read(scratch.path("everyday")).unwrap();
    for (contents, words) in [(&b"#!/bin/sh\n"[..], "it is a script"), (&whole[..2000], "truncated")] {
        fs::write(scratch.path("everyday"), contents).unwrap();
        explore(&scratch, "", "./everyday").exits(3).says(words);
    }
    explore(&scratch, "--guard check", "true").exits(2).says("for native runs");
}

#[test]
fn plans_reports_and_bisect_take_it() {
    let scratch = corpus("atomicity.c");
    let plan =
        "[[matrix]]\nengine = 'explore'\nprogram = ['./corpus', 'lost_update', 'faulty']\nrounds = 5000\n";
    fs::write(scratch.path("plan.toml"), plan).unwrap();
    scratch.lockrattle("run --plan plan.toml --out out --shard 1/1").exits(1);
    scratch.lockrattle("report out --html report.html --junit junit.xml").exits(1);
    assert!(fs::read_to_string(scratch.path("report.html")).unwrap().contains("reads counter = 0"));
    let preloads = "--preload none --preload model:no-exclusion";
    scratch
        .lockrattle(&format!("bisect --engine explore --rounds 300 {preloads} -- ./corpus lost_update twin"))
        .exits(0);
}

mod real {
    mod qemu {
        use super::super::*;

        #[test]
        #[ignore = "needs the real libraries, qemu-user and the cross compilers"]
        fn programs_for_other_machines_print_what_they_do_under_qemu() {
            for (arch, flags, signing) in [
                (Arch::Aarch64, "-no-pie -lm", "-mbranch-protection=pac-ret+leaf"),
                (Arch::Ppc64le, "-lm", ""),
                (Arch::Riscv64, "-lm", "-funwind-tables"),
            ] {
                let (scratch, libc) = (Scratch::new(), usual_glibc(arch));
                scratch.compile_for(arch, "everyday", "everyday.c", flags);
                explore(&scratch, "", "./everyday").exits(3).says("with --libc");
                assert_as_native(&scratch, &format!("--libc {}", libc.display()), || {
                    let mut qemu = Command::new(format!("qemu-{arch}"));
                    qemu.args(["-L", &format!("/usr/{}-linux-gnu", arch.gnu_name()), "./everyday"]);
                    qemu
                });
                scratch.compile_for(arch, "corpus", "corpus/lock_free.c", &format!("-g -static {signing}"));
                let finding =
                    explore(&scratch, "--rounds 100000", "./corpus stack_frees_early faulty").finding();
                assert!(
                    finding["location"].as_str().unwrap().contains("pop_and_free at lock_free.c:"),
                    "{finding:#}"
                );
                assert!(finding["stacks"][0].to_string().contains("start_thread"), "{finding:#}");
            }
        }
    }
}
