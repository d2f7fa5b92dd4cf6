//! The speed of the explore engine on the host's libc, or on the build in `LOCKRATTLE_BENCH_LIBC`.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use lockrattle::engine::{Job, Limits};
use lockrattle::explore::schedule::Random;
use lockrattle::explore::simulation::Control;
use lockrattle::libc::Libc;
use lockrattle::plan::Cell;
use lockrattle::record::Engine;
use lockrattle::{explore, workloads};

const WORKLOADS: [&str; 2] = ["mutex-destroy", "cond-lost-wakeup"];

fn cell(workload: &str) -> Cell {
    let libc = std::env::var_os("LOCKRATTLE_BENCH_LIBC")
        .map_or_else(Libc::host, |dir| Libc::locate(Path::new(&dir)));
    Cell::new(workloads::position(workload).unwrap(), Engine::Explore, Arc::new(libc.unwrap()))
}

/// A process's first boot also loads the SLEIGH specification and decodes the loader.
fn boot(criterion: &mut Criterion) {
    let cell = cell(WORKLOADS[0]);
    let start = Instant::now();
    explore::prepare(&cell).unwrap();
    println!("first boot: {:.1?}", start.elapsed());
    criterion.bench_function("later boot", |bencher| bencher.iter(|| explore::prepare(&cell).unwrap()));
}

/// Whole random schedules on one core, over every set of parameter values. None is cut short by pruning.
fn schedules(criterion: &mut Criterion) {
    const BATCH: u64 = 1024;
    for workload in WORKLOADS {
        let (mut simulation, lanes) = explore::prepare(&cell(workload)).unwrap();
        let mut batch = || -> u64 {
            let run = |seed| {
                let control = &mut Control { scheduler: &mut Random::new(seed), must_stop: &|| false };
                simulation.run(lanes[(seed * lanes.len() as u64 / BATCH) as usize], control);
                simulation.tally.instructions
            };
            (0..BATCH).map(run).sum()
        };
        let mut group = criterion.benchmark_group(workload);
        for (unit, count) in [("schedules", BATCH), ("instructions", batch())] {
            group
                .throughput(Throughput::Elements(count))
                .bench_function(unit, |bencher| bencher.iter(&mut batch));
        }
        group.finish();
    }
}

/// The same search on one core and on two, booting included.
fn cores(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("cores");
    for (workload, rounds) in WORKLOADS.into_iter().zip([300_000, 20_000]) {
        let (cell, limits) =
            (cell(workload), Limits { rounds: Some(rounds), keep_going: true, ..Limits::default() });
        for jobs in [1, 2] {
            group.throughput(Throughput::Elements(rounds)).bench_function(
                format!("{workload}/{jobs}"),
                |bencher| {
                    bencher.iter(|| explore::run(&cell, &Job { jobs, ..Job::new(1, limits) }));
                },
            );
        }
    }
    group.finish();
}

fn brief() -> Criterion {
    Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
}

criterion_group!(name = benches; config = brief(); targets = boot, schedules, cores);
criterion_main!(benches);
