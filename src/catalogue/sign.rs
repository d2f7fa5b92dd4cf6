//! What a finding must show to look like a bug.

use crate::generated;
use crate::record::{CellRecord, Finding};
use crate::world::{Function, Kind};

pub enum Sign {
    /// A late access by this function, at one of these offsets.
    Late(Function, &'static [i64]),
    /// The workload that was written for the bug is stuck in this function, or a generated program is
    /// stuck in that workload's scenario.
    Stuck(&'static str, Function),
    /// The workload that was written for the bug has a finding of one of these kinds, in one of these functions.
    Fails(&'static str, &'static [Kind], &'static [Function]),
    /// For each list, a stuck thread whose state has all of its phrases.
    Standing(&'static [&'static [&'static str]]),
    /// Another sign, with elision at work.
    Elided(&'static Sign),
    /// Another sign, with each of these parameters at one of its listed values.
    With(&'static [(&'static str, &'static [&'static str])], &'static Sign),
}

impl Sign {
    pub fn fits(&self, record: &CellRecord, finding: &Finding) -> bool {
        let is_in = |function: &Function| finding.function.as_deref() == Some(function.name());
        let some_thread = |phrases: &[&str]| {
            finding.stuck.iter().any(|stuck| phrases.iter().all(|phrase| stuck.state.contains(phrase)))
        };
        match self {
            Self::Late(function, offsets) => {
                matches!(finding.kind, Kind::ReadAfterDestroy | Kind::WriteAfterDestroy)
                    && is_in(function)
                    && finding.offset.is_some_and(|offset| offsets.contains(&offset))
            }
            Self::Stuck(workload, function) => {
                Kind::STUCK.contains(&finding.kind)
                    && (generated::scenario_of(record, finding) == Some(workload)
                        || record.workload == *workload
                            && (is_in(function) || some_thread(&[function.name()])))
            }
            Self::Fails(workload, kinds, functions) => {
                record.workload == *workload && kinds.contains(&finding.kind) && functions.iter().any(is_in)
            }
            Self::Standing(threads) => threads.iter().all(|phrases| some_thread(phrases)),
            Self::Elided(sign) => record.outcome.elision_active && sign.fits(record, finding),
            Self::With(parameters, sign) => {
                let is_set = |(name, values): &(&str, &[&str])| {
                    finding.params.get(*name).is_some_and(|it| values.iter().any(|value| it == value))
                };
                parameters.iter().all(is_set) && sign.fits(record, finding)
            }
        }
    }

    /// Whether the evidence is the faulty access itself. Anything else may as well be a preload's doing.
    pub fn is_direct(&self) -> bool {
        matches!(self, Self::Late(..))
    }
}
