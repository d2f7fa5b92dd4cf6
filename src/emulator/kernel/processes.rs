//! Forking and ending processes. Each has its own memory, program break and private futexes. They all have
//! the same descriptors and signal actions, and none is ever waited for.

use super::attributes::{Forking, PID, Process};
use super::errno::{Answer, EAGAIN, ESRCH, Failure, fail, unsupported};
use super::{Chooser, MAX_THREADS, Machine, SyscallEffect, Thread, ThreadId};
use crate::emulator::hash::mix;
use crate::emulator::memory::{Memory, Owner};

/// What `fork` returns when its child is never run.
const UNRUN_PID: u32 = 2 * PID;

impl Machine {
    /// Makes `memory` that of the thread's process.
    #[inline(always)]
    pub fn enter(&mut self, thread: ThreadId) {
        self.memory.enter(self.threads[thread].task.process.space);
    }

    /// As `Memory::peek`, in the memory of the thread's process.
    #[inline]
    pub fn peek_as(&self, thread: ThreadId, address: u64, size: u8) -> u64 {
        self.memory.peek_in(self.threads[thread].task.process.space, address, size)
    }

    /// Gives the process of a single thread another alias of `Memory::ALIASED`. Only before the snapshot.
    pub fn move_alias(&mut self, thread: ThreadId, number: u8) {
        self.enter(thread);
        self.memory.map_alias(number);
        self.threads[thread].task.process.alias = number;
    }

    /// `set_tid` is where the child is to find its ID, if anywhere.
    pub(super) fn fork(&mut self, parent: ThreadId, set_tid: Option<u64>) -> Answer {
        let child = self.threads.len();
        match std::mem::take(&mut self.threads[parent].task.forking) {
            Forking::Unexpected => return unsupported("the system call clone for a new process, as by fork"),
            Forking::Pretended => return Ok(UNRUN_PID.into()),
            Forking::Real if child == MAX_THREADS => return fail(EAGAIN),
            Forking::Real => {}
        }
        let (pid, Thread { cpu, task, .. }) = (self.free_tid(), &self.threads[parent]);
        let (mut thread, task) = (Thread::new(cpu.clone(), pid), *task);
        if thread.cpu.owner != Owner::BOOT {
            thread.cpu.owner = Owner::thread(child);
        }
        self.abi.answer(&mut thread.cpu, Ok(0));
        let space = self.memory.fork(thread.cpu.owner);
        thread.task.process = Process { pid, space, ..task.process };
        // As in Linux, it has no robust list until it asks for one.
        (thread.task.blocked_signals, thread.task.markers) = (task.blocked_signals, task.markers);
        self.tables.program_breaks.push(self.tables.program_breaks[usize::from(task.process.space)]);
        // The child's memory is whatever the parent's was at this moment.
        self.history = mix(self.history, self.memory.digest) | 1;
        self.threads.push(thread);
        if let Some(address) = set_tid {
            self.enter(child);
            // Linux does not mind a bad address here.
            let _ = self.memory.store(address, 4, pid.into());
            self.enter(parent);
        }
        self.effects.push(SyscallEffect::Created(child));
        Ok(pid.into())
    }

    /// Ends every thread of a process, wherever it is, as `_exit` or SIGKILL does.
    pub(super) fn end_process(&mut self, caller: ThreadId, pid: u32, choose: Chooser<'_>) -> Answer {
        let mut outcome = fail(ESRCH);
        for thread in 0..self.threads.len() {
            if self.threads[thread].task.process.pid == pid && !self.threads[thread].has_exited() {
                self.enter(thread);
                // It has no result to give.
                let _ = self.exit_thread(thread, choose);
                self.effects.push(SyscallEffect::Ended(thread));
                outcome = Ok(0);
            }
        }
        self.enter(caller);
        if self.threads[caller].has_exited() { Err(Failure::Blocked) } else { outcome }
    }

    /// The address of a function that does nothing but append its number, from 1 to 9, to `Task::markers`.
    pub const fn marker(number: u8) -> u64 {
        Memory::START + 0x1800 + 16 * number as u64
    }

    /// Runs the marker that the thread has come to, and says whether it has come to one.
    pub(super) fn pass_marker(&mut self, thread: ThreadId, pc: u64) -> bool {
        let Some(number) = (1..10).find(|number| Self::marker(*number) == pc) else { return false };
        let Thread { cpu, task, .. } = &mut self.threads[thread];
        task.markers = task.markers.wrapping_mul(10).wrapping_add(number.into());
        self.abi.leave(cpu, &self.memory);
        true
    }
}
