//! The descriptions in `locks/`.

use std::fs;
use std::path::Path;

use crate::assert_passes;
use crate::common::{Scratch, test_library};

fn with_copy_of(description: &str) -> Scratch {
    let scratch = Scratch::new();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("locks").join(description);
    fs::copy(source, scratch.path("lock.toml")).unwrap();
    scratch
}

#[test]
fn c11() {
    for cell in assert_passes(&with_copy_of("c11.toml"), "--lock lock.toml", 2) {
        assert!(cell["rotation"]["acquire"]["timedlock"]["rounds"].as_u64() > Some(0), "{cell:#}");
    }
}

#[test]
fn the_cpp_example() {
    let scratch = with_copy_of("example/gate.toml");
    scratch.preload("libgate.so", "../../locks/example/wrapper.cpp", "-Wall -Werror");
    assert_passes(&scratch, "--lock lock.toml", 4);
}

#[test]
fn the_cpp_example_shows_a_fault_of_the_mutex_inside_it() {
    let scratch = with_copy_of("example/gate.toml");
    scratch.preload("libgate.so", "../../locks/example/wrapper.cpp", "");
    let command = "run mutex-destroy --lock lock.toml --preload model:elision-sentinel --duration 120 --json";
    for cell in scratch.lockrattle(command).exits(1).cells() {
        assert_eq!(cell["findings"][0]["function"], "wrapped_unlock", "{cell:#}");
    }
}

mod real {
    use super::*;

    #[test]
    #[ignore = "needs nsync"]
    fn nsync() {
        assert_passes(&with_copy_of("nsync.toml"), "--lock lock.toml", 4);
    }

    #[test]
    #[ignore = "needs real libraries"]
    fn c11_is_the_tested_libcs_own() {
        let scratch = with_copy_of("c11.toml");
        let run = |names: &[&str]| {
            let libcs = names.iter().map(|name| format!("--libc={}", test_library(name).display()));
            scratch.lockrattle_with(
                "run mutex-destroy --lock lock.toml --engine explore --rounds 2000 --json",
                libcs,
            )
        };
        let cells = run(&["glibc-2.17-x86_64", "glibc-2.36-aarch64", "musl-1.2.5-ppc64le"]).exits(0).cells();
        assert!(cells[0]["reason"].as_str().unwrap().contains("has no mtx_"), "{:#}", cells[0]);
        assert_eq!([&cells[1]["verdict"], &cells[2]["verdict"]], ["pass"; 2]);
        assert!(cells[2]["served_by"]["mtx_lock"].as_str().unwrap().contains("musl-1.2.5"));
        run(&["glibc-2.17-x86_64"]).exits(2).says("line 9: glibc 2.17").says("exports no `mtx_init`");
    }
}
