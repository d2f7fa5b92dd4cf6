//! Textbook locks wait in ways that no libc does, and none may be accused for that.

use crate::common::{Scratch, test_library};
use crate::{assert_passes, describe};

const LOCKS: [&str; 13] = [
    "EXCHANGE",
    "SET_BIT",
    "COMPARE",
    "YIELDS",
    "TICKET",
    "SLEEPS",
    "ACCESSOR",
    "WATCHES_CLOCK",
    "STAMPS",
    "KERNEL_RELEASES",
    "LINKED_QUEUE",
    "STACK_QUEUE",
    "HANDSHAKE",
];

fn described() -> Scratch {
    let scratch = Scratch::new();
    describe(&scratch, "library = './own.so'\nsize = 24\nlock = 'take'\nunlock = 'give'");
    scratch
}

/// Without a call to find them, a thread's own variables are reached as its stack is.
const DIRECT_VARIABLES: &str = "-ftls-model=initial-exec";

#[test]
fn each_passes_on_both_engines() {
    let scratch = described();
    for lock in LOCKS {
        scratch.preload("own.so", "classic.c", &format!("-D{lock} {DIRECT_VARIABLES}"));
        assert_passes(&scratch, "--lock own.toml --threads 2", 2);
    }
}

#[test]
fn waiters_that_all_spin_are_not_stuck() {
    let scratch = described();
    scratch.preload("own.so", "classic.c", "-DACCESSOR");
    scratch
        .lockrattle("run mutex-contend --lock own.toml --engine explore --threads 4 --seed 1 --rounds 200")
        .exits(0);
}

#[test]
fn a_lock_may_walk_its_stack() {
    let scratch = described();
    scratch.preload("own.so", "classic.c", "-DTRACES");
    scratch.lockrattle("run mutex-destroy --lock own.toml --engine explore --seed 1 --rounds 50").exits(0);
}

#[test]
fn giving_up_over_a_file_that_the_guest_lacks_is_an_error() {
    let scratch = described();
    scratch.preload("own.so", "classic.c", "-DREADS_A_FILE");
    let ran = scratch.lockrattle("run mutex-destroy --lock own.toml --engine explore --rounds 50 --json");
    assert_eq!(ran.exits(3).says("explore refused openat").cell()["findings"], serde_json::json!([]));
}

#[test]
fn a_queue_that_forgets_a_latecomer_is_caught() {
    let scratch = described();
    scratch.preload("own.so", "classic.c", &format!("-DLINKED_QUEUE -DFORGETS_LATECOMER {DIRECT_VARIABLES}"));
    let ran = scratch
        .lockrattle("run mutex-contend --lock own.toml --engine explore --seed 1 --rounds 50000 --json");
    let finding = ran.exits(1).finding();
    assert_eq!((&finding["kind"], &finding["function"]), (&"deadlock".into(), &"take".into()));
}

/// These need the cross compilers, as the tests under qemu-user do.
mod qemu {
    use super::*;

    mod real {
        use super::*;

        #[test]
        #[ignore = "needs the real libraries and cross compilers"]
        fn each_passes_on_the_other_architectures() {
            let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/classic.c");
            for (cpu, library) in [("aarch64", "glibc-2.36-aarch64"), ("powerpc64le", "glibc-2.36-ppc64le")] {
                let scratch = described();
                for lock in LOCKS {
                    let mut compiler = std::process::Command::new(format!("{cpu}-linux-gnu-gcc"));
                    compiler.args(["-O2", "-shared", "-fPIC", &format!("-D{lock}"), source, "-o"]);
                    assert!(compiler.arg(scratch.path("own.so")).status().unwrap().success());
                    let command = "run --lock own.toml --engine explore --seed 1 --rounds 1000 --libc";
                    scratch.lockrattle_with(command, [test_library(library)]).exits(0).says("2 passed");
                }
            }
        }
    }
}
