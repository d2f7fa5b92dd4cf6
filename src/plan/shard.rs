//! Splits a plan among machines that do not talk to each other.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use xxhash_rust::xxh3::xxh3_64;

use super::budget::DEFAULT_CELL;
use super::{Cell, Plan, Task};
use crate::record::{Elision, Engine, Shard};

/// The value of `--shard`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    number: u32,
    of: u32,
}

impl FromStr for Part {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers =
            text.split_once('/').and_then(|(m, n)| m.trim().parse().ok().zip(n.trim().parse().ok()));
        let (number, of) = numbers.context("write it as M/N, such as 2/3")?;
        ensure!((1..=Shard::MOST).contains(&of), "there can be 1 to {} shards", Shard::MOST);
        ensure!((1..=of).contains(&number), "shards are counted from 1, so M must be from 1 to {of}");
        Ok(Self { number, of })
    }
}

impl Plan {
    /// Keeps the tasks of one shard. Which those are depends on the cells alone, not on their order or the seed.
    pub fn keep_shard(&mut self, part: Part) -> Shard {
        let keys: HashSet<&str> = self.tasks.iter().map(|task| task.key.as_str()).collect();
        // Hosts with HTM have more cells. Those are dealt last, so that all hosts agree on the others.
        let is_extra = |Task { cell, .. }: &Task| {
            cell.engine != Engine::Explore
                && cell.elision == Elision::On
                && keys.contains(Cell { elision: Elision::Off, ..cell.clone() }.key().as_str())
        };
        let hash = |task: &Task| xxh3_64(task.key.as_bytes());
        // Alike cells are dealt one after another, so each shard gets its part of each sort.
        let mut order: Vec<usize> = (0..self.tasks.len()).collect();
        order.sort_by_cached_key(|&index| {
            let task @ Task { cell, .. } = &self.tasks[index];
            let sort = (cell.engine, task.bounds.rounds, cell.name(), cell.threads);
            (is_extra(task), Reverse(self.cost(task)), sort, hash(task))
        });
        let mut loads: BinaryHeap<_> =
            (1..=part.of).map(|number| Reverse((Duration::ZERO, number))).collect();
        let mut is_ours = vec![false; order.len()];
        for index in order {
            let Reverse((load, number)) = &mut *loads.peek_mut().expect("there is at least one shard");
            *load = load.saturating_add(self.cost(&self.tasks[index]));
            is_ours[index] = *number == part.number;
        }

        let common = self.tasks.iter().filter(|task| !is_extra(task));
        let matrix = format!("{:016x}", common.map(hash).fold(0, u64::wrapping_add));
        let shard = Shard { number: part.number, of: part.of, matrix, total: self.tasks.len() };
        let mut is_ours = is_ours.into_iter();
        self.tasks.retain(|_| is_ours.next() == Some(true));
        shard
    }

    /// A task's claim on time, as far as that is known beforehand.
    fn cost(&self, task: &Task) -> Duration {
        let by_weight = |unit: Duration| unit.saturating_mul(task.weight);
        task.bounds.duration.unwrap_or_else(|| by_weight(DEFAULT_CELL))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::Arc;

    use super::*;
    use crate::libc::Libc;
    use crate::plan::Bounds;

    fn tasks(elisions: &[Elision], seconds: impl Fn(u32) -> u64) -> Vec<Task> {
        let libc = Arc::new(Libc::host().unwrap());
        let task = |threads, elision| {
            let cell = Cell {
                threads,
                elision,
                ..Cell::new(threads as usize % 4, Engine::Stress, Arc::clone(&libc))
            };
            Task::new(
                cell,
                Bounds { duration: Some(Duration::from_secs(seconds(threads))), ..Bounds::default() },
                None,
            )
        };
        (2..52).flat_map(|threads| elisions.iter().map(move |&elision| task(threads, elision))).collect()
    }

    fn shard(tasks: &[Task], number: u32, of: u32) -> (Shard, Vec<Task>) {
        let mut plan = Plan { tasks: tasks.to_vec(), ..Plan::default() };
        (plan.keep_shard(Part { number, of }), plan.tasks)
    }

    fn keys(tasks: &[Task]) -> BTreeSet<String> {
        tasks.iter().map(|task| task.key.clone()).collect()
    }

    #[test]
    fn every_cell_is_in_one_shard_and_the_sizes_are_even() {
        let all = tasks(Elision::ALL, |_| 1);
        for of in [1, 2, 3, 7, 100, 101] {
            let shards: Vec<Vec<Task>> = (1..=of).map(|number| shard(&all, number, of).1).collect();
            assert_eq!((shards.concat().len(), keys(&shards.concat())), (all.len(), keys(&all)));
            assert!(shards.iter().all(|shard| shard.len().abs_diff(all.len() / of as usize) <= 1));
        }
    }

    #[test]
    fn long_cells_are_balanced_by_their_time() {
        let all = tasks(&[Elision::Off], |threads| if threads < 4 { 60 } else { 1 });
        let time = |number| {
            shard(&all, number, 3).1.iter().map(|task| task.bounds.duration.unwrap().as_secs()).sum()
        };
        assert_eq!([1, 2, 3].map::<_, u64>(time), [60, 60, 48]);
    }

    #[test]
    fn neither_the_order_nor_a_host_with_htm_moves_a_cell() {
        let (plain, mut with_htm) = (tasks(&[Elision::Off], |_| 1), tasks(Elision::ALL, |_| 1));
        with_htm.reverse();
        let ((here, ours), (there, mut theirs)) = (shard(&plain, 2, 3), shard(&with_htm, 2, 3));
        theirs.retain(|task| task.cell.elision == Elision::Off);
        assert_eq!((here.matrix, keys(&ours)), (there.matrix, keys(&theirs)));
    }

    #[test]
    fn refuses_what_is_no_shard() {
        for text in ["0/3", "4/3", "1/0", "3", "-1/2", "a/b", "1/2/3", "1/4000000000"] {
            assert!(text.parse::<Part>().is_err(), "{text}");
        }
    }
}
