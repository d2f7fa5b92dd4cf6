//! Which orderings would have forbidden a weak execution.
//!
//! No interleaving gives such an execution because it has a cycle of program order and communication. The cycle
//! with the fewest steps of program order that the architecture does not keep is the one to blame.

use super::execution::Execution;
use super::log::{Logged, Origin};
use super::relation::Relation;
use crate::arch::MemoryModel;
use crate::emulator::cpu::Fence;

/// What it takes to keep two accesses of a thread in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Acquire,
    Release,
    AcquireOrRelease,
    FullBarrier,
}

/// Two accesses of one thread that lack an ordering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    pub earlier: Logged,
    pub later: Logged,
    pub need: Need,
}

/// A weak access, and the earliest store that it overtook.
#[derive(Clone, Copy, Debug)]
pub struct Overtaking {
    pub access: Logged,
    pub store: Logged,
}

/// Both are empty if some interleaving gives the same execution.
#[derive(Clone, Debug, Default)]
pub struct Explanation {
    pub overtakings: Vec<Overtaking>,
    pub gaps: Vec<Gap>,
}

/// How well two accesses of one thread are kept in order, from the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kept {
    Fully,
    Locally,
    /// On POWER, a store that only depends on a load does not carry along what that saw.
    ByDependency,
    Not,
}

impl Explanation {
    pub(super) fn add(&mut self, execution: &Execution, model: MemoryModel, ordered: &Relation) {
        let (events, ordered) = (&execution.events, ordered.transitive());
        let [full, light] = [Fence::Full, Fence::Light].map(|fence| execution.fenced(fence));
        let kept = |a: usize, b: usize| match () {
            () if full.has(a, b) => Kept::Fully,
            () if events[a].overlaps(&events[b]) || light.has(a, b) => Kept::Locally,
            () if !ordered.has(a, b) => Kept::Not,
            () if model == MemoryModel::Power && events[b].is_store() => Kept::ByDependency,
            () => Kept::Locally,
        };
        let need = |a: usize, b: usize| match (kept(a, b), events[a].is_store(), events[b].is_store()) {
            (Kept::Fully | Kept::Locally, ..) | (_, true, false) => Need::FullBarrier,
            (Kept::ByDependency, ..) | (_, true, true) => Need::Release,
            (_, false, false) => Need::Acquire,
            (_, false, true) => Need::AcquireOrRelease,
        };
        // Of gaps, the best to show has an instruction at one end, is cheap to close, and is narrow.
        let po_cost = |a: usize, b: usize| {
            let is_unplaced = [a, b].iter().all(|&it| events[it].logged.origin == Origin::Program);
            let penalty = 1 + 2 * u64::from(is_unplaced) + u64::from(need(a, b) == Need::FullBarrier);
            (penalty << (12 * kept(a, b) as u32)) + (b - a) as u64
        };
        let communication = execution.external(&(execution.rf.clone() | &execution.co | &execution.fr));
        // Each event is a node twice, the second time as the end of a step of program order. No such step follows another.
        let cost = |from: usize, to: usize| match (from % 2, to % 2) {
            (_, 0) => communication.has(from / 2, to / 2).then_some(1),
            (0, _) => execution.po.has(from / 2, to / 2).then(|| po_cost(from / 2, to / 2)),
            _ => None,
        };
        for (index, event) in events.iter().enumerate() {
            let path_from = |store: &usize| cheapest(2 * events.len(), 2 * store, 2 * index + 1, cost);
            let Some((_, path)) = event.overtaken.iter().filter_map(path_from).min() else { continue };
            self.overtakings.push(Overtaking { access: event.logged, store: events[path[0] / 2].logged });
            let steps =
                || path.windows(2).filter(|step| step[1] % 2 == 1).map(|step| (step[0] / 2, step[1] / 2));
            let worst = steps().map(|(a, b)| kept(a, b)).max();
            for (a, b) in steps().filter(|&(a, b)| Some(kept(a, b)) == worst) {
                let gap = Gap { earlier: events[a].logged, later: events[b].logged, need: need(a, b) };
                self.gaps.extend((!self.gaps.contains(&gap)).then_some(gap));
            }
        }
    }
}

/// The cost of a path, and its nodes, by Dijkstra's method.
fn cheapest(
    size: usize,
    from: usize,
    to: usize,
    cost: impl Fn(usize, usize) -> Option<u64>,
) -> Option<(u64, Vec<usize>)> {
    let (mut best, mut open) = (vec![(u64::MAX, from); size], Vec::from_iter(0..size));
    best[from].0 = 0;
    loop {
        let nearest = (0..open.len()).min_by_key(|&index| best[open[index]].0)?;
        let (event, total) = (open[nearest], best[open[nearest]].0);
        open.remove(nearest);
        if total == u64::MAX {
            return None;
        } else if event == to {
            let back = std::iter::successors(Some(to), |&event| (event != from).then_some(best[event].1));
            return Some((total, Vec::from_iter(back).into_iter().rev().collect()));
        }
        for &next in &open {
            best[next] = cost(event, next).map_or(best[next], |cost| best[next].min((total + cost, event)));
        }
    }
}
