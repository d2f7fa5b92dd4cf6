//! The search against made-up histories whose answer is known.

use lockrattle::bisect::{Conclusion, Kinds, NextRun, Search};
use lockrattle::record::Direction;
use lockrattle::world::Kind;
use proptest::prelude::{ProptestConfig, any, prop_assert, prop_assert_eq, proptest};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;

const BUG: Kind = Kind::WriteAfterDestroy;
const CONFIDENCE: f64 = 0.99;
/// How many runs on each end the driver allows before it gives up on their differing.
const PATIENCE: u32 = 400;

struct Finished {
    conclusion: Conclusion,
    runs: u32,
    revisions_run: usize,
}

/// `run` gives the kinds that one run shows, or nothing for a revision that does not build.
fn bisect(revisions: usize, setup: f64, mut run: impl FnMut(usize) -> Option<Kinds>) -> Finished {
    let mut search = Search::new(revisions, CONFIDENCE);
    for runs in 0..100_000 {
        let step = match search.next(setup) {
            NextRun::Survey(end) if search.evidence[end].runs() >= PATIENCE => search.give_up(setup),
            step => step,
        };
        match step {
            NextRun::Survey(revision) | NextRun::Test(revision) => match run(revision) {
                Some(kinds) => search.evidence[revision].add(kinds),
                None => search.evidence[revision].untestable = true,
            },
            NextRun::Done(conclusion) => {
                let revisions_run = search.evidence.iter().filter(|evidence| evidence.runs() > 0).count();
                return Finished { conclusion, runs, revisions_run };
            }
        }
    }
    panic!("the search did not end");
}

fn sometimes(random: &mut Random, kind: Kind, rate: f64) -> Kinds {
    if random.random_bool(rate) { kind.into() } else { Kinds::NONE }
}

fn answer(finished: &Finished) -> Option<(Direction, usize, usize)> {
    match &finished.conclusion {
        Conclusion::Found(found) => Some((found.direction, found.last_old, found.first_new)),
        _ => None,
    }
}

/// The runs that a plain bisection takes if it is told the failure rate, which the search is not. It runs
/// the ends in turn until one fails, then repeats each step until it fails or has passed often enough.
fn runs_by_repeating(random: &mut Random, revisions: usize, first_bad: usize, rate: f64) -> u32 {
    let steps = (revisions as f64).log2().ceil();
    let repeats = (((1.0 - CONFIDENCE) / steps).ln() / (1.0 - rate).ln()).ceil().max(1.0) as u32;
    let (mut good, mut bad, mut runs) = (0, revisions - 1, 2);
    while !random.random_bool(rate) {
        runs += 2;
    }
    while bad - good > 1 {
        let middle = (good + bad) / 2;
        let failure = (1..=repeats).find(|_| middle >= first_bad && random.random_bool(rate));
        runs += failure.unwrap_or(repeats);
        *(if failure.is_some() { &mut bad } else { &mut good }) = middle;
    }
    runs
}

#[test]
fn a_thousand_flaky_bisections_keep_the_confidence_and_beat_repeating() {
    let random = &mut Random::seed_from_u64(2016);
    let (mut wrong, mut unanswered, mut runs, mut repeated) = (0, 0, 0, 0);
    for number in 0..1000 {
        let rate = 0.02_f64.powf(f64::from(number) / 999.0);
        let change = random.random_range(1..64);
        let direction = [Direction::Broke, Direction::Fixed][number as usize % 2];
        let is_bad = |revision| (revision >= change) == (direction == Direction::Broke);
        let finished = bisect(64, 0.0, |revision| {
            Some(sometimes(random, BUG, if is_bad(revision) { rate } else { 0.0 }))
        });
        match answer(&finished) {
            Some(answer) => wrong += u32::from(answer != (direction, change - 1, change)),
            None => unanswered += 1,
        }
        runs += finished.runs;
        repeated += runs_by_repeating(random, 64, change, rate);
    }
    println!(
        "1000 bisections: {wrong} wrong, {unanswered} unanswered, {runs} runs; repeating takes {repeated}"
    );
    assert!(wrong + unanswered <= 10);
    assert!(runs < repeated);
}

/// How many of 100 bisections of 32 revisions miss a break at 20.
fn misses(mut run: impl FnMut(&mut Random, usize) -> Kinds) -> usize {
    let random = &mut Random::seed_from_u64(1);
    let missed = |_: &u32| {
        answer(&bisect(32, 0.0, |revision| Some(run(random, revision)))) != Some((Direction::Broke, 19, 20))
    };
    (0..100).filter(missed).count()
}

#[test]
fn a_failure_that_the_good_end_has_too_does_not_count() {
    for noise in [0.03, 0.3, 1.0] {
        let run = |random: &mut Random, revision| {
            sometimes(random, Kind::Abort, noise)
                | sometimes(random, BUG, if revision >= 20 { 0.5 } else { 0.0 })
        };
        assert!(misses(run) <= 3, "with noise in {noise} of the runs");
    }
}

#[test]
fn one_bug_may_show_as_several_kinds() {
    let run = |random: &mut Random, revision| match revision {
        ..20 => Kinds::NONE,
        20..26 => sometimes(random, Kind::Crash, 0.5),
        _ => sometimes(random, BUG, 0.5),
    };
    assert!(misses(run) <= 3);
}

#[test]
fn a_bug_that_starts_out_rarer_is_traced_to_its_start() {
    let rate = |revision| [0.0, 0.4, 1.0][usize::from(revision >= 20) + usize::from(revision >= 26)];
    assert!(misses(|random, revision| sometimes(random, BUG, rate(revision))) <= 3);
}

#[test]
fn a_failure_that_comes_and_goes_is_no_single_change() {
    for pattern in [&[0, 1, 0, 1][..], &[0, 0, 1, 0, 0], &[0, 1, 0, 0, 0, 0, 1, 1], &[1, 0, 0, 1, 0]] {
        let finished =
            bisect(pattern.len(), 0.0, |revision| Some([Kinds::NONE, BUG.into()][pattern[revision]]));
        let Conclusion::NoSingleChange { failing, clean } = finished.conclusion else {
            panic!("{pattern:?} gave {:?}", finished.conclusion);
        };
        let survey = if pattern.first() == pattern.last() { 2 * PATIENCE } else { 0 };
        assert!(finished.runs < survey + 80, "{pattern:?} took {} runs", finished.runs);
        assert_eq!((pattern[failing], pattern[clean]), (1, 0));
    }
}

#[test]
fn ends_that_are_alike_give_no_answer() {
    let random = &mut Random::seed_from_u64(3);
    for rate in [0.0, 0.05, 0.3, 1.0] {
        let answered =
            (0..25).filter(|_| answer(&bisect(8, 0.0, |_| Some(sometimes(random, BUG, rate)))).is_some());
        assert!(answered.count() <= 1, "at a rate of {rate}");
    }
}

#[test]
fn costly_revisions_get_more_runs_each_and_fewer_are_built() {
    let built = |setup| {
        let random = &mut Random::seed_from_u64(4);
        let mut one = |change| {
            bisect(300, setup, |r| Some(sometimes(random, BUG, if r >= change { 0.2 } else { 0.0 })))
        };
        (1..10).map(|tenth| one(tenth * 30).revisions_run).sum::<usize>()
    };
    assert!(built(60.0) * 2 < built(0.0));
}

#[test]
fn a_long_stretch_that_does_not_build_is_jumped_over() {
    let mut wasted = 0;
    let finished = bisect(300, 60.0, |revision| {
        let is_broken = (100..200).contains(&revision);
        wasted += u32::from(is_broken);
        (!is_broken).then(|| if revision >= 250 { BUG.into() } else { Kinds::NONE })
    });
    assert_eq!(answer(&finished), Some((Direction::Broke, 249, 250)));
    assert!(wasted <= 10, "{wasted} builds failed");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_certain_failure_is_placed_where_a_linear_scan_places_it(
        unbuildable in proptest::collection::vec(proptest::bool::weighted(0.25), 2..40),
        change in any::<proptest::sample::Index>(),
        broke in any::<bool>(),
        costly in any::<bool>(),
    ) {
        let count = unbuildable.len();
        let change = 1 + change.index(count - 1);
        let run = |revision: usize| (!unbuildable[revision]).then(|| if (revision >= change) == broke { BUG.into() } else { Kinds::NONE });
        let finished = bisect(count, if costly { 60.0 } else { 0.0 }, run);
        if unbuildable[0] || unbuildable[count - 1] {
            prop_assert!(matches!(finished.conclusion, Conclusion::UntestableEnd(end) if unbuildable[end]));
        } else {
            let last_old = (0..change).rfind(|&revision| !unbuildable[revision]).unwrap();
            let first_new = (change..count).find(|&revision| !unbuildable[revision]).unwrap();
            let direction = if broke { Direction::Broke } else { Direction::Fixed };
            prop_assert_eq!(answer(&finished), Some((direction, last_old, first_new)));
        }
    }
}
