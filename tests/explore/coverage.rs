//! `run --coverage`, and the groups by primitive.

use serde_json::Value;

use crate::RUN_PLAIN;
use crate::common::{Scratch, test_library};

fn function<'a>(cell: &'a Value, name: &str) -> &'a Value {
    let functions = cell["code_coverage"]["functions"].as_array().unwrap();
    functions.iter().find(|function| function["name"] == name).unwrap_or_else(|| panic!("no {name}"))
}

/// How many were reached, and how many were not.
fn counts(part: &Value) -> [usize; 2] {
    ["reached", "unreached"].map(|side| part[side].as_array().unwrap().len())
}

#[test]
fn a_rare_path_is_reached_only_by_the_workload_that_needs_it() {
    let scratch = Scratch::new();
    scratch.preload("paths.so", "covered.c", "");
    let run = |acquire: &str| {
        let options = format!("--set acquire={acquire} --preload ./paths.so --rounds 300 --coverage");
        scratch.lockrattle(&format!("{RUN_PLAIN} spin-contend {options} --out {acquire}")).exits(0).cell()
    };
    let (locking, trying) = (run("lock"), run("trylock"));
    let own = |cell: &Value, name: &str| {
        let functions = cell["code_coverage"]["functions"].as_array().unwrap();
        let is_it =
            |it: &&Value| it["module"] == "paths.so" && it["name"].as_str().unwrap().starts_with(name);
        let function = functions.iter().find(is_it).unwrap();
        [counts(&function["atomics"]), counts(&function["futex_calls"])]
    };
    assert_eq!(own(&locking, "pthread_spin_trylock"), [[0, 2], [0, 0]]);
    assert_eq!(own(&trying, "pthread_spin_trylock"), [[1, 1], [0, 0]]);
    let is_uncalled = |cell: &Value| {
        cell["code_coverage"]["uncalled"].as_array().unwrap().contains(&"pthread_spin_trylock".into())
    };
    assert!(is_uncalled(&locking) && !is_uncalled(&trying));

    let report =
        scratch.lockrattle("report lock trylock --html page.html").exits(0).says("atomic instructions");
    let is_sum = |line: &str| {
        line.contains("pthread_spin_trylock") && line.contains(" 1/2 ") && line.contains("atomic +0x")
    };
    assert!(report.stdout.lines().any(is_sum), "{}", report.stdout);
    assert!(std::fs::read_to_string(scratch.path("page.html")).unwrap().contains("<td>1/2</td>"));
}

#[test]
fn steered_programs_do_not_depend_on_the_number_of_cores() {
    let run = |options: &str| {
        let cell = Scratch::new()
            .lockrattle(&format!("{RUN_PLAIN} generated --set mix=sem --rounds 7000 {options}"))
            .cell();
        (cell["reached"].clone(), cell["code_coverage"].clone())
    };
    let (one, many) = (run("--jobs 1 --coverage"), run("--jobs 5 --coverage"));
    assert!(one == many && one.1.is_object());
    assert_eq!(run("--jobs 2"), (one.0, Value::Null));
}

#[test]
fn coverage_needs_explore() {
    Scratch::new().lockrattle("run --engine stress --coverage").exits(2).says("--engine explore");
}

#[test]
fn a_group_has_its_part_of_each_workload() {
    let cells = |names: &str| -> Vec<String> {
        let listed = Scratch::new().lockrattle(&format!("{RUN_PLAIN} {names} --dry-run")).exits(0).records();
        let keys = listed.iter().filter_map(|record| record["cell"].as_str());
        keys.map(|key| key.split(" engine=").next().unwrap().to_owned()).collect()
    };
    let spin = cells("spin");
    for wanted in ["spin-destroy", "spin-contend", "alloc-churn lock=spin", "generated mix=spin"] {
        assert!(spin.contains(&wanted.into()), "{spin:?}");
    }
    assert!(spin.iter().all(|key| key.contains("spin")), "{spin:?}");
    assert!(cells("spin generated").contains(&"generated".into()));
    let groups = cells("mutex rwlock cond sem barrier spin once thread process");
    for key in cells("all") {
        assert!(groups.iter().any(|own| own.split(' ').next() == Some(&key)), "{key} is in no group");
    }
}

mod real {
    use super::*;

    /// In each of these builds `sem_post` has one atomic instruction and one futex call.
    #[test]
    #[ignore = "needs the real libraries"]
    fn the_sites_are_those_of_the_disassembly() {
        for name in ["glibc-2.39-x86_64", "glibc-2.39-aarch64", "glibc-2.43-ppc64le", "musl-1.2.5-x86_64"] {
            let options = format!("--libc {} --rounds 600 --coverage", test_library(name).display());
            let cell = Scratch::new().lockrattle(&format!("{RUN_PLAIN} sem-contend {options}")).cell();
            let (post, barrier) = (function(&cell, "sem_post"), function(&cell, "pthread_barrier_wait"));
            assert_eq!(counts(&post["atomics"]), [1, 0], "{name}");
            assert_eq!(counts(&post["futex_calls"])[0], 1, "{name}");
            assert_eq!(counts(&barrier["instructions"])[0], 0, "{name}");
            assert!(counts(&barrier["atomics"])[1] >= 3, "{name}");
            // Only a failed assertion or the unwinder leads to these, and neither returns.
            let listed = cell["code_coverage"]["functions"].as_array().unwrap();
            for unrelated in ["__vfprintf_internal", "__libc_message_impl", "__libc_unwind_link_get"] {
                assert!(listed.iter().all(|function| function["name"] != unrelated), "{name}: {unrelated}");
            }
        }
    }
}
