//! Real x86-64 libraries, with real bugs and without.

#![cfg(target_arch = "x86_64")]

use serde_json::json;

use crate::UNTIL_FOUND;
use crate::common::{Scratch, test_library};
use crate::healthy::assert_all_pass;

fn late_read(library: &str, workload: &str) -> serde_json::Value {
    let finding = Scratch::new()
        .stress_on(&test_library(library), &format!("{workload} {UNTIL_FOUND}"))
        .exits(1)
        .finding();
    assert_eq!(finding["kind"], "read-after-destroy", "{finding:#}");
    assert!(finding["module"].as_str().unwrap().starts_with("libpthread"), "{finding:#}");
    finding
}

#[test]
#[ignore = "needs the real libraries"]
fn glibc_2_12_reads_a_semaphore_after_posting_it() {
    let finding = late_read("glibc-2.12-x86_64", "sem-destroy");
    assert_eq!(finding["function"], "sem_post");
    assert!([json!("nwaiters"), json!("private")].contains(&finding["field"]), "{finding:#}");
}

#[test]
#[ignore = "needs the real libraries"]
fn glibc_2_17_reads_a_rwlock_after_unlocking_it() {
    let finding = late_read("glibc-2.17-x86_64", "rwlock-destroy");
    assert_eq!(json!([finding["function"], finding["field"]]), json!(["pthread_rwlock_unlock", "__shared"]));
}

#[test]
#[ignore = "needs the real libraries"]
fn glibc_2_28_does_neither() {
    let arguments = "sem-destroy rwlock-destroy --rounds 3000";
    assert_all_pass(Scratch::new().stress_on(&test_library("glibc-2.28-x86_64"), arguments), 2);
}

#[test]
#[ignore = "needs the real libraries"]
fn core_passes_on_later_libraries() {
    for library in ["glibc-2.31", "glibc-2.41", "glibc-2.43", "musl-1.2.6"] {
        assert_all_pass(
            Scratch::new().stress_on(&test_library(&format!("{library}-x86_64")), "--rounds 30"),
            13,
        );
    }
}

#[test]
#[ignore = "needs the real libraries"]
fn the_models_load_under_the_oldest_glibc_the_newest_and_musl() {
    for library in ["glibc-2.12", "glibc-2.43", "musl-1.2.2"] {
        let library = test_library(&format!("{library}-x86_64"));
        for (model, workload, kind) in [
            ("elision-late-write", "mutex-destroy", "write-after-destroy"),
            ("lost-wakeup", "cond-completion", "lost-wakeup"),
        ] {
            let ran = Scratch::new()
                .stress_on(&library, &format!("{workload} --preload model:{model} {UNTIL_FOUND}"));
            assert_eq!(ran.finding()["kind"], kind, "{library:?}");
        }
    }
}

#[test]
#[ignore = "needs the real libraries"]
fn what_musl_does_not_offer_is_skipped() {
    let ran =
        Scratch::new().stress_on(&test_library("musl-1.2.6-x86_64"), "mutex-destroy --set type=adaptive");
    assert_eq!(ran.exits(3).cell()["verdict"], "skip");
}

#[test]
#[ignore = "needs the real libraries"]
fn a_libpthread_of_the_same_release_preloads_and_one_of_another_does_not() {
    let (scratch, library) = (Scratch::new(), test_library("glibc-2.28-x86_64"));
    let libc = lockrattle::libc::Libc::locate(&library).unwrap();
    std::fs::copy(libc.library("libpthread.so.0").unwrap(), scratch.path("rebuilt.so")).unwrap();
    let arguments = "sem-destroy --rounds 50 --preload rebuilt.so";
    let cell = scratch.stress_on(&library, arguments).exits(0).cell();
    assert!(cell["served_by"]["sem_post"].as_str().unwrap().ends_with("/rebuilt.so"), "{cell:#}");
    scratch.stress_on(&test_library("glibc-2.43-x86_64"), arguments).exits(3).says("--libc");
}

#[test]
#[ignore = "needs the real libraries"]
fn alloc_churn_runs_on_other_allocators() {
    for allocator in ["libjemalloc.so.2", "libmimalloc.so.2", "libtcmalloc_minimal.so.4"] {
        let scratch = Scratch::new();
        std::fs::copy(test_library("allocators").join(allocator), scratch.path(allocator)).unwrap();
        let cell = scratch
            .stress(&format!("alloc-churn --threads 4 --rounds 100 --preload {allocator}"))
            .exits(0)
            .cell();
        assert!(cell["served_by"]["malloc"].as_str().unwrap().ends_with(allocator), "{cell:#}");
        let faulty = format!("alloc-churn --preload model:elision-late-write:{allocator} {UNTIL_FOUND}");
        assert_eq!(scratch.stress(&faulty).finding()["offset"], 22, "{allocator}");
    }
}

#[test]
#[ignore = "needs the real libraries"]
fn another_architecture_is_skipped() {
    let ran = Scratch::new().stress_on(&test_library("glibc-2.17-ppc64le"), "sem-destroy").exits(3);
    assert_eq!(ran.says("--engine explore").cell()["verdict"], "skip");
}
