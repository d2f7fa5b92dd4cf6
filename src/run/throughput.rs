//! Samples the throughput of contention cells. Those that can be compared take turns, so that whatever
//! else the host is doing falls on all of them alike.

use std::collections::HashMap;
use std::time::Duration;

use rand::seq::SliceRandom;

use crate::engine::Limits;
use crate::host::Host;
use crate::plan::{Cell, Task, will_be_skipped};
use crate::record::{CellRecord, Engine, Throughput};
use crate::stress::{self, SAMPLE_TIME};
use crate::support::clock::{self, Stopwatch};

/// The part of a cell's time that samples may take.
const SHARE: u32 = 4;
/// The longest that one may take, if the cell has the time.
const PATIENCE: Duration = Duration::from_secs(1);
/// The most samples of a cell that has no other to be compared with, and of one that has.
const MOST_ALONE: usize = 3;
const MOST_COMPARED: usize = 50;
/// For compared cells that are bounded only by rounds.
const UNTIMED: usize = 12;

/// The samples of cells whose own turn is yet to come, by key.
#[derive(Default)]
pub struct Sampler(HashMap<String, (Option<Sampled>, Duration)>);

/// What came of sampling a cell.
#[derive(Clone)]
pub enum Sampled {
    Whole(Throughput),
    /// One sample ran out of time. Without it the others cannot be paired with another cell's.
    Unfinished,
}

impl Sampler {
    /// The throughput of `task`, and the time that it took to measure. The first of the comparable
    /// `tasks` to ask has all of them sampled.
    pub fn take(
        &mut self,
        task: &Task,
        tasks: &[Task],
        limits: &Limits,
        host: &Host,
    ) -> (Option<Sampled>, Duration) {
        let is_measured = |cell: &Cell| {
            cell.engine == Engine::Stress
                && cell.as_workload().is_some_and(|workload| workload.times_lock)
                && !will_be_skipped(cell, host)
        };
        if is_measured(&task.cell) && !self.0.contains_key(&task.key) {
            let is_alike =
                |other: &&Task| are_comparable(&other.cell, &task.cell) && is_measured(&other.cell);
            self.sample(&tasks.iter().filter(is_alike).collect::<Vec<_>>(), limits, host);
        }
        self.0.remove(&task.key).unwrap_or_default()
    }

    fn sample(&mut self, tasks: &[&Task], limits: &Limits, host: &Host) {
        let laps = match limits.duration {
            _ if tasks.len() == 1 => MOST_ALONE,
            Some(_) => MOST_COMPARED,
            None => UNTIMED,
        };
        let allowed = limits.duration.unwrap_or(Duration::MAX) / SHARE;
        let blank = Throughput { series: format!("{:08x}", rand::random::<u32>()), ..Throughput::default() };
        let mut results = vec![Some(blank); tasks.len()];
        let mut order: Vec<usize> = (0..tasks.len()).collect();
        let stopwatch = Stopwatch::start();
        let spent_on_each = || stopwatch.elapsed() / tasks.len() as u32;
        for _ in (0..laps).take_while(|_| spent_on_each() + SAMPLE_TIME <= allowed && !clock::interrupted()) {
            // In a fixed order, a cell would always inherit the caches and the clock rate of the same other.
            order.shuffle(&mut rand::rng());
            for &index in &order {
                results[index] = results[index].take().and_then(|mut throughput| {
                    let sample = || stress::sample(&tasks[index].cell, host, allowed.min(PATIENCE));
                    // A lock that has got through before was more likely held up by the host.
                    let (alone, contended) =
                        sample().or_else(|| throughput.alone.first().and_then(|_| sample()))?;
                    throughput.alone.push(alone);
                    throughput.contended.push(contended);
                    Some(throughput)
                });
            }
        }
        let spent = spent_on_each();
        for (task, result) in tasks.iter().zip(results) {
            let sampled = match result {
                Some(samples) => (!samples.alone.is_empty()).then_some(Sampled::Whole(samples)),
                None => Some(Sampled::Unfinished),
            };
            self.0.insert(task.key.clone(), (sampled, spent));
        }
    }
}

/// Gives a record its samples, or says why it has none.
pub fn attach(record: &mut CellRecord, sampled: Option<&Sampled>) {
    match sampled {
        Some(Sampled::Whole(throughput)) => record.throughput = Some(throughput.clone()),
        Some(Sampled::Unfinished) => {
            record.outcome.notes.push("Throughput was not measured: a sample did not finish in time.".into());
        }
        None => {}
    }
}

/// What remains of a task's `limits` after `sampling`. A budget has paid for that already, and has `left`.
pub fn remaining(limits: Limits, task: &Task, sampling: Duration, left: Option<Duration>) -> Limits {
    let own = task.bounds.duration.map(|time| time.saturating_sub(sampling));
    let shortened = |time: Duration| own.into_iter().chain(left).fold(time, Duration::min).max(time / 2);
    if sampling.is_zero() { limits } else { Limits { duration: limits.duration.map(shortened), ..limits } }
}

/// Whether two cells do the same work, and differ at most in the code that does it.
fn are_comparable(a: &Cell, b: &Cell) -> bool {
    (a.name(), &a.fixed, a.threads, a.placement) == (b.name(), &b.fixed, b.threads, b.placement)
}
