//! A combination's two systematic searches: under sequential consistency, and with weak accesses.

use crate::explore::schedule::{Coverage, Systematic};

/// What both have finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Covered {
    pub strong: Coverage,
    /// `Everything` too where there is no weak memory.
    pub weak: Coverage,
}

impl Covered {
    pub const EVERYTHING: Self = Self { strong: Coverage::Everything, weak: Coverage::Everything };

    /// What decides its share of the units.
    pub fn behind(self) -> Coverage {
        match (self.strong, self.weak) {
            (Coverage::Everything, Coverage::Bounded(weak)) => {
                Coverage::Bounded(weak.max(2).saturating_add(1))
            }
            (Coverage::Everything, weak) => weak,
            (strong, _) => strong,
        }
    }
}

pub struct Searches {
    strong: Systematic,
    weak: Option<Systematic>,
}

impl Searches {
    /// `capacity` is as for `Systematic::new`.
    pub fn new(capacity: usize, has_weak: bool) -> Self {
        Self {
            strong: Systematic::new(capacity),
            weak: has_weak.then(|| Systematic::new(capacity.div_ceil(2))),
        }
    }

    pub fn covered(&self) -> Covered {
        let weak = self.weak.as_ref().map_or(Coverage::Everything, Systematic::coverage);
        Covered { strong: self.strong.coverage(), weak }
    }

    /// The search whose turn it is, unless both are done, and whether that is the weak one. It has far more states,
    /// and so stays one bound behind.
    pub fn next(&mut self) -> Option<(&mut Systematic, bool)> {
        use Coverage::*;
        let is_weak = match self.covered() {
            Covered::EVERYTHING => return None,
            Covered { strong: Nothing, .. } | Covered { weak: Everything, .. } => false,
            Covered { strong: Everything, .. } | Covered { weak: Nothing, .. } => true,
            Covered { strong: Bounded(strong), weak: Bounded(weak) } => weak + 1 < strong,
        };
        Some((self.weak.as_mut().filter(|_| is_weak).unwrap_or(&mut self.strong), is_weak))
    }
}
