//! Compares the cells that ran both on a host with SMT on and on one without.

use super::cell::name;
use super::grouping::group;
use crate::record::{CellRecord, Engine, Smt, Verdict};
use crate::results::Review;
use crate::support::text::{counted, grouped};

const MOST_CELLS: usize = 10;

/// What one cell did on the hosts of one side.
#[derive(Clone, Copy, Default)]
struct Side {
    runs: usize,
    failed: bool,
    hits: u64,
    rounds: u64,
}

impl Side {
    fn describe(self) -> String {
        format!("{} in {}", counted(self.hits, "hit"), counted(self.rounds, "round"))
    }
}

/// Nothing, unless some cell passed or failed on both kinds of host. Explore is left out: it emulates its CPU.
pub(super) fn compare(review: &Review) -> Vec<String> {
    let decided = review.cases.iter().filter_map(|case| {
        let record = case.entry.record.filter(|record| record.engine != Engine::Explore)?;
        let is_decided = matches!(record.outcome.verdict, Verdict::Pass | Verdict::Fail);
        is_decided.then_some((case.entry.key, (record, case.entry.host.smt == Smt::On)))
    });
    let pairs: Vec<_> = group(decided).iter().filter_map(|results| both_sides(results)).collect();
    if pairs.is_empty() {
        return Vec::new();
    }
    let count = |on_failed, off_failed| {
        let alike = pairs.iter().filter(|(_, on, off)| (on.failed, off.failed) == (on_failed, off_failed));
        grouped(alike.count() as u64)
    };
    let mut lines = vec![format!(
        "SMT on against off, in {} run both ways: {} failed only with SMT on, {} only with SMT off, {} with both.",
        counted(pairs.len() as u64, "cell"),
        count(true, false),
        count(false, true),
        count(true, true)
    )];
    let mut failing: Vec<_> = pairs.iter().filter(|(_, on, off)| on.failed || off.failed).collect();
    failing.sort_by_key(|(_, on, off)| on.failed == off.failed);
    lines.extend(failing.iter().take(MOST_CELLS).map(|(record, on, off)| {
        format!("  {}: on, {}; off, {}", name(record), on.describe(), off.describe())
    }));
    lines
}

fn both_sides<'a>(results: &[(&'a CellRecord, bool)]) -> Option<(&'a CellRecord, Side, Side)> {
    let mut sides = [Side::default(); 2];
    for (record, is_on) in results {
        let side = &mut sides[usize::from(*is_on)];
        side.runs += 1;
        side.failed |= record.outcome.verdict == Verdict::Fail;
        side.hits = side.hits.saturating_add(record.outcome.hits);
        side.rounds = side.rounds.saturating_add(record.outcome.rounds);
    }
    let [off, on] = sides;
    (on.runs > 0 && off.runs > 0).then_some((results[0].0, on, off))
}
