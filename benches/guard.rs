//! An uncontended lock and unlock, with no guard and under each.

#[path = "../tests/common/mod.rs"]
mod common;

use std::process::Command;
use std::time::Duration;

use common::Scratch;
use criterion::{Criterion, criterion_group, criterion_main};

fn pairs(criterion: &mut Criterion) {
    let scratch = Scratch::new();
    let program = scratch.compile("pairs", "program/pairs.c", "");
    let mut group = criterion.benchmark_group("lock and unlock");
    group.sample_size(20).warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(2));
    for mode in ["none", "check", "order", "settle", "placebo"] {
        let preload = (mode != "none").then(|| {
            scratch.lockrattle(&format!("guard {mode} --out {mode}.so")).exits(0);
            ("LD_PRELOAD", scratch.path(format!("{mode}.so")))
        });
        let time = |count: u64| {
            let output =
                Command::new(&program).args([&count.to_string(), "threaded"]).envs(preload.clone()).output();
            Duration::from_nanos(String::from_utf8_lossy(&output.unwrap().stdout).trim().parse().unwrap())
        };
        group.bench_function(mode, |bencher| bencher.iter_custom(time));
    }
}

criterion_group!(benches, pairs);
criterion_main!(benches);
