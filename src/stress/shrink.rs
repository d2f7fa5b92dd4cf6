//! Shrinks a generated program on real threads. Each candidate gets a worker of its own, for a moment.

use std::time::Duration;

use super::findings::{self, Found};
use super::orders::Assignment;
use super::session::Session;
use crate::engine::{Job, Limits, Progress};
use crate::generated;
use crate::record::{Finding, Signature};
use crate::support::clock::{self, Stopwatch};
use crate::workloads::generated::{Genome, WORKLOAD};
use crate::world::Kind;

const PER_CANDIDATE: Duration = Duration::from_millis(100);
const IN_ALL: Duration = Duration::from_secs(3);

/// The assignment for a smaller program, what that showed, and a sentence on how much smaller it is.
pub fn shrink<'a>(cell: &Assignment<'a>, seed: u64, mut found: Found) -> (Assignment<'a>, Found, String) {
    let mut assignment = cell.fixed_at(found.positions);
    if let Some(index) = WORKLOAD.drawn().filter(|_| found.drawn != 0) {
        assignment.rotations[index].values = vec![found.drawn];
    }
    found.finding.params = assignment.names_at(found.positions);
    let original = Genome::read(|index| assignment.rotations[index].values[0]);
    let (mut best, stopwatch) = ((assignment, found), Stopwatch::start());
    let shrunk = generated::shrink(original, |genome| {
        if stopwatch.elapsed() > IN_ALL || clock::interrupted() {
            return false;
        }
        let mut candidate = best.0.clone();
        for (rotation, value) in candidate.rotations.iter_mut().zip(genome.values()) {
            rotation.values = vec![value];
        }
        let job = Job::new(seed, Limits { duration: Some(PER_CANDIDATE), ..Limits::default() });
        let session = Session::run(&candidate, &job, seed, Progress::default());
        let mut findings = session.iter().flat_map(|session| findings::collect(&candidate, session));
        let again = findings.find(|found| is_same_fault(&found.finding, &best.1.finding));
        drop(findings);
        again.map(|found| best = (candidate, found)).is_some()
    });
    (best.0, best.1, generated::summary(original, shrunk))
}

/// Which kind of hang a smaller program shows can depend on its bystanders.
fn is_same_fault(one: &Finding, other: &Finding) -> bool {
    let hangs = |finding: &Finding| Kind::STUCK.contains(&finding.kind);
    Signature::of(one).matches(&Signature::of(other)) || (hangs(one) && hangs(other))
}
