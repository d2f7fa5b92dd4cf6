//! Everything that a run is to do, whether the command line says it or a plan file does.

use std::time::Duration;

use anyhow::Result;

use super::{Bounds, Cell, Matrix};
use crate::record::{Expectation, HostInfo};

/// A cell and the terms on which it runs.
#[derive(Clone, Debug)]
pub struct Task {
    pub cell: Cell,
    pub key: String,
    /// The budget in these is not the task's but the plan's.
    pub bounds: Bounds,
    /// Its share of a budget, against that of other tasks.
    pub weight: u32,
    /// Without it, explore uses every CPU and a program runs one copy at a time.
    pub jobs: Option<usize>,
    /// Which of the plan's matrices it comes from. The program cells of one matrix run in turns.
    pub matrix: usize,
    pub expected: Vec<Expectation>,
}

impl Task {
    pub fn new(cell: Cell, bounds: Bounds, jobs: Option<usize>) -> Self {
        Self { key: cell.key(), cell, bounds, weight: 1, jobs, matrix: 0, expected: Vec::new() }
    }
}

/// The tasks of a run, in order.
#[derive(Debug, Default)]
pub struct Plan {
    /// The name of its file, without the folder.
    pub name: Option<String>,
    pub tasks: Vec<Task>,
    pub budget: Option<Duration>,
    pub seed: Option<u64>,
    pub warnings: Vec<String>,
}

/// What the command line says about cells. With a plan file, each part that is set replaces the plan's.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub matrix: &'a Matrix,
    pub bounds: Bounds,
    pub jobs: Option<usize>,
}

impl Plan {
    /// The plan of a run with no plan file.
    pub fn of(options: Options, host: &HostInfo) -> Result<Self> {
        let cells = options.matrix.expand(host)?;
        let tasks = cells.into_iter().map(|cell| Task::new(cell, options.bounds, options.jobs)).collect();
        Ok(Self { tasks, budget: options.bounds.budget, ..Self::default() })
    }
}
