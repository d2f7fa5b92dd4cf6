//! The stress engine: real threads in a worker process, on the real library under its own loader.

mod findings;
mod modules;
mod orders;
mod session;
mod shared;
mod tally;
mod watchdog;
mod worker;

use std::time::Duration;

use self::orders::Assignment;
use self::session::{Ending, Session};
use crate::board::Report;
use crate::engine::{Job, Limits, Progress};
use crate::host::Host;
use crate::libc::Arch;
use crate::plan::Cell;
use crate::record::{Elision, Finding, Outcome, Verdict};
use crate::tuning::{self, Aim};
use crate::world::Kind;

/// How long to look for the instruction behind a damaged pattern. It usually takes a few rounds.
const PIN_DOWN: Duration = Duration::from_millis(600);

/// Runs one cell.
pub fn run(cell: &Cell, job: &Job, host: &Host) -> Outcome {
    let assignment = match obstacle(cell, host).map_or_else(|| Assignment::new(cell, host), Err) {
        Ok(assignment) => assignment,
        Err(reason) => return Outcome::skip(reason),
    };
    let mut outcome = Outcome::new(Verdict::Pass, None);
    outcome.cpus.clone_from(&assignment.cpus);
    // With `--keep-going`, a finding that ends a worker is followed by a fresh worker.
    let mut seed = job.seed;
    let ending = loop {
        let so_far = Progress { rounds: outcome.rounds, reached: outcome.reached, hits: outcome.hits };
        let session = match Session::run(&assignment, job, seed, so_far) {
            Ok(session) => session,
            Err(error) => break Ending::Broken(format!("{error:#}")),
        };
        tally::add(&mut outcome, &assignment, &session);
        for (finding, report) in findings::collect(&assignment, &session) {
            if outcome.findings.iter().all(|known| known.kind != finding.kind) {
                outcome.findings.push(pin_down(&assignment, seed, finding, report));
            }
        }
        let work_left = job.limits.rounds.is_none_or(|rounds| outcome.rounds < rounds) && !job.is_over(true);
        if !(job.limits.keep_going && work_left && session.ended_in_finding()) {
            break session.ending;
        }
        seed = seed.wrapping_add(1);
    };
    judge(&mut outcome, &assignment, ending);
    outcome
}

/// Why the cell cannot apply on this host, if it cannot.
fn obstacle(cell: &Cell, host: &Host) -> Option<String> {
    if cell.libc.arch != Arch::HOST {
        return Some(format!("stress runs only {} code on this host; use --engine explore", Arch::HOST));
    }
    match cell.elision {
        Elision::On if !cell.libc.has_elision => Some("this libc has no elision code".into()),
        Elision::On if !host.info.htm => Some("this CPU has no hardware transactional memory".into()),
        _ => None,
    }
}

/// A changed pattern shows neither the instruction nor the true width of its write. So this runs the
/// same parameters again on guard pages, and prefers what a trap sees.
fn pin_down(assignment: &Assignment, seed: u64, finding: Finding, report: Option<Report>) -> Finding {
    let Some(report) = report.filter(findings::is_from_pattern).filter(|_| assignment.cell.workload().parts)
    else {
        return finding;
    };
    let mut again = assignment.fixed_at(report.positions);
    again.traps_only = true;
    again.rotations[assignment.cell.workload().parameters.len() + tuning::AIM].values =
        vec![Aim::Step as u64];
    let job = Job::new(seed, Limits { duration: Some(PIN_DOWN), ..Limits::default() });
    let trapped = Session::run(&again, &job, seed, Progress::default())
        .map(|session| findings::collect(&again, &session));
    match trapped.into_iter().flatten().find(|(trapped, _)| trapped.kind == Kind::WriteAfterDestroy) {
        Some((trapped, _)) => {
            let found = Some("A changed pattern showed it; a guard page then caught the instruction.".into());
            Finding { params: finding.params, found, ..trapped }
        }
        None => finding,
    }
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
        _ if outcome.reached == 0 => {
            let rounds = outcome.rounds;
            (
                Verdict::Inconclusive,
                format!("the race was not reached: in none of {rounds} rounds {}", workload.race),
            )
        }
        _ => {
            outcome.coverage =
                Some(format!("In {} of {} rounds {}.", outcome.reached, outcome.rounds, workload.race));
            return;
        }
    };
    outcome.conclude(verdict, reason);
}
