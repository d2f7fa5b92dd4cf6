//! What makes two findings the same one, and the findings that a plan expects.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Finding;
use crate::world::Kind;

/// The part of a finding that survives a rebuild and another seed: no code address, file name or value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Signature<'a> {
    kind: Kind,
    function: Option<&'a str>,
    offset: Option<i64>,
    /// How a user's program failed.
    failure: Option<&'a str>,
}

impl<'a> Signature<'a> {
    pub fn of(finding: &'a Finding) -> Self {
        let late = matches!(finding.kind, Kind::WriteAfterDestroy | Kind::ReadAfterDestroy);
        // These are noticed by whichever call comes next, which varies from run to run.
        let blames_a_bystander = matches!(
            finding.kind,
            Kind::LostWakeup | Kind::Exclusion | Kind::Deadlock | Kind::SlowProgress | Kind::HeapCorruption
        );
        Self {
            kind: finding.kind,
            function: finding.function.as_deref().filter(|_| !blames_a_bystander),
            offset: finding.offset.filter(|_| late),
            failure: finding.signature.as_deref(),
        }
    }

    /// What one of the two sightings could not tell does not set them apart.
    pub fn matches(&self, other: &Self) -> bool {
        fn agree<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
            a.zip(b).is_none_or(|(a, b)| a == b)
        }
        self.kind == other.kind
            && agree(self.function, other.function)
            && agree(self.offset, other.offset)
            && self.failure == other.failure
    }
}

impl fmt::Display for Signature<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        self.function.map_or(Ok(()), |function| write!(f, " in {function}"))?;
        self.offset.map_or(Ok(()), |offset| write!(f, " at offset {offset}"))
    }
}

/// A failure that a plan expects of a cell. A finding must meet every part that is set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expectation {
    pub reason: String,
    /// Any one of these.
    pub kind: Vec<Kind>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<i64>,
    /// Text that the finding's message contains.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl Expectation {
    pub fn covers(&self, finding: &Finding) -> bool {
        self.kind.contains(&finding.kind)
            && (self.function.is_none() || self.function == finding.function)
            && (self.offset.is_none() || self.offset == finding.offset)
            && self.message.as_ref().is_none_or(|text| finding.message.contains(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::world::Primitive;

    fn late_write(function: &str, offset: i64) -> Finding {
        Finding::late_access(function, Primitive::Mutex, true, offset, Some(2))
    }

    fn same(a: &Finding, b: &Finding) -> bool {
        Signature::of(a).matches(&Signature::of(b))
    }

    #[test]
    fn a_rebuild_keeps_the_signature() {
        let old = Finding { location: Some("libc.so.6+0x10".into()), ..late_write("unlock", 22) };
        let new =
            Finding { location: Some("libc-2.so+0x98".into()), size: Some(1), ..late_write("unlock", 22) };
        assert!(same(&old, &new));
        assert!(same(&old, &Finding { function: None, ..new }));
    }

    #[test]
    fn another_kind_call_offset_or_failure_is_another_finding() {
        let finding = late_write("unlock", 22);
        assert!(!same(&finding, &late_write("unlock", 8)));
        assert!(!same(&finding, &late_write("post", 22)));
        assert!(!same(&finding, &Finding { kind: Kind::ReadAfterDestroy, ..finding.clone() }));
        let crash = |place: &str| Finding { signature: Some(place.into()), ..Finding::new(Kind::Crash, "") };
        assert!(same(&crash("main"), &crash("main")) && !same(&crash("main"), &crash("worker")));
    }

    #[test]
    fn the_call_that_noticed_a_broken_exclusion_does_not_count() {
        let noticed_by = |function| Finding::broken_promise(Kind::Exclusion, function, "let two in", 1, 2);
        assert!(same(&noticed_by("lock"), &noticed_by("trylock")));
    }
}
