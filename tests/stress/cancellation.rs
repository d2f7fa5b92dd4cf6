//! The workloads that cancel a thread, in both engines, and the libgcc_s that they need.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::UNTIL_FOUND;
use crate::common::{Ran, Scratch, test_library};
use crate::healthy::assert_all_pass;

const WORKLOADS: &str = "cancel-cond cancel-sem cancel-late cancel-once cancel-thread";
const EXPLORE: &str = "run --engine explore --elision off --json --seed 1 --jobs 1";

#[test]
fn each_planted_fault_is_caught_by_both_engines_and_its_twin_is_not() {
    let cond = |values: &str| format!("cancel-cond --set wait=wait --set meanwhile=signal --set {values}");
    for (fault, workload, kinds, function) in [
        (
            "UNDOES_MUTEX=pthread_mutex_lock",
            cond("type=pi"),
            "deadlock lost-wakeup",
            "pthread_mutex_lock pthread_cond_wait",
        ),
        ("UNDOES_MUTEX=pthread_mutex_lock", cond("type=recursive"), "exclusion", "pthread_cond_wait"),
        ("UNDOES_MUTEX=pthread_mutex_unlock", cond("type=default"), "exclusion", "pthread_cond_wait"),
        ("ACTS_AFTER=pthread_cond_wait", cond("type=errorcheck"), "lost-wakeup", "pthread_cond_wait"),
        ("ACTS_AFTER=sem_wait", "cancel-sem --set acquire=wait".into(), "wrong-result", "sem_wait"),
        ("MARKS_ONCE=2", "cancel-once".into(), "wrong-result", "pthread_once"),
        (
            "FORGETS_DISABLING",
            "cancel-thread --set victim=disabling".into(),
            "wrong-result",
            "pthread_cancel",
        ),
        ("DROPS_REQUESTS", "cancel-thread --set victim=testing".into(), "wrong-result", "pthread_testcancel"),
    ] {
        let scratch = Scratch::new();
        let plant = |faulty: u8| {
            scratch.preload("fault.so", "cancellation.c", &format!("-D{fault} -DFAULTY={faulty}"))
        };
        let workload = format!("{workload} --preload ./fault.so");
        let explore = |rounds: u32| scratch.lockrattle(&format!("{EXPLORE} {workload} --rounds {rounds}"));
        plant(1);
        for finding in
            [explore(100_000).finding(), scratch.stress(&format!("{workload} {UNTIL_FOUND}")).finding()]
        {
            let is_among = |field: &str, words: &str| words.split(' ').any(|word| finding[field] == word);
            assert!(is_among("kind", kinds) && is_among("function", function), "{fault}: {finding:#}");
        }
        plant(0);
        for twin in [explore(64).cell(), scratch.stress(&format!("{workload} --rounds 64")).cell()] {
            assert!(twin["rounds"] == 64 && twin["hits"] == 0, "{fault}: {twin:#}");
        }
    }
}

mod real {
    use super::*;

    fn explore(libc: &Path, arguments: &str) -> Ran {
        Scratch::new().lockrattle_with(&format!("{EXPLORE} {arguments} --libc"), [libc])
    }

    /// Copies a test library's files, but for those of one name.
    fn copy_without(library: &str, left_out: &str, folder: &Path) {
        fs::create_dir(folder).unwrap();
        for file in fs::read_dir(test_library(library).join("lib")).unwrap().map(Result::unwrap) {
            if file.file_name() != left_out {
                fs::copy(file.path(), folder.join(file.file_name())).unwrap();
            }
        }
    }

    #[test]
    #[ignore = "needs the real libraries"]
    fn healthy_builds_pass() {
        for library in ["glibc-2.43-aarch64", "glibc-2.43-ppc64le", "musl-1.2.6-x86_64", "musl-1.2.6-ppc64le"]
        {
            // Under its own memory model, this build has LR-21.
            let memory = if library == "glibc-2.43-ppc64le" { "sc" } else { "native" };
            let cells =
                explore(&test_library(library), &format!("{WORKLOADS} --rounds 200 --memory {memory}"))
                    .cells();
            assert_eq!(cells.len(), 5);
            for cell in cells {
                assert!(cell["rounds"] == 200 && cell["hits"] == 0 && cell["reached"] != 0, "{cell:#}");
            }
        }
        let libc = test_library("glibc-2.43-x86_64");
        assert_all_pass(Scratch::new().stress_on(&libc, &format!("{WORKLOADS} --rounds 400")), 5);
    }

    #[test]
    #[ignore = "needs the real libraries"]
    fn a_request_that_is_acted_on_after_the_system_call_is_found() {
        for (library, call) in [("glibc-2.17-ppc64le", "read"), ("glibc-2.39-aarch64", "sem-wait")] {
            let ran =
                explore(&test_library(library), &format!("cancel-late --set after={call} --rounds 100000"));
            assert_eq!(ran.finding()["known_bug"], "glibc bug 12683");
        }
        let ran = Scratch::new()
            .stress_on(&test_library("glibc-2.12-x86_64"), &format!("cancel-late {UNTIL_FOUND}"));
        assert_eq!(ran.finding()["known_bug"], "glibc bug 12683");
    }

    #[test]
    #[ignore = "needs the real libraries"]
    fn the_bugs_that_are_ours_are_named() {
        for (library, workload, bug) in [
            ("glibc-2.17-x86_64", "cancel-cond --set type=pi", "LR-9"),
            ("glibc-2.39-x86_64", "cancel-late --set after=setcancelstate", "LR-10"),
        ] {
            let ran = explore(&test_library(library), &format!("{workload} --rounds 100000"));
            assert_eq!(ran.finding()["known_bug"], bug);
        }
    }

    /// No package has these, so each fix is undone in the machine code.
    #[test]
    #[ignore = "needs the real libraries"]
    fn bugs_that_are_put_back_are_found() {
        // The signal's handler tests the thread's whole state, and tested only its type: mov 0x308(%rax),%eax; and; cmp.
        let state = |mask: u8, state: u8| vec![0x8b, 0x80, 8, 3, 0, 0, 0x83, 0xe0, mask, 0x83, 0xf8, state];
        // The clean-up asks whether the thread has the mutex, and did not: cmp %eax,%fs:0x2d0; jne, or jmp.
        let owner = |jump: u8| vec![0x64, 0x39, 0x04, 0x25, 0xd0, 2, 0, 0, jump, 7, 0xe8];
        for (library, file, fixed, broken, workload, bug) in [
            (
                "glibc-2.41-x86_64",
                "libc.so.6",
                state(0x3b, 0xa),
                state(2, 2),
                "cancel-thread",
                "glibc bug 32782",
            ),
            (
                "glibc-2.17-x86_64",
                "libpthread.so.0",
                owner(0x75),
                owner(0xeb),
                "cancel-cond --set type=pi --set meanwhile=destroy",
                "glibc bug 14652",
            ),
        ] {
            let scratch = Scratch::new();
            let folder = scratch.path("libc");
            copy_without(library, file, &folder);
            let mut code = fs::read(test_library(library).join("lib").join(file)).unwrap();
            let places: Vec<_> = (0..code.len()).filter(|at| code[*at..].starts_with(&fixed)).collect();
            assert!(!places.is_empty(), "{library} has changed");
            places.iter().for_each(|at| code[*at..][..broken.len()].copy_from_slice(&broken));
            fs::write(folder.join(file), code).unwrap();
            assert_eq!(explore(&folder, &format!("{workload} --rounds 100000")).finding()["known_bug"], bug);
        }
    }

    #[test]
    #[ignore = "needs the real libraries"]
    fn a_build_under_which_no_libgcc_loads_is_skipped_until_it_is_given_one() {
        let scratch = Scratch::new();
        copy_without("glibc-2.12-x86_64", "libgcc_s.so.1", &scratch.path("old"));
        scratch.lockrattle("libc add ./old --name old").exits(0);
        let run =
            || scratch.lockrattle("run cancel-once --elision off --json --seed 1 --rounds 200 --libc old");
        let cells = run().says("lockrattle libc add conda:libgcc:x86_64").cells();
        assert_eq!(cells.iter().map(|cell| &cell["verdict"]).collect::<Vec<_>>(), [&json!("skip"); 2]);

        for (giver, answer) in
            [("glibc-2.43-x86_64", "can load this one"), ("glibc-2.12-x86_64", "attached libgcc_s")]
        {
            fs::create_dir(scratch.path(giver)).unwrap();
            let name = "libgcc_s.so.1";
            fs::copy(test_library(giver).join("lib").join(name), scratch.path(giver).join(name)).unwrap();
            scratch.lockrattle(&format!("libc add ./{giver}")).exits(0).says(answer);
        }
        assert_all_pass(run(), 2);
    }
}
