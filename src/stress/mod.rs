//! The stress engine: real threads in a worker process, on the real library under its own loader.

mod findings;
mod foreign;
mod modules;
mod orders;
mod processes;
mod session;
mod shared;
mod shrink;
mod tally;
mod throughput;
mod watchdog;
mod worker;

pub use throughput::{SAMPLE_TIME, sample};

use std::time::Duration;

use self::findings::Found;
use self::orders::Assignment;
use self::session::{Session, WorkerEnd};
use crate::engine::{Job, Limits, Progress};
use crate::generated;
use crate::host::Host;
use crate::libc::Arch;
use crate::plan::Cell;
use crate::record::Finding;
use crate::tuning::{self, Aim};
use crate::verdict::{Observed, Obstacle};
use crate::world::Kind;

/// How long to look for the instruction behind a damaged pattern. It usually takes a few rounds.
const PIN_DOWN: Duration = Duration::from_millis(600);
/// How much longer, while a busy host has let too few rounds reach the race for a miss to mean anything.
const PIN_DOWN_OVERTIME: Duration = Duration::from_secs(3);
const PIN_DOWN_REACHED: u64 = 200;

/// Runs one cell.
pub fn run(cell: &Cell, job: &Job, host: &Host) -> Observed {
    let mut assignment = match obstacle(cell, host).map_or_else(|| Assignment::new(cell, host), Err) {
        Ok(assignment) => assignment,
        Err(reason) => return Obstacle::Inapplicable(reason).into(),
    };
    let mut observed = Observed { cpus: assignment.cpus.clone(), ..Observed::default() };
    observed
        .notes
        .extend(foreign::worker(&cell.libc).map(|_| "This ran under qemu-user, not on hardware.".into()));
    // With `--keep-going`, a finding that ends a worker is followed by a fresh worker.
    let (mut seed, mut symptoms) = (job.seed, Observed::default());
    let mut excused_round = 0;
    let end = loop {
        let session = match Session::run(&assignment, job, seed, observed.counts) {
            Ok(session) => session,
            Err(error) => break WorkerEnd::Broken(format!("{error:#}")),
        };
        if assignment.may_straddle && session.died_straddling() {
            (assignment.may_straddle, excused_round) = (false, session.progress().rounds);
            observed.notes.push(
                "A round failed in a way that shutting a page of its object can cause, so the cell began again without that."
                    .into(),
            );
            continue;
        }
        tally::add(&mut observed, &assignment, &session);
        let mut found = findings::collect(&assignment, &session);
        // What a trap has explained needs no further worker.
        found.sort_by_key(|found| !found.trapped);
        for found in found {
            if symptoms.add_finding(found.finding.clone()) {
                observed.add_finding(explain(&assignment, job, seed, found));
            }
        }
        let rounds = observed.counts.rounds;
        let work_left = job.limits.rounds.is_none_or(|most| rounds < most) && !job.is_over(true);
        if !(job.limits.keep_going && work_left && session.ended_in_finding()) {
            break session.ending;
        }
        seed = seed.wrapping_add(1);
    };
    let rounds = observed.counts.rounds;
    observed.obstacle = match end {
        WorkerEnd::Broken(reason) => Some(Obstacle::Broken(reason)),
        WorkerEnd::Inapplicable(reason) => Some(Obstacle::Inapplicable(reason)),
        WorkerEnd::CutOff(Some(reason)) => Some(Obstacle::Doubt(reason)),
        WorkerEnd::Reported | WorkerEnd::Stuck(_) => {
            Some(Obstacle::Doubt("the worker stopped at a fault that it could not describe".into()))
        }
        _ if could_have_recurred(excused_round, rounds, job.limits.rounds) => None,
        WorkerEnd::Finished | WorkerEnd::CutOff(None) => Some(Obstacle::Doubt(format!(
            "round {excused_round} failed with a page of its object shut, and only {rounds} have run without that; give the cell more time"
        ))),
    };
    tally::annotate(&mut observed, &assignment);
    observed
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
    cell.elision_obstacle(&host.info).map(Into::into).or_else(|| cell.unwinding_obstacle())
}

/// Makes a finding as small and as exact as further workers can.
fn explain(assignment: &Assignment, job: &Job, seed: u64, found: Found) -> Finding {
    if !generated::is(assignment.cell.workload()) {
        return pin_down(assignment, job, seed, found);
    }
    let (assignment, found, shrinkage) = shrink::shrink(assignment, seed, found);
    let finding = pin_down(&assignment, job, seed, found);
    let sentences: Vec<String> = finding.found.iter().cloned().chain([shrinkage]).collect();
    Finding { found: Some(sentences.join(" ")), ..finding }
}

/// A changed pattern shows neither the instruction nor the true width of a write, and a late read shows
/// only through what the call does next. So this runs the same parameters again on guard pages, and
/// prefers what a trap sees.
fn pin_down(
    assignment: &Assignment,
    job: &Job,
    seed: u64,
    Found { finding, positions, trapped, .. }: Found,
) -> Finding {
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
    // A cell that goes on may have several faults, and this one must not be taken for another.
    again.wanted_offset = finding.offset.filter(|_| job.limits.keep_going);
    let keep_going = again.wanted_offset.is_some();
    let job = Job::new(seed, Limits { duration: Some(PIN_DOWN), overtime, keep_going, ..Limits::default() });
    let session = Session::run(&again, &job, seed, Progress::default());
    let explains = |cause: &Found| {
        let same_call = cause.finding.function == finding.function;
        let span =
            cause.finding.offset.map(|start| start..start + i64::from(cause.finding.size.unwrap_or(1)));
        cause.trapped
            && again.wanted_offset.is_none_or(|offset| span.is_some_and(|span| span.contains(&offset)))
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
