//! What users type: options and plans.

use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use lockrattle::engine::Limits;
use lockrattle::host::Host;
use lockrattle::libc::{Libc, SizeLimit};
use lockrattle::plan::*;
use lockrattle::record::Engine;
use lockrattle::workloads;
use lockrattle::world::LARGEST_LOCK;
use proptest::sample::select;

use crate::common::Scratch;
use crate::fuzz::{check, text};
use crate::write;

#[test]
fn durations() {
    check(3000, text(&["90", "1.5h", "1h 30m", "250ms", "2 days 1us"]), |text| {
        let Ok(duration) = parse_duration(&text) else { return false };
        assert!(!duration.is_zero());
        assert_eq!(parse_duration(&humantime::format_duration(duration).to_string()).unwrap(), duration);
        true
    });
}

#[test]
fn shards_and_sizes() {
    check(1000, text(&["2/3", " 1 / 100"]), |text| text.parse::<Part>().is_ok());
    check(1000, text(&["500 M", "8GiB", "4096"]), |text| text.parse::<SizeLimit>().is_ok());
}

#[test]
fn parameter_values() {
    let all = workloads::ALL.iter().flat_map(|workload| parameters_of(workload, Engine::Stress));
    check(3000, (select(all.collect::<Vec<_>>()), text(&["stack", "0x5A3c", "10"])), |(parameter, text)| {
        let Ok(value) = parse_value(parameter, &text) else { return false };
        assert_eq!(parse_value(parameter, &value_name(parameter, value)).unwrap(), value);
        true
    });
}

#[test]
fn preload_lists() {
    check(1000, text(&["./a.so:model:late-read:b.so", "none"]), |text| {
        let Ok(list) = Preload::parse_list(&text) else { return false };
        let names: Vec<String> = list.iter().map(Preload::name).collect();
        assert_eq!(if list.is_empty() { "none".into() } else { names.join(":") }, text);
        true
    });
}

#[derive(Parser)]
struct RunOptions {
    #[command(flatten)]
    matrix: Matrix,
    #[command(flatten)]
    bounds: Bounds,
    #[arg(long)]
    seed: Option<u64>,
}

#[test]
fn options_of_a_run() {
    let (host, libc) = (Host::detect(), Arc::new(Libc::host().unwrap()));
    let cells_of = |words: Vec<String>| {
        RunOptions::try_parse_from(words).ok()?.matrix.expand_on(vec![libc.clone()], &host.info).ok()
    };
    let samples = [
        "run mutex-destroy --threads 2,8 --set storage=stack,heap --set canary=0x1234 --env A=1 --env A=2",
        "run generated --set program=7 --set omit=0x30 --engine explore --preload model:late-read --rounds 5",
        "run sem-contend --placement any,same-cpu --elision off --duration 1m --budget 2h --set tokens=3",
    ];
    check(1000, text(&samples), |text| {
        let Some(cells) = cells_of(text.split(' ').map(Into::into).collect()) else { return false };
        // The command that a record offers must name the same cell. Only a shell reads its `$'…'`.
        for cell in cells.into_iter().take(2).filter(|cell| cell.program().is_none()) {
            let task = Task::new(cell, Bounds::default(), None);
            let command = task.rerun_command(1, &Limits::default(), Duration::ZERO);
            if !command.contains("$'") {
                let again = cells_of(shlex::split(&command).unwrap().split_off(1)).expect(&command);
                assert_eq!(again.iter().map(Cell::key).collect::<Vec<_>>(), [task.key], "{command}");
            }
        }
        true
    });
}

const EVERY_KEY: &str = r#"format = 1
seed = 7
budget = "10m"
[[matrix]]
workloads = ["mutex-destroy", "sem-contend"]
threads = [2, 8]
set = { storage = ["stack", "heap"] }
env = { A = "1" }
preload = ["none", "model:late-read"]
weight = 3
jobs = 2
duration = 1.5
[[matrix]]
workloads = "generated"
rounds = 100
[[expect]]
workload = "mutex-*"
kind = ["lost-wakeup", "crash"]
offset = 22
reason = "known"
"#;

#[test]
fn plans() {
    let (scratch, host) = (Scratch::new(), Host::detect());
    // This replaces any library that a plan names, so nothing is fetched.
    let matrix = Matrix { libc: vec!["host".into()], ..Matrix::default() };
    let read = |text: &str| {
        write(&scratch.path("plan.toml"), text);
        let options = Options { matrix: &matrix, bounds: Bounds::default(), jobs: None };
        Plan::read(&scratch.path("plan.toml"), options, &host.info)
    };
    let samples = [EVERY_KEY, EVERY_KEY, include_str!("../../plans/smt.toml")];
    samples.iter().for_each(|sample| drop(read(sample).unwrap()));
    check(600, text(&samples), |text| match read(&text) {
        Ok(mut plan) => plan.keep_shard("2/3".parse().unwrap()).total >= plan.tasks.len(),
        Err(error) => {
            assert!(format!("{error:#}").contains("plan.toml"), "{error:#}");
            false
        }
    });
}

#[test]
fn lock_descriptions() {
    let scratch = Scratch::new();
    scratch.preload("own.so", "breaches.c", "-DBARRIER_ALL_SERIAL");
    let own = "library = './own.so'\nsize = 12\nlock = 'pthread_barrier_wait'\nunlock = 'pthread_barrier_destroy'\n\
        init = { name = 'pthread_barrier_init', args = [0, 1] }";
    let c11 = include_str!("../../locks/c11.toml").lines().filter(|line| !line.starts_with('#'));
    let read = |text: &str| {
        write(&scratch.path("lock.toml"), text);
        Lock::read(&scratch.path("lock.toml"))
    };
    check(2000, text(&[own, &c11.collect::<Vec<_>>().join("\n")]), |text| match read(&text) {
        Ok(lock) => {
            assert!((1..=LARGEST_LOCK).contains(&lock.shape.size) && lock.shape.alignment.is_power_of_two());
            assert_eq!(read(&format!("{text}\n# A remark\n")).unwrap().id(), lock.id());
            true
        }
        Err(error) => {
            assert!(format!("{error:#}").contains("lock.toml, line"), "{error:#}");
            false
        }
    });
}
