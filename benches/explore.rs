//! The speed of the explore engine on the host's libc, or on the build in `LOCKRATTLE_BENCH_LIBC`.
//!
//! After the benchmarks it prints the headline figures. The filter `headline` prints only those.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, iter};

use criterion::{Criterion, Throughput};
use lockrattle::emulator::cpu::Compiling;
use lockrattle::engine::{Job, Limits, Progress};
use lockrattle::explore::roles::{RoleSimulation, Scenario};
use lockrattle::explore::schedule::{Coverage, Random, Scheduler, Script, Systematic};
use lockrattle::explore::simulation::Control;
use lockrattle::libc::Libc;
use lockrattle::plan::Cell;
use lockrattle::record::Engine;
use lockrattle::sleigh::DecodingCache;
use lockrattle::{explore, workloads};

const WORKLOADS: [&str; 2] = ["mutex-destroy", "cond-lost-wakeup"];
const BATCH: u64 = 1024;

/// Has this program take one measurement for its parent: `boot`, or `WORKLOAD JOBS ROUNDS`.
const PART: &str = "LOCKRATTLE_BENCH_PART";

fn cell(workload: &str) -> Cell {
    let libc =
        env::var_os("LOCKRATTLE_BENCH_LIBC").map_or_else(Libc::host, |dir| Libc::locate(Path::new(&dir)));
    Cell::new(workloads::position(workload).unwrap(), Engine::Explore, Arc::new(libc.unwrap()))
}

struct Booted {
    simulation: RoleSimulation,
    combinations: Vec<Scenario>,
}

impl Booted {
    fn new(workload: &str) -> Self {
        let (simulation, combinations) = explore::prepare(&cell(workload)).unwrap();
        Self { simulation, combinations }
    }

    /// Runs one of a batch's schedules, which are spread over every set of parameter values, and counts
    /// its instructions.
    fn run(&mut self, number: u64, scheduler: &mut dyn Scheduler) -> u64 {
        let scenario = self.combinations[(number * self.combinations.len() as u64 / BATCH) as usize];
        self.simulation.run(scenario, &mut Control { scheduler, must_stop: &|| false });
        self.simulation.stats.instructions
    }

    /// None of these is cut short by pruning.
    fn random_batch(&mut self) -> u64 {
        (0..BATCH).map(|seed| self.run(seed, &mut Random::new(seed))).sum()
    }
}

/// Guest instructions a second in whole schedules, and a boot that finds its instructions decoded.
fn emulator(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("emulator");
    let cell = cell(WORKLOADS[0]);
    group.bench_function("later boot", |bencher| bencher.iter(|| explore::prepare(&cell).unwrap()));
    for workload in WORKLOADS {
        let mut booted = Booted::new(workload);
        for (name, compiling) in [("interpreted", Compiling::Never), ("compiled", Compiling::WhenHot)] {
            booted.simulation.machine.code.set_compiling(compiling);
            group
                .throughput(Throughput::Elements(booted.random_batch()))
                .bench_function(format!("{workload}/{name}"), |bencher| {
                    bencher.iter(|| booted.random_batch())
                });
        }
    }
}

/// Schedules a second.
fn schedulers(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("schedulers");
    group.throughput(Throughput::Elements(BATCH));
    for workload in WORKLOADS {
        let mut booted = Booted::new(workload);
        group.bench_function(format!("{workload}/random"), |bencher| bencher.iter(|| booted.random_batch()));

        let record = |seed| {
            booted.run(seed, &mut Random::new(seed));
            Script::new(&booted.simulation.deviations)
        };
        let mut scripts: Vec<_> = (0..BATCH).map(record).collect();
        let mut replay =
            || (0..).zip(&mut scripts).map(|(number, script)| booted.run(number, script)).sum::<u64>();
        group.bench_function(format!("{workload}/replay"), |bencher| bencher.iter(&mut replay));

        // The start of the search of the plainest parameter values.
        let mut systematic = || {
            let new = || Systematic::new(1 << 16);
            let mut search = new();
            for _ in 0..BATCH {
                booted.run(0, &mut search);
                search.advance();
                if search.coverage() == Coverage::Everything {
                    search = new();
                }
            }
        };
        group.bench_function(format!("{workload}/systematic"), |bencher| bencher.iter(&mut systematic));
    }
}

fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// Schedules a second in the default search, between its first report of progress and its last.
fn search_rate(workload: &str, jobs: usize, rounds: u64) -> f64 {
    let reports = Mutex::new(Vec::new());
    let progress = &|progress: Progress| reports.lock().unwrap().push((Instant::now(), progress.rounds));
    let limits = Limits { rounds: Some(rounds), keep_going: true, ..Limits::default() };
    explore::run(&cell(workload), &Job { jobs, progress, ..Job::new(1, limits) });
    let [(start, first), .., (end, last)] = reports.into_inner().unwrap()[..] else {
        panic!("the search was too short to measure")
    };
    (last - first) as f64 / (end - start).as_secs_f64()
}

fn measure_part(part: &str) -> f64 {
    if let [workload, jobs, rounds] = part.split(' ').collect::<Vec<_>>()[..] {
        return search_rate(workload, jobs.parse().unwrap(), rounds.parse().unwrap());
    }
    let cell = cell(WORKLOADS[0]);
    seconds(|| {
        let _cache = DecodingCache::open(&cell.libc);
        explore::prepare(&cell).unwrap()
    })
}

fn start_part(part: &str, home: &Path) -> Child {
    let mut command = Command::new(env::current_exe().unwrap());
    command.env(PART, part).env("LOCKRATTLE_HOME", home).stdout(Stdio::piped()).spawn().unwrap()
}

fn result_of(part: Child) -> f64 {
    String::from_utf8(part.wait_with_output().unwrap().stdout).unwrap().trim().parse().unwrap()
}

fn print_rates(workload: &str, home: &Path) {
    let mut booted = Booted::new(workload);
    let (instructions, start) = (booted.random_batch(), Instant::now());
    let batches = iter::repeat_with(|| seconds(|| booted.random_batch()));
    let batch = median(batches.take_while(|_| start.elapsed() < Duration::from_secs(15)));
    println!("{workload}, whole random schedules a second: {:.0}", BATCH as f64 / batch);
    println!(
        "{workload}, guest instructions a second in those: {:.0} million",
        instructions as f64 / batch / 1e6
    );

    let rounds = (1.5 * BATCH as f64 / batch) as u64;
    // Taken in turn, so that a slow spell of the host meets all three.
    let search = |jobs| start_part(&format!("{workload} {jobs} {rounds}"), home);
    let trials = [(); 15].map(|()| {
        let (one, two) = (result_of(search(1)), result_of(search(2)));
        [one, two / one, [search(1), search(1)].map(result_of).iter().sum::<f64>() / one]
    });
    let [one, gain, ceiling] = [0, 1, 2].map(|index| median(trials.map(|trial| trial[index])));
    println!("{workload}, schedules a second in the default search: {one:.0}");
    println!("{workload}, gain from a second core: {gain:.2} (two separate processes gain {ceiling:.2})");
}

fn print_bounds() {
    for workload in ["mutex-contend", "rwlock-contend", "sem-contend", "spin-contend"] {
        let limits = Limits { duration: Some(Duration::from_secs(2)), ..Limits::default() };
        let observed =
            explore::run(&Cell { threads: 2, ..cell(workload) }, &Job { jobs: 2, ..Job::new(1, limits) });
        println!("{workload}, two threads, searched in 2 s: {:?}", observed.searched.unwrap());
    }
}

fn print_time_to_bug(home: &Path) {
    let run = |seed: u32| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lockrattle"));
        command
            .args("run cond-lost-wakeup --engine explore --elision off --jobs 1 --duration 10s".split(' '));
        command
            .args(env::var_os("LOCKRATTLE_BENCH_LIBC").iter().flat_map(|libc| ["--libc".as_ref(), &**libc]));
        command.arg(format!("--seed={seed}")).env("LOCKRATTLE_HOME", home).current_dir(home);
        let start = Instant::now();
        let has_found = command.output().unwrap().status.code() == Some(1);
        has_found.then(|| start.elapsed().as_secs_f64())
    };
    match (1..=20).map(run).collect::<Option<Vec<_>>>() {
        Some(times) => {
            let worst = times.iter().copied().fold(0.0, f64::max);
            println!("time to bug 25847, 20 seeds: median {:.2} s, worst {worst:.2} s", median(times));
        }
        None => println!("time to bug 25847: a seed did not find it in 10 s"),
    }
}

fn print_headline() {
    let homes = [(); 5].map(|()| tempfile::tempdir().unwrap());
    let boot = || 1e3 * median(homes.iter().map(|home| result_of(start_part("boot", home.path()))));
    println!("a process's first boot, with an empty cache: {:.0} ms", boot());
    println!("a process's first boot, of a library seen before: {:.0} ms", boot());
    WORKLOADS.into_iter().for_each(|workload| print_rates(workload, homes[0].path()));
    print_bounds();
    print_time_to_bug(homes[1].path());
}

fn main() {
    if let Ok(part) = env::var(PART) {
        return println!("{}", measure_part(&part));
    }
    let arguments: Vec<_> = env::args().skip(1).collect();
    if arguments != ["headline", "--bench"] {
        let mut criterion = Criterion::default()
            .sample_size(10)
            .warm_up_time(Duration::from_millis(200))
            .measurement_time(Duration::from_secs(1))
            .configure_from_args();
        emulator(&mut criterion);
        schedulers(&mut criterion);
    }
    if arguments == ["--bench"] || arguments == ["headline", "--bench"] {
        print_headline();
    }
}
