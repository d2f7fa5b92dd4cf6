//! Signals that threads send each other. What a handler interrupts is kept by the harness, and of
//! the context that the handler is given, only the program counter is real.

use super::errno::{Answer, EINTR, EINVAL, ESRCH, fail};
use super::threads::{PID, SignalFrame};
use super::{Call, Fatal, Host, Machine, SyscallEffect, Thread, ThreadId, Wait, WaitKind};

pub const SIGILL: u8 = 4;
pub const SIGTRAP: u8 = 5;
pub const SIGABRT: u8 = 6;
pub const SIGFPE: u8 = 8;
const SIGKILL: u8 = 9;
pub const SIGSEGV: u8 = 11;

/// SIGCHLD, SIGCONT, SIGURG and SIGWINCH.
const IGNORED_BY_DEFAULT: [u8; 4] = [17, 18, 23, 28];

const DEFAULT: u64 = 0;
const IGNORE: u64 = 1;
const SA_RESTART: u64 = 0x1000_0000;
const SA_NODEFER: u64 = 0x4000_0000;
const SA_RESETHAND: u64 = 0x8000_0000;

/// More than any of the architectures lets a function use below its stack pointer.
const RED_ZONE: u64 = 512;
const INFO_SIZE: u64 = 128;
const CONTEXT_SIZE: u64 = 1024;

pub fn signal_name(signal: u8) -> String {
    match signal {
        SIGILL => "SIGILL".into(),
        SIGTRAP => "SIGTRAP".into(),
        SIGABRT => "SIGABRT".into(),
        SIGFPE => "SIGFPE".into(),
        SIGKILL => "SIGKILL".into(),
        SIGSEGV => "SIGSEGV".into(),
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

fn bit(signal: u8) -> u64 {
    1 << (signal - 1)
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
        self.task.pending_signals & !self.task.blocked_signals != 0
    }
}

impl Machine {
    pub(super) fn sigaction(&mut self, signal: u64, new: u64, old: u64) -> Answer {
        let index = usize::from(valid(signal)? - 1);
        let SignalAction { handler, flags, restorer, mask } = self.tables.actions[index];
        if new != 0 {
            let [handler, flags, restorer, mask] = self.take(new)?;
            self.tables.actions[index] = SignalAction { handler, flags, restorer, mask };
        }
        self.put(old, &[handler, flags, restorer, mask])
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
        }
        self.put(old, &[before])
    }

    pub(super) fn send_signal(&mut self, tid: u64, signal: u64) -> Answer {
        let target = self.thread_with_tid(tid as u32);
        self.effects.extend((signal as u32 != 0).then_some(SyscallEffect::Signalled(target)));
        let Some(target) = target else { return fail(ESRCH) };
        if signal as u32 == 0 {
            return Ok(0);
        }
        let signal = valid(signal)?;
        let action = self.tables.actions[usize::from(signal - 1)];
        if action.handler == IGNORE || (action.handler == DEFAULT && IGNORED_BY_DEFAULT.contains(&signal)) {
            return Ok(0);
        }
        let thread = &mut self.threads[target];
        thread.task.pending_signals |= bit(signal);
        let Some(Wait { kind, deadline }) = thread.task.wait.filter(|_| thread.has_signal()) else {
            return Ok(0);
        };
        let restarts = match kind {
            WaitKind::Futex { .. } => action.flags & SA_RESTART != 0 && deadline.is_none(),
            WaitKind::Lock { .. } => true,
            WaitKind::Sleep | WaitKind::Exited => false,
        };
        if restarts {
            thread.task.wait = None;
            self.restart_system_call(target);
            self.effects.push(SyscallEffect::Woke(target));
        } else {
            self.unblock(target, Err(EINTR));
        }
        Ok(0)
    }

    pub(super) fn restart_system_call(&mut self, thread: ThreadId) {
        let cpu = &mut self.threads[thread].cpu;
        cpu.jump(cpu.pc(&self.code) - self.abi.platform.syscall_length);
    }

    /// Starts the handler of a pending signal. The thread must be between traces.
    pub fn deliver_signal(&mut self, index: ThreadId) -> Result<(), Fatal> {
        const SI_TKILL: i32 = -6;
        let thread = &mut self.threads[index];
        let signal = (thread.task.pending_signals & !thread.task.blocked_signals).trailing_zeros() as u8 + 1;
        thread.task.pending_signals &= !bit(signal);
        let action = &mut self.tables.actions[usize::from(signal - 1)];
        match action.handler {
            DEFAULT => return Err(Fatal::Signal(signal)),
            IGNORE => return Ok(()),
            _ => {}
        }
        let info =
            thread.cpu.get(self.abi.stack_pointer).wrapping_sub(RED_ZONE + INFO_SIZE + CONTEXT_SIZE) & !15;
        let context = info.wrapping_add(INFO_SIZE);
        let saved_pc = context.wrapping_add(self.abi.platform.context_pc);
        for (offset, value) in [(0, signal.into()), (8, u64::from(SI_TKILL as u32)), (16, PID.into())] {
            self.memory.store(info.wrapping_add(offset), 8, value)?;
        }
        self.memory.store(saved_pc, 8, thread.cpu.pc(&self.code))?;
        thread.interrupted.push(SignalFrame {
            cpu: thread.cpu.clone(),
            blocked_signals: thread.task.blocked_signals,
            saved_pc,
        });
        thread.task.blocked_signals |=
            action.mask | if action.flags & SA_NODEFER == 0 { bit(signal) } else { 0 };
        let arguments = &[signal.into(), info, context];
        let call = Call { function: action.handler, arguments, stack: info, return_to: Host::SignalReturn };
        if action.flags & SA_RESETHAND != 0 {
            action.handler = DEFAULT;
        }
        Ok(self.abi.call(&mut thread.cpu, &mut self.memory, call)?)
    }

    /// Goes back to what the handler that has just returned interrupted.
    pub fn return_from_signal(&mut self, index: ThreadId) -> Result<(), Fatal> {
        let thread = &mut self.threads[index];
        let frame = thread.interrupted.pop().ok_or(Fatal::Signal(SIGSEGV))?;
        (thread.cpu, thread.task.blocked_signals) = (frame.cpu, frame.blocked_signals);
        thread.cpu.jump(self.memory.load(frame.saved_pc, 8)?);
        Ok(())
    }
}
