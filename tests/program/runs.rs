//! Repeating a program, and programs that behave badly.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::common::{Scratch, eventually, send_signal};
use crate::{mentions, once, script};

fn is_alive(pid: &str) -> bool {
    Path::new("/proc").join(pid).exists()
}

#[test]
fn cells_take_turns_and_placeholders_are_filled() {
    let scratch = Scratch::new();
    let body = "test -z \"$(ls {dir})\" && touch {dir}/used && echo $SIZE {seed} {dir} >> log";
    script(&scratch, "--repeat 4 --threads 2,8 --env SIZE={threads}", body).exits(0);
    let log = fs::read_to_string(scratch.path("log")).unwrap();
    let column = |index| log.lines().map(|line| line.split(' ').nth(index).unwrap()).collect::<Vec<_>>();
    assert!(column(0).chunks(2).all(|pair| pair == ["2", "8"] || pair == ["8", "2"]), "{log}");
    assert_eq!([1, 2].map(|index| HashSet::<&str>::from_iter(column(index)).len()), [8, 8]);
    assert!(!column(2).iter().any(|folder| Path::new(folder).exists()));
}

#[test]
fn jobs_run_at_once_and_share_the_count() {
    let scratch = Scratch::new();
    let body = "echo >> started; until test $(wc -l < started) -ge 3; do sleep 0.01; done";
    assert_eq!(script(&scratch, "--repeat 7 --jobs 3 --timeout 60", body).exits(0).cell()["rounds"], 7);
    assert_eq!(fs::read(scratch.path("started")).unwrap().len(), 7);
}

#[test]
fn the_conclusion_names_the_factor_that_matters() {
    script(&Scratch::new(), "--repeat 12 --env A=0 --env A=1 --env B=x --env B=y", "exit $A")
        .says("12 of 12 runs: 100% (74% to 100%)")
        .says("The environment variable A makes a difference")
        .says("The environment variable B makes no difference");
    script(&Scratch::new(), "--repeat 2 --env A=0 --env A=1", "exit $A").says("more runs of each cell");
}

#[test]
fn replay_starts_with_the_seed_that_failed() {
    let scratch = Scratch::new();
    let body = "echo {seed} >> seeds; test $(({seed} % 5)) != 0";
    let finding = script(&scratch, "--repeat 5", body).exits(1).finding();
    fs::remove_file(scratch.path("seeds")).unwrap();
    scratch.lockrattle(&format!("replay {}", finding["replay"].as_str().unwrap())).exits(1);
    assert_eq!(fs::read_to_string(scratch.path("seeds")).unwrap().lines().count(), 1);
}

#[test]
fn placement_binds_the_program() {
    let scratch = Scratch::new();
    script(&scratch, "--repeat 1 --placement same-cpu", "test $(nproc) = 1").exits(0);
    let cores = lockrattle::host::Host::detect().info.cores;
    script(&scratch, "--repeat 1 --placement smt-off", &format!("test $(nproc) = {cores}")).exits(0);
}

#[test]
fn what_cannot_be_run_is_bad_input() {
    let scratch = Scratch::new();
    for (name, contents, mode) in
        [("text", "#!/bin/sh\n", 0o644), ("junk", "junk", 0o755), ("lost", "#!/no/sh\n", 0o755)]
    {
        fs::write(scratch.path(name), contents).unwrap();
        fs::set_permissions(scratch.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    once(&scratch, "", "./missing").exits(2).says("./missing");
    once(&scratch, "", "./text").exits(2).says("not executable");
    once(&scratch, "", "text").exits(2).says("write ./text");
    once(&scratch, "", "./junk").exits(2).says("neither a program nor a script");
    once(&scratch, "", "./lost").exits(2).says("/no/sh");
    once(&scratch, "--fail-on (", "true").exits(2);
    scratch.lockrattle("run --guard check").exits(2).says("after `--`");
}

#[test]
fn a_flood_is_bounded_and_its_ends_and_the_folder_are_kept() {
    let scratch = Scratch::new();
    let body = "cat; echo first; yes | head -c 30000000; echo last; echo clue > {dir}/note; exit 1";
    let finding = script(&scratch, "--repeat 1 --out out", body).exits(1).finding();
    let kept = |index: usize| {
        fs::read_to_string(scratch.path("out").join(finding["files"][index].as_str().unwrap()))
    };
    let log = kept(0).unwrap();
    assert!(log.starts_with("first\n") && log.ends_with("last\n") && log.len() < 300_000);
    assert_eq!(kept(1).unwrap(), "clue\n");
    mentions(&finding["output"], &["last"]);
}

#[test]
fn a_run_whose_end_was_not_seen_is_no_pass() {
    script(&Scratch::new(), "--repeat 1", "kill -9 $PPID; sleep 100").exits(3).says("its end was not seen");
}

const DAEMON: &str = "trap '' TERM; setsid sh -c 'sleep 1000 & echo $! > pid.new; mv pid.new pid' &";

#[test]
fn daemons_and_programs_that_ignore_sigterm_do_not_outlive_their_run() {
    for (options, rest, status) in [("", "wait", 0), ("--timeout 2s", "while :; do echo flood; done", 1)] {
        let scratch = Scratch::new();
        script(&scratch, &format!("--repeat 1 {options}"), &format!("{DAEMON} {rest}")).exits(status);
        assert!(!is_alive(fs::read_to_string(scratch.path("pid")).unwrap().trim()));
    }
}

#[test]
fn nothing_outlives_the_harness() {
    for (signal, status) in [(libc::SIGINT, Some(130)), (libc::SIGKILL, None)] {
        let scratch = Scratch::new();
        fs::write(scratch.path("script"), format!("{DAEMON} sleep 1000")).unwrap();
        let running = scratch.start("run -- sh script");
        let pid = eventually("the daemon", || fs::read_to_string(scratch.path("pid")).ok());
        send_signal(running.pid(), signal);
        assert_eq!(running.finish().status, status);
        eventually("its end", || (!is_alive(pid.trim())).then_some(()));
    }
}

#[test]
fn a_replay_clears_a_server_by_time_and_refuses_a_workloads_engine() {
    let scratch = Scratch::new();
    let finding =
        script(&scratch, "--repeat 1", "test -e fixed && while :; do echo served; sleep 0.01; done")
            .finding();
    let path = scratch.path(finding["replay"].as_str().unwrap());
    let mut stored: serde_json::Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    stored["cell"]["exposure"]["seconds"] = 0.01.into();
    fs::write(scratch.path("found.json"), stored.to_string()).unwrap();
    fs::write(scratch.path("fixed"), "").unwrap();
    scratch.lockrattle("replay found.json --duration 2s").exits(0);
    stored["cell"]["engine"] = "stress".into();
    fs::write(scratch.path("found.json"), stored.to_string()).unwrap();
    scratch.lockrattle("replay found.json").exits(2).says("it is damaged");
}
