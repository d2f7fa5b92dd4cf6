//! New, still there and fixed, with real runs on a preload that is rebuilt each night.

use std::process::Command;

use crate::common::{Ran, Scratch};
use crate::{late_write, read, write};

const RUN: &str = "run mutex-destroy --engine stress --elision off --preload ./late.so";

#[test]
fn a_finding_is_new_then_still_there_then_replaced_then_fixed() {
    let scratch = Scratch::new();
    let nights = [
        (23, "", "--duration 60", 1, "there is no baseline in nights yet"),
        (23, "-DEVERY=3 -fno-inline", "--duration 60", 0, "Still there: write-after-destroy"),
        (22, "", "--duration 60", 1, "it failed in another way"),
        (
            22,
            "-DEARLY",
            "--rounds 3000",
            0,
            "Fixed: write-after-destroy in pthread_mutex_unlock at offset 22",
        ),
        (22, "", "--duration 60", 1, "What changed: ./late.so "),
    ];
    for (night, (offset, flags, bound, status, said)) in nights.into_iter().enumerate() {
        late_write(&scratch, "late.so", offset, flags);
        scratch
            .lockrattle(&format!("{RUN} {bound} --out nights/{night} --baseline nights"))
            .exits(status)
            .says(said);
        scratch.lockrattle(&format!("report nights/{night} --baseline nights")).exits(status).says(said);
    }
}

#[test]
fn one_folder_can_be_both_the_baseline_and_the_output() {
    let scratch = Scratch::new();
    late_write(&scratch, "late.so", 23, "");
    let run = format!("{RUN} --duration 60 --out last --baseline last");
    scratch.lockrattle(&run).exits(1);
    scratch.lockrattle(&run).exits(0).says("Nothing new, 1 still there");
}

/// Runs a shell command with `lockrattle` on its path.
fn shell(scratch: &Scratch, command: &str) -> Ran {
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_lockrattle")).parent().unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).env("PATH", path).env("LOCKRATTLE_HOME", scratch.path("home"));
    shell.env_remove("LOCKRATTLE").current_dir(scratch.path("")).output().unwrap().into()
}

#[test]
fn the_last_lines_give_the_cause_and_a_command_that_shows_it_again() {
    let scratch = Scratch::new();
    let plan = "workloads = 'mutex-destroy'\nengine = 'stress'\nelision = 'off'\npreload = \"it's late.so\"\n\
        set.storage = 'heap'\nenv.A = 'b c'\nthreads = 4\nduration = 60";
    write(&scratch, "plans/plan.toml", plan);
    late_write(&scratch, "plans/it's late.so", 23, "");
    let ran = scratch.lockrattle("run --plan plans/plan.toml --baseline none").exits(1);
    let last: Vec<&str> = ran.stdout.lines().rev().take(5).collect();
    assert!(
        last[4].starts_with("New: write-after-destroy") && last[3].contains("already destroyed"),
        "{last:#?}"
    );
    let cell =
        shell(&scratch, &format!("{} --json", last[2].strip_prefix("  Rerun: ").unwrap())).exits(1).cell();
    assert!(
        cell["params"]["storage"] == "heap" && cell["env"]["A"] == "b c" && cell["threads"] == 4,
        "{cell}"
    );
}

#[test]
fn the_recipe_for_cron_fails_on_the_first_night_only() {
    let scratch = Scratch::new();
    write(
        &scratch,
        "plan.toml",
        "workloads = 'mutex-destroy'\nengine = 'stress'\npreload = 'model:late-read'\nduration = 60",
    );
    let recipe = format!("'{}/scripts/nightly/cron'", env!("CARGO_MANIFEST_DIR"));
    shell(&scratch, &format!("NIGHT=mon {recipe} plan.toml archive"))
        .exits(1)
        .says("New: read-after-destroy");
    shell(&scratch, &format!("NIGHT=tue {recipe} plan.toml archive")).exits(0).says("(night mon)");
    assert!(read(&scratch, "archive/tue/summary.md").contains("Still there"));
    shell(&scratch, &format!("{recipe} absent.toml archive")).exits(2).says("cannot read the plan");
}
