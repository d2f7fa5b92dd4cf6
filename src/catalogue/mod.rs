//! Known bugs, and which of them a finding looks like.
//!
//! A match rests on typed evidence alone. It never rests on a version, because vendors backport both fixes
//! and bugs, nor on how a message is worded. One exception: the scenario in a generated program is told by the
//! field that a thread sleeps on, and `libc::layout` names that by version.

mod barriers;
mod bugs;
mod symptom;
#[cfg(test)]
mod tests;

use self::barriers::MISSING_BARRIERS;
use self::bugs::{BUGS, Bug, EXCUSES, Source};
use crate::record::{CellRecord, Finding};
use crate::world::Kind;

/// Tells each of a workload's findings which known bug it looks like, if any.
pub fn annotate(record: &mut CellRecord) {
    let mut findings = std::mem::take(&mut record.outcome.findings);
    for finding in &mut findings {
        identify(record, finding);
        let excuse = EXCUSES.iter().find(|(symptom, _)| symptom.fits(record, finding));
        finding.hints.extend(excuse.map(|(_, excuse)| (*excuse).into()));
    }
    record.outcome.findings = findings;
}

fn identify(record: &CellRecord, finding: &mut Finding) {
    // A rare hang or crash may first show with weak accesses that it can do without.
    let may_be_strong =
        finding.orderings.is_empty() || Kind::STUCK.contains(&finding.kind) || finding.kind == Kind::Crash;
    let mut candidates = MISSING_BARRIERS.iter().chain(BUGS.iter().filter(|_| may_be_strong));
    let bug = candidates.find(|bug| bug.flavour == record.libc.kind && bug.symptom.fits(record, finding));
    match bug {
        Some(Bug { name, source, remark, symptom, .. }) if record.preload.is_empty() || symptom.is_direct() => {
            finding.known_bug = Some((*name).into());
            finding.hints.push(match source {
                Source::Upstream { link, fixed_in } => format!("Looks like {name}, fixed in {fixed_in}: {link}"),
                Source::Ours { what, seen_in } => format!(
                    "Looks like {name}, {what}, which lockrattle found in {seen_in}. We know of no upstream report."
                ),
            });
            finding.hints.extend(remark.map(Into::into));
        }
        Some(_) => finding.hints.push(
            "This is not named as a known bug, since a preload could be the cause. Try it with --preload none."
                .into(),
        ),
        None => finding.hints.push("This is not one of the bugs that lockrattle knows.".into()),
    }
}
