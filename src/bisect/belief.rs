//! How likely each revision is to be the first that can fail.
//!
//! Revisions are counted from the passing end. Those before the change never fail. Those from it on fail
//! at an unknown rate, which neighbours usually share. Bayes' rule does the rest, over a grid of rates.
//! The passing end is a suspect like the others: it may have the failure too, and have been lucky.

use std::sync::LazyLock;

const RATES: usize = 24;
/// The grid runs from here to 1, evenly in the logarithm.
const LOWEST_RATE: f64 = 0.001;
/// Above this rate every step of the grid is as likely as another. Lower rates are less and less likely,
/// since the test of the ends would seldom have seen them.
const USUAL_LOWEST_RATE: f64 = 0.02;
/// How often the rate is expected to jump in the whole range. Without this, a failure that is certain at
/// the failing end would let a single pass acquit a revision. With it, that takes about ten.
const RATE_JUMPS: f64 = 0.2;

type PerRate = [f64; RATES];

/// Stops short of 1, so that no pass is impossible.
static GRID: LazyLock<PerRate> =
    LazyLock::new(|| std::array::from_fn(|step| LOWEST_RATE.powf((step as f64 + 0.1) / RATES as f64)));

/// The runs on one revision.
#[derive(Clone, Copy)]
pub struct Count {
    pub failed: u32,
    pub passed: u32,
}

pub struct Belief {
    /// For each revision before the first that was seen to fail, the chance that it can fail too.
    pub guilt: Vec<f64>,
    /// The expected failure rate around that first one.
    pub rate: f64,
}

impl Belief {
    /// `first` is the first revision with a failure. `doubts_end` makes the passing end as likely
    /// a suspect as all the others together.
    pub fn new(counts: &[Count], first: usize, doubts_end: bool) -> Self {
        let grid = &*GRID;
        let jump = RATE_JUMPS / counts.len() as f64;
        // After a jump any rate from 0 to 1 is as likely as another.
        let after_jump = normalised(*grid).0;

        // Walking back from the failing end, `log_fit` is the likelihood of the runs if all so far can fail.
        let mut rates = normalised(grid.map(|p| (p / USUAL_LOWEST_RATE).min(1.0).powi(2))).0;
        let (mut log_fit, mut rate) = (0.0, 1.0);
        let mut log_weights = vec![0.0; first + 1];
        for (position, count) in counts.iter().enumerate().rev() {
            rates = std::array::from_fn(|i| rates[i] * (1.0 - jump) + after_jump[i] * jump);
            if count.failed + count.passed > 0 {
                let logs =
                    grid.map(|p| f64::from(count.failed) * p.ln() + f64::from(count.passed) * (-p).ln_1p());
                let top = logs.into_iter().fold(f64::MIN, f64::max);
                let total;
                (rates, total) = normalised(std::array::from_fn(|i| rates[i] * (logs[i] - top).exp()));
                log_fit += top + total.ln();
            }
            if position == first {
                rate = rates.iter().zip(grid).map(|(chance, p)| chance * p).sum();
            }
            if position <= first {
                log_weights[position] = log_fit;
            }
        }

        if doubts_end {
            log_weights[0] += (counts.len() as f64).ln();
        }

        let top = log_weights[first];
        let mut total = 0.0;
        let mut accumulate = |log_weight: &f64| {
            total += (log_weight - top).exp();
            total
        };
        let sums: Vec<f64> = log_weights.iter().map(&mut accumulate).collect();
        Self { guilt: sums[..first].iter().map(|sum| sum / total).collect(), rate }
    }

    /// What the best batch of runs on a revision would tell, per run, if getting it ready costs `setup` runs.
    pub fn worth(&self, position: usize, setup: f64) -> f64 {
        let guilt = self.guilt[position];
        let batches =
            (0..12).map(|power| 1 << power).take_while(|&runs| runs == 1 || f64::from(runs) <= setup);
        let per_run = |runs: i32| {
            let caught = 1.0 - (1.0 - self.rate).powi(runs);
            (entropy(guilt * caught) - guilt * entropy(caught)) / (f64::from(runs) + setup)
        };
        batches.map(per_run).fold(0.0, f64::max)
    }
}

fn normalised(weights: PerRate) -> (PerRate, f64) {
    let total: f64 = weights.iter().sum();
    (weights.map(|weight| weight / total), total)
}

fn entropy(chance: f64) -> f64 {
    if chance <= 0.0 || chance >= 1.0 {
        return 0.0;
    }
    -chance * chance.ln() - (1.0 - chance) * (-chance).ln_1p()
}
