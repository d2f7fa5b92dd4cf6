//! What a lock costs on one library against another.

use statrs::distribution::{Binomial, DiscreteCDF};

use super::cell::{library_with, subject};
use super::grouping::group;
use super::throughput::{median, sorted};
use crate::record::{CellRecord, Elision, Placement};
use crate::results::Review;
use crate::support::text::{counted, one_line};

const CONFIDENCE: f64 = 0.95;
const MOST_LINES: usize = 60;

/// Each cell against the first of those that it was sampled in turns with.
pub(super) fn compare(review: &Review) -> Vec<String> {
    let measured = review.records().filter_map(|record| {
        let throughput = record.throughput.as_ref()?;
        Some(((&throughput.series, &record.workload), (record, throughput)))
    });
    let mut lines = Vec::new();
    for series in group(measured).iter().filter(|series| series.len() > 1) {
        let (first, base) = series[0];
        let mut work = format!("{}, {}", subject(first), counted(first.threads.into(), "thread"));
        work.extend((first.placement != Placement::Any).then(|| format!(", {}", first.placement)));
        let samples = counted(base.alone.len() as u64, "sample");
        lines.push(format!("Throughput of {work}, against {} (95% intervals, {samples} each):", code(first)));
        lines.extend(series[1..].iter().map(|(record, own)| {
            let (alone, contended) = (ratio(&own.alone, &base.alone), ratio(&own.contended, &base.contended));
            format!("  {}: alone {alone}; contended {contended}", code(record))
        }));
    }
    if lines.len() > MOST_LINES {
        let rest = counted((lines.len() - MOST_LINES) as u64, "more line");
        lines.splice(MOST_LINES.., [format!("  and {rest}; the records have every sample")]);
    }
    lines
}

/// All that can set the cells of a series apart.
fn code(record: &CellRecord) -> String {
    let mut text = library_with(record, |path| path);
    text.extend((record.elision == Elision::On).then_some(", elision on"));
    text.extend(record.env.iter().map(|(name, value)| one_line(&format!(", {name}={value}"))));
    text
}

fn ratio(own: &[u64], base: &[u64]) -> String {
    let ratios = sorted(own.iter().zip(base).map(|(own, base)| *own as f64 / (*base).max(1) as f64));
    let middle = median(&ratios);
    match interval(&ratios) {
        None => format!("{middle:.3}× (too few samples for an interval; raise --duration)"),
        Some((low, high)) if (low..=high).contains(&1.0) => {
            format!("{middle:.3}× ({low:.3} to {high:.3}, which includes 1: no difference shown)")
        }
        Some((low, high)) => format!("{middle:.3}× ({low:.3} to {high:.3})"),
    }
}

/// The sign test's interval for the median. It assumes no distribution, as timings have long tails: each
/// value falls below the true median as a coin falls heads.
fn interval(sorted: &[f64]) -> Option<(f64, f64)> {
    let below = Binomial::new(0.5, sorted.len() as u64).ok()?;
    let is_safe = |left_out: &usize| below.cdf(*left_out as u64) <= (1.0 - CONFIDENCE) / 2.0;
    let left_out = (0..sorted.len() / 2).take_while(is_safe).last()?;
    Some((sorted[left_out], sorted[sorted.len() - 1 - left_out]))
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_interval_has_the_ranks_of_the_sign_test() {
        let ranks = |count: u32| interval(&sorted((1..=count).map(f64::from)));
        assert_eq!([0, 1, 5].map(ranks), [None; 3]);
        let expected = [(1.0, 6.0), (3.0, 10.0), (6.0, 15.0), (40.0, 61.0)];
        assert_eq!([6, 12, 20, 100].map(ranks), expected.map(Some));
    }

    #[test]
    fn the_interval_covers_the_true_ratio_despite_outliers_and_drift() {
        let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        let mut noise = || if random.random_bool(0.2) { 0.3 } else { 1.0 } * random.random_range(0.95..1.05);
        let covers = |_: &u32| {
            let drifts = (1..=12).map(f64::from);
            let ratios = sorted(drifts.map(|drift| (0.92 * drift * noise()) / (drift * noise())));
            interval(&ratios).is_some_and(|(low, high)| (low..=high).contains(&0.92))
        };
        assert!((0..2000).filter(covers).count() >= 1900);
    }
}
