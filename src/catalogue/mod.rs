//! Known upstream bugs, and which of them a finding looks like.
//!
//! A match rests on the evidence alone and never on a version, because vendors backport both fixes and bugs.

mod bugs;
mod sign;

use self::bugs::{BUGS, Bug, DISCOVERIES, Discovery, EXCUSES};
use crate::libc::Flavour;
use crate::record::{CellRecord, Finding};

/// Tells each of a workload's findings which known bug it looks like, if any.
pub fn annotate(record: &mut CellRecord) {
    let mut findings = std::mem::take(&mut record.outcome.findings);
    for finding in &mut findings {
        identify(record, finding);
        let excuse = EXCUSES.iter().find(|(sign, _)| sign.fits(record, finding));
        finding.hints.extend(excuse.map(|(_, excuse)| (*excuse).into()));
    }
    record.outcome.findings = findings;
}

fn identify(record: &CellRecord, finding: &mut Finding) {
    let is_bare = record.preload.is_empty();
    let bug = BUGS.iter().find(|bug| bug.flavour == record.libc.kind && bug.sign.fits(record, finding));
    let discovery = DISCOVERIES.iter().find(|discovery| {
        record.libc.kind == Flavour::Glibc && is_bare && discovery.sign.fits(record, finding)
    });
    match (bug, discovery) {
        (Some(Bug { name, link, fixed_in, remark, sign, .. }), _) if is_bare || sign.is_direct() => {
            finding.known_bug = Some((*name).into());
            finding.hints.push(format!("Looks like {name}, fixed in {fixed_in}: {link}"));
            finding.hints.extend(remark.map(Into::into));
        }
        (Some(_), _) => finding.hints.push(
            "This is not named as a known bug, since a preload could be the cause. Try it with --preload none."
                .into(),
        ),
        (None, Some(Discovery { what, avoid_by, .. })) => finding.hints.extend([
            format!("This is not a known upstream bug, but lockrattle has met its like: {what}."),
            format!("To avoid that one, {avoid_by}."),
        ]),
        (None, None) => finding.hints.push("This is not one of the bugs that lockrattle knows.".into()),
    }
}
