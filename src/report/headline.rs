//! A review in one line, and its counts.

use super::all_clear::{caveats, exposure};
use super::grouping::group;
use crate::record::Summary;
use crate::results::{Review, Standing};
use crate::support::text::{counted, grouped, listed, one_line};

const MOST_BUGS: usize = 12;

pub(super) fn headline(review: &Review, summary: &Summary) -> String {
    let mut parts = vec![match (summary.new, review.compared) {
        (0, _) if summary.pass + summary.fail == 0 => "Nothing was tested".into(),
        (0, true) => "Nothing new".into(),
        (0, false) if summary.fail > 0 => "No unexpected fault was found".into(),
        (0, false) if review.records().any(|record| exposure(record).ignored > 0) => {
            "No fault that counts was found".into()
        }
        (0, false) => "No fault was found".into(),
        (new, true) => format!("{} ({})", counted(new as u64, "new failure"), causes(review)),
        (new, false) => format!("{} ({})", counted(new as u64, "failure"), causes(review)),
    }];
    let gone = review.cases.iter().filter(|case| !case.gone().is_empty()).count();
    parts.extend(nonzero(&[
        (summary.still_there, "still there"),
        (summary.fixed, "fixed"),
        (summary.expected, "expected"),
        (gone, "expected but gone"),
    ]));
    let caveats = caveats(review);
    parts.extend((!caveats.is_empty()).then(|| format!("but {}", caveats.join(", and "))));
    let open = summary.inconclusive + summary.error + summary.missing;
    let gaps: Vec<String> = [
        (open > 0).then(|| format!("{} without a result", counted(open as u64, "cell"))),
        (summary.missing_runs > 0)
            .then(|| format!("{} missing", counted(summary.missing_runs as u64, "run"))),
    ]
    .into_iter()
    .flatten()
    .collect();
    match gaps.is_empty() {
        true => format!("{}.", parts.join(", ")),
        false => format!("{}. Incomplete: {}.", parts.join(", "), gaps.join(", ")),
    }
}

/// Such as "deadlock in mutex-contend, crash in program and 2 more".
fn causes(review: &Review) -> String {
    let causes = review.with(Standing::New).filter_map(|case| {
        let (finding, workload) = (case.worst_finding(), &case.entry.record?.workload);
        let kind = finding.map_or("failure", |finding| finding.kind.name());
        Some((kind, workload, finding.and_then(|finding| finding.known_bug.as_ref())))
    });
    let distinct = group(causes.map(|cause| (cause, cause)));
    let causes = listed(distinct.iter().map(|same| one_line(&format!("{} in {}", same[0].0, same[0].1))), 2);
    let bugs = group(distinct.iter().filter_map(|same| same[0].2).map(|bug| (bug, bug)));
    match bugs.len() {
        0 => causes,
        _ => format!("{causes}; known: {}", listed(bugs.iter().map(|same| one_line(same[0])), MOST_BUGS)),
    }
}

/// Such as "12 passed, 1 failed".
pub(super) fn counts(summary: &Summary) -> String {
    let counts = nonzero(&[
        (summary.pass, "passed"),
        (summary.fail, "failed"),
        (summary.inconclusive, "inconclusive"),
        (summary.skip, "skipped"),
        (summary.error, "could not run"),
        (summary.missing, "missing"),
    ]);
    if counts.is_empty() { "none".into() } else { counts.join(", ") }
}

fn nonzero(counts: &[(usize, &str)]) -> Vec<String> {
    counts.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{} {what}", grouped(*n as u64))).collect()
}
