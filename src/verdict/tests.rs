use std::sync::Arc;
use std::time::Duration;

use super::{Observed, Obstacle, Searched, judge};
use crate::engine::{Limits, Progress};
use crate::libc::Libc;
use crate::plan::Cell;
use crate::record::{Engine, Finding, Outcome, Tally, Verdict};
use crate::world::Kind;

fn observed(rounds: u64, reached: u64) -> Observed {
    Observed { counts: Progress { rounds, reached, hits: 0 }, ..Observed::default() }
}

fn with_untried_value(mut observed: Observed) -> Observed {
    let values =
        [("stack", 3), ("heap", 0)].map(|(value, rounds)| (value.into(), Tally { rounds, reached: 0 }));
    observed.rotation.insert("storage".into(), values.into());
    observed
}

fn outcome(observed: Observed, rounds: Option<u64>) -> Outcome {
    let cell = Cell::new(0, Engine::Stress, Arc::new(Libc::host().unwrap()));
    judge(&cell, observed, &Limits { rounds, ..Limits::default() }, Duration::from_secs(2))
}

#[test]
fn nothing_is_no_pass() {
    assert_eq!(outcome(Observed::default(), None).verdict, Verdict::Inconclusive);
}

#[test]
fn a_pass_takes_a_hundred_rounds_in_the_race_and_every_value() {
    assert_eq!(outcome(observed(5000, 100), None).verdict, Verdict::Pass);
    assert_eq!(outcome(observed(5000, 99), None).verdict, Verdict::Inconclusive);
    let untried = outcome(with_untried_value(observed(5000, 5000)), None);
    assert_eq!(untried.verdict, Verdict::Inconclusive);
    assert!(untried.reason.unwrap().contains("storage=heap"));
}

#[test]
fn a_complete_search_and_a_count_of_rounds_lower_the_floor_but_not_to_nothing() {
    let complete = |reached| Observed { searched: Some(Searched::Everything), ..observed(40, reached) };
    assert_eq!(outcome(complete(3), None).verdict, Verdict::Pass);
    assert_eq!(outcome(complete(0), None).verdict, Verdict::Inconclusive);

    let counted = outcome(with_untried_value(observed(40, 3)), Some(40));
    assert_eq!((counted.verdict, counted.notes.len()), (Verdict::Pass, 1));
    assert_eq!(outcome(observed(40, 0), Some(40)).verdict, Verdict::Inconclusive);
    assert_eq!(outcome(observed(39, 3), Some(40)).verdict, Verdict::Inconclusive);
}

#[test]
fn the_time_needed_follows_the_rate_unless_time_is_no_remedy() {
    assert_eq!(outcome(observed(5000, 50), None).seconds_needed, Some(12.0));
    assert_eq!(outcome(observed(5000, 1), None).seconds_needed, Some(8.0));
    assert_eq!(outcome(observed(5_000_000, 0), None).seconds_needed, None);
    assert_eq!(outcome(observed(5000, 100), None).seconds_needed, None);
}

#[test]
fn an_obstacle_outweighs_any_count_and_a_finding_any_obstacle() {
    for (obstacle, verdict) in [
        (Obstacle::Inapplicable("a".into()), Verdict::Skip),
        (Obstacle::Broken("b".into()), Verdict::Error),
        (Obstacle::Doubt("c".into()), Verdict::Inconclusive),
    ] {
        let hindered = || Observed { obstacle: Some(obstacle.clone()), ..observed(5000, 5000) };
        assert_eq!(outcome(hindered(), None).verdict, verdict);
        let findings = vec![Finding::new(Kind::Crash, "")];
        assert_eq!(outcome(Observed { findings, ..hindered() }, None).verdict, Verdict::Fail);
    }
}
