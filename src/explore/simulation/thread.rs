//! What a simulation knows of one guest thread.

use super::spin::SpinDetector;
use crate::emulator::cpu::{Access, AccessKind};
use crate::emulator::hash::absorb;
use crate::explore::schedule::Footprint;

/// What a thread does when it next runs. `Own` is a step that the subject defines.
#[derive(Clone, Copy)]
pub enum Next<Own> {
    /// Nothing: it is parked, and the subject has no work for it.
    Idle,
    /// The subject goes on for it, with this reply.
    Resume(u64),
    /// Its guest code goes on, once the kernel lets it.
    Guest,
    Access(Access),
    SystemCall,
    BeginTransaction,
    Step(Own),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    /// It has yielded, is spinning, or is in a wait that can time out.
    Yielding,
    /// In a wait that can end spuriously.
    Asleep,
    Blocked,
}

/// How a thread's last pauses compare. One that is the same at each, in a guest that is too, only polls.
#[derive(Clone, Copy, Default)]
pub(super) struct Polling {
    /// A quick hash of its state at the last pause, and how often that has repeated.
    pub quick_hash: u64,
    pub repeats: u32,
    /// A hash of all of its state at an earlier one.
    pub fingerprint: u64,
    /// That of the guest's state in which it is proved to poll.
    pub proof: Option<u64>,
}

pub struct ThreadState<Step, Own> {
    pub next: Next<Step>,
    /// What the subject knows of it.
    pub own: Own,
    /// A hash of all that it has seen, which determines its registers, its stack and `own`.
    pub history: u64,
    /// The part of that which the subject has added, and which outlasts its calls.
    pub lasting_history: u64,
    /// A hash of its thread-local variables, when its last call returned.
    pub(super) variables: u64,
    /// What it has touched since the scheduler's last turn.
    pub(super) footprint: Footprint,
    /// The address of its last shared access, if that was a load; otherwise 0.
    last_load: u64,
    /// How many decisions have been named after it.
    pub steps: u32,
    /// The name of its last decision on a weak access.
    pub(super) last_weak_decision: u32,
    pub spin: SpinDetector,
    pub(super) polling: Polling,
}

impl<Step, Own: Default> ThreadState<Step, Own> {
    pub(super) fn new(next: Next<Step>) -> Self {
        Self {
            next,
            own: Own::default(),
            history: 0,
            lasting_history: 0,
            variables: 0,
            footprint: Footprint::NOTHING,
            last_load: 0,
            steps: 0,
            last_weak_decision: 0,
            spin: SpinDetector::new(),
            polling: Polling::default(),
        }
    }

    pub(super) fn clear(&mut self, next: Next<Step>) {
        (self.next, self.history, self.steps, self.last_load) = (next, 0, 0, 0);
        (self.lasting_history, self.variables, self.footprint) = (0, 0, Footprint::NOTHING);
        (self.last_weak_decision, self.polling) = (0, Polling::default());
        self.spin.clear();
    }

    /// Another thread has its position now. The names of its decisions go on from this one's.
    pub(super) fn replace(&mut self) {
        let Self { steps, last_weak_decision, history, .. } = *self;
        *self = Self { steps, last_weak_decision, history, ..Self::new(Next::Guest) };
    }

    /// Adds to what it has seen in its present call.
    #[inline(always)]
    pub fn add_history(&mut self, value: u64) {
        self.history = absorb(self.history, value);
    }

    #[inline(always)]
    pub(super) fn loaded(&mut self, address: u64, value: u64) {
        self.last_load = address;
        self.add_history(value);
    }

    /// Whether a store would complete a read-modify-write that is not atomic.
    #[inline(always)]
    pub(super) fn would_update(&self, address: u64, kind: AccessKind) -> bool {
        address == self.last_load && kind == AccessKind::Plain
    }

    #[inline(always)]
    pub(super) fn stored(&mut self, is_change: bool) {
        self.last_load = 0;
        if is_change {
            self.spin.reset();
        }
        self.add_history(is_change.into());
    }
}
