//! Failure rates, their exact intervals, and exact tests of whether two differ.

use statrs::distribution::{Binomial, DiscreteCDF, Hypergeometric};
use statrs::function::{beta::inv_beta_reg, gamma::gamma_lr};

use crate::record::CellRecord;

/// Each tail of a 95% interval.
const TAIL: f64 = 0.025;
/// The normal quantiles for a two-sided 5% test and for 80% power, added.
const DISTANCE: f64 = 1.96 + 0.84;

/// What failures are counted against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Run,
    Hour,
}

/// The runs of one or more cells.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    pub failures: u64,
    pub runs: u64,
    pub survived: u64,
    pub idle: u64,
    pub ignored: u64,
    pub hours: f64,
}

impl std::ops::Add for Sample {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            failures: self.failures.saturating_add(other.failures),
            runs: self.runs.saturating_add(other.runs),
            survived: self.survived.saturating_add(other.survived),
            idle: self.idle.saturating_add(other.idle),
            ignored: self.ignored.saturating_add(other.ignored),
            hours: self.hours + other.hours,
        }
    }
}

impl Sample {
    /// `None` unless the record is of a program that ran.
    pub fn of(record: &CellRecord) -> Option<Self> {
        let (outcome, exposure) = (&record.outcome, record.outcome.exposure?);
        (outcome.rounds > 0 && exposure.seconds > 0.0).then_some(Self {
            failures: outcome.hits.min(outcome.rounds),
            runs: outcome.rounds,
            survived: exposure.survived,
            idle: exposure.idle,
            ignored: exposure.ignored,
            hours: exposure.seconds / 3600.0,
        })
    }

    pub fn size(&self, unit: Unit) -> f64 {
        if unit == Unit::Run { self.runs as f64 } else { self.hours }
    }

    pub fn rate(&self, unit: Unit) -> f64 {
        self.failures as f64 / self.size(unit)
    }

    /// The 95% interval: Clopper and Pearson's for runs, Garwood's for hours.
    pub fn interval(&self, unit: Unit) -> (f64, f64) {
        let (failed, passed) = (self.failures as f64, (self.runs - self.failures) as f64);
        match unit {
            Unit::Run => (
                if failed == 0.0 { 0.0 } else { inv_beta_reg(failed, passed + 1.0, TAIL) },
                if passed == 0.0 { 1.0 } else { inv_beta_reg(failed + 1.0, passed, 1.0 - TAIL) },
            ),
            Unit::Hour => (
                if failed == 0.0 { 0.0 } else { gamma_quantile(failed, TAIL) / self.hours },
                gamma_quantile(failed + 1.0, 1.0 - TAIL) / self.hours,
            ),
        }
    }

    /// The chance of this many of both samples' failures being here, or more, if their rates are equal.
    /// For runs that is Fisher's exact test.
    pub fn chance_of_excess_over(&self, other: &Self, unit: Unit) -> f64 {
        let (both, Some(fewer)) = (*self + *other, self.failures.checked_sub(1)) else { return 1.0 };
        let chance = match unit {
            Unit::Run => {
                Hypergeometric::new(both.runs, both.failures, self.runs).ok().map(|law| law.sf(fewer))
            }
            Unit::Hour => Binomial::new(self.hours / both.hours, both.failures).ok().map(|law| law.sf(fewer)),
        };
        chance.unwrap_or(1.0)
    }
}

fn gamma_quantile(shape: f64, probability: f64) -> f64 {
    let (mut low, mut high) = (0.0, 2.0 * shape + 20.0);
    for _ in 0..50 {
        let middle = (low + high) / 2.0;
        *if gamma_lr(shape, middle) < probability { &mut low } else { &mut high } = middle;
    }
    high
}

/// How many runs or hours at each of two rates would show four times in five that they differ.
pub fn size_to_tell(higher: f64, lower: f64, unit: Unit) -> f64 {
    // On these scales the variance does not depend on the rate.
    let scaled = |rate: f64| if unit == Unit::Run { 2.0 * rate.sqrt().asin() } else { 2.0 * rate.sqrt() };
    2.0 * (DISTANCE / (scaled(higher) - scaled(lower))).powi(2)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(failures: u64, runs: u64) -> Sample {
        Sample { failures, runs, hours: 2.0, ..Sample::default() }
    }

    fn assert_near(found: f64, expected: f64) {
        assert!((found - expected).abs() <= expected * 1e-3, "{found} is not {expected}");
    }

    #[test]
    fn intervals_match_their_closed_forms() {
        assert_near(sample(0, 10).interval(Unit::Run).1, 1.0 - TAIL.powf(0.1));
        assert_near(sample(10, 10).interval(Unit::Run).0, TAIL.powf(0.1));
        assert_near(sample(1, 1000).interval(Unit::Run).0, 1.0 - (1.0 - TAIL).powf(0.001));
        assert_near(sample(0, 1).interval(Unit::Hour).1, -TAIL.ln() / 2.0);
        assert_near(sample(1, 2).interval(Unit::Hour).0, -(1.0 - TAIL).ln() / 2.0);
    }

    #[test]
    fn tests_match_counting() {
        // 17 of the 70 ways to place four failures among eight runs put three or more in the first four.
        assert_near(sample(3, 4).chance_of_excess_over(&sample(1, 4), Unit::Run), 17.0 / 70.0);
        assert_near(sample(5, 6).chance_of_excess_over(&sample(0, 1), Unit::Hour), 1.0 / 32.0);
        assert_eq!(sample(0, 4).chance_of_excess_over(&sample(1, 4), Unit::Run), 1.0);
    }
}
