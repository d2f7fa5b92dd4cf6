//! A cell's past: what it last said, since when it has failed, and what changed then.

use super::Entry;
use crate::record::{Signature, Verdict};

/// How long a cell has had a finding.
#[derive(Clone, Debug)]
pub struct Since<'a> {
    /// The first result that has it, since the cell last passed.
    pub first: Entry<'a>,
    /// How many times the cell has failed from then on.
    pub runs: usize,
    /// The result before it, if the history goes back so far.
    pub before: Option<Entry<'a>>,
}

/// One difference between two results of a cell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub what: String,
    pub from: String,
    pub to: String,
}

impl Entry<'_> {
    fn shows(&self, signature: &Signature) -> bool {
        self.record.is_some_and(|record| {
            record.outcome.findings.iter().any(|finding| Signature::of(finding).matches(signature))
        })
    }

    /// What differs from `earlier` in the things that a cell's key leaves open.
    pub fn changes_from(&self, earlier: &Self) -> Vec<Change> {
        let facts = |entry: &Self| {
            let short = |id: &str| id.chars().take(12).collect::<String>();
            let mut facts = Vec::new();
            if let Some(record) = entry.record {
                let libc = &record.libc;
                facts.push(("libc".to_owned(), format!("{} ({})", libc.version, short(&libc.id))));
                facts.extend(record.file_ids.iter().map(|(name, id)| (name.clone(), short(id))));
            }
            let host = entry.host;
            let others = [
                ("kernel", host.kernel.as_str()),
                ("CPU", &host.cpu),
                ("SMT", host.smt.name()),
                ("host", &host.name),
                ("lockrattle", &entry.run.opening.version),
            ];
            facts.extend(others.map(|(what, value)| (what.to_owned(), value.to_owned())));
            facts
        };
        let old = facts(earlier);
        let change = |(what, to): (String, String)| {
            let (_, from) = old.iter().find(|(name, from)| *name == what && *from != to)?;
            Some(Change { what, from: from.clone(), to })
        };
        facts(self).into_iter().filter_map(change).collect()
    }
}

/// The result among `earlier` to compare `entry` with: the last that passed or failed, and of that night's
/// the one from the most similar machine. Another machine's result of the same night is the last resort.
pub(super) fn previous(earlier: &[Entry], entry: &Entry) -> Option<usize> {
    let mut best: Option<(usize, (bool, bool))> = None;
    let mut neighbour = None;
    for (index, old) in earlier.iter().enumerate().rev() {
        if best.is_some_and(|(best, _)| old.night < earlier[best].night) {
            break;
        }
        if !matches!(old.verdict(), Some(Verdict::Pass | Verdict::Fail)) {
            continue;
        }
        let similarity = (old.host.smt == entry.host.smt, old.host.name == entry.host.name);
        if old.night == entry.night && !old.host.is_same_machine(entry.host) {
            neighbour = neighbour.or(Some(index));
        } else if best.is_none_or(|(_, best)| similarity > best) {
            best = Some((index, similarity));
        }
    }
    best.map(|(index, _)| index).or(neighbour)
}

/// Follows a finding of `entry` back through `earlier`, as far as the last pass. Other failures on the way do
/// not end the search: a cell stops at its first finding, and one fault may show in several ways.
pub(super) fn since<'a>(mut earlier: &[Entry<'a>], entry: Entry<'a>, signature: &Signature) -> Since<'a> {
    let mut since = Since { first: entry, runs: 1, before: None };
    let (mut reached, mut runs) = (entry, 1);
    while let Some(index) = previous(earlier, &reached) {
        (reached, runs, earlier) = (earlier[index], runs + 1, &earlier[..index]);
        if reached.shows(signature) {
            since = Since { first: reached, runs, before: None };
            continue;
        }
        since.before.get_or_insert(reached);
        if reached.verdict() == Some(Verdict::Pass) {
            break;
        }
    }
    since
}
