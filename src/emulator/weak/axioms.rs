//! Whether an architecture allows an execution.
//!
//! TSO is as in Owens, Sarkar and Sewell, "A better x86 memory model"; Armv8 as in section B2.3 of Arm's manual;
//! POWER as in Alglave, Maranget and Tautschnig, "Herding cats"; and RVWMO as in the RISC-V manual.
//! The relations have the names that they have there.
//! An access is one event whatever its size, which only orders more.

use super::execution::{Event, Execution};
use super::relation::Relation;
use crate::arch::MemoryModel;
use crate::emulator::cpu::{AccessKind, Fence, Order};

pub enum Verdict {
    Forbidden,
    /// With the pairs that each thread keeps in order.
    Allowed {
        ordered: Relation,
    },
}

fn order(event: &Event) -> Order {
    event.logged.access.order
}

fn acquires(event: &Event) -> bool {
    matches!(order(event), Order::Acquire | Order::AcquirePc)
}

impl Execution {
    pub fn check(&self, model: MemoryModel) -> Verdict {
        let is_coherent = (self.po_loc() | &self.rf | &self.co | &self.fr).is_acyclic();
        let is_atomic = (self.external(&self.fr).then(&self.external(&self.co)) & &self.rmw()).is_empty();
        let (ordered, is_allowed) = match model {
            MemoryModel::Tso => self.multi_copy_atomic(self.tso()),
            MemoryModel::Armv8 => self.multi_copy_atomic(self.armv8()),
            MemoryModel::Power => self.power(),
            MemoryModel::Rvwmo => self.multi_copy_atomic(self.rvwmo()),
        };
        if is_coherent && is_atomic && is_allowed { Verdict::Allowed { ordered } } else { Verdict::Forbidden }
    }

    /// The pairs in program order that meet a test. It gets the position of the first too.
    fn po_where(&self, holds: impl Fn(usize, &Event, &Event) -> bool) -> Relation {
        self.po.filter(|a, b| holds(a, &self.events[a], &self.events[b]))
    }

    pub(super) fn external(&self, relation: &Relation) -> Relation {
        relation.filter(|a, b| self.events[a].logged.thread != self.events[b].logged.thread)
    }

    fn po_loc(&self) -> Relation {
        self.po_where(|_, a, b| a.overlaps(b))
    }

    fn rmw(&self) -> Relation {
        self.po_where(|first, _, b| b.updates == Some(first))
    }

    fn addr_or_data(&self) -> Relation {
        self.po_where(|first, _, b| b.address.contains(&first) || (b.is_store() && b.data.contains(&first)))
    }

    /// The pairs that a fence of this kind lies between, and orders.
    pub(super) fn fenced(&self, fence: Fence) -> Relation {
        self.po_where(|first, a, b| match fence {
            Fence::Context => b.synchronised.contains(&first),
            _ if a.fences[fence as usize] == b.fences[fence as usize] => false,
            Fence::Full => true,
            Fence::Light => !a.is_store() || b.is_store(),
            Fence::Loads => !a.is_store(),
            Fence::Stores => a.is_store() && b.is_store(),
            Fence::BeforeStores => b.is_store(),
            Fence::BetweenLoads => !a.is_store() && !b.is_store(),
        })
    }

    /// Where all other threads see a store at once, one order has to fit what each keeps and what they observe.
    fn multi_copy_atomic(&self, local: Relation) -> (Relation, bool) {
        let observed = self.external(&(self.rf.clone() | &self.co | &self.fr));
        (local.transitive(), (observed | &local).is_acyclic())
    }

    fn tso(&self) -> Relation {
        let is_locked = |event: &Event| event.logged.access.kind != AccessKind::Plain;
        self.po_where(|_, a, b| !a.is_store() || b.is_store() || is_locked(a) || is_locked(b))
            | &self.fenced(Fence::Full)
    }

    /// What Armv8 and RVWMO have in common, and each store's local read successors.
    fn dependent_or_annotated(&self) -> (Relation, Relation) {
        let lws = self.po_where(|_, a, b| a.overlaps(b) && b.is_store());
        let hidden = lws.then(&self.po_loc());
        let lrs = self
            .po_loc()
            .filter(|a, b| self.events[a].is_store() && !self.events[b].is_store() && !hidden.has(a, b));
        let dob = self.addr_or_data()
            | &self.addr_or_data().then(&lrs)
            | &self.po_where(|first, _, b| b.is_store() && b.control.contains(&first));
        let annotated = self.po_where(|_, a, b| {
            acquires(a)
                || order(b) == Order::Release
                || (order(a), order(b)) == (Order::Release, Order::Acquire)
        });
        let fences = Fence::ALL.iter().map(|&fence| self.fenced(fence));
        (fences.fold(lws | &dob | &self.rmw() | &annotated, |all, fenced| all | &fenced), lrs)
    }

    /// Locally-ordered-before.
    fn armv8(&self) -> Relation {
        let (common, lrs) = self.dependent_or_annotated();
        let is_full_update = |event: &Event| {
            (event.logged.access.kind, order(event)) == (AccessKind::Joined, Order::Release)
                && event.updates.is_some_and(|load| acquires(&self.events[load]))
        };
        common
            | &lrs.filter(|a, b| self.events[a].updates.is_some() && acquires(&self.events[b]))
            | &self.po_where(|_, a, _| is_full_update(a))
    }

    /// Preserved program order.
    fn rvwmo(&self) -> Relation {
        let (common, lrs) = self.dependent_or_annotated();
        let kind = |event: &Event| event.logged.access.kind;
        // A conditional store is the source of a dependency, and code branches on it at once.
        let ordered = common
            | &lrs.filter(|a, _| self.events[a].updates.is_some())
            | &self.po_where(|_, a, b| kind(a) == AccessKind::Conditional && b.is_store());
        // An AMO is one operation, so what orders either half orders both.
        let halves = Relation::new(self.events.len(), |a, b| {
            let is_half = |store: usize, load| {
                kind(&self.events[store]) == AccessKind::Joined && self.events[store].updates == Some(load)
            };
            a == b || is_half(a, b) || is_half(b, a)
        });
        halves.then(&ordered).then(&halves) & &self.po
    }

    fn power(&self) -> (Relation, bool) {
        let [rfe, coe, fre] = [&self.rf, &self.co, &self.fr].map(|relation| self.external(relation));
        let is_store = |event: usize| self.events[event].is_store();
        let strong = self.fenced(Fence::Full);
        let fence = self.fenced(Fence::Light) | &self.fenced(Fence::Stores) | &strong;
        let ordered = self.ppo(&rfe, &coe, &fre) | &fence;
        let hb = (ordered.clone() | &rfe).transitive();
        let has_no_thin_air = hb.is_irreflexive();
        let hb = hb.reflexive();

        let base = (rfe.then(&fence) | &fence).then(&hb);
        let chapo = (fre.then(&rfe) | &coe.then(&rfe) | &rfe | &fre | &coe).reflexive();
        let prop = base.filter(|a, b| is_store(a) && is_store(b))
            | &chapo.then(&base.transitive().reflexive()).then(&strong).then(&hb);
        let propagates = (prop.clone() | &self.co).is_acyclic();
        let is_observed = fre.then(&prop).then(&hb).is_irreflexive();
        let is_reserved = |event: &Event| event.logged.access.kind != AccessKind::Plain;
        let reservations = self.po_where(|_, a, b| is_reserved(a) && is_reserved(b));
        (ordered, has_no_thin_air && propagates && is_observed && (reservations | &self.co).is_acyclic())
    }

    /// Preserved program order. Each access is first initiated (`i`) and then committed (`c`).
    fn ppo(&self, rfe: &Relation, coe: &Relation, fre: &Relation) -> Relation {
        let rdw = self.po_loc() & &fre.then(rfe);
        let detour = self.po_loc() & &coe.then(rfe);
        let mut ci = self.fenced(Fence::Context) | &detour;
        let mut ii = self.addr_or_data() | &(self.rf.clone() & &self.po) | &rdw;
        let mut cc =
            self.addr_or_data() | &self.po_loc() | &self.po_where(|first, _, b| b.control.contains(&first));
        let mut ic = Relation::empty(self.events.len());
        loop {
            let next = [
                ci.then(&ii) | &cc.then(&ci) | &ci,
                ic.then(&ci) | &ii.then(&ii) | &ci | &ii,
                ci.then(&ic) | &cc.then(&cc) | &ci | &cc,
                ic.then(&cc) | &ii.then(&ic) | &ii | &cc | &ic,
            ];
            if next.iter().eq([&ci, &ii, &cc, &ic]) {
                let is_store = |event: usize| self.events[event].is_store();
                return ic.filter(|a, b| !is_store(a) && (is_store(b) || ii.has(a, b)));
            }
            [ci, ii, cc, ic] = next;
        }
    }
}
