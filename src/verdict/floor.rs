//! The least work behind a workload's pass: its race reached often enough, and every rotating value tried.

use std::time::Duration;

use super::{Observed, Searched};
use crate::engine::{FLOOR, Limits};
use crate::support::text::{counted, grouped};

/// What a cell is taken to need when it has shown too little to go by. It is about its default share.
const USUAL_NEED: Duration = Duration::from_secs(1);
const LEAST_NEED: Duration = Duration::from_millis(250);
/// With fewer rounds in the race than this, their rate means little.
const ENOUGH_FOR_A_RATE: u64 = 10;
/// After this many rounds with none in the race, more time is no remedy.
const HOPELESS: u64 = 100_000;

/// How a cell falls short of the floor.
#[derive(Debug)]
pub struct Shortfall {
    rounds: u64,
    reached: u64,
    /// As `name=value`.
    untried: Vec<String>,
}

impl Shortfall {
    pub fn of(observed: &Observed) -> Option<Self> {
        let values = observed.rotation.iter().flat_map(|(name, values)| {
            values
                .iter()
                .filter(|(_, tally)| tally.rounds == 0)
                .map(move |(value, _)| format!("{name}={value}"))
        });
        let (rounds, reached) = (observed.counts.rounds, observed.counts.reached);
        let shortfall = Self { rounds, reached, untried: values.collect() };
        let is_complete = observed.searched == Some(Searched::Everything) && reached > 0;
        (!is_complete && (reached < FLOOR || !shortfall.untried.is_empty())).then_some(shortfall)
    }

    /// Whether no more than this was asked for. A race that was never reached is never excused.
    pub fn was_asked_for(&self, limits: &Limits) -> bool {
        self.reached > 0 && (limits.is_sample || limits.rounds.is_some_and(|rounds| self.rounds >= rounds))
    }

    /// How long the cell should run to reach the floor with room to spare, given that this much took `time`.
    pub fn time_needed(&self, time: Duration) -> Option<Duration> {
        match self.reached {
            0 if self.rounds >= HOPELESS => None,
            ENOUGH_FOR_A_RATE.. if self.untried.is_empty() => {
                Some(time.mul_f64(3.0 * FLOOR as f64 / self.reached as f64).max(LEAST_NEED))
            }
            _ => Some((4 * time).max(USUAL_NEED)),
        }
    }

    /// `unit` is what the engine calls a round, and `race` what should have happened in one.
    pub fn describe(&self, unit: &str, race: &str) -> String {
        let rounds = counted(self.rounds, unit);
        let too_rare = match self.reached {
            0 => return format!("the race was not reached: in none of {rounds} {race}"),
            FLOOR.. => None,
            reached => Some(format!(
                "only {} of {rounds} reached the race, and the floor is {FLOOR}",
                grouped(reached)
            )),
        };
        let untried =
            (!self.untried.is_empty()).then(|| format!("no {unit} had {}", self.untried.join(", ")));
        too_rare.into_iter().chain(untried).collect::<Vec<_>>().join("; ")
    }
}
