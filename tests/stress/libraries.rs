//! The worker must run on the files that were asked for, or say that it did not.

use std::fs;
use std::path::Path;

use lockrattle::engine::{Job, Limits};
use lockrattle::host::Host;
use lockrattle::libc::Libc;
use lockrattle::plan::{Cell, Preload};
use lockrattle::record::{Elision, Engine, Outcome, Verdict};

use crate::common::Scratch;
use crate::with_fault;

/// Copies the host's libc and its loader into `folder`.
fn copy_host_libc(folder: &Path) {
    let host = Libc::host().unwrap();
    fs::create_dir_all(folder).unwrap();
    fs::copy(&host.loader, folder.join(host.arch.loader_name())).unwrap();
    for (name, path) in &host.libraries {
        fs::copy(path, folder.join(name)).unwrap();
    }
}

#[test]
fn records_name_the_files_that_served() {
    let scratch = Scratch::new();
    let folder = scratch.path("my libc");
    copy_host_libc(&folder);
    let cell =
        scratch.stress_on(&folder, "mutex-destroy --rounds 50 --preload model:elision-fixed").exits(0).cell();
    assert_eq!(cell["served_by"]["pthread_mutex_unlock"], "model:elision-fixed");
    let trylock = cell["served_by"]["pthread_mutex_trylock"].as_str().unwrap();
    assert!(Path::new(trylock).starts_with(folder.canonicalize().unwrap()), "{trylock}");
}

#[test]
fn a_rebuilt_libc_can_be_preloaded() {
    let scratch = Scratch::new();
    copy_host_libc(&scratch.path("rebuilt"));
    let cell = scratch.stress("mutex-destroy --rounds 50 --preload rebuilt/libc.so.6").exits(0).cell();
    assert!(
        cell["served_by"]["pthread_mutex_unlock"].as_str().unwrap().ends_with("rebuilt/libc.so.6"),
        "{cell:#}"
    );
}

#[test]
fn falling_back_to_the_host_is_an_error() {
    let scratch = Scratch::new();
    copy_host_libc(&scratch.path("copy"));
    // As if the build's files had vanished since they were found.
    let libc =
        Libc { search_path: vec![scratch.path("gone")], ..Libc::locate(scratch.path("copy")).unwrap() };
    let outcome = contend(&Host::detect(), libc, Elision::Off, Vec::new());
    assert_eq!(outcome.verdict, Verdict::Error);
    assert!(outcome.reason.unwrap().contains("fell back to"));
}

#[test]
fn a_preload_with_a_space_in_its_path_loads() {
    let scratch = Scratch::new();
    scratch.preload("late one.so", "late_access.c", "-DFUNCTION=sem_post -DOFFSET=8 -DTYPE=int");
    let ran = scratch.lockrattle_with(
        "run sem-destroy --engine stress --elision off --json --duration 120s --preload",
        ["late one.so"],
    );
    assert_eq!(ran.finding()["module"], "late one.so");
}

#[test]
fn a_preload_that_does_not_load_is_an_error() {
    let scratch = Scratch::new();
    fs::write(scratch.path("text.so"), "not a library").unwrap();
    let whole = fs::read(scratch.preload("whole.so", "broken.c", "-DEXITS")).unwrap();
    fs::write(scratch.path("cut.so"), &whole[..200]).unwrap();
    scratch.compile("program", "broken.c", "-DEXITS -nostartfiles -Wl,-e,sem_post");
    for preload in ["missing.so", "text.so", "cut.so", "program", "."] {
        let cell = scratch.stress(&format!("sem-destroy --rounds 5 --preload {preload}")).exits(3).cell();
        assert_eq!(cell["verdict"], "error", "{preload}");
        assert!(cell["reason"].as_str().unwrap().contains("preload"), "{cell:#}");
    }
}

#[test]
fn the_loader_s_complaint_comes_with_a_remedy() {
    let ran = with_fault("NEEDS_A_MISSING_SYMBOL", "sem-destroy --rounds 5").exits(3);
    ran.says("no_library_has_this").says("Build the preload against this libc");
}

#[test]
fn a_preload_that_replaces_nothing_is_pointed_out() {
    with_fault("NOTHING", "sem-destroy --rounds 50").exits(0).says("replaces no function");
}

#[test]
fn a_folder_without_a_libc_is_bad_input() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("empty")).unwrap();
    scratch.stress_on(&scratch.path("empty"), "").exits(2).says("empty");
}

/// Runs a few rounds of `mutex-contend` through the library interface.
fn contend(host: &Host, libc: Libc, elision: Elision, preload: Vec<Preload>) -> Outcome {
    let workload = lockrattle::workloads::position("mutex-contend").unwrap();
    let cell = Cell { elision, preload, ..Cell::new(workload, Engine::Stress, libc.into()) };
    lockrattle::run::run_cell(&cell, &Job::new(1, Limits { rounds: Some(5), ..Limits::default() }), host)
        .outcome
}

/// As if the CPU had transactional memory and the library had elision code.
fn on_pretended_htm(elision: Elision, preload: Vec<Preload>) -> (Verdict, bool) {
    let mut host = Host::detect();
    host.info.htm = true;
    let outcome = contend(&host, Libc { has_elision: true, ..Libc::host().unwrap() }, elision, preload);
    (outcome.verdict, outcome.elision_active)
}

#[test]
fn an_elision_setting_that_is_not_obeyed_is_a_skip() {
    let scratch = Scratch::new();
    let eliding = vec![Preload::File(scratch.preload("eliding.so", "broken.c", "-DALWAYS_ELIDES"))];
    assert_eq!(on_pretended_htm(Elision::On, eliding.clone()), (Verdict::Pass, true));
    assert_eq!(on_pretended_htm(Elision::Off, eliding), (Verdict::Skip, true));
    assert_eq!(on_pretended_htm(Elision::Off, Vec::new()), (Verdict::Pass, false));
    if !Host::detect().info.htm {
        assert_eq!(on_pretended_htm(Elision::On, Vec::new()), (Verdict::Skip, false));
    }
}
