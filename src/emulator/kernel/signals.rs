//! Signals that threads send each other: their actions, masks and stacks, and the calls that they interrupt.
//!
//! A handler starts only between traces. Those are short, and a real signal also takes its time to arrive.

use super::attributes::{AlternateStack, PID};
use super::errno::{Answer, EAGAIN, EINTR, EINVAL, ENOMEM, EPERM, ESRCH, Failure, fail, unsupported};
use super::signal_frame::Delivery;
use super::threads::Task;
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

pub fn signal_name(signal: u8) -> String {
    match signal {
        SIGILL => "SIGILL".into(),
        SIGTRAP => "SIGTRAP".into(),
        SIGABRT => "SIGABRT".into(),
        SIGFPE => "SIGFPE".into(),
        SIGKILL => "SIGKILL".into(),
        SIGSEGV => "SIGSEGV".into(),
        SIGPIPE => "SIGPIPE".into(),
        _ => format!("signal {signal}"),
    }
}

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

fn bit(signal: u8) -> u64 {
    1 << (signal - 1)
}

fn valid(signal: u64) -> Answer<u8> {
    if (1..=64).contains(&(signal as u32)) { Ok(signal as u8) } else { fail(EINVAL) }
}

impl Task {
    /// Takes the lowest of these pending signals.
    fn dequeue(&mut self, among: u64) -> u8 {
        let signal = among.trailing_zeros() as u8 + 1;
        match self.queued_signals.of(signal) {
            Some(queued @ 1..) => *queued -= 1,
            _ => self.pending_signals &= !bit(signal),
        }
        signal
    }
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
        self.task.pending_signals & !self.task.blocked_signals != 0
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
            self.threads[thread].task.blocked_signals = after & !bit(SIGKILL);
            self.threads[thread].task.pending_signals |= self.tables.pending_signals & !after;
            self.tables.pending_signals &= after;
        }
        self.put(old, &[before])
    }

    /// Only as `pause` uses it, where there is no call of that name.
    pub(super) fn sigsuspend(&mut self, thread: ThreadId, mask: u64) -> Answer {
        match self.take(mask)? == [self.threads[thread].task.blocked_signals] {
            true => self.block(thread, WaitKind::Sleep, None),
            false => unsupported("the system call rt_sigsuspend with a new mask"),
        }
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
            None => self.tables.pending_signals |= wanted,
        }
        self.poll_again();
        Ok(0)
    }

    pub(super) fn sigtimedwait(&mut self, thread: ThreadId, set: u64, info: u64, timeout: u64) -> Answer {
        let ([set], deadline) = (self.take(set)?, self.deadline(None, timeout, 1)?);
        let task = &mut self.threads[thread].task;
        let signal = match (task.pending_signals & set, self.tables.pending_signals & set) {
            (0, 0) => return self.await_change(thread, deadline).and(fail(EAGAIN)),
            (0, pending) => {
                let signal = pending.trailing_zeros() as u8 + 1;
                self.tables.pending_signals &= !bit(signal);
                signal
            }
            (pending, _) => task.dequeue(pending),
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

    /// Makes a signal pending, and ends any wait that it interrupts.
    pub(super) fn raise(&mut self, target: ThreadId, signal: u8) {
        let action = self.tables.actions[usize::from(signal - 1)];
        if action.ignores(signal) {
            return;
        }
        let thread = &mut self.threads[target];
        if let Some(queued) = thread.task.queued_signals.of(signal) {
            *queued = queued.saturating_add((thread.task.pending_signals & bit(signal) != 0).into());
        }
        thread.task.pending_signals |= bit(signal);
        let Some(Wait { kind, .. }) = thread.task.wait.filter(|_| thread.has_signal()) else { return };
        let restarts = match kind {
            WaitKind::Lock { .. } if thread.task.is_requeued => return self.unblock(target, Err(EAGAIN)),
            WaitKind::Futex { then_lock: Some(_), .. } | WaitKind::Lock { .. } => true,
            WaitKind::Pipe { done: done @ 1.., .. } => return self.unblock(target, Ok(done)),
            WaitKind::Futex { .. } => action.flags & SA_RESTART != 0 && !thread.task.is_timed,
            WaitKind::Pipe { .. } => action.flags & SA_RESTART != 0,
            WaitKind::Poll | WaitKind::Sleep | WaitKind::Exited => false,
        };
        thread.task.polls_until = None;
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
        let signal = task.dequeue(task.pending_signals & !task.blocked_signals);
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
            blocked: task.blocked_signals,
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
        self.threads[thread].task.blocked_signals = blocked & !bit(SIGKILL);
        Err(Failure::Blocked)
    }
}
