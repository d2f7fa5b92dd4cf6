//! Correct libraries must never be accused.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use crate::common::{Ran, Running, Scratch};
use crate::with_fault;

#[track_caller]
pub fn assert_all_pass(ran: Ran, cells: usize) {
    let ran = ran.exits(0);
    assert_eq!(ran.cells().len(), cells);
    for cell in ran.cells() {
        assert_eq!(cell["verdict"], "pass", "{cell:#}");
        assert!(cell["reached"].as_u64().unwrap() > 0, "{cell:#}");
    }
}

#[test]
fn core_passes_on_the_host_and_on_the_fixed_model() {
    assert_all_pass(Scratch::new().stress("--rounds 100 --preload none --preload model:elision-fixed"), 26);
}

#[test]
fn core_passes_with_odd_thread_counts_and_on_one_cpu() {
    assert_all_pass(Scratch::new().stress("--rounds 40 --threads 3,7"), 26);
    assert_all_pass(Scratch::new().stress("--rounds 80 --placement same-cpu"), 13);
}

#[test]
fn a_thousand_threads_work() {
    assert_all_pass(Scratch::new().stress("mutex-destroy --threads 1024 --rounds 1024"), 1);
    assert_all_pass(
        Scratch::new().stress("mutex-contend cond-completion --threads 1024 --rounds 1 --set aim=off"),
        2,
    );
}

#[test]
fn unusual_but_correct_libraries_pass() {
    assert_all_pass(with_fault("BLOCKS_SIGNALS", "mutex-destroy --rounds 3000"), 1);
    assert_all_pass(with_fault("FLOODS", "sem-destroy --rounds 300"), 1);
}

/// Runs both clean libraries while every CPU is busy and the whole process group is stopped now and then.
fn soak_under_pressure(arguments: &str, rounds: u64) {
    let scratch = Scratch::new();
    let libraries = "--preload none --preload model:elision-fixed";
    let mut command = scratch.command(&format!(
        "run --engine stress --elision off --json --seed 1 {libraries} {arguments} --rounds {rounds}"
    ));
    let output = std::fs::File::create(scratch.path("records")).unwrap();
    let mut run =
        Running(Some(command.process_group(0).stdout(output).stderr(Stdio::null()).spawn().unwrap()));
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        while !run.has_ended() {
            for (signal, pause) in [(libc::SIGSTOP, 150), (libc::SIGCONT, 600)] {
                // SAFETY: the group is the child's own, and the child has not been reaped.
                unsafe { libc::killpg(run.pid() as i32, signal) };
                thread::sleep(Duration::from_millis(pause));
            }
        }
        done.store(true, Relaxed);
    });
    let ran = Ran { stdout: std::fs::read_to_string(scratch.path("records")).unwrap(), ..run.finish() };
    ran.cells().iter().for_each(|cell| assert_eq!(cell["rounds"], rounds, "{cell:#}"));
    let cells = ran.cells().len();
    assert_all_pass(ran, cells.max(2));
}

#[test]
fn busy_cpus_and_stops_cause_no_finding() {
    soak_under_pressure("mutex-destroy mutex-contend cond-completion", 150);
}

mod soak {
    use super::*;

    const ROUNDS: u64 = 20_000_000;

    #[test]
    #[ignore = "takes minutes; scripts/test --soak runs it"]
    fn twenty_million_rounds() {
        let arguments =
            format!("mutex-destroy --rounds {ROUNDS} --preload none --preload model:elision-fixed");
        assert_all_pass(Scratch::new().stress(&arguments), 2);
    }

    #[test]
    #[ignore = "takes minutes; scripts/test --soak runs it"]
    fn twenty_million_rounds_under_pressure() {
        soak_under_pressure("mutex-destroy", ROUNDS);
    }
}

#[test]
fn threads_with_no_role_and_an_option_of_explore_do_not_go_unmentioned() {
    let (scratch, run) =
        (crate::common::Scratch::new(), "run sem-held-post --engine stress --elision off --rounds 5");
    scratch.lockrattle(&format!("{run} --threads 5 --json")).says("Only 3 of the 5 threads had a role");
    scratch.lockrattle(&format!("{run} --memory sc")).exits(2).says("--memory is for explore");
}
