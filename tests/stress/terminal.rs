//! How much a run prints.

use crate::common::Scratch;

#[test]
fn a_passing_run_of_core_fits_on_a_screen_and_verbose_has_every_cell() {
    let ran = Scratch::new().lockrattle("run --seed 1 --rounds 200").exits(0);
    assert!(ran.stdout.lines().count() + ran.stderr.lines().count() <= 30, "{}", ran.stdout);
    let core = lockrattle::workloads::ALL.iter().filter(|it| it.is_in(lockrattle::workloads::Group::Core));
    core.for_each(|workload| assert!(ran.stdout.contains(workload.name), "{}", ran.stdout));
    ran.says("Not tested:").says("Next: lockrattle run all");

    let ran = Scratch::new().lockrattle("run sem-destroy --seed 1 --rounds 200 --verbose").exits(0);
    assert_eq!(ran.stdout.lines().filter(|line| line.starts_with("pass sem-destroy")).count(), 2);
}

#[test]
fn a_finding_is_told_once_and_recorded_in_every_cell() {
    let run = "run mutex-destroy adapt-count --elision off --seed 1 --duration 120s --preload model:elision-late-write";
    let ran = Scratch::new().lockrattle(&format!("{run} --json")).exits(1);
    assert_eq!(ran.cells().iter().filter(|cell| cell["findings"][0]["offset"] == 22).count(), 4);
    let writes: Vec<_> =
        ran.cells().into_iter().filter(|cell| cell["findings"][0]["kind"] == "write-after-destroy").collect();
    assert_eq!(
        ran.stderr.matches(writes[0]["findings"][0]["message"].as_str().unwrap()).count(),
        1,
        "{}",
        ran.stderr
    );
    assert_eq!(ran.stderr.matches("FAIL ").count(), 4, "{}", ran.stderr);

    let ran = Scratch::new().lockrattle(&format!("{run} --verbose")).exits(1);
    assert_eq!(ran.stdout.matches("Looks like glibc bug 20822").count(), 4, "{}", ran.stdout);
    ran.says("; known: glibc bug 20822).");
}
