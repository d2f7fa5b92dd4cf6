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
        Self::in_call(finding).in_any_call()
    }

    /// As `of`, with the call even where that may be a bystander. Within one program, and between the
    /// programs of `generated`, the call is all that tells two hangs apart.
    pub fn in_call(finding: &'a Finding) -> Self {
        // A program's failure says all, and the frame that gets the blame can vary.
        let failure = finding.signature.as_deref();
        let function = finding.function.as_deref().filter(|_| failure.is_none());
        Self { failure, ..Self::new(finding.kind, function, finding.offset) }
    }

    /// For a fault that is no finding yet. The call counts, as in `in_call`.
    pub fn new(kind: Kind, function: Option<&'a str>, offset: Option<i64>) -> Self {
        let late = matches!(kind, Kind::WriteAfterDestroy | Kind::ReadAfterDestroy);
        Self { kind, function, offset: offset.filter(|_| late), failure: None }
    }

    /// Some kinds are noticed by whichever call comes next, which varies from run to run.
    pub fn in_any_call(self) -> Self {
        let blames_a_bystander = matches!(
            self.kind,
            Kind::LostWakeup | Kind::Exclusion | Kind::Deadlock | Kind::SlowProgress | Kind::HeapCorruption
        );
        Self { function: self.function.filter(|_| !blames_a_bystander), ..self }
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

    fn late_write(function: &str, offset: i64) -> Finding {
        let finding = Finding::new(Kind::WriteAfterDestroy, "");
        Finding { function: Some(function.into()), offset: Some(offset), size: Some(2), ..finding }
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
        let noticed_by =
            |function: &str| Finding { function: Some(function.into()), ..Finding::new(Kind::Exclusion, "") };
        assert!(same(&noticed_by("lock"), &noticed_by("trylock")));
        assert_ne!(Signature::in_call(&noticed_by("lock")), Signature::in_call(&noticed_by("trylock")));
    }
}
