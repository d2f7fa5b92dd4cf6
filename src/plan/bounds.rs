//! How a run's time is shared among its cells.

use std::collections::BTreeSet;
use std::time::Duration;

use clap::Args;

use super::{Cell, Preload, parse_duration};
use crate::engine::Limits;
use crate::workloads::Group;

/// The most that a cell gets when the user sets no bound.
const DEFAULT_CELL: Duration = Duration::from_secs(2);
/// The least that it gets then, however large the matrix.
const LEAST_CELL: Duration = Duration::from_millis(250);
/// What `core` gets on one library then. Start-up and wind-down keep the whole under 25 s.
const DEFAULT_CORE: Duration = Duration::from_secs(24);

/// How often a program runs then.
const DEFAULT_REPEAT: u64 = 10;

/// The bounds that the user set. All of them are kept.
#[derive(Args, Clone, Copy, Debug, Default)]
#[command(next_help_heading = "Bounds (with none: 2s a cell at most, 25s for core, 10 runs of a program)")]
pub struct Bounds {
    /// Time for each cell, such as 90s or 1.5h
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// Time for the whole run
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub budget: Option<Duration>,
    /// Rounds, schedules or runs of a program for each cell
    #[arg(long, visible_alias = "repeat", value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub rounds: Option<u64>,
    /// Count hits instead of stopping a cell at its first
    #[arg(long)]
    pub keep_going: bool,
}

impl Bounds {
    /// These bounds, or the default ones for `cells` if none is set.
    pub fn or_default_for(self, cells: &[Cell]) -> Self {
        if self.duration.is_some() || self.budget.is_some() || self.rounds.is_some() {
            return self;
        }
        let (core, others): (Vec<&Cell>, Vec<&Cell>) =
            cells.iter().partition(|cell| cell.workload().group == Group::Core);
        let libraries: BTreeSet<(&str, Vec<String>)> = core
            .iter()
            .map(|cell| (cell.libc.name.as_str(), cell.preload.iter().map(Preload::name).collect()))
            .collect();
        let for_core = (DEFAULT_CORE * libraries.len() as u32).max(LEAST_CELL * core.len() as u32);
        Self {
            duration: Some(DEFAULT_CELL),
            budget: Some(for_core + DEFAULT_CELL * others.len() as u32),
            ..self
        }
    }

    /// The limits for each of `cells` program cells, which run in turns within `budget_left`. A program
    /// is never cut short unless the user set a time, and its failures are always counted.
    pub fn for_programs(&self, budget_left: Option<Duration>, cells: usize) -> Limits {
        let share = budget_left.map(|left| left / cells.max(1) as u32);
        let duration = self.duration.into_iter().chain(share).min();
        let rounds = self.rounds.or(duration.is_none().then_some(DEFAULT_REPEAT));
        Limits { duration, overtime: Duration::ZERO, rounds, keep_going: true }
    }

    /// The limits for the next of `cells_left` cells, once `spent` has gone. Time that earlier cells
    /// did not use is shared out again, and a cell that has not reached its race may borrow a quarter
    /// of what the later ones have.
    pub fn limits(&self, spent: Duration, cells_left: usize) -> Limits {
        let mut limits = Limits {
            duration: self.duration,
            overtime: Duration::ZERO,
            rounds: self.rounds,
            keep_going: self.keep_going,
        };
        if let Some(budget) = self.budget {
            let left = budget.saturating_sub(spent);
            let most = self.duration.unwrap_or(Duration::MAX);
            let share = (left / cells_left.max(1) as u32).min(most);
            limits.duration = Some(share);
            limits.overtime = ((left - share) / 4).min(most - share);
        }
        limits
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_bound_is_kept_even_if_all_overtime_is_used(budget in 1..100_000u64, each in 1..10_000u64, cells in 1..50usize) {
            let (budget, each) = (Duration::from_millis(budget), Duration::from_millis(each));
            let bounds = Bounds { duration: Some(each), budget: Some(budget), ..Bounds::default() };
            let mut spent = Duration::ZERO;
            for left in (1..=cells).rev() {
                let limits = bounds.limits(spent, left);
                let longest = limits.duration.unwrap() + limits.overtime;
                prop_assert!(longest <= each);
                spent += longest;
            }
            prop_assert!(spent <= budget);
        }
    }

    #[test]
    fn unused_time_goes_to_later_cells() {
        let bounds = Bounds { budget: Some(Duration::from_secs(10)), ..Bounds::default() };
        assert_eq!(bounds.limits(Duration::ZERO, 5).duration, Some(Duration::from_secs(2)));
        assert_eq!(bounds.limits(Duration::ZERO, 2).duration, Some(Duration::from_secs(5)));
    }
}
