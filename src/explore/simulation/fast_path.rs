//! Takes a thread's unremarkable steps without stopping its guest code.
//!
//! Each must leave the thread exactly as `Simulation::access` would have. Anything out of the
//! ordinary is declined, and goes that way instead.

use super::{Subject, ThreadState};
use crate::emulator::cpu::{Access, AccessKind, Bus, Fence};
use crate::emulator::kernel::ThreadId;
use crate::emulator::memory::{Memory, SpaceId};
use crate::emulator::weak::{Log, Logged, Origin, Views};
use crate::explore::schedule::{Footprint, Watch};

pub struct FastPath<'a, S: Subject> {
    pub state: &'a mut ThreadState<S::Step, S::Thread>,
    pub subject: &'a S,
    /// The first step that may not be taken here.
    pub limit: u32,
    pub watch: Watch,
    pub is_reducing: bool,
}

impl<S: Subject> FastPath<'_, S> {
    /// Whether there is room for the access, and how many steps it counts as.
    #[inline(always)]
    fn admits(&self, kind: AccessKind) -> Option<u32> {
        (self.state.steps < self.limit).then_some(u32::from(kind != AccessKind::Joined))
    }

    #[inline(always)]
    fn may_be_site(&self, pc: u64) -> bool {
        self.watch.sites && self.subject.may_be_site(pc)
    }

    #[inline(always)]
    fn touch(&mut self, footprint: Footprint) {
        if self.is_reducing {
            self.state.footprint |= footprint;
        }
    }
}

impl<S: Subject> Bus for FastPath<'_, S> {
    #[inline(always)]
    fn load(&mut self, pc: u64, Access { address, size, kind, .. }: Access, value: u64) -> bool {
        let Some(steps) = self.admits(kind) else { return false };
        if self.watch.catches(address, false).is_some()
            || self.may_be_site(pc)
            || !self.subject.allows_load(address)
            || !self.state.spin.read_unless_stutter(pc, address, size, value)
        {
            return false;
        }
        self.state.steps += steps;
        self.state.loaded(address, value);
        self.touch(Footprint::memory(address, size, false));
        true
    }

    #[inline(always)]
    fn store(&mut self, pc: u64, Access { address, size, kind, stored, .. }: Access, before: u64) -> bool {
        let Some(steps) = self.admits(kind) else { return false };
        let is_watched = self.watch.catches(address, self.state.would_update(address, kind)).is_some();
        if is_watched || self.may_be_site(pc) || !self.subject.allows_store(address, size) {
            return false;
        }
        self.state.steps += steps;
        self.state.stored(stored != Some(before));
        self.touch(Footprint::memory(address, size, stored != Some(before)));
        true
    }
}

/// The same under weak memory. It declines an access that could be weak.
pub struct WeakPath<'a, S: Subject> {
    pub fast_path: FastPath<'a, S>,
    pub views: &'a mut Views,
    /// With this, `fast_path` must take no step.
    pub log: Option<&'a mut Log>,
    pub thread: ThreadId,
    pub space: SpaceId,
}

impl<S: Subject> WeakPath<'_, S> {
    #[inline(always)]
    fn identified(&self, access: Access) -> Access {
        Access { address: Memory::identity_in(self.space, access.address), ..access }
    }

    #[inline(always)]
    fn is_strong(&self, access: Access) -> bool {
        self.views.depths(self.thread, self.identified(access)).next().is_none()
    }
}

impl<S: Subject> Bus for WeakPath<'_, S> {
    #[inline(never)]
    fn load(&mut self, pc: u64, access: Access, value: u64) -> bool {
        let is_taken = self.is_strong(access) && self.fast_path.load(pc, access, value);
        if is_taken && self.views.load(self.thread, self.identified(access), 0) {
            self.fast_path.touch(Footprint::FENCE);
        }
        is_taken
    }

    #[inline(never)]
    fn store(&mut self, pc: u64, access: Access, before: u64) -> bool {
        let is_taken = self.is_strong(access) && self.fast_path.store(pc, access, before);
        if is_taken {
            // Even one that changes nothing can be read from.
            self.fast_path.touch(Footprint::memory(access.address, access.size, true));
            if self.views.store(self.thread, self.identified(access), before, 0, 0) {
                self.fast_path.touch(Footprint::FENCE);
            }
        }
        is_taken
    }

    fn fence(&mut self, fence: Fence) {
        self.views.fence(self.thread, fence);
        if fence == Fence::Full {
            self.fast_path.touch(Footprint::FENCE);
        }
    }

    #[inline(always)]
    fn follows_instructions(&self) -> bool {
        self.log.is_some()
    }

    fn accessed(&mut self, trace: &[u64], pc: u64, access: Access) {
        let logged =
            Logged { thread: self.thread, access: self.identified(access), origin: Origin::Instruction(pc) };
        if let Some(log) = &mut self.log {
            log.reach(self.thread, trace, pc);
            log.access(logged, []);
        }
    }

    fn left(&mut self, trace: &[u64], instructions: u16) {
        self.log.iter_mut().for_each(|log| log.leave(self.thread, trace, instructions));
    }
}
