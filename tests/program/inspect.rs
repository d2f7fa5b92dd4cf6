//! `lockrattle inspect`, on processes that these tests start.

use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::common::{Running, Scratch, eventually};
use crate::{confined, mentions, with};

fn finding(scratch: &Scratch, target: &str) -> Value {
    scratch.lockrattle(&format!("inspect --json {target}")).exits(1).records()[0]["findings"][0].clone()
}

#[test]
fn a_live_deadlock_is_diagnosed_and_left_running() {
    let scratch = with(&["hangs.c", "confined.c"]);
    let mut child = Command::new(scratch.path("hangs")).arg("cycle").stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 6]).unwrap();
    let mut hung = Running(Some(child));
    let pid = hung.pid().to_string();
    let found = eventually("the deadlock", || {
        Some(finding(&scratch, &pid)).filter(|found| found["kind"] == "deadlock")
    });
    mentions(&found["stacks"], &["cycle at hangs.c", "audit at hangs.c"]);
    scratch.lockrattle(&format!("inspect {pid}")).says("lockrattle run all --libc host").says("hangs cycle");
    confined(&scratch, &format!("inspect {pid}")).exits(1).says("ptrace was refused");

    let status = || fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    eventually("it to sleep again", || status().contains("State:\tS").then_some(()));
    assert!(status().contains("TracerPid:\t0") && !hung.has_ended());
}

#[test]
fn an_idle_process_is_not_condemned_and_its_preloads_are_passed_on() {
    let scratch = Scratch::new();
    let preload = scratch.preload("own.so", "broken.c", "-DFLOODS").canonicalize().unwrap();
    let mut sleep = Command::new("sleep");
    sleep.arg("1000").current_dir(scratch.path("")).env("LD_PRELOAD", "./own.so missing.so");
    let idle = Running(Some(sleep.stderr(Stdio::null()).spawn().unwrap()));
    let maps = || fs::read_to_string(format!("/proc/{}/maps", idle.pid())).unwrap();
    eventually("the loader", || maps().contains("libc.so").then_some(()));
    scratch
        .lockrattle(&format!("inspect {}", idle.pid()))
        .says("A healthy process that is idle or busy looks the same.")
        .says(&format!("--preload {} --timeout 10m -- sleep 1000", preload.display()));
}

#[test]
fn what_is_neither_a_process_nor_a_core_is_bad_input() {
    let scratch = with(&["mapped.c"]);
    fs::write(scratch.path("empty"), "").unwrap();
    scratch.lockrattle("inspect 4000000000").exits(2).says("no process");
    scratch.lockrattle("inspect missing").exits(2).says("cannot read missing");
    scratch.lockrattle("inspect empty").exits(2).says("it is empty");
    scratch.lockrattle("inspect mapped").exits(2).says("not a core file");
}

/// The kernel's cores go wherever the host sends them, so a debugger writes these.
mod cores {
    use super::*;

    fn dump(scratch: &Scratch, command: &str) {
        let mut gdb = Command::new("gdb");
        gdb.args(["-nx", "-batch", "-ex", "run", "-ex", "generate-core-file core", "--args"])
            .args(command.split(' '));
        let output = gdb.current_dir(scratch.path("")).env_remove("DEBUGINFOD_URLS").output().unwrap();
        assert!(scratch.path("core").exists(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    #[test]
    #[ignore = "needs gdb"]
    fn a_thread_that_wakes_another_is_in_no_cycle_and_a_breakpoint_is_suspected() {
        let scratch = with(&["hand_over.c"]);
        // Each system call stops twice. The first thread ends its wake, and the second begins its next wait.
        let steps = "break hand_over; run; set scheduler-locking on; catch syscall futex; c; c; thread 2; c; c; c; \
                     gcore trapped; thread apply all set $_siginfo.si_signo = 19; gcore core";
        let mut gdb = Command::new("gdb");
        gdb.args(["-nx", "-batch", "./hand_over"]).args(steps.split("; ").flat_map(|step| ["-ex", step]));
        gdb.current_dir(scratch.path("")).env_remove("DEBUGINFOD_URLS").output().unwrap();
        scratch.lockrattle("inspect trapped").says("stopped at a breakpoint");
        let finding = finding(&scratch, "core");
        assert_eq!(finding["kind"], "hang", "{finding:#}");
        mentions(&finding["message"], &["mutex `second`"]);
    }

    #[test]
    #[ignore = "needs gdb"]
    fn a_core_gets_the_diagnosis_of_a_run() {
        let (c, cpp) = (with(&["failures.c"]), with(&["failures.cpp"]));
        for (scratch, scene) in [(&c, "in_thread"), (&c, "double_free"), (&cpp, "uncaught")] {
            dump(scratch, &format!("./failures {scene}"));
            let (from_core, from_run) = (
                finding(scratch, "core"),
                crate::once(scratch, "", &format!("./failures {scene}")).finding(),
            );
            assert_eq!(
                [&from_core["message"], &from_core["signature"]],
                [&from_run["message"], &from_run["signature"]]
            );
            scratch.lockrattle("inspect core").says(&format!("failures {scene}"));
        }
    }

    #[test]
    #[ignore = "needs gdb"]
    fn a_damaged_core_or_a_changed_program_gives_what_is_left() {
        let scratch = with(&["failures.c"]);
        dump(&scratch, "./failures null_store");
        let whole = fs::read(scratch.path("core")).unwrap();
        fs::write(scratch.path("cut"), &whole[..whole.len() - 2000]).unwrap();
        scratch.lockrattle("inspect cut").exits(1).says("truncated").says("SIGSEGV");
        for length in [30, 64, 500, whole.len() / 2] {
            fs::write(scratch.path("cut"), &whole[..length]).unwrap();
            scratch.lockrattle("inspect cut").exits(2).says("truncated");
        }
        scratch.compile("failures", "program/hangs.c", "");
        scratch.lockrattle("inspect core").exits(1).says("gone or changed").says("SIGSEGV");
    }
}
