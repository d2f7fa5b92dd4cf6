//! Turns the end of a search into its record.

use super::evidence::Kinds;
use super::revisions::Revisions;
use super::search::{Boundary, Conclusion};
use super::track::{Track, kinds_in};
use crate::record::{BisectRecord, Direction, RevisionRecord};

/// Why a bisect stopped.
pub enum StopReason {
    Concluded(Conclusion),
    OutOfBudget,
    Interrupted,
}

pub fn record(track: &Track, revisions: &Revisions, stop: &StopReason) -> BisectRecord {
    let boundary = match stop {
        StopReason::Concluded(Conclusion::Found(boundary)) => Some(boundary),
        _ => None,
    };
    let counted = !boundary.map_or(Kinds::NONE, |boundary| boundary.ignored);
    let evidence = &track.search.evidence;
    let row = |revision: usize| RevisionRecord {
        position: revision + 1,
        name: revisions.name(revision),
        about: revisions.about(revision),
        runs: evidence[revision].runs(),
        failures: evidence[revision].failures(counted),
        kinds: evidence[revision].kinds().list(),
        problem: track.problems[revision].clone(),
    };
    let was_tried = |&revision: &usize| evidence[revision].runs() > 0 || evidence[revision].untestable;
    let failing = boundary.map(|boundary| match boundary.direction {
        Direction::Broke => boundary.first_new,
        Direction::Fixed => boundary.last_old,
    });
    let examples = failing.map_or(&[][..], |revision| &track.examples[revision]);
    let mut example = examples.iter().find(|record| !(kinds_in(record) & counted).is_empty()).cloned();
    if let Some(example) = &mut example {
        example.outcome.findings.retain(|finding| counted.contains(finding.kind));
    }
    BisectRecord {
        change: boundary.map(|boundary| boundary.direction),
        last_old: boundary.map(|boundary| revisions.name(boundary.last_old)),
        first_new: boundary.map(|boundary| revisions.name(boundary.first_new)),
        confidence: boundary.map(|boundary| rounded_down(boundary.confidence)),
        reason: reason(track, revisions, stop),
        untested: boundary
            .iter()
            .flat_map(|b| b.last_old + 1..b.first_new)
            .map(|r| revisions.name(r))
            .collect(),
        ignored_kinds: (!counted).list(),
        workload: track.template.name().into(),
        total_revisions: revisions.count(),
        revisions: (0..revisions.count()).filter(was_tried).map(row).collect(),
        example: example.map(Box::new),
    }
}

/// Never to 1: no number of runs gives certainty.
fn rounded_down(confidence: f64) -> f64 {
    (confidence * 1e6).floor().min(999_999.0) / 1e6
}

fn reason(track: &Track, revisions: &Revisions, stop: &StopReason) -> Option<String> {
    let name = |revision: &usize| revisions.name(*revision);
    let so_far = || match track.search.range() {
        Some(Boundary { direction, last_old, first_new, .. }) => {
            let verb = if direction == Direction::Broke { "broke" } else { "was fixed" };
            format!("So far it seems that it {verb} after {} and by {}", name(&last_old), name(&first_new))
        }
        None => "The two ends have not differed so far".into(),
    };
    Some(match stop {
        StopReason::Concluded(Conclusion::Found(_)) => return None,
        StopReason::Concluded(Conclusion::NoDifference) => match track.ends()[0].kinds().list() {
            kinds if kinds.is_empty() => {
                "Neither end failed. A rarer failure needs longer: pass --budget, or a larger --duration."
                    .into()
            }
            kinds => {
                let kinds: Vec<_> = kinds.iter().map(|kind| kind.name()).collect();
                format!(
                    "Both ends fail in the same way ({}), so no single change lies between them.",
                    kinds.join(", ")
                )
            }
        },
        StopReason::Concluded(Conclusion::NoSingleChange { failing, clean }) => format!(
            "The evidence fits no single change: {} fails but {} does not, so the failure comes and goes. \
             Bisect a shorter range.",
            name(failing),
            name(clean)
        ),
        StopReason::Concluded(Conclusion::UntestableEnd(end)) => format!(
            "The {} end, {}, cannot be tested: {}",
            if *end == 0 { "old" } else { "new" },
            name(end),
            track.problems[*end].as_deref().unwrap_or_default()
        ),
        StopReason::OutOfBudget => {
            format!("The budget ran out. {}. The same command goes on from here.", so_far())
        }
        StopReason::Interrupted => format!("Interrupted. {}. The same command goes on from here.", so_far()),
    })
}
