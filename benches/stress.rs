//! The stress engine beside a hand-written reproducer and `stress-ng --mutex`.
//!
//! `cargo bench --bench stress` times one round with criterion. `cargo bench --bench stress -- table`
//! prints the time to a first finding, the round rates and the memory that docs/stress.md quotes.

#[path = "../tests/common/mod.rs"]
mod common;

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use common::Scratch;
use criterion::Criterion;
use lockrattle::plan::Model;

const STRESS: &str = "run mutex-destroy --engine stress --elision off --json";
/// What the hand-written loop does.
const PLAIN_ROUND: &str = "--set aim=off --set storage=stack --set type=default --set acquire=lock";
const SEEDS: u64 = 21;
/// A peer that has found nothing by then counts as a miss.
const PEER_SECONDS: f64 = 2.0;
const PEER_TRIES: u64 = 3;

fn main() {
    let bench = Bench::new();
    if std::env::args().any(|argument| argument == "table") {
        bench.print_first_findings();
        bench.print_rates();
        bench.print_memory();
        return;
    }
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let mut group = criterion.benchmark_group("stress round");
    group.bench_function("hand-written", |b| {
        b.iter_custom(|rounds| bench.plain_round().mul_f64(rounds as f64))
    });
    for aim in ["off", "delay", "stall", "step"] {
        let options = PLAIN_ROUND.replace("aim=off", &format!("aim={aim}"));
        group.bench_function(format!("aim={aim}"), |b| {
            b.iter_custom(|rounds| bench.round(&options).mul_f64(rounds as f64))
        });
    }
    group.finish();
    criterion.final_summary();
}

struct Bench(Scratch);

impl Bench {
    fn new() -> Self {
        let scratch = Scratch::new();
        scratch.compile("handoff", "../../benches/reproducers/handoff.c", "");
        Model::all().iter().for_each(|model| fs::write(scratch.path(model.name), model.image).unwrap());
        Self(scratch)
    }

    /// Rounds, seconds, and whether the canary was hit.
    fn hand_written(&self, mut command: Command, seconds: f64) -> (f64, f64, bool) {
        let output = command.arg(seconds.to_string()).output().unwrap();
        let numbers: Vec<f64> =
            String::from_utf8_lossy(&output.stdout).split_whitespace().flat_map(str::parse).collect();
        (numbers[0], numbers[1], numbers[2] != 0.0)
    }

    fn plain_round(&self) -> Duration {
        let (rounds, seconds, _) = self.hand_written(Command::new(self.0.path("handoff")), 0.3);
        Duration::from_secs_f64(seconds / rounds)
    }

    fn round(&self, options: &str) -> Duration {
        let cell = self.0.lockrattle(&format!("{STRESS} {options} --duration 0.3")).cell();
        Duration::from_secs_f64(cell["seconds"].as_f64().unwrap() / cell["rounds"].as_f64().unwrap())
    }

    fn print_first_findings(&self) {
        println!("| Model | CPUs | lockrattle | hand-written | stress-ng --mutex |\n|---|---|---|---|---|");
        let all_cpus = core_affinity::get_core_ids().unwrap();
        for (model, pinned) in [
            ("elision-late-write", false),
            ("late-read", false),
            ("elision-late-write", true),
            ("late-read", true),
        ] {
            // Children inherit the affinity of the thread that starts them.
            let row = || {
                assert!(!pinned || core_affinity::set_for_current(all_cpus[0]));
                [self.ours(model), self.hand_written_finding(model), self.stress_ng(model)].join(" | ")
            };
            let row = std::thread::scope(|scope| scope.spawn(row).join().unwrap());
            println!("| {model} | {} | {row} |", if pinned { 1 } else { all_cpus.len() });
        }
    }

    /// The whole command: start-up, the control, and pinning down the instruction.
    fn ours(&self, model: &str) -> String {
        summarise(SEEDS, |seed| {
            self.0
                .lockrattle(&format!("{STRESS} --preload model:{model} --seed {seed} --duration 10s"))
                .status
                == Some(1)
        })
    }

    fn hand_written_finding(&self, model: &str) -> String {
        summarise(PEER_TRIES, |_| {
            let mut command = Command::new(self.0.path("handoff"));
            command.env("LD_PRELOAD", self.0.path(model));
            self.hand_written(command, PEER_SECONDS).2
        })
    }

    fn stress_ng(&self, model: &str) -> String {
        let run = || {
            let mut command = Command::new("stress-ng");
            command.args(["--mutex", "1", "--verify", "--timeout", &PEER_SECONDS.to_string()]);
            command.env("LD_PRELOAD", self.0.path(model)).current_dir(self.0.path("")).output()
        };
        match Command::new("stress-ng").arg("--version").output() {
            Ok(_) => summarise(1, |_| !run().unwrap().status.success()),
            Err(_) => "not installed".into(),
        }
    }

    fn print_rates(&self) {
        let mut pairs: Vec<(f64, f64)> = (0..9)
            .map(|_| (1.0 / self.round(PLAIN_ROUND).as_secs_f64(), 1.0 / self.plain_round().as_secs_f64()))
            .collect();
        pairs.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
        let (ours, plain) = pairs[pairs.len() / 2];
        println!(
            "\nWith aiming off: {ours:.0} rounds/s against {plain:.0} by hand, a ratio of {:.2}.",
            ours / plain
        );
    }

    fn print_memory(&self) {
        let mut run = self.0.command(&format!("{STRESS} --threads 8 --duration 1h"));
        let run = common::Running(Some(run.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()));
        for pause in [2, 8] {
            std::thread::sleep(Duration::from_secs(pause));
            let worker = fs::read_to_string(format!("/proc/{0}/task/{0}/children", run.pid())).unwrap();
            let [harness, worker] = [run.pid().to_string(), worker].map(|pid| peak_kilobytes(pid.trim()));
            println!(
                "At 8 threads, after {pause} s more: the harness has peaked at {harness} kB, the worker at {worker} kB."
            );
        }
    }
}

fn peak_kilobytes(pid: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()).unwrap().into()
}

/// The median time of the tries that found the fault, and how many did.
fn summarise(tries: u64, finds: impl Fn(u64) -> bool) -> String {
    let timed = (0..tries).filter_map(|number| {
        let start = Instant::now();
        finds(number).then(|| start.elapsed())
    });
    let mut times: Vec<Duration> = timed.collect();
    times.sort();
    match times.get(times.len() / 2) {
        Some(median) => format!("{:.0} ms ({} of {tries})", median.as_secs_f64() * 1e3, times.len()),
        None => format!("missed (0 of {tries})"),
    }
}
