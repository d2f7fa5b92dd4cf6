//! Every engine and the store, with all that is newer than Linux 3.10 refused.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::common::{Ran, Scratch};

fn old_machine() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("old-kernel", "old_kernel.c", "");
    scratch
}

fn lockrattle(scratch: &Scratch, arguments: &str) -> Ran {
    scratch.through(Command::new(scratch.path("old-kernel")), arguments)
}

#[test]
fn both_engines_find_the_late_write_and_pass_its_fix() {
    let scratch = old_machine();
    for engine in ["stress", "explore"] {
        let run = format!("run mutex-destroy --json --seed 1 --elision off --engine {engine} --preload");
        let ran = lockrattle(&scratch, &format!("{run} model:elision-late-write --duration 120s"));
        assert_eq!(ran.exits(1).finding()["offset"], 22);
        lockrattle(&scratch, &format!("{run} model:elision-fixed --rounds 5000")).exits(0);
    }
}

#[test]
fn a_stored_libc_can_be_replaced_and_reaches_a_guarded_program() {
    let scratch = old_machine();
    scratch.copy_host_libc("copied");
    lockrattle(&scratch, "libc add copied --name mine").exits(0);
    let library = scratch.path("copied/libc.so.6");
    fs::write(&library, [fs::read(&library).unwrap(), vec![0]].concat()).unwrap();
    lockrattle(&scratch, "libc add copied --name mine --replace").exits(0);
    assert_eq!(lockrattle(&scratch, "libc list --json").exits(0).records().len(), 1);

    scratch.compile("mapped", "program/mapped.c", "");
    scratch.compile("mutexes", "program/mutexes.c", "");
    let run = "run --json --elision off --repeat 1 --libc mine --guard check --";
    lockrattle(&scratch, &format!("{run} ./mapped mine/ guard-check")).exits(0);
    assert_eq!(lockrattle(&scratch, &format!("{run} ./mutexes double_unlock")).finding()["kind"], "misuse");
}

#[test]
fn a_deadlock_is_still_diagnosed() {
    let scratch = old_machine();
    scratch.compile("hangs", "program/hangs.c", "");
    let ran = lockrattle(&scratch, "run --json --elision off --repeat 1 --timeout 3s -- ./hangs cycle");
    assert_eq!(ran.finding()["kind"], "deadlock");
}

/// Without ptrace, the supervisor alone has to find the daemon.
#[test]
fn a_program_inherits_no_descriptor_and_leaves_no_daemon() {
    let scratch = old_machine();
    scratch.compile("confined", "program/confined.c", "");
    let script = "setsid sh -c 'sleep 1000 & echo $! > pid'; test ! -e /proc/$$/fd/77";
    fs::write(scratch.path("script"), script).unwrap();
    let mut wrapper = Command::new("bash");
    wrapper.args(["-c", r#"exec ./old-kernel ./confined "$@" 77< /dev/null"#, "bash"]);
    scratch.through(wrapper, "run --elision off --repeat 1 -- sh script").exits(0);
    assert!(!Path::new("/proc").join(fs::read_to_string(scratch.path("pid")).unwrap().trim()).exists());
}
