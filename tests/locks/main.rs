//! `--lock`, and the throughput of contention cells.

#[path = "../common/mod.rs"]
mod common;

mod classic;
mod descriptions;
mod faults;
mod options;
mod shipped;
mod throughput;

use common::Scratch;
use serde_json::Value;

const OWN: &str = "\
library = 'own.so'
size = 256
init = { name = 'own_init', args = [7, -2], success = 'zero' }
lock = 'own_lock'
trylock = { name = 'own_try', success = 'true' }
unlock = 'own_unlock'
read-lock = 'own_read_lock'
read-trylock = { name = 'own_read_try', success = 'zero' }
read-unlock = 'own_read_unlock'
";

/// A folder with `own.toml`, which describes `custom_lock.c` as compiled with `flags`.
fn own_lock(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.preload("own.so", "custom_lock.c", flags);
    describe(&scratch, OWN);
    scratch
}

fn describe(scratch: &Scratch, text: impl AsRef<[u8]>) {
    std::fs::write(scratch.path("own.toml"), text).unwrap();
}

/// Runs the workloads that apply, each for enough rounds to reach its race on a busy machine.
#[track_caller]
fn assert_passes(scratch: &Scratch, options: &str, workloads: usize) -> Vec<Value> {
    let run =
        |engine| scratch.lockrattle(&format!("run {options} --seed 1 --json --engine {engine}")).exits(0);
    let cells = [run("explore --rounds 3000").cells(), run("stress --rounds 300").cells()].concat();
    assert_eq!(cells.len(), 2 * workloads);
    cells.iter().for_each(|cell| assert_eq!(cell["verdict"], "pass", "{cell:#}"));
    cells
}
