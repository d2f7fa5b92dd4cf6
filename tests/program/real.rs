//! Real libraries and real programs.

use std::path::Path;
use std::process::Command;

use lockrattle::libc::{Flavour, Libc};

use crate::common::{Scratch, test_library};
use crate::guard::{MISUSES, faults_are_found_and_twins_are_not, legal_programs_pass};
use crate::hangs::{PROOF_OR_NOTHING, PROVED};
use crate::{PLAIN_FRAMES, mentions, once, script, with};

const GUARDS: &str = "--guard none,check,order,shake,settle,placebo";

fn library(name: &str) -> String {
    test_library(&format!("{name}-{}", std::env::consts::ARCH)).display().to_string()
}

fn fixture(name: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/program").join(name).display().to_string()
}

/// Links a fixture against a build, with the host's headers.
fn compile_for(scratch: &Scratch, build: &str, name: &str) {
    let libc = Libc::locate(build).unwrap();
    let parts = ["libpthread.so.0", "libdl.so.2", "librt.so.1"];
    let files = parts.iter().filter_map(|part| libc.library(part)).chain([libc.main_library()]);
    let mut flags = format!("{PLAIN_FRAMES} -DANY_LIBC -nodefaultlibs -Wl,--allow-shlib-undefined");
    files.for_each(|file| flags += &format!(" {}", file.display()));
    if libc.flavour == Flavour::Musl {
        flags += &format!(" -Wl,--dynamic-linker=/lib/{}", libc.arch.musl_loader_name());
    }
    scratch.compile(name, &format!("program/{name}.c"), &flags);
}

#[test]
#[ignore = "needs real libraries"]
#[cfg(target_arch = "x86_64")]
fn the_guard_works_on_the_oldest_and_newest_libraries() {
    for build in ["glibc-2.12", "glibc-2.28", "glibc-2.43", "musl-1.2.5"].map(library) {
        let scratch = Scratch::new();
        compile_for(&scratch, &build, "mutexes");
        once(&scratch, &format!("--libc {build} {GUARDS}"), "./mutexes legal").exits(0);
        compile_for(&scratch, &build, "locking_allocator");
        once(&scratch, &format!("--libc {build} {GUARDS}"), "./locking_allocator").exits(0);
        for [scene, name, wrong, earlier] in MISUSES {
            let finding =
                once(&scratch, &format!("--libc {build} --guard check"), &format!("./mutexes {scene}"))
                    .finding();
            mentions(&finding["message"], &[name]);
            mentions(&finding["stacks"], &[wrong, earlier]);
        }
    }
}

#[test]
#[ignore = "needs real libraries"]
#[cfg(target_arch = "x86_64")]
fn hangs_are_proved_and_explained_on_stripped_old_and_new_libraries() {
    for build in ["glibc-2.17", "glibc-2.43", "musl-1.2.5"].map(library) {
        let scratch = Scratch::new();
        compile_for(&scratch, &build, "hangs");
        for (scene, kind, cause) in [
            ("joins_under_lock", "deadlock", "mutex `accounts`"),
            ("joins_its_waiter", "deadlock", "rwlock `catalogue`"),
            ("forks_under_lock", "deadlock", "mutex `journal`"),
            ("joins_a_sleeper", "hang", "condition variable"),
        ] {
            let options = format!("--libc {build} {PROOF_OR_NOTHING}");
            let finding = once(&scratch, &options, &format!("./hangs {scene}")).finding();
            assert_eq!(finding["kind"], kind, "{build}: {finding:#}");
            mentions(&finding["message"], &[cause, PROVED]);
        }
    }
}

#[test]
#[ignore = "needs real libraries"]
#[cfg(target_arch = "x86_64")]
fn check_and_order_know_each_librarys_objects_and_offer_only_its_functions() {
    for build in ["glibc-2.12", "musl-1.2.5"].map(library) {
        let (scratch, options) = (Scratch::new(), format!("--libc {build}"));
        ["misuses", "orders", "legal"].iter().for_each(|name| compile_for(&scratch, &build, name));
        faults_are_found_and_twins_are_not(&scratch, &options, "misuses", "check");
        faults_are_found_and_twins_are_not(&scratch, &options, "orders", "order");
        legal_programs_pass(&scratch, &options);
    }
}

#[test]
#[ignore = "needs real libraries"]
fn an_old_libc_reaches_the_program_through_a_shell_that_is_too_new_for_it() {
    let (scratch, build) = (Scratch::new(), library("glibc-2.17"));
    compile_for(&scratch, &build, "mapped");
    let libc = Libc::locate(&build).unwrap().main_library().canonicalize().unwrap();
    let body = format!("env -i ./mapped '{}'", libc.display());
    let cell = script(&scratch, &format!("--repeat 1 --libc {build}"), &body).exits(0).cell();
    mentions(&cell["notes"], &["too new"]);
}

#[test]
#[ignore = "needs real libraries"]
fn a_program_that_is_too_new_is_an_error_and_bisect_steps_round_it() {
    let (scratch, old) = (with(&["pool.c"]), library("glibc-2.17"));
    let cell =
        script(&scratch, &format!("--repeat 1 --libc {old}"), "./pool 2 1 2>/dev/null").exits(3).cell();
    assert_eq!((&cell["verdict"], &cell["hits"]), (&"error".into(), &0.into()));
    mentions(&cell["reason"], &["pool", "GLIBC_2."]);

    let builds = format!("--libc {} --libc {old} --libc {}", library("glibc-2.41"), library("glibc-2.43"));
    let body = "! grep -q glibc-2.43 /proc/self/maps";
    let ran = scratch.lockrattle_with(&format!("bisect --json --elision off {builds} -- sh -c"), [body]);
    let answer = &ran.of_type("bisect")[0];
    mentions(&answer["last_old"], &["glibc-2.41"]);
    mentions(&answer["first_new"], &["glibc-2.43"]);
}

#[test]
#[ignore = "needs real libraries"]
fn the_guard_works_under_allocators_that_take_mutexes() {
    let scratch = with(&["mutexes.c", "misuses.c"]);
    for allocator in ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"] {
        let preload = test_library("allocators").join(allocator);
        once(&scratch, &format!("--preload {} {GUARDS}", preload.display()), "./mutexes legal").exits(0);
        let options = format!("--preload {} --guard check", preload.display());
        let watched = &once(&scratch, &options, "./mutexes legal").exits(0).cells()[0]["watched"];
        assert_eq!(watched["unwatched_heaps"], 1, "it has an `operator delete` of its own");
        mentions(
            &once(&scratch, &options, "./misuses mutex_locked_after_free").finding()["message"],
            &["freed"],
        );
    }
}

mod programs {
    use super::*;

    fn runs_clean(scratch: &Scratch, command: &str) {
        assert_eq!(once(scratch, GUARDS, command).exits(0).cells().len(), 6);
        once(scratch, &format!("--libc {} --guard check", library("glibc-2.43")), command).exits(0);
    }

    #[test]
    #[ignore = "needs real libraries, python3, xz and git"]
    fn python_xz_and_git_run_unchanged() {
        let scratch = Scratch::new();
        runs_clean(&scratch, &format!("python3 {}", fixture("work.py")));
        std::fs::write(scratch.path("data"), "some text\n".repeat(200_000)).unwrap();
        runs_clean(&scratch, "xz -T4 -0 --block-size=65536 -c data");
        runs_clean(&scratch, &format!("git -C {} grep --no-index --threads 4 -c mutex", fixture("")));
    }

    /// A script stands in for py-spy, and answers as its release 0.4 does.
    #[test]
    #[ignore = "needs python3"]
    fn python_frames_come_from_py_spy_if_it_is_there() {
        let scratch = Scratch::new();
        let frame = r#"{"name":"take","filename":"a.py","line":3}"#;
        let tool = format!(r#"#!/bin/sh{}echo '[{{"os_thread_id":'$5',"frames":[{frame}]}}]'"#, '\n');
        let found =
            Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output().unwrap();
        let python = String::from_utf8(found.stdout).unwrap();
        let body = "import _thread, signal; signal.signal(2, signal.SIG_DFL); l = _thread.allocate_lock(); l.acquire(); l.acquire()";
        let run = || -> crate::common::Ran {
            let mut command = scratch.command(&format!("run --repeat 1 {PROOF_OR_NOTHING} -- {python} -c"));
            command.arg(body).env("PATH", scratch.path("")).output().unwrap().into()
        };
        run().exits(1).says(PROVED).says("With py-spy on the PATH");
        std::fs::write(scratch.path("py-spy"), tool).unwrap();
        std::fs::set_permissions(scratch.path("py-spy"), std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .unwrap();
        run().exits(1).says(", in Python").says("take at a.py:3");
    }

    #[test]
    #[ignore = "needs real libraries and a JDK"]
    fn java_runs_unchanged_and_its_crash_is_seen_through_its_handler() {
        let scratch = Scratch::new();
        let compiled =
            Command::new("javac").arg("-d").arg(scratch.path("")).arg(fixture("Work.java")).output();
        assert!(compiled.unwrap().status.success());
        runs_clean(&scratch, "java -cp . Work");
        let finding = once(&scratch, "", "java -cp . Work crash").exits(1).finding();
        assert_eq!(
            [&finding["kind"], &finding["module"], &finding["address"]],
            ["crash", "libjvm.so", "0x10"]
        );
        let files = std::fs::read_dir(scratch.path("")).unwrap().flatten().map(|entry| entry.file_name());
        let log = files.flat_map(|name| name.into_string()).find(|name| name.starts_with("hs_err")).unwrap();
        let logged =
            &scratch.lockrattle(&format!("inspect --json {log}")).exits(1).records()[0]["findings"][0];
        for field in ["kind", "module", "address", "instruction"] {
            assert_eq!(logged[field], finding[field]);
        }
    }
}
