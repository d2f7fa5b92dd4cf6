//! One cell's own throughput.

use crate::record::Throughput;

pub(super) fn describe(throughput: &Throughput) -> String {
    let millions = |samples: &[u64]| median(&sorted(samples.iter().map(|rate| *rate as f64 / 1e6)));
    format!(
        "Throughput: {:.3} million acquisitions a second alone, {:.3} million contended.",
        millions(&throughput.alone),
        millions(&throughput.contended)
    )
}

pub(super) fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

pub(super) fn median(sorted: &[f64]) -> f64 {
    match sorted.len() {
        0 => 0.0,
        count => sorted[(count - 1) / 2].midpoint(sorted[count / 2]),
    }
}
