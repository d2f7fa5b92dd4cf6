//! The chosen libc and preloads must reach the process that matters, or the cell must say so.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use lockrattle::libc::Libc;

use crate::{confined, mentions, once, script, with};

#[test]
fn they_survive_wrappers_scripts_re_execution_and_a_cleaned_environment() {
    let scratch = with(&["mapped.c"]);
    scratch.copy_host_libc("copied");
    let command = "./mapped copied/libc.so.6 copied/ld elision-fixed guard-settle";
    fs::write(scratch.path("wrapper"), format!("#!/bin/sh\nLD_PRELOAD= sh -c 'env -i {command}; exit $?'\n"))
        .unwrap();
    fs::set_permissions(scratch.path("wrapper"), fs::Permissions::from_mode(0o755)).unwrap();
    once(&scratch, "--libc ./copied --preload model:elision-fixed --guard settle", "./wrapper").exits(0);
    once(&scratch, "--preload model:elision-fixed --guard settle", "./wrapper").exits(1);
}

#[test]
fn a_static_program_is_reported_and_a_static_helper_noted() {
    let scratch = with(&["mapped.c"]);
    scratch.compile("static", "program/mapped.c", "-static");
    for body in ["exec ./static", "./static; true"] {
        let cell = script(&scratch, "--repeat 1 --preload model:elision-fixed", body).exits(3).cell();
        mentions(&cell["reason"], &["static escaped", "statically linked"]);
    }
    let cell =
        script(&scratch, "--repeat 1 --preload model:elision-fixed", "./static; ./mapped").exits(0).cell();
    mentions(&cell["notes"], &["static escaped"]);
}

#[test]
fn a_static_program_with_threads_is_the_subject_unless_it_launches_one() {
    let scratch = with(&["mapped.c"]);
    scratch.compile("static", "program/wakers.c", "-static");
    let run = |body| script(&scratch, "--repeat 1 --preload model:elision-fixed", body);
    for body in ["./static launch; rm -f junk", "./static launch; ./mapped", "./static launch rm -f junk"] {
        mentions(&run(body).exits(3).cell()["reason"], &["static escaped"]);
    }
    mentions(&run("./static launch ./mapped").exits(0).cell()["notes"], &["A helper"]);
}

#[test]
fn a_program_that_insists_on_another_libc_is_an_error() {
    let scratch = with(&[]);
    scratch.copy_host_libc("copied");
    let host = Libc::host().unwrap();
    let flags = format!("-Wl,--disable-new-dtags,-rpath,{}", host.main_library().parent().unwrap().display());
    scratch.compile("insistent", "program/mapped.c", &flags);
    mentions(
        &once(&scratch, "--libc ./copied", "./insistent").exits(3).cell()["reason"],
        &["instead of the chosen"],
    );
}

#[test]
fn a_preload_that_does_not_load_is_an_error() {
    let scratch = with(&["mapped.c"]);
    fs::write(scratch.path("junk.so"), "junk").unwrap();
    let ran = once(&scratch, "--preload junk.so", "./mapped").says("not an ELF file");
    assert!(matches!(ran.status, Some(2 | 3)));
}

#[test]
fn without_ptrace_the_first_process_is_still_reached() {
    let scratch = with(&["pool.c", "mutexes.c", "confined.c"]);
    scratch.copy_host_libc("copied");
    let run = |rest: &str| {
        confined(&scratch, &format!("run --json --elision off --repeat 1 --libc ./copied {rest}"))
    };
    run("-- ./pool 2 10").exits(0).says("ptrace is not allowed");
    assert_eq!(run("--guard check -- ./mutexes double_unlock").finding()["kind"], "misuse");
    assert_eq!(run("-- env ./pool 2 10").exits(3).cell()["verdict"], "inconclusive");
}
