//! How far a system call reaches, so that a search can tell which steps it commutes with.

use super::futex::is_on_one_word;
use super::{Machine, Syscall, ThreadId};

/// Each of these may also look at the time, and at the caller's private memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyscallScope {
    /// The caller alone.
    Thread,
    /// It makes time pass.
    Clock,
    /// The word at this address, and those who wait on it.
    Futex(u64),
    Unknown,
}

impl Machine {
    /// That of the system call which the thread has trapped at.
    pub fn system_call_scope(&mut self, thread: ThreadId) -> SyscallScope {
        use Syscall::*;
        let cpu = &self.threads[thread].cpu;
        let Ok((syscall, [a, b, c, d, ..])) = self.abi.syscall(cpu) else { return SyscallScope::Unknown };
        let mut is_private = |time: u64| {
            time == 0
                || [time, time.wrapping_add(8)]
                    .iter()
                    .all(|&at| self.memory.load_private(cpu.owner, at, 8).is_some())
        };
        match syscall {
            Gettid | Getpid | SchedYield | SetRobustList => SyscallScope::Thread,
            Nanosleep if is_private(a) => SyscallScope::Thread,
            ClockNanosleep if is_private(c) => SyscallScope::Thread,
            ClockGettime if is_private(b) => SyscallScope::Clock,
            Gettimeofday if is_private(a) => SyscallScope::Clock,
            Futex if is_on_one_word(b, || is_private(d)) => SyscallScope::Futex(a),
            _ => SyscallScope::Unknown,
        }
    }
}
