//! What users stored with an earlier release still opens. `tests/fixtures/stored/` has a folder for each
//! format, written by the release that introduced it. Never regenerate one.

use std::fs;
use std::path::{Path, PathBuf};

use crate::common::{Scratch, test_library};

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/stored/format-1").join(name)
}

#[test]
fn results_open() {
    let ran = Scratch::new().lockrattle_with("report", [stored("")]);
    ran.exits(1).says("read-after-destroy in sem_post").says("2 passed, 2 failed");
}

mod real {
    use super::*;

    #[test]
    #[ignore = "needs the real libraries"]
    fn the_store_the_plan_and_the_replay_files_open() {
        let scratch = Scratch::new();
        scratch.lockrattle_with("libc add --name el6", [test_library("glibc-2.12-x86_64")]).exits(0);
        fs::copy(stored("manifest.json"), scratch.path("home/libcs/el6/manifest.json")).unwrap();
        scratch.lockrattle("libc list").exits(0).says("el6");
        let planned = scratch.lockrattle_with("run --dry-run --json --plan", [stored("plan.toml")]);
        assert_eq!(planned.exits(0).of_type("planned").len(), 4);
        scratch.lockrattle_with("replay", [stored("explore.json")]).exits(1).says("Replayed exactly");
        scratch.lockrattle_with("replay --duration 120s", [stored("stress.json")]).exits(1).says("sem_post");
    }
}
