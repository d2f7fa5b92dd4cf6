//! Runs a thread's guest code, and takes its steps.

use super::fast_path::{FastPath, WeakPath};
use super::spin::Parking;
use super::{Control, EventKind, Flow, Next, ScheduleEnd, Simulation, Subject, ThreadState, end};
use crate::emulator::cpu::Abort;
use crate::emulator::cpu::{Access, AccessKind, Stop, TRANSACTION_DEPTH, TRAP_OPERAND, Trap};
use crate::emulator::hash::mix_all;
use crate::emulator::kernel::{Fatal, HarnessEntry, Machine, Syscall, ThreadId, ThreadSet};
use crate::explore::schedule::{Footprint, Moment};

/// How many instructions run between looks at the clock.
pub const FUEL: i64 = 1 << 18;

/// How many traces are searched for a repeated state, each time the fuel runs out.
const LOOP_SEARCH: usize = 64;

/// Each forced abort repeats the schedule, and a thread that polls may force any number. After so many, every
/// transaction aborts at its start, as hardware may have it do.
const MAX_FORCED_ABORTS: usize = 128;

impl<S: Subject> Simulation<S> {
    pub(super) fn instructions_used(&self) -> u64 {
        (i64::from(self.refills) * FUEL + FUEL - self.fuel) as u64
    }

    /// Runs guest code until it comes to a step, or is parked.
    #[inline(always)]
    pub(super) fn run_guest(&mut self, thread: ThreadId, control: &mut Control<'_>) -> Flow<S> {
        if self.machine.threads[thread].has_signal() {
            return self.run_towards_signal(thread, control);
        }
        let (limit, steps) = (self.fast_path_limit(thread), self.threads[thread].steps);
        let stop = self.run_cpu(thread, limit);
        self.steps_left = self.steps_left.saturating_sub(self.threads[thread].steps - steps);
        self.stopped(thread, stop, control)
    }

    /// Takes the thread's steps before `limit` on the way.
    #[inline(always)]
    fn run_cpu(&mut self, thread: ThreadId, limit: u32) -> Stop {
        self.catch_up();
        let mut fast_path = FastPath {
            state: &mut self.threads[thread],
            subject: &self.subject,
            limit,
            watch: self.watch,
            is_reducing: self.is_reducing,
        };
        let (Machine { threads, code, memory, .. }, fuel) = (&mut self.machine, &mut self.fuel);
        if !self.weak.is_on {
            return threads[thread].cpu.run_on(code, memory, fuel, &mut fast_path);
        }
        let (views, log) = (&mut self.weak.views, self.weak.log.as_mut().filter(|log| log.is_open()));
        fast_path.limit = if log.is_some() { 0 } else { limit };
        let weak_path = &mut WeakPath { fast_path, views, log, thread, space: memory.current_space() };
        threads[thread].cpu.run_on(code, memory, fuel, weak_path)
    }

    #[inline(always)]
    fn stopped(&mut self, thread: ThreadId, stop: Stop, control: &mut Control<'_>) -> Flow<S> {
        self.threads[thread].next = match stop {
            Stop::Access(access) if access.kind == AccessKind::Joined => return self.access(thread, access),
            Stop::Access(access) => {
                let pc = self.machine.threads[thread].cpu.pc(&self.machine.code);
                // Whether a switch is offered here depends on what the address holds.
                if self.threads[thread].spin.is_watching() {
                    self.touch(Footprint::memory(access.address, access.size, false));
                }
                let spin = &self.threads[thread].spin;
                if access.stored.is_none()
                    && spin.would_stutter(pc, access.address, access.size, &self.machine.memory)
                {
                    return self.stutter(thread, access, pc);
                }
                Next::Access(access)
            }
            Stop::Trap(Trap::SystemCall) => Next::SystemCall,
            Stop::Trap(Trap::NotExecutable) if self.machine.is_parked(thread) => {
                return S::parked(self, thread);
            }
            Stop::Trap(trap) => return self.trap(thread, trap),
            Stop::OutOfFuel => return self.refill(thread, control),
        };
        Ok(())
    }

    /// Runs one trace.
    #[inline(never)]
    fn run_briefly(&mut self, thread: ThreadId) -> Stop {
        let fuel = std::mem::take(&mut self.fuel);
        let stop = self.run_cpu(thread, 0);
        self.fuel += fuel;
        stop
    }

    #[cold]
    fn run_towards_signal(&mut self, thread: ThreadId, control: &mut Control<'_>) -> Flow<S> {
        self.forbid_transaction()?;
        self.touch_unknown();
        if self.machine.threads[thread].cpu.is_between_traces() {
            self.add_history(thread, 0x3057);
            self.synchronise(thread);
            return self.machine.deliver_signal(thread).or_else(|fatal| self.fatal(thread, fatal));
        }
        match self.run_briefly(thread) {
            Stop::OutOfFuel => Ok(()),
            stop => self.stopped(thread, stop, control),
        }
    }

    /// A hash of a thread's registers and all the memory that it can see.
    pub(super) fn fingerprint(&self, thread: ThreadId) -> u64 {
        let cpu = &self.machine.threads[thread].cpu;
        mix_all(
            self.machine.memory.private_digest(cpu.owner) ^ self.machine.memory.digest,
            cpu.all(self.machine.abi.registers).iter().copied(),
        )
    }

    /// Also looks for a loop that touches nothing shared and never ends.
    #[cold]
    fn refill(&mut self, thread: ThreadId, control: &mut Control<'_>) -> Flow<S> {
        (self.fuel, self.refills) = (self.fuel + FUEL, self.refills + 1);
        if (control.must_stop)() {
            return end(ScheduleEnd::Stopped);
        } else if u64::from(self.refills) * FUEL as u64 >= S::MAX_INSTRUCTIONS {
            return end(ScheduleEnd::TooLong);
        } else if !self.refills.is_power_of_two() {
            return Ok(());
        }
        let pc = |simulation: &Self| simulation.machine.threads[thread].cpu.pc(&simulation.machine.code);
        let (start, before) = (pc(self), self.fingerprint(thread));
        for _ in 0..LOOP_SEARCH {
            match self.run_briefly(thread) {
                Stop::OutOfFuel if pc(self) == start && self.fingerprint(thread) == before => {
                    self.threads[thread].spin.reset();
                    self.park(
                        thread,
                        Parking::Blind { foreign_accesses: self.machine.memory.foreign_accesses },
                    );
                    break;
                }
                Stop::OutOfFuel => {}
                stop => return self.stopped(thread, stop, control),
            }
        }
        Ok(())
    }

    fn stutter(&mut self, thread: ThreadId, access: Access, pc: u64) -> Flow<S> {
        let registers = self.machine.threads[thread].cpu.general(self.machine.abi.registers);
        let registers = registers
            .iter()
            .fold(0u64, |hash, &value| hash.rotate_left(7).wrapping_mul(31).wrapping_add(value));
        let repeats = self.threads[thread].spin.repeats_registers(pc, registers);
        // While other threads can run, a guess is enough to park it. After that it takes proof.
        let is_alone = self.idleness > 0;
        if self.threads[thread].spin.is_impatient() || (repeats && !is_alone) {
            let fingerprint = is_alone.then(|| self.fingerprint(thread));
            let is_endless =
                fingerprint.is_some_and(|fingerprint| self.threads[thread].spin.repeats_state(fingerprint));
            // No switch may come between an atomic instruction's read and its write, so that read waits.
            if access.kind != AccessKind::Atomic {
                self.access(thread, access)?;
            }
            let digest = self.machine.memory.digest;
            self.park(thread, if is_endless { Parking::Endless { digest } } else { Parking::Guess });
            return Ok(());
        }
        self.access(thread, access)
    }

    fn park(&mut self, thread: ThreadId, parking: Parking) {
        self.threads[thread].spin.park(parking);
        self.note(thread, EventKind::Spun);
    }

    #[inline]
    pub(super) fn access(&mut self, thread: ThreadId, access: Access) -> Flow<S> {
        let pc = self.machine.threads[thread].cpu.pc(&self.machine.code);
        if self.weak.is_on {
            self.approach_access(thread, pc);
        }
        let machine = &mut self.machine;
        let before = match machine.threads[thread].cpu.perform(&machine.code, &mut machine.memory, access) {
            Ok(before) => before,
            Err(fault) => return self.bad_access(thread, fault.address),
        };
        let state = &mut self.threads[thread];
        state.next = Next::Guest;
        let Some(before) = before else {
            // A conditional store has failed. Its retry is no spinning, and must keep its reservation.
            state.spin.reset();
            state.add_history(0x4057);
            return Ok(());
        };
        if self.is_reducing {
            let is_change = access.stored.is_some_and(|value| value != before);
            state.footprint |= Footprint::memory(access.address, access.size, is_change);
        }
        if let Some(value) = access.stored {
            state.stored(value != before);
        } else {
            state.spin.read_unless_stutter(pc, access.address, access.size, before);
            state.loaded(access.address, before);
        }
        if self.weak.is_on {
            self.enter_access(thread, access, before, pc);
        }
        S::judge_access(self, thread, access, before, pc)
    }

    #[cold]
    fn bad_access(&mut self, thread: ThreadId, address: u64) -> Flow<S> {
        if !self.machine.settings.is_program
            || self.machine.memory.is_exhausted()
            || self.transaction.is_some()
        {
            return self.fatal(thread, Fatal::BadAccess(address));
        }
        self.machine.deliver_fault(thread, address).or_else(|fatal| self.fatal(thread, fatal))?;
        self.threads[thread].next = Next::Guest;
        self.synchronise(thread);
        Ok(())
    }

    pub(super) fn system_call(&mut self, thread: ThreadId, control: &mut Control<'_>) -> Flow<S> {
        self.forbid_transaction()?;
        if self.is_reducing {
            self.touch_kernel(thread);
        }
        self.synchronise(thread);
        let is_futex = self.traces_details
            && matches!(self.machine.abi.syscall(&self.machine.threads[thread].cpu), Ok((Syscall::Futex, _)));
        let (machine, mut asker) = self.split(control);
        let steps_before = asker.steps();
        let outcome = machine.system_call(thread, &mut |options| asker.ask(options, false));
        let has_chosen = asker.steps() != steps_before;
        if has_chosen {
            self.refresh_horizon(control);
        }
        outcome.or_else(|fatal| self.fatal(thread, fatal))?;
        self.threads[thread].next = Next::Guest;
        self.threads[thread].spin.reset();
        self.threads.resize_with(self.machine.threads.len(), || ThreadState::new(Next::Guest));

        let cpu = &self.machine.threads[thread].cpu;
        let (result, pc) = (
            cpu.get(self.machine.abi.result),
            cpu.pc(&self.machine.code) - self.machine.abi.platform.syscall_length,
        );
        self.threads[thread].add_history(result ^ self.machine.now.rotate_left(32));
        if self.weak.is_on {
            self.order_effects(thread, pc);
        }
        if S::MAX_DELAY.is_some() && self.deadline(thread).is_some() {
            self.note_pause(thread);
        }
        if is_futex {
            self.note_at(thread, pc, EventKind::FutexCall { is_out_of_order: has_chosen });
        }
        self.review_effects(thread, pc)
    }

    fn trap(&mut self, thread: ThreadId, trap: Trap) -> Flow<S> {
        match trap {
            Trap::BeginTransaction | Trap::EndTransaction | Trap::AbortTransaction => {}
            Trap::ReadCounter => self.touch(Footprint::SETS_CLOCK),
            _ => self.touch_unknown(),
        }
        let cpu = &mut self.machine.threads[thread].cpu;
        let depth = cpu.get(TRANSACTION_DEPTH);
        match trap {
            Trap::BeginTransaction if depth == 0 => self.threads[thread].next = Next::BeginTransaction,
            Trap::BeginTransaction => cpu.set(TRANSACTION_DEPTH, depth + 1),
            Trap::EndTransaction => {
                cpu.set(TRANSACTION_DEPTH, depth - 1);
                if depth == 1 {
                    self.transaction = None;
                    self.settle_all();
                    self.note(thread, EventKind::CommittedTransaction);
                }
            }
            Trap::AbortTransaction => {
                return end(ScheduleEnd::Aborted(Abort::Explicit(cpu.get(TRAP_OPERAND) as u8)));
            }
            Trap::ReadCounter => {
                let ticks = self.machine.share_counter(thread);
                self.touched = ThreadSet::MAX;
                self.threads[thread].add_history(ticks);
            }
            Trap::Breakpoint => return S::at_breakpoint(self, thread),
            Trap::NotExecutable
                if HarnessEntry::at(cpu.pc(&self.machine.code)).is_some_and(HarnessEntry::is_callback) =>
            {
                return S::called_back(self, thread);
            }
            _ => return self.machine.odd_trap(thread, trap).or_else(|fatal| self.fatal(thread, fatal)),
        }
        Ok(())
    }

    /// A transaction's fate is chosen here: it aborts at once, or runs to its commit with no switch.
    pub(super) fn begin_transaction(&mut self, thread: ThreadId, control: &mut Control<'_>) -> Flow<S> {
        self.stats.began_transaction = true;
        self.threads[thread].next = Next::Guest;
        let began = Moment { thread, step: self.threads[thread].steps };
        let mut fate = [None, Some(Abort::Persistent), Some(Abort::Conflict)]
            [self.ask_for_call(3, true, control) as usize];
        if let Some(index) = self.forced_aborts.iter().position(|abort| abort.began == began) {
            (fate, self.threads[thread].steps) =
                (Some(self.forced_aborts[index].cause), self.forced_aborts[index].steps);
            self.prefix.take_if(|_| index + 1 == self.forced_aborts.len());
            self.touch(self.forced_aborts[index].footprint);
            self.threads[thread].add_history(0x5057 + u64::from(self.forced_aborts[index].cause.code()));
            self.refresh_horizon(control);
        } else if self.prefix.is_none() && self.forced_aborts.len() >= MAX_FORCED_ABORTS {
            fate = fate.or(Some(Abort::Persistent));
        }
        match fate {
            Some(cause) => self.machine.abort_transaction(thread, cause),
            None => {
                self.machine.threads[thread].cpu.set(TRANSACTION_DEPTH, 1);
                self.transaction = Some(began);
                self.settle_all();
            }
        }
        self.note(thread, fate.map_or(EventKind::BeganTransaction, EventKind::AbortedTransaction));
        Ok(())
    }

    #[cold]
    pub fn fatal<T>(&self, thread: ThreadId, fatal: Fatal) -> Flow<S, T> {
        if matches!(fatal, Fatal::Unsupported(_)) {
            return end(ScheduleEnd::Error(self.machine.describe_fatal(thread, &fatal)));
        } else if let Some(refusal) = S::excuse(&self.threads[thread].own) {
            let what = self.machine.describe_fatal(thread, &fatal);
            return end(ScheduleEnd::Error(format!(
                "explore refused {refusal} where Linux might not, and then {what}"
            )));
        } else if self.machine.memory.is_exhausted() {
            return end(ScheduleEnd::Error(Machine::exhaustion()));
        }
        self.forbid_transaction()?;
        end(S::judge_fatal(self, thread, fatal))
    }
}
