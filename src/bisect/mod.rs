//! Finds the build or commit at which a failure appears or goes away.

mod answer;
mod belief;
mod driver;
mod evidence;
mod journal;
mod revisions;
mod search;
mod track;

pub use driver::{Bisect, BisectObserver};
pub use evidence::{Evidence, Kinds};
pub use revisions::Revisions;
pub use search::{Boundary, Conclusion, NextRun, Search};
