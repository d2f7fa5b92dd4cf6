//! `lockrattle report` with all three outputs, on 10,000 cells and on ten times that.
//! The cells are copies of a real run's, a fifth of them failures.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use serde_json::Value;

fn lockrattle(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lockrattle"));
    command.args(arguments.split(' ')).current_dir(folder).stderr(Stdio::null());
    command
}

/// The `run` line of a real run, and its cells.
fn real_records(folder: &Path) -> (Value, Vec<Value>) {
    let run = "run mutex-destroy sem-destroy --engine explore,stress --elision off --preload none \
        --preload model:elision-late-write --rounds 2000 --seed 1 --json";
    let output = String::from_utf8(lockrattle(folder, run).output().unwrap().stdout).unwrap();
    let records: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    (records[0].clone(), records.into_iter().filter(|record| record["type"] == "cell").collect())
}

fn write_copies(path: &Path, (opening, cells): &(Value, Vec<Value>), count: usize) {
    let (failed, passed): (Vec<&Value>, Vec<&Value>) =
        cells.iter().partition(|cell| cell["verdict"] == "fail");
    let key = |index| format!("{} copy={index}", cells[0]["cell"].as_str().unwrap());
    let mut file = BufWriter::new(File::create(path).unwrap());
    let mut opening = opening.clone();
    opening["cells"] = (0..count).map(key).collect();
    writeln!(file, "{opening}").unwrap();
    for index in 0..count {
        let originals = if index % 5 == 0 { &failed } else { &passed };
        let mut cell = originals[index / 5 % originals.len()].clone();
        cell["cell"] = key(index).into();
        cell["libc"]["name"] = format!("build-{}", index / 100).into();
        cell["threads"] = (2 << (index % 7)).into();
        writeln!(file, "{cell}").unwrap();
    }
}

/// Runs a command, and returns the most memory that it had.
#[expect(clippy::zombie_processes, reason = "wait4 reaps it")]
fn peak_megabytes(command: &mut Command) -> i64 {
    let child = command.spawn().unwrap();
    // SAFETY: wait4 only fills in the zeroed struct that it is given.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        assert!(libc::wait4(child.id() as i32, std::ptr::null_mut(), 0, &mut usage) > 0);
        usage.ru_maxrss * 1024 / 1_000_000
    }
}

fn report(criterion: &mut Criterion) {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let results = folder.path().join("results.jsonl");
    let records = real_records(folder.path());
    let mut group = criterion.benchmark_group("report");
    group.sample_size(10).sampling_mode(SamplingMode::Flat).warm_up_time(Duration::from_millis(500));
    for count in [10_000, 100_000] {
        write_copies(&results, &records, count);
        group.throughput(Throughput::Elements(count as u64));
        let mut command = lockrattle(folder.path(), "report . --html r.html --junit r.xml --markdown r.md");
        command.stdout(Stdio::null());
        group.bench_function(BenchmarkId::from_parameter(count), |bencher| {
            bencher.iter(|| assert_eq!(command.status().unwrap().code(), Some(1)));
        });
        let size = fs::metadata(&results).unwrap().len() / 1_000_000;
        println!("{count} cells in {size} MB of results: peak memory {} MB", peak_megabytes(&mut command));
    }
    group.finish();
}

criterion_group!(benches, report);
criterion_main!(benches);
