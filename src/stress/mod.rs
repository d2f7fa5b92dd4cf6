//! The stress engine: real threads in a worker process, on the real library under its own loader.

mod findings;
mod foreign;
mod modules;
mod orders;
mod session;
mod shared;
mod shrink;
mod tally;
mod throughput;
mod watchdog;
mod worker;

pub use throughput::{SAMPLE_TIME, sample};

use std::collections::HashSet;
use std::time::Duration;

use self::findings::Found;
use self::orders::Assignment;
use self::session::{Ending, Session};
use crate::engine::{Job, Limits, Progress};
use crate::generated;
use crate::host::Host;
use crate::libc::Arch;
use crate::plan::Cell;
use crate::record::{Elision, Finding, Outcome, Verdict};
use crate::tuning::{self, Aim};
use crate::world::Kind;

/// How long to look for the instruction behind a damaged pattern. It usually takes a few rounds.
const PIN_DOWN: Duration = Duration::from_millis(600);
/// How much longer, while a busy host has let too few rounds reach the race for a miss to mean anything.
const PIN_DOWN_OVERTIME: Duration = Duration::from_secs(3);
const PIN_DOWN_REACHED: u64 = 200;

/// Runs one cell.
pub fn run(cell: &Cell, job: &Job, host: &Host) -> Outcome {
    let mut assignment = match obstacle(cell, host).map_or_else(|| Assignment::new(cell, host), Err) {
        Ok(assignment) => assignment,
        Err(reason) => return Outcome::skip(reason),
    };
    let mut outcome = Outcome::new(Verdict::Pass, None);
    outcome
        .notes
        .extend(foreign::worker(&cell.libc).map(|_| "This ran under qemu-user, not on hardware.".into()));
    outcome.cpus.clone_from(&assignment.cpus);
    // With `--keep-going`, a finding that ends a worker is followed by a fresh worker.
    let (mut seed, mut symptoms) = (job.seed, HashSet::new());
    let mut excused_round = 0;
    let mut ending = loop {
        let so_far = Progress { rounds: outcome.rounds, reached: outcome.reached, hits: outcome.hits };
        let session = match Session::run(&assignment, job, seed, so_far) {
            Ok(session) => session,
            Err(error) => break Ending::Broken(format!("{error:#}")),
        };
        if assignment.may_straddle && session.died_straddling() {
            (assignment.may_straddle, excused_round) = (false, session.progress().rounds);
            outcome.notes.push(
                "A round failed in a way that aim=straddle can cause, so the cell began again without it."
                    .into(),
            );
            continue;
        }
        tally::add(&mut outcome, &assignment, &session);
        for found in findings::collect(&assignment, &session) {
            if symptoms.insert(found.finding.kind) {
                let finding = explain(&assignment, seed, found);
                if outcome.findings.iter().all(|known| known.kind != finding.kind) {
                    outcome.findings.push(finding);
                }
            }
        }
        let work_left = job.limits.rounds.is_none_or(|rounds| outcome.rounds < rounds) && !job.is_over(true);
        if !(job.limits.keep_going && work_left && session.ended_in_finding()) {
            break session.ending;
        }
        seed = seed.wrapping_add(1);
    };
    if matches!(ending, Ending::Finished | Ending::CutOff(None))
        && !could_have_recurred(excused_round, outcome.rounds, job.limits.rounds)
    {
        ending = Ending::CutOff(Some(format!(
            "round {excused_round} failed under aim=straddle, and only {} have run without it; give the cell more time",
            outcome.rounds
        )));
    }
    judge(&mut outcome, &assignment, ending);
    outcome
}

/// A failure is the straddle's doing only if it has had ample chance to recur without one.
fn could_have_recurred(failed_round: u64, rounds_since: u64, round_limit: Option<u64>) -> bool {
    rounds_since >= (2 * failed_round).min(round_limit.unwrap_or(u64::MAX))
}

/// Why the cell cannot apply on this host, if it cannot.
fn obstacle(cell: &Cell, host: &Host) -> Option<String> {
    if cell.libc.arch != Arch::HOST && foreign::worker(&cell.libc).is_none() {
        return Some(format!("stress runs only {} code on this host; use --engine explore", Arch::HOST));
    }
    if let Some(need) = cell.workload().needs.first() {
        return Some(format!("it needs {need}; use --engine explore"));
    }
    cell.elision_obstacle(&host.info).map(Into::into)
}

/// Makes a finding as small and as exact as further workers can.
fn explain(assignment: &Assignment, seed: u64, found: Found) -> Finding {
    if !generated::is(assignment.cell.workload()) {
        return pin_down(assignment, seed, found);
    }
    let (assignment, found, shrinkage) = shrink::shrink(assignment, seed, found);
    let finding = pin_down(&assignment, seed, found);
    let sentences: Vec<String> = finding.found.iter().cloned().chain([shrinkage]).collect();
    Finding { found: Some(sentences.join(" ")), ..finding }
}

/// A changed pattern shows neither the instruction nor the true width of a write, and a late read shows
/// only through what the call does next. So this runs the same parameters again on guard pages, and
/// prefers what a trap sees.
fn pin_down(assignment: &Assignment, seed: u64, Found { finding, positions, trapped, .. }: Found) -> Finding {
    let workload = assignment.cell.workload();
    if trapped
        || !workload.races_destroy
        || matches!(finding.kind, Kind::Exclusion | Kind::LostWakeup | Kind::SlowProgress)
    {
        return finding;
    }
    let mut again = assignment.fixed_at(positions);
    again.traps_only = true;
    again.rotations[workload.parameters.len() + tuning::AIM].values =
        [Aim::Step, Aim::Stall].map(|aim| aim as u64).into();
    again.least_reached = PIN_DOWN_REACHED;
    // A hang takes its time to show again, and then has no more to say.
    let overtime = if Kind::STUCK.contains(&finding.kind) { Duration::ZERO } else { PIN_DOWN_OVERTIME };
    let job = Job::new(seed, Limits { duration: Some(PIN_DOWN), overtime, ..Limits::default() });
    let session = Session::run(&again, &job, seed, Progress::default());
    let explains = |cause: &Found| {
        let same_call = cause.finding.function == finding.function;
        cause.trapped
            && (cause.finding.kind == Kind::WriteAfterDestroy || (same_call && finding.offset.is_none()))
    };
    let Some(cause) = session.iter().flat_map(|session| findings::collect(&again, session)).find(explains)
    else {
        return finding;
    };
    let symptom = match finding.offset {
        Some(_) => "It showed as a changed pattern.".into(),
        None => format!("It first showed as: {}", finding.message),
    };
    let found = Some(format!("{symptom} A guard page then caught the instruction."));
    Finding { params: finding.params, found, ..cause.finding }
}

fn judge(outcome: &mut Outcome, assignment: &Assignment, ending: Ending) {
    let workload = assignment.cell.workload();
    tally::annotate(outcome, assignment);
    if !outcome.findings.is_empty() {
        outcome.verdict = Verdict::Fail;
        outcome.hits = outcome.hits.max(1);
        return;
    }
    let (verdict, reason) = match ending {
        Ending::Broken(reason) => (Verdict::Error, reason),
        Ending::Inapplicable(reason) => (Verdict::Skip, reason),
        Ending::CutOff(Some(reason)) => (Verdict::Inconclusive, reason),
        _ if outcome.elision_active != (assignment.cell.elision == Elision::On) && outcome.rounds > 0 => {
            let state = if outcome.elision_active { "active" } else { "inactive" };
            (Verdict::Skip, format!("elision stayed {state}: this build does not obey the switch"))
        }
        _ if outcome.reached == 0 => return outcome.conclude_unreached("round", workload.race),
        _ => {
            outcome.coverage =
                Some(format!("In {} of {} rounds {}.", outcome.reached, outcome.rounds, workload.race));
            return;
        }
    };
    outcome.conclude(verdict, reason);
}

#[cfg(test)]
mod tests {
    use super::could_have_recurred;

    #[test]
    fn a_straddle_is_blamed_only_after_twice_the_rounds_or_all_of_them() {
        assert!(could_have_recurred(0, 0, None));
        assert!(!could_have_recurred(500, 999, None));
        assert!(could_have_recurred(500, 1000, None));
        assert!(!could_have_recurred(500, 599, Some(600)));
        assert!(could_have_recurred(500, 600, Some(600)));
    }
}
