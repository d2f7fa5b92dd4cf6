//! `--lock` as a matrix option: in keys, plans, replays and bisects.

use std::fs;

use crate::common::Scratch;
use crate::{OWN, describe, own_lock};

const FIND: &str = "mutex-destroy --engine explore --elision off --rounds 20000";

#[test]
fn it_is_an_axis_and_takes_from_a_group_only_what_applies() {
    let scratch = own_lock("");
    let planned = |arguments: &str| -> Vec<String> {
        let ran =
            scratch.lockrattle(&format!("run {arguments} --engine stress --elision off --dry-run --json"));
        ran.exits(0).of_type("planned").iter().map(|cell| cell["cell"].as_str().unwrap().into()).collect()
    };
    let keys = planned("mutex-destroy --lock none --lock own.toml");
    assert_eq!(keys.iter().map(|key| key.contains(" lock=own.toml ")).collect::<Vec<_>>(), [false, true]);
    assert_eq!(planned("all --lock own.toml").len(), 4);

    let named = "run sem-destroy mutex-destroy --set type=robust --lock own.toml --engine stress --json";
    scratch
        .lockrattle(named)
        .says("--lock is for mutex-destroy")
        .says("this lock has nothing for type=robust");
    scratch
        .lockrattle("run sem-destroy --lock own.toml")
        .exits(2)
        .says("no chosen workload can test own.toml");
    scratch.lockrattle("run --lock own.toml -- true").exits(2).says("--lock is for workloads");
}

#[test]
fn a_plan_names_it_relative_to_itself_and_can_expect_its_failure() {
    let (scratch, elsewhere) = (own_lock("-DCOUNTS_LATE"), Scratch::new());
    let plan = "workloads = 'mutex-destroy'\nengine = 'explore'\nrounds = 20000\nlock = 'own.toml'\n\
                [[expect]]\nlock = 'own*'\nkind = 'write-after-destroy'\nfunction = 'own_unlock'\nreason = 'known'";
    fs::write(scratch.path("plan.toml"), plan).unwrap();
    let cell = elsewhere.lockrattle_with("run --json --plan", [scratch.path("plan.toml")]).exits(0).cell();
    assert_eq!((&cell["verdict"], &cell["lock"]), (&"fail".into(), &"own.toml".into()));
    assert!(cell["file_ids"]["own.toml"].is_string() && cell["file_ids"]["own.toml library"].is_string());
    let rerun = shlex::split(cell["rerun"].as_str().unwrap()).unwrap();
    elsewhere.lockrattle_with("", &rerun[1..]).exits(1).says("own_unlock wrote");
}

#[test]
fn a_finding_replays_until_the_description_or_the_library_changes() {
    let scratch = own_lock("-DCOUNTS_LATE");
    let finding = scratch.lockrattle(&format!("run {FIND} --lock own.toml --json")).finding();
    let replay = format!("replay {}", finding["replay"].as_str().unwrap());
    describe(&scratch, format!("# A comment changes nothing.\n{OWN}"));
    scratch.lockrattle(&replay).exits(1).says("Replayed exactly").says("own_unlock");
    describe(&scratch, OWN.replace("256", "384"));
    scratch.lockrattle(&replay).exits(2).says("own.toml is not the file");
    describe(&scratch, OWN);
    scratch.preload("own.so", "custom_lock.c", "");
    scratch.lockrattle(&replay).exits(2).says("own.so is not the file");
}

#[test]
fn builds_of_its_library_can_be_bisected_as_preloads() {
    let scratch = own_lock("");
    scratch.preload("v1.so", "custom_lock.c", "");
    scratch.preload("v2.so", "custom_lock.c", "-DCOUNTS_LATE");
    let builds = "--preload none --preload ./v1.so --preload ./v2.so";
    let ran = scratch.lockrattle(&format!("bisect {FIND} --lock own.toml {builds} --json"));
    assert_eq!(ran.of_type("bisect")[0]["first_new"], "./v2.so", "{}", ran.stderr);
}
