//! What the harness adds to a run of a program.
//!
//! `cargo bench --bench program` times that with criterion. `cargo bench --bench program -- table` prints
//! what `shake` gains, as docs/programs.md quotes it.

#[path = "../tests/common/mod.rs"]
mod common;

use std::process::Command;
use std::time::{Duration, Instant};

use common::{Scratch, test_library};
use criterion::Criterion;

fn main() {
    let scratch = Scratch::new();
    match std::env::args().any(|argument| argument == "table") {
        true => print_table(&scratch),
        false => time_runs(&scratch),
    }
}

fn time_runs(scratch: &Scratch) {
    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("a run of true");
    group.sample_size(10).warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(2));
    group.bench_function("by itself", |bencher| bencher.iter(|| Command::new("true").status().unwrap()));
    let newer = test_library(&format!("glibc-2.43-{}", std::env::consts::ARCH));
    let steered = format!("--libc {} --guard check", newer.display());
    for (name, options) in [("traced", ""), ("with another libc and a guard", &steered)] {
        let time = |runs: u64| {
            let start = Instant::now();
            scratch.lockrattle(&format!("run --elision off --repeat {runs} {options} -- true")).exits(0);
            start.elapsed()
        };
        group.bench_function(name, |bencher| bencher.iter_custom(time));
    }
}

/// One field of each cell.
fn measure(scratch: &Scratch, arguments: &str, field: &str) -> Vec<f64> {
    let cells = scratch.lockrattle(&format!("run --json --elision off {arguments}")).cells();
    cells.iter().map(|cell| cell.pointer(field).and_then(|value| value.as_f64()).unwrap()).collect()
}

fn print_table(scratch: &Scratch) {
    scratch.compile("order", "program/order.c", "");
    let hits = measure(scratch, "--repeat 1000 --guard none,shake -- ./order", "/hits");
    println!("the order violation fails {} of 1,000 runs, and {} under shake", hits[0], hits[1]);
}
