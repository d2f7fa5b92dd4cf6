//! What the `check` and `order` guards saw of a program.

use serde::{Deserialize, Serialize};

/// The calls that a guard watched in all runs of a cell, by the kind of object. A thread that is killed
/// may take its last few hundred with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watched {
    pub mutex: u64,
    pub cond: u64,
    pub rwlock: u64,
    pub spin: u64,
    pub sem: u64,
    pub barrier: u64,
    /// How often it had no room or time for a lock, and so may have missed a fault.
    pub forgotten: u64,
    /// The processes in which `check` could not see all that was freed.
    pub unwatched_heaps: u64,
}

impl Watched {
    /// Each kind of object that had any calls, in words, and how many.
    pub fn calls(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        use crate::world::Primitive::{Barrier, Cond, Mutex, Rwlock, Sem, Spin};
        let kinds = [Mutex, Cond, Rwlock, Spin, Sem, Barrier].map(|primitive| primitive.name());
        let counts = [self.mutex, self.cond, self.rwlock, self.spin, self.sem, self.barrier];
        kinds.into_iter().zip(counts).filter(|&(_, count)| count > 0)
    }

    pub fn total(&self) -> u64 {
        self.calls().map(|(_, count)| count).fold(0, u64::saturating_add)
    }
}

impl std::iter::Sum for Watched {
    fn sum<I: Iterator<Item = Self>>(cells: I) -> Self {
        cells.fold(Self::default(), |a, b| Self {
            mutex: a.mutex.saturating_add(b.mutex),
            cond: a.cond.saturating_add(b.cond),
            rwlock: a.rwlock.saturating_add(b.rwlock),
            spin: a.spin.saturating_add(b.spin),
            sem: a.sem.saturating_add(b.sem),
            barrier: a.barrier.saturating_add(b.barrier),
            forgotten: a.forgotten.saturating_add(b.forgotten),
            unwatched_heaps: a.unwatched_heaps.saturating_add(b.unwatched_heaps),
        })
    }
}
