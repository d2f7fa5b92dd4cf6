//! What a full disk, a kill, a limit or a second run must not lose or hide.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::common::{Ran, Scratch, eventually, send_signal};
use crate::{cells_in, read, write};

const FAILING: &str =
    "run mutex-destroy --engine explore --elision off --rounds 5000 --preload model:late-read";
const PASSING: &str = "run mutex-destroy --engine explore --elision off --rounds 500";

fn under(scratch: &Scratch, limit: &str, arguments: &str) -> Ran {
    let mut shell = Command::new("bash");
    shell.args(["-c", &format!("ulimit {limit}; exec \"$0\" \"$@\"")]);
    scratch.through(shell, arguments)
}

#[test]
fn a_finding_that_cannot_be_saved_is_printed_and_still_fails_the_run() {
    let scratch = Scratch::new();
    let ran = under(&scratch, "-f 1", &format!("{FAILING} --out out"));
    ran.exits(1).says("already destroyed").says("cannot write the results");
    under(&scratch, "-f 1", &format!("{PASSING} --out other")).exits(3).says("cannot write the results");
}

#[test]
fn a_limit_gives_a_message_and_no_verdict() {
    for (limit, words) in [("-d 10000", "memory"), ("-d 30000", "memory"), ("-s 100", "ulimit -s")] {
        under(&Scratch::new(), limit, &format!("{PASSING} --out out")).exits(3).says(words);
    }
    under(&Scratch::new(), "-d 30000", &format!("{PASSING} --git-bisect")).exits(125);
    under(&Scratch::new(), "-n 4", "run mutex-destroy --engine stress").exits(3).says("open files");
}

#[test]
fn a_killed_run_keeps_the_failures_of_its_unfinished_cells_and_the_next_clears_its_folder() {
    let scratch = Scratch::new();
    write(
        &scratch,
        "app",
        "echo \"$1\" >> folders; test $(wc -l < folders) -le 3 && exit 7; exec sleep 1000",
    );
    let running = scratch.start("run --out out --repeat 9 --elision off -- sh app {dir}");
    let folder = eventually("a fourth run", || {
        Some(fs::read_to_string(scratch.path("folders")).ok()?.lines().nth(3)?.to_owned())
    });
    send_signal(running.pid(), libc::SIGKILL);
    running.finish();
    assert!(cells_in(&scratch, "out").is_empty());
    scratch.lockrattle("report out").exits(1).says("3 of 3 runs").says("was killed during this cell");
    scratch.lockrattle("run --resume --out out").exits(1);
    assert_eq!(read(&scratch, "folders").lines().count(), 4);

    eventually("the folder's removal", || {
        scratch.lockrattle("run --repeat 1 --elision off -- true {dir}").exits(0);
        (!fs::exists(&folder).unwrap()).then_some(())
    });
}

#[test]
fn a_finished_cell_replaces_its_failures_and_their_files() {
    let scratch = Scratch::new();
    scratch.lockrattle("run --out out --repeat 6 --elision off -- false").exits(1);
    scratch.lockrattle("report out").exits(1).says("6 of 6 runs").says("Cells: 1 failed.");
    assert_eq!(fs::read_dir(scratch.path("out")).unwrap().count(), 2);
}

#[test]
fn a_second_run_says_that_it_waits_and_the_report_tells_of_the_first() {
    let scratch = Scratch::new();
    scratch.lockrattle(&format!("{FAILING} --out out")).exits(1);
    let holder = fs::File::open(scratch.path("out")).unwrap();
    holder.lock().unwrap();
    scratch.lockrattle(&format!("{PASSING} --out out")).exits(2).says("Waiting for another run");
    drop(holder);
    scratch.lockrattle(&format!("{PASSING} --out out")).exits(0);
    scratch
        .lockrattle("report out")
        .exits(0)
        .says("1 with a failure. See: lockrattle report out/results.1.jsonl");
}

#[test]
fn a_slurm_job_that_is_refused_or_dies_is_no_finding() {
    let refuses = "exit 1";
    let dies = "case $1 in --parsable) echo 7;; *) touch archive/n/merge.log; exit 1;; esac";
    for (sbatch, words) in [(refuses, "could not be submitted"), (dies, "no shard left any results")] {
        let scratch = Scratch::new();
        write(&scratch, "plan.toml", "workloads = 'spin-destroy'\nengine = 'explore'\n");
        write(&scratch, "bin/sbatch", format!("#!/bin/sh\n{sbatch}\n"));
        fs::set_permissions(scratch.path("bin/sbatch"), fs::Permissions::from_mode(0o755)).unwrap();
        let mut recipe = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/nightly/slurm"));
        recipe.args(["plan.toml", "archive", "2"]).current_dir(scratch.path(""));
        recipe.envs([("NIGHT", "n"), ("LOCKRATTLE", env!("CARGO_BIN_EXE_lockrattle"))]);
        recipe.env("PATH", format!("{}:/usr/bin:/bin", scratch.path("bin").display()));
        Ran::from(recipe.env("LOCKRATTLE_HOME", scratch.path("home")).output().unwrap()).exits(3).says(words);
    }
}
