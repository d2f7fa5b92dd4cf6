//! Signals that threads send each other: their actions, masks and stacks, and the calls that they interrupt.
//!
//! A handler starts only between traces. Those are short, and a real signal also takes its time to arrive.

use super::attributes::{AlternateStack, PID, bit};
use super::errno::{Answer, EAGAIN, EINTR, EINVAL, ENOMEM, EPERM, ESRCH, Failure, fail};
use super::signal_frame::Delivery;
use super::{Fatal, Machine, SyscallEffect, Thread, ThreadId, Wait, WaitKind};
use crate::emulator::memory::Backing;

pub const SIGILL: u8 = 4;
pub const SIGTRAP: u8 = 5;
pub const SIGABRT: u8 = 6;
pub const SIGFPE: u8 = 8;
pub(super) const SIGKILL: u8 = 9;
pub const SIGSEGV: u8 = 11;
pub(super) const SIGPIPE: u8 = 13;

/// SIGCHLD, SIGCONT, SIGURG and SIGWINCH.
const IGNORED_BY_DEFAULT: [u8; 4] = [17, 18, 23, 28];

const DEFAULT: u64 = 0;
const IGNORE: u64 = 1;
const SA_RESTORER: u64 = 0x0400_0000;
const SA_ONSTACK: u64 = 0x0800_0000;
const SA_RESTART: u64 = 0x1000_0000;
const SA_NODEFER: u64 = 0x4000_0000;
const SA_RESETHAND: u64 = 0x8000_0000;

const SS_ONSTACK: u64 = 1;
const SS_DISABLE: u64 = 2;

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Debug, Default)]
pub struct SignalAction {
    handler: u64,
    flags: u64,
    restorer: u64,
    mask: u64,
}

impl SignalAction {
    fn ignores(self, signal: u8) -> bool {
        self.handler == IGNORE || (self.handler == DEFAULT && IGNORED_BY_DEFAULT.contains(&signal))
    }
}

fn valid(signal: u64) -> Answer<u8> {
    if (1..=64).contains(&(signal as u32)) { Ok(signal as u8) } else { fail(EINVAL) }
}

impl Thread {
    /// Whether it blocks the program's signals, as a library may in order to keep handlers out of a call.
    pub fn blocks_signals(&self) -> bool {
        const SIGUSR1: u8 = 10;
        self.task.blocked_signals & bit(SIGUSR1) != 0
    }

    /// Whether `Machine::deliver_signal` has something to do.
    #[inline]
    pub fn has_signal(&self) -> bool {
        self.task.pending_signals.set & !self.task.blocked_signals != 0 && self.task.polls_until.is_none()
    }
}

impl Machine {
    pub(super) fn sigaction(&mut self, signal: u64, new: u64, old: u64) -> Answer {
        let index = usize::from(valid(signal)? - 1);
        let SignalAction { handler, flags, restorer, mask } = self.tables.actions[index];
        let has_restorer = self.abi.platform.signal_frame.action_has_restorer;
        if new != 0 {
            let [handler, flags, restorer] = self.take(new)?;
            let [mask] = self.take(new + if has_restorer { 24 } else { 16 })?;
            self.tables.actions[index] = SignalAction { handler, flags, restorer, mask };
        }
        if has_restorer {
            self.put(old, &[handler, flags, restorer, mask])
        } else {
            self.put(old, &[handler, flags, mask])
        }
    }

    pub(super) fn sigprocmask(&mut self, thread: ThreadId, how: u64, new: u64, old: u64) -> Answer {
        let before = self.threads[thread].task.blocked_signals;
        if new != 0 {
            let [set] = self.take(new)?;
            let after = [before | set, before & !set, set]
                .get(how as u32 as usize)
                .copied()
                .map_or(fail(EINVAL), Ok)?;
            self.set_mask(thread, after);
        }
        self.put(old, &[before])
    }

    /// The thread takes those of the process's signals that it no longer blocks.
    fn set_mask(&mut self, thread: ThreadId, mask: u64) {
        let task = &mut self.threads[thread].task;
        task.blocked_signals = mask & !bit(SIGKILL);
        while let Some(signal) = self.tables.pending_signals.take(!mask) {
            task.pending_signals.add(signal);
        }
    }

    /// Makes a call that waits, with the mask at `address` in force unless that is null. If a signal interrupts it,
    /// the thread gets its own mask back only after the handler.
    pub(super) fn with_mask(
        &mut self,
        thread: ThreadId,
        address: u64,
        call: impl FnOnce(&mut Self) -> Answer,
    ) -> Answer {
        if address != 0 && self.threads[thread].task.saved_mask.is_none() {
            let ([mask], task) = (self.take(address)?, &mut self.threads[thread].task);
            task.saved_mask = Some(task.blocked_signals);
            self.set_mask(thread, mask);
        }
        let answer = call(self);
        if !matches!(answer, Err(Failure::Blocked | Failure::Errno(EINTR)))
            && let Some(mask) = self.threads[thread].task.saved_mask.take()
        {
            self.set_mask(thread, mask);
        }
        answer
    }

    pub(super) fn sigsuspend(&mut self, thread: ThreadId, mask: u64) -> Answer {
        let task = self.threads[thread].task;
        // This is `pause`, where there is no call of that name.
        if task.saved_mask.is_none() && self.take(mask)? == [task.blocked_signals] {
            return self.block(thread, WaitKind::Sleep, None);
        }
        self.with_mask(thread, mask, |machine| machine.await_change(thread, None))
    }

    /// Ends a call that would wait, if the thread has a signal to handle. Only one that `may_restart` is made again.
    pub(super) fn heed_signals(&mut self, thread: ThreadId, may_restart: bool) -> Answer<()> {
        let task = &mut self.threads[thread].task;
        while let Some(signal) = task.pending_signals.first(!task.blocked_signals) {
            let action = self.tables.actions[usize::from(signal - 1)];
            if action.ignores(signal) {
                task.pending_signals.take(bit(signal));
            } else if may_restart && action.flags & SA_RESTART != 0 {
                task.polls_until = None;
                self.restart_system_call(thread);
                return Err(Failure::Blocked);
            } else {
                return fail(EINTR);
            }
        }
        Ok(())
    }

    pub(super) fn send_signal(&mut self, tid: u64, signal: u64) -> Answer {
        let target = self.thread_with_tid(tid as u32);
        self.effects.extend((signal as u32 != 0).then_some(SyscallEffect::Signalled(target)));
        let Some(target) = target else { return fail(ESRCH) };
        if signal as u32 == 0 {
            return Ok(0);
        }
        self.raise(target, valid(signal)?);
        self.poll_again();
        Ok(0)
    }

    /// Sends a signal to a thread that does not block it, the sender if that will do, or else keeps it for one.
    pub(super) fn signal_process(&mut self, sender: ThreadId, signal: u64) -> Answer {
        let wanted = if signal as u32 == 0 { 0 } else { bit(valid(signal)?) };
        let takes_it = |thread: &ThreadId| {
            !self.threads[*thread].has_exited() && self.threads[*thread].task.blocked_signals & wanted == 0
        };
        match [sender].into_iter().chain(0..self.threads.len()).find(takes_it) {
            Some(target) => return self.send_signal(self.tid_of(target).into(), signal),
            None => self.tables.pending_signals.add(signal as u8),
        }
        self.poll_again();
        Ok(0)
    }

    pub(super) fn sigtimedwait(&mut self, thread: ThreadId, set: u64, info: u64, timeout: u64) -> Answer {
        let ([set], deadline) = (self.take(set)?, self.deadline(None, timeout, 1)?);
        let own = self.threads[thread].task.pending_signals.take(set);
        let Some(signal) = own.or_else(|| self.tables.pending_signals.take(set)) else {
            return self.await_change(thread, deadline).and(fail(EAGAIN));
        };
        self.put(info, &[signal.into(), 0, PID.into()]).map(|_| signal.into())
    }

    /// Starts the program's handler for a bad access, unless it has none. The thread's registers must be up to date.
    pub fn deliver_fault(&mut self, thread: ThreadId, address: u64) -> Result<(), Fatal> {
        const SEGV_MAPERR: u64 = 1;
        let Thread { cpu, task } = &mut self.threads[thread];
        let handler = self.tables.actions[usize::from(SIGSEGV - 1)].handler;
        let is_overflow = address.abs_diff(cpu.get(self.abi.stack_pointer)) < 1 << 16;
        if handler <= IGNORE || task.blocked_signals & bit(SIGSEGV) != 0 || is_overflow {
            return Err(Fatal::BadAccess(address));
        } else if self.memory.region(address).is_some_and(|region| matches!(region.backing, Backing::Zero)) {
            // Its handler may mean to go on, with flags that have not been kept.
            return Err(Fatal::Unsupported("a handled fault on protected memory".into()));
        }
        cpu.jump(cpu.pc(&self.code));
        self.history |= 1;
        self.start_handler(thread, SIGSEGV, [SEGV_MAPERR, address, 0])
    }

    /// The same for an instruction that raises a signal, such as a division by zero.
    pub(super) fn deliver_trap(&mut self, thread: ThreadId, signal: u8) -> Result<(), Fatal> {
        let Thread { cpu, task } = &mut self.threads[thread];
        let handler = self.tables.actions[usize::from(signal - 1)].handler;
        if !self.settings.is_program || handler <= IGNORE || task.blocked_signals & bit(signal) != 0 {
            return Err(Fatal::Signal(signal));
        }
        let pc = cpu.pc(&self.code);
        cpu.jump(pc);
        self.history |= 1;
        self.start_handler(thread, signal, [1, pc, 0])
    }

    /// Makes a signal pending, and ends any wait that it interrupts.
    pub(super) fn raise(&mut self, target: ThreadId, signal: u8) {
        let action = self.tables.actions[usize::from(signal - 1)];
        let thread = &mut self.threads[target];
        // The action may have changed by the time that the signal is unblocked, or a thread may wait for it.
        if action.ignores(signal) && thread.task.blocked_signals & bit(signal) == 0 {
            return;
        }
        thread.task.pending_signals.add(signal);
        let Some(Wait { kind, deadline }) = thread.task.wait.filter(|_| thread.has_signal()) else { return };
        let restarts = match kind {
            WaitKind::Lock { .. } if thread.task.is_requeued => return self.unblock(target, Err(EAGAIN)),
            WaitKind::Futex { then_lock: Some(_), .. } | WaitKind::Lock { .. } => true,
            WaitKind::Pipe { done: done @ 1.., .. } => return self.unblock(target, Ok(done)),
            WaitKind::Futex { .. } => action.flags & SA_RESTART != 0 && !thread.task.is_timed,
            WaitKind::Pipe { .. } => action.flags & SA_RESTART != 0,
            WaitKind::Sleep => {
                self.put_time_left(target, deadline);
                false
            }
            WaitKind::Poll | WaitKind::Exited => false,
        };
        if restarts {
            self.restart_wait(target);
        } else {
            self.unblock(target, Err(EINTR));
        }
    }

    pub fn restart_system_call(&mut self, thread: ThreadId) {
        let cpu = &mut self.threads[thread].cpu;
        cpu.jump(cpu.pc(&self.code) - self.abi.platform.syscall_length);
    }

    pub(super) fn sigaltstack(&mut self, thread: ThreadId, new: u64, old: u64) -> Answer {
        const LEAST_SIZE: u64 = 2048;
        let before = self.alternate_stack(thread);
        if new != 0 {
            let [start, flags, size] = self.take(new)?;
            self.threads[thread].task.alternate_stack = match u64::from(flags as u32) {
                _ if before[1] == SS_ONSTACK => return fail(EPERM),
                SS_DISABLE => AlternateStack::default(),
                0 | SS_ONSTACK if size < LEAST_SIZE => return fail(ENOMEM),
                0 | SS_ONSTACK => AlternateStack { start, size },
                _ => return fail(EINVAL),
            };
        }
        self.put(old, &before)
    }

    /// As a `stack_t`.
    fn alternate_stack(&self, thread: ThreadId) -> [u64; 3] {
        let Thread { cpu, task, .. } = &self.threads[thread];
        let AlternateStack { start, size } = task.alternate_stack;
        let is_on_it = cpu.get(self.abi.stack_pointer).wrapping_sub(start).wrapping_sub(1) < size;
        [start, if size == 0 { SS_DISABLE } else { SS_ONSTACK * u64::from(is_on_it) }, size]
    }

    /// Starts the handler of a pending signal. The thread must be between traces.
    pub fn deliver_signal(&mut self, thread: ThreadId) -> Result<(), Fatal> {
        const SI_TKILL: i32 = -6;
        let task = &mut self.threads[thread].task;
        let Some(signal) = task.pending_signals.take(!task.blocked_signals) else { return Ok(()) };
        self.start_handler(thread, signal, [u64::from(SI_TKILL as u32), PID.into(), 0])
    }

    fn start_handler(&mut self, thread: ThreadId, signal: u8, info: [u64; 3]) -> Result<(), Fatal> {
        let alternate_stack @ [start, flags, size] = self.alternate_stack(thread);
        let task = &mut self.threads[thread].task;
        let action = &mut self.tables.actions[usize::from(signal - 1)];
        if action.ignores(signal) {
            return Ok(());
        } else if action.handler == DEFAULT {
            return Err(Fatal::Signal(signal));
        }
        let delivery = Delivery {
            handler: action.handler,
            restorer: (action.flags & SA_RESTORER != 0).then_some(action.restorer),
            stack: (action.flags & SA_ONSTACK != 0 && flags == 0).then_some(start.wrapping_add(size)),
            signal,
            info,
            blocked: task.saved_mask.take().unwrap_or(task.blocked_signals),
            alternate_stack,
        };
        task.blocked_signals |= action.mask | if action.flags & SA_NODEFER == 0 { bit(signal) } else { 0 };
        if action.flags & SA_RESETHAND != 0 {
            action.handler = DEFAULT;
        }
        Ok(self.push_signal_frame(thread, &delivery)?)
    }

    /// Goes back to what the handler has left in its context. The call has no result of its own.
    pub(super) fn sigreturn(&mut self, thread: ThreadId) -> Answer {
        let blocked = self.pop_signal_frame(thread).map_err(|fault| Failure::Fatal(fault.into()))?;
        self.set_mask(thread, blocked);
        Err(Failure::Blocked)
    }
}
