//! What the runs on one revision have shown.

use std::ops::{BitAnd, BitOr, Not};

use crate::world::Kind;

/// A set of kinds of failure. A run that passed has the empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kinds(u32);

impl Kinds {
    pub const NONE: Self = Self(0);
    pub const ANY: Self = Self(u32::MAX);

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn contains(self, kind: Kind) -> bool {
        !(self & kind.into()).is_empty()
    }

    pub fn list(self) -> Vec<Kind> {
        Kind::ALL.iter().copied().filter(|&kind| self.contains(kind)).collect()
    }
}

impl From<Kind> for Kinds {
    fn from(kind: Kind) -> Self {
        Self(1 << kind as u32)
    }
}

impl FromIterator<Kind> for Kinds {
    fn from_iter<T: IntoIterator<Item = Kind>>(kinds: T) -> Self {
        kinds.into_iter().fold(Self::NONE, |set, kind| set | kind.into())
    }
}

impl BitAnd for Kinds {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Kinds {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Not for Kinds {
    type Output = Self;

    fn not(self) -> Self {
        Self(!self.0)
    }
}

/// Runs are kept with their kinds, because which kinds count changes as the ends show more.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    outcomes: Vec<(Kinds, u32)>,
    /// It does not build, or runs on it tell nothing.
    pub untestable: bool,
}

impl Evidence {
    pub fn add(&mut self, kinds: Kinds) {
        match self.outcomes.iter_mut().find(|(seen, _)| *seen == kinds) {
            Some((_, count)) => *count += 1,
            None => self.outcomes.push((kinds, 1)),
        }
    }

    pub fn runs(&self) -> u32 {
        self.outcomes.iter().map(|(_, count)| count).sum()
    }

    /// How many runs showed any of `kinds`.
    pub fn failures(&self, kinds: Kinds) -> u32 {
        self.outcomes.iter().filter(|(seen, _)| !(*seen & kinds).is_empty()).map(|(_, count)| count).sum()
    }

    pub fn kinds(&self) -> Kinds {
        self.outcomes.iter().fold(Kinds::NONE, |all, (seen, _)| all | *seen)
    }
}
