//! Weak memory in a schedule: offers the scheduler the weak accesses, and checks a fault that came with any.

use std::ops::Range;

use super::{Control, End, EventKind, Flow, Next, ScheduleEnd, Simulation, Subject};
use crate::arch::MemoryModel;
use crate::emulator::cpu::{Access, AccessKind, Fence};
use crate::emulator::kernel::{SyscallEffect, ThreadId};
use crate::emulator::weak::{Explanation, Log, Logged, Origin, Overtaken, Views};
use crate::explore::schedule::{Footprint, Script};

pub struct WeakMemory {
    /// Whether the present schedule has it. All that follows does nothing otherwise.
    pub is_on: bool,
    pub views: Views,
    /// Kept while a schedule is repeated for the check.
    pub log: Option<Log>,
    /// What the last schedule lacked, if it was checked.
    pub explanation: Explanation,
}

impl WeakMemory {
    pub fn new(model: MemoryModel) -> Self {
        Self { is_on: false, views: Views::new(model), log: None, explanation: Explanation::default() }
    }
}

impl<S: Subject> Simulation<S> {
    /// Repeats the last schedule with a log, and keeps its ending only if the architecture allows it.
    #[cold]
    pub(super) fn check(&mut self, scenario: S::Scenario, control: &mut Control<'_>) -> End<S> {
        let (script, weak_accesses) = (&mut Script::new(&self.deviations), self.stats.weak_accesses);
        let instructions = self.stats.instructions;
        let control = &mut Control { scheduler: script, must_stop: control.must_stop };
        let ending = self.run_unchecked(scenario, Some(weak_accesses), control);
        self.stats.instructions += instructions;
        match (self.weak.log.take().and_then(|log| log.judge(self.weak.views.model, &self.machine)), ending) {
            (_, ScheduleEnd::Stopped) => ScheduleEnd::Stopped,
            (None, _) => ScheduleEnd::Forbidden,
            (Some(explanation), ending) => {
                self.weak.explanation = explanation;
                ending
            }
        }
    }

    /// `logged` is how many weak accesses the schedule is known to have, if it is to be logged.
    pub(super) fn reset_weak_memory(&mut self, is_on: bool, logged: Option<u32>) {
        (self.weak.is_on, self.weak.log, self.stats.weak_accesses) = (is_on, logged.map(Log::new), 0);
        let overwritten = &mut self.machine.memory.overwritten;
        *overwritten = is_on.then(|| overwritten.take().unwrap_or_default());
        if let Some(overwritten) = overwritten {
            overwritten.clear();
            self.weak.views.clear();
        }
    }

    /// Takes in what the kernel or the harness has written for the running thread. Nothing overtakes that.
    #[inline(always)]
    pub fn catch_up(&mut self) {
        if self.machine.memory.overwritten.as_ref().is_some_and(|overwritten| !overwritten.is_empty()) {
            self.settle_overwritten();
        }
    }

    #[inline(never)]
    fn settle_overwritten(&mut self) {
        for range in self.machine.memory.overwritten.iter_mut().flat_map(|ranges| ranges.drain(..)) {
            if let (Some(log), size @ 1..=8) = (&mut self.weak.log, range.end - range.start) {
                let access = Access::plain(range.start, size as u8, Some(0));
                log.access(Logged { thread: self.current, access, origin: Origin::Program }, []);
            }
            self.weak.views.settle(range);
        }
    }

    /// A full fence, after which the thread sees all that any other did before one of these.
    #[inline(always)]
    pub fn synchronise(&mut self, thread: ThreadId) {
        if self.weak.is_on {
            self.catch_up();
            self.weak.views.fence(thread, Fence::Full);
            self.weak.log.iter_mut().for_each(|log| log.synchronise(thread));
            self.touch(Footprint::FENCE);
        }
    }

    /// No later access overtakes an earlier one.
    #[inline(always)]
    pub fn settle_all(&mut self) {
        if self.weak.is_on {
            self.synchronise(self.current);
            self.weak.views.settle_all();
            self.touch(Footprint::EVERYTHING);
        }
    }

    /// The same for a range of the running thread's memory.
    #[inline(always)]
    pub fn settle(&mut self, range: Range<u64>) {
        if self.weak.is_on {
            self.weak.views.settle(self.identities(range));
        }
    }

    fn identities(&self, range: Range<u64>) -> Range<u64> {
        let start = self.machine.memory.identity(range.start);
        start..start + (range.end - range.start)
    }

    /// The running thread's call has returned. See `Log::returned`.
    pub fn log_return(&mut self, is_address: bool) {
        let (thread, result) = (self.current, self.machine.abi.result);
        self.weak.log.iter_mut().for_each(|log| log.returned(thread, result, is_address));
    }

    /// How many stores the running thread's access is to overtake. If it `is_fault`, any would be one.
    fn choose_depth(&mut self, access: Access, is_fault: bool, control: &mut Control<'_>) -> usize {
        let thread = self.current;
        self.catch_up();
        let choice = match self.weak.views.depths(thread, access).count() {
            0 => return 0,
            count => self.ask_weak(1 + count as u32, !is_fault, control) as usize,
        };
        choice.checked_sub(1).and_then(|nth| self.weak.views.depths(thread, access).nth(nth)).unwrap_or(0)
    }

    /// Tells the views and the log of an access, to memory that held `before`.
    fn enter(&mut self, logged: Logged, before: u64, depth: usize) {
        let (Logged { thread, access, .. }, WeakMemory { views, log, .. }) = (logged, &mut self.weak);
        let overtaken = || views.overtaken(thread, access, depth).into_iter().map(|store| store.entry);
        let entry = log.as_mut().map_or(0, |log| log.access(logged, overtaken()));
        let is_fence = match access.stored {
            None => views.load(thread, access, depth),
            Some(_) => views.store(thread, access, before, depth, entry),
        };
        let footprint = Footprint::memory(access.address & ADDRESS, access.size, access.stored.is_some());
        self.touch(if is_fence { footprint | Footprint::FENCE } else { footprint });
        if depth > 0 {
            self.stats.weak_accesses += 1;
            self.threads[thread].add_history(0xb057);
            // A loop that has read an old value is not known to be endless.
            self.threads[thread].spin.clear();
        }
    }

    fn identified(&self, access: Access) -> Access {
        Access { address: self.machine.memory.identity(access.address), ..access }
    }

    /// The thread is about to make the access that it has stopped at.
    pub(super) fn approach_access(&mut self, thread: ThreadId, pc: u64) {
        self.catch_up();
        if let Some(log) = &mut self.weak.log {
            log.reach(thread, self.machine.threads[thread].cpu.trace(&self.machine.code), pc);
        }
    }

    /// It has made it, as on a sequentially consistent machine.
    pub(super) fn enter_access(&mut self, thread: ThreadId, access: Access, before: u64, pc: u64) {
        self.enter(
            Logged { thread, access: self.identified(access), origin: Origin::Instruction(pc) },
            before,
            0,
        );
    }

    /// As `access`, unless the scheduler has it be weak.
    pub(super) fn access_weakly(
        &mut self,
        thread: ThreadId,
        access: Access,
        control: &mut Control<'_>,
    ) -> Flow<S> {
        let identified = self.identified(access);
        let depth @ 1.. = self.choose_depth(identified, false, control) else {
            return self.access(thread, access);
        };
        let pc = self.machine.threads[thread].cpu.pc(&self.machine.code);
        self.approach_access(thread, pc);
        let machine = &mut self.machine;
        let cpu = &mut machine.threads[thread].cpu;
        // This also shares the line, if it is another thread's own.
        let Ok(latest) = machine.memory.load_shared(cpu.owner, access.address, access.size) else {
            return self.access(thread, access);
        };
        let found = self.weak.views.value(thread, identified, depth, latest);
        cpu.pass(&machine.code, access, found);
        self.threads[thread].next = Next::Guest;
        self.threads[thread].add_history(found);
        self.enter(Logged { thread, access: identified, origin: Origin::Instruction(pc) }, found, depth);
        let (spot, size, after) = (self.subject.place(access.address), access.size, access.stored);
        self.note(thread, EventKind::Overtook { spot, size, found, latest, after });
        if self.subject.allows_store(access.address, size) && !S::watches_loads(&self.threads[thread].own) {
            return Ok(());
        }
        S::judge_access(self, thread, access, found, pc)
    }

    /// An access by the running thread to eight bytes of the subject's own, which have an address below the guest's
    /// and hold `latest`. If the scheduler has it be weak, this is the value that it finds. Without `control` it
    /// never is, and with `is_fault` being weak is a fault.
    pub fn access_own(
        &mut self,
        access: Access,
        latest: u64,
        choice: Option<(bool, &mut Control<'_>)>,
    ) -> Option<u64> {
        if !self.weak.is_on {
            return None;
        }
        let thread = self.current;
        let depth = choice.map_or(0, |(is_fault, control)| self.choose_depth(access, is_fault, control));
        let found = (depth > 0).then(|| self.weak.views.value(thread, access, depth, latest));
        self.enter(Logged { thread, access, origin: Origin::Program }, latest, depth);
        found
    }

    /// The running thread is about to overwrite a range. Returns a store there that the scheduler has land after that.
    pub fn overtake_any_store(&mut self, range: Range<u64>, control: &mut Control<'_>) -> Option<Overtaken> {
        if !self.weak.is_on {
            return None;
        }
        self.catch_up();
        let thread = self.current;
        let unseen: Vec<Overtaken> = self.weak.views.unseen_in(thread, self.identities(range)).collect();
        unseen.into_iter().find_map(|store| {
            let access = Access::plain(store.address, store.size, Some(0));
            let depth @ 1.. = self.choose_depth(access, true, control) else { return None };
            let last = self.weak.views.overtaken(thread, access, depth)[0];
            self.enter(Logged { thread, access, origin: Origin::Program }, 0, depth);
            Some(last)
        })
    }

    /// The kernel has a full fence before and after its accesses, and for each thread that it starts, wakes or ends.
    pub(super) fn order_effects(&mut self, thread: ThreadId, pc: u64) {
        self.catch_up();
        for index in 0..self.machine.effects.len() {
            if let SyscallEffect::Touched { address, before, after } = self.machine.effects[index] {
                for (kind, stored) in [(AccessKind::Atomic, None)]
                    .into_iter()
                    .chain(after.map(|it| (AccessKind::Joined, Some(it.into()))))
                {
                    let access = self.identified(Access { kind, ..Access::plain(address, 4, stored) });
                    self.enter(Logged { thread, access, origin: Origin::Kernel(pc) }, before.into(), 0);
                }
            }
        }
        self.synchronise(thread);
        let threads = self.threads.len();
        for index in 0..self.machine.effects.len() {
            use SyscallEffect::{Created, Ended, Fenced, Woke};
            match self.machine.effects[index] {
                Created(other) | Woke(other) => self.synchronise(other),
                Ended(_) => self.settle_all(),
                // Twice round, so that each sees what all the others had done.
                Fenced => (0..2).flat_map(|_| 0..threads).for_each(|other| self.synchronise(other)),
                _ => {}
            }
        }
    }
}

/// What an identity has of its address.
const ADDRESS: u64 = u64::MAX >> 8;
