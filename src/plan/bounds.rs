//! The bounds that a user sets.

use std::time::Duration;

use clap::Args;

use super::parse_duration;
use crate::engine::Limits;

/// How often a program runs when the user sets no bound.
const DEFAULT_REPEAT: u64 = 10;

/// The bounds that the user set. All of them are kept.
#[derive(Args, Clone, Copy, Debug, Default)]
#[command(
    next_help_heading = "Bounds (with none: 2s a cell at most, 25s for core on a library, 10 runs of a program)"
)]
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
    /// Set by `run --coverage`.
    #[arg(skip)]
    pub coverage: bool,
}

impl Bounds {
    /// These bounds, but for those that `other` sets.
    pub(super) fn replaced_by(self, other: Self) -> Self {
        Self {
            duration: other.duration.or(self.duration),
            budget: other.budget.or(self.budget),
            rounds: other.rounds.or(self.rounds),
            keep_going: other.keep_going || self.keep_going,
            coverage: other.coverage || self.coverage,
        }
    }

    /// The limits for each of `cells` program cells, which run in turns within `budget_left`. A program
    /// is never cut short unless the user set a time, and its failures are always counted.
    pub fn for_programs(&self, budget_left: Option<Duration>, cells: usize) -> Limits {
        let share = budget_left.map(|left| left / cells.max(1) as u32);
        let duration = self.duration.into_iter().chain(share).min();
        let rounds = self.rounds.or(duration.is_none().then_some(DEFAULT_REPEAT));
        Limits { duration, rounds, keep_going: true, ..Limits::default() }
    }
}
