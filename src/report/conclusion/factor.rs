//! Whether one matrix option makes a difference, with the others held equal.

use std::collections::BTreeMap;

use super::rate::{Sample, Unit, size_to_tell};

/// The chance, over all factors together, of naming one that makes no difference.
const FALSE_ALARM: f64 = 0.05;
/// A factor makes no difference once rates are known to be within this ratio.
pub const SAME: f64 = 2.0;

/// A cell's value of each factor that varies, and its runs.
pub type Row = (Vec<String>, Sample);

/// A factor's values in cells that are otherwise alike, from the highest rate down.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The other factors' values; `None` where cells were added up over all of them.
    pub context: Option<Vec<String>>,
    pub values: Vec<(String, Sample)>,
    /// How many cells each sample is of.
    cells: usize,
}

#[derive(Debug)]
pub enum Effect {
    /// The first `higher` values fail more than the rest, or cannot be told from the first.
    Differs {
        comparison: Comparison,
        higher: usize,
        chance: f64,
    },
    None,
    /// It would take this many more runs or hours in each cell.
    Unknown {
        more: f64,
    },
    /// No two cells differ in this factor alone and have a failure between them.
    Untested,
}

/// Judges the factor at `position` of each row's values.
pub fn effect(rows: &[Row], position: usize, unit: Unit) -> Effect {
    let comparisons = comparisons(rows, position, unit);
    // The extremes were picked after the fact, so each ordered pair counts as a test, in every factor.
    let pairs: usize = comparisons.iter().map(|one| one.values.len() * (one.values.len() - 1)).sum();
    let tests = (pairs * rows.first().map_or(1, |row| row.0.len())) as f64;
    let chance = |comparison: &Comparison, index: usize| {
        comparison.values[0].1.chance_of_excess_over(&comparison.values[index].1, unit) * tests
    };
    let least_chance = |comparison: &Comparison| {
        (1..comparison.values.len()).map(|index| chance(comparison, index)).fold(1.0, f64::min)
    };
    let clearest = comparisons.iter().map(|one| (least_chance(one), one)).min_by(|a, b| a.0.total_cmp(&b.0));
    match clearest {
        None => Effect::Untested,
        Some((least, comparison)) if least < FALSE_ALARM => {
            let higher = (1..).find(|&index| chance(comparison, index) < FALSE_ALARM).unwrap_or(1);
            Effect::Differs { comparison: comparison.clone(), higher, chance: least }
        }
        Some(_) => undecided(&comparisons, unit),
    }
}

fn undecided(comparisons: &[Comparison], unit: Unit) -> Effect {
    let failures =
        |comparison: &&Comparison| comparison.values.iter().map(|(_, sample)| sample.failures).sum::<u64>();
    let Some(fullest) = comparisons.iter().max_by_key(failures) else { return Effect::Untested };
    let (high, low) = (fullest.values[0].1, fullest.values[fullest.values.len() - 1].1);
    if high.interval(unit).1 <= SAME * low.interval(unit).0 {
        return Effect::None;
    }
    let needed = size_to_tell(high.rate(unit), low.rate(unit).min(high.rate(unit) / SAME), unit);
    // The formula is an approximation that flatters small counts.
    let so_far = high.size(unit).min(low.size(unit));
    Effect::Unknown { more: (needed - so_far).max(so_far) / fullest.cells as f64 }
}

/// Those in which something failed, and last all of them added up, where that is fair.
fn comparisons(rows: &[Row], position: usize, unit: Unit) -> Vec<Comparison> {
    let mut alike: BTreeMap<Vec<String>, Vec<(String, Sample)>> = BTreeMap::new();
    for (values, sample) in rows {
        let mut context = values.clone();
        let value = context.remove(position);
        alike.entry(context).or_default().push((value, *sample));
    }
    let mut all: Vec<Comparison> = (alike.into_iter())
        .filter(|(_, values)| values.len() > 1 && values.iter().any(|(_, sample)| sample.failures > 0))
        .map(|(context, values)| Comparison { context: Some(context), values, cells: 1 })
        .collect();
    all.extend(pooled(&all, unit));
    for comparison in &mut all {
        comparison.values.sort_by(|a, b| b.1.rate(unit).total_cmp(&a.1.rate(unit)));
    }
    all
}

/// Adding up samples of unequal sizes could credit one factor with another's effect.
fn pooled(comparisons: &[Comparison], unit: Unit) -> Option<Comparison> {
    let (first, rest) = comparisons.split_first().filter(|(_, rest)| !rest.is_empty())?;
    let mut values = first.values.clone();
    let is_balanced = |comparison: &Comparison| {
        let size = comparison.values[0].1.size(unit);
        comparison.values.iter().map(|(name, _)| name).eq(first.values.iter().map(|(name, _)| name))
            && comparison.values.iter().all(|(_, sample)| (sample.size(unit) - size).abs() <= size / 20.0)
    };
    comparisons.iter().all(is_balanced).then_some(())?;
    for comparison in rest {
        values
            .iter_mut()
            .zip(&comparison.values)
            .for_each(|(total, (_, sample))| total.1 = total.1 + *sample);
    }
    Some(Comparison { context: None, values, cells: comparisons.len() })
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn row(values: [&str; 2], failures: u64, runs: u64) -> Row {
        (values.map(Into::into).into(), Sample { failures, runs, hours: 1.0, ..Sample::default() })
    }

    #[test]
    fn tells_the_factor_that_matters_from_the_one_that_does_not() {
        let rows = [
            row(["a", "x"], 0, 200),
            row(["a", "y"], 0, 200),
            row(["b", "x"], 101, 200),
            row(["b", "y"], 96, 200),
        ];
        assert!(
            matches!(effect(&rows, 0, Unit::Run), Effect::Differs { comparison, higher: 1, .. } if comparison.values[0].0 == "b")
        );
        assert!(matches!(effect(&rows, 1, Unit::Run), Effect::None));
    }

    #[test]
    fn few_failures_ask_for_more_runs() {
        let rows = [row(["a", "x"], 2, 100), row(["b", "x"], 1, 100)];
        assert!(
            matches!(effect(&rows, 0, Unit::Run), Effect::Unknown { more } if (2000.0..2400.0).contains(&more))
        );
    }

    #[test]
    fn unequal_samples_do_not_pass_one_factor_off_as_another() {
        let rows = [
            row(["a", "x"], 900, 1000),
            row(["b", "x"], 9, 10),
            row(["a", "y"], 1, 10),
            row(["b", "y"], 100, 1000),
        ];
        assert!(!matches!(effect(&rows, 0, Unit::Run), Effect::Differs { .. }));
    }

    #[test]
    fn equal_rates_are_seldom_called_different() {
        let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        let mut is_false_alarm = || {
            let cells = ["a", "b", "c"].into_iter().flat_map(|first| [[first, "x"], [first, "y"]]);
            let rows: Vec<Row> = cells
                .map(|values| row(values, (0..100).filter(|_| random.random_bool(0.3)).count() as u64, 100))
                .collect();
            (0..2).any(|position| matches!(effect(&rows, position, Unit::Run), Effect::Differs { .. }))
        };
        assert!((0..400).filter(|_| is_false_alarm()).count() <= 20);
    }
}
