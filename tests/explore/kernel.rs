//! The kernel model, with the host's kernel as its oracle.

use crate::RUN_PLAIN;
use crate::common::{Ran, Scratch};

fn explore(scratch: &Scratch, flag: &str) -> Ran {
    scratch.preload("use.so", "kernel_use.c", &format!("-D{flag}"));
    scratch
        .lockrattle(&format!("{RUN_PLAIN} sem-destroy --preload ./use.so --env GREETING=hello --rounds 400"))
}

#[test]
fn the_model_answers_as_linux_does() {
    for flag in [
        "FUTEXES",
        "OWNER_DEATH=PTHREAD_PRIO_NONE",
        "OWNER_DEATH=PTHREAD_PRIO_INHERIT",
        "OVERWRITTEN_OWNER",
        "SIGNALS=0",
        "SIGNALS=SA_RESTART",
        "SIGNAL_FRAMES",
        "PIPES",
        "STRING_COMPARISON",
        "EVERYDAY",
    ] {
        let scratch = Scratch::new();
        let emulated = explore(&scratch, flag).cell();
        assert_eq!(emulated["verdict"], "pass", "{flag}: {emulated:#}");
        let native = scratch
            .lockrattle(
                "run sem-destroy --engine stress --elision off --preload ./use.so --env GREETING=hello --rounds 50 --json",
            )
            .cell();
        assert!(native["hits"] == 0 && native["rounds"] != 0, "{flag}: {native:#}");
    }
}

#[test]
fn the_guest_cannot_touch_the_host() {
    let scratch = Scratch::new();
    explore(&scratch, "TOUCHES_THE_HOST").exits(0);
    assert!(!scratch.path("touched").exists());
}

#[test]
fn what_is_not_modelled_is_an_error_that_names_it() {
    let cell = explore(&Scratch::new(), "UNKNOWN_SYSTEM_CALL")
        .exits(3)
        .says("the system call sync_file_range")
        .cell();
    assert_eq!(cell["verdict"], "error");
    if cfg!(target_arch = "x86_64") {
        let cell =
            explore(&Scratch::new(), "UNKNOWN_INSTRUCTION").exits(3).says("the instruction `aesenc").cell();
        assert_eq!(cell["verdict"], "error");
    }
}

#[test]
fn a_loop_that_nothing_can_end_is_located() {
    let finding = explore(&Scratch::new(), "LOOPS_BLINDLY")
        .exits(1)
        .says("is spinning in sem_init at use.so+")
        .finding();
    assert_eq!(finding["kind"], "deadlock");
}
