//! Looks for a cycle of dependencies that can all be waiting at once.

use super::graph::{Dependency, Graph, Link};
use crate::counts;
use crate::evidence::LONGEST_CYCLE;

/// Searches may take this many steps on average, after a first stock of `CREDIT`.
const ALLOWANCE: u64 = 64;
const CREDIT: u64 = 1 << 24;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rigour {
    /// Each dependency is visited once, and compared only with the first. That may find a false cycle, but
    /// takes linear time and nearly always finds none.
    Rough,
    Exact,
}

#[derive(Clone, Copy)]
struct Step {
    dependency: usize,
    /// The next holding to try of the lock that it wants.
    untried: Link,
}

/// All zeroes is a fresh one.
pub struct Search {
    number: u32,
    debt: u64,
    path: [Step; LONGEST_CYCLE],
}

impl Search {
    /// The dependencies of a cycle, from `first` on. Each holds what the one before it wants.
    pub fn cycle_through(
        &mut self,
        graph: &mut Graph,
        first: usize,
    ) -> Option<impl Iterator<Item = usize> + use<'_>> {
        self.number = self.number.wrapping_add(1);
        self.debt = self.debt.saturating_sub(ALLOWANCE);
        self.walk(graph, first, Rigour::Rough)?;
        let length = self.walk(graph, first, Rigour::Exact)?;
        Some(self.path[..length].iter().map(|step| step.dependency))
    }

    /// Leaves a cycle in `path`, and returns its length.
    fn walk(&mut self, graph: &mut Graph, first: usize, rigour: Rigour) -> Option<usize> {
        let step_to = |graph: &Graph, dependency: usize| Step {
            dependency,
            untried: graph.holdings_of(graph.dependencies[dependency].wanted),
        };
        let mut length = 1;
        self.path[0] = step_to(graph, first);
        while length > 0 {
            let Step { dependency: last, untried } = self.path[length - 1];
            let Some(holding) = (untried as usize).checked_sub(1).map(|index| &graph.holdings[index]) else {
                length -= 1;
                continue;
            };
            self.path[length - 1].untried = holding.next;
            if self.debt >= CREDIT {
                counts::forget();
                return None;
            }
            self.debt += 1;
            let (index, wanted) = (holding.dependency as usize, graph.dependencies[last].wanted);
            let next = &graph.dependencies[index];
            let compared = &self.path[..if rigour == Rigour::Exact { length } else { 1 }];
            if holding.claim.identity != wanted.identity
                || !holding.claim.excludes(wanted)
                || rigour == Rigour::Rough && next.visit == self.number
                || !compared.iter().all(|step| can_meet(graph, &graph.dependencies[step.dependency], next))
            {
                continue;
            }
            // No true cycle is longer, but the rough walk must not overlook one for that.
            if length == LONGEST_CYCLE {
                return Some(length).filter(|_| rigour == Rigour::Rough);
            }
            self.path[length] = step_to(graph, index);
            length += 1;
            let mut held = graph.held_in(&graph.dependencies[first]);
            if held.any(|held| held.identity == next.wanted.identity && held.excludes(next.wanted)) {
                return Some(length);
            }
            drop(held);
            graph.dependencies[index].visit = self.number;
        }
        None
    }
}

/// Whether two threads can be at these points at once: nothing orders them, and no lock keeps one out.
/// That lock goes by its address alone, since one lock can seem to be two.
fn can_meet(graph: &Graph, a: &Dependency, b: &Dependency) -> bool {
    let is_barred = || {
        graph
            .held_in(a)
            .any(|one| graph.held_in(b).any(|other| one.lock == other.lock && one.excludes(other)))
    };
    let is_barred_by_creator = |child: &Dependency, other: &Dependency| {
        let (own, others) = (child.creators_lock, other.creators_lock);
        let is_held =
            || other.thread != own.holder && graph.held_in(other).any(|it| it.lock.address == own.address);
        own.address != 0 && (is_held() || own.address == others.address && own.holder != others.holder)
    };
    a.lane != b.lane
        && !graph.is_before(a, b)
        && !graph.is_before(b, a)
        && !is_barred()
        && !is_barred_by_creator(a, b)
        && !is_barred_by_creator(b, a)
}
