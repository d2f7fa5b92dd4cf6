//! Plans, shards, resuming, baselines and reports, through the command line.

#[path = "../common/mod.rs"]
mod common;

mod baselines;
mod formats;
mod merging;
mod mishaps;
mod plans;
mod reading;
mod resuming;
mod shards;
mod written;

use std::fs;

use common::{Scratch, json_lines};
use serde_json::Value;

fn write(scratch: &Scratch, name: &str, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(scratch.path(name).parent().unwrap()).unwrap();
    fs::write(scratch.path(name), contents).unwrap();
}

fn read(scratch: &Scratch, name: &str) -> String {
    fs::read_to_string(scratch.path(name)).unwrap()
}

/// The cell records in the folder of a run.
fn cells_in(scratch: &Scratch, folder: &str) -> Vec<Value> {
    let mut records = json_lines(&read(scratch, &format!("{folder}/results.jsonl")));
    records.retain(|record| record["type"] == "cell");
    records
}

/// The keys of some records, sorted.
fn keys(records: &[Value]) -> Vec<String> {
    let mut keys: Vec<String> =
        records.iter().map(|record| record["cell"].as_str().unwrap().into()).collect();
    keys.sort();
    keys
}

/// Compiles a preload whose unlock writes at `offset` after the release, or before it if `flags` has `-DEARLY`.
fn late_write(scratch: &Scratch, name: &str, offset: u32, flags: &str) {
    let flags = format!("-DFUNCTION=pthread_mutex_unlock -DOFFSET={offset} -DTYPE=uint8_t -DWRITE=0 {flags}");
    scratch.preload(name, "late_access.c", &flags);
}
