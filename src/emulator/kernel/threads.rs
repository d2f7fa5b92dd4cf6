//! Creating, blocking and ending threads.

use super::attributes::{AlternateStack, PID, Pending, Scheduling};
use super::descriptors::PipeEnd;
use super::errno::{Answer, ETIMEDOUT, Failure, unsupported};
use super::{Chooser, Fatal, Forking, HarnessEntry, Machine, Process, Syscall, SyscallEffect};
use crate::emulator::cpu::Cpu;
use crate::emulator::memory::{Owner, PAGE, SpaceId};

/// A position in `Machine::threads`. None is used twice until all have been used.
pub type ThreadId = usize;

/// `CLONE_THREAD`.
const THREAD: u64 = 0x1_0000;

/// A bit for each thread.
pub type ThreadSet = u128;

pub const MAX_THREADS: usize = ThreadSet::BITS as usize;

/// The threads in a mask, in order.
#[inline]
pub fn members(set: impl Into<ThreadSet>) -> impl Iterator<Item = ThreadId> {
    let mut set = set.into();
    std::iter::from_fn(move || {
        let first = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        first
    })
}

/// Waiters and wakers meet only if they agree on whether the futex is private.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FutexKey {
    /// Never an alias, unless its process lacks that alias.
    pub address: u64,
    pub private: bool,
    /// The one address space in which it can be met, unless it is shared and in shared memory.
    pub space: Option<SpaceId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitKind {
    /// For a wake on a futex that held `value`. With `then_lock`, for a requeue to that PI futex. It
    /// `was_overtaken` if the word has changed, and a wake went to a thread that fell asleep after that.
    Futex { key: FutexKey, bitset: u32, then_lock: Option<FutexKey>, value: u32, was_overtaken: bool },
    /// To be handed a priority-inheriting futex by the thread with this ID, whatever the word says by then.
    Lock { key: FutexKey, owner: u32 },
    /// To read from a pipe, or to write the rest of which so much is `done`.
    Pipe { end: PipeEnd, buffer: u64, length: u64, done: u64 },
    /// For a descriptor or a signal. The call is made again whenever one of those changes.
    Poll,
    /// For time to pass, if only for a moment.
    Sleep,
    /// The thread is gone.
    Exited,
}

/// Why a thread cannot run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    pub kind: WaitKind,
    /// When it times out, unless that is too far off to matter.
    pub deadline: Option<u64>,
}

impl Wait {
    pub fn futex_address(&self) -> Option<u64> {
        match self.kind {
            WaitKind::Futex { key, .. } | WaitKind::Lock { key, .. } => Some(key.address),
            WaitKind::Pipe { .. } | WaitKind::Poll | WaitKind::Sleep | WaitKind::Exited => None,
        }
    }

    /// Whether it waits for another thread to act.
    pub fn is_for_an_event(&self) -> bool {
        match self.kind {
            WaitKind::Futex { .. } | WaitKind::Lock { .. } | WaitKind::Pipe { .. } | WaitKind::Poll => true,
            WaitKind::Sleep => self.deadline.is_none(),
            WaitKind::Exited => false,
        }
    }

    pub fn lock_owner(&self) -> Option<u32> {
        if let WaitKind::Lock { owner, .. } = self.kind { Some(owner) } else { None }
    }

    pub fn was_overtaken(&self) -> bool {
        matches!(self.kind, WaitKind::Futex { was_overtaken: true, .. })
    }

    /// Whether the wait may end for no reason, as the manual page of `futex` warns.
    pub fn may_end_spuriously(&self) -> bool {
        matches!(self.kind, WaitKind::Futex { then_lock: None, .. })
    }
}

/// What the kernel knows of a thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct Task {
    pub wait: Option<Wait>,
    /// Its place among all who wait, with `Machine::wakes_in_order`.
    pub(super) place_in_queue: u32,
    /// Whether its last futex wait had a time-out, however far off, and whether it has been requeued to a lock.
    pub(super) is_timed: bool,
    pub(super) is_requeued: bool,
    /// Whether its caller expects it to end the process, and will then run no other thread.
    pub may_exit: bool,
    pub process: Process,
    pub forking: Forking,
    /// Whether its caller expects it to end its process, while the other processes go on.
    pub may_end_process: bool,
    /// The markers that it has run, as decimal digits.
    pub markers: u64,
    pub tid: u32,
    /// The deadline of a call that is being made again. Until that returns, no handler starts.
    pub(super) polls_until: Option<Option<u64>>,
    /// How often it has asked for random bytes.
    pub(super) draws: u32,
    /// How often it has read a clock.
    pub readings: u32,
    pub(super) scheduling: Scheduling,
    pub(super) clear_tid: u64,
    pub(super) robust_list: u64,
    pub(super) blocked_signals: u64,
    /// Its own mask, while a call that waits has given it another.
    pub(super) saved_mask: Option<u64>,
    pub(super) pending_signals: Pending,
    pub(super) alternate_stack: AlternateStack,
}

#[derive(Clone)]
pub struct Thread {
    pub cpu: Cpu,
    pub task: Task,
}

impl Thread {
    pub(super) fn new(cpu: Cpu, tid: u32) -> Self {
        Self { cpu, task: Task { tid, ..Task::default() } }
    }

    pub fn has_exited(&self) -> bool {
        self.task.wait.is_some_and(|wait| wait.kind == WaitKind::Exited)
    }
}

impl Machine {
    pub(super) fn tid_of(&self, thread: ThreadId) -> u32 {
        self.threads[thread].task.tid
    }

    /// The living thread with this ID.
    pub(super) fn thread_with_tid(&self, tid: u32) -> Option<ThreadId> {
        self.threads.iter().position(|thread| thread.task.tid == tid && !thread.has_exited())
    }

    pub(super) fn block(&mut self, thread: ThreadId, kind: WaitKind, deadline: Option<u64>) -> Answer {
        if self.wakes_in_order {
            let last = self.threads.iter().map(|thread| thread.task.place_in_queue).max();
            self.threads[thread].task.place_in_queue = last.unwrap_or(0) + 1;
        }
        self.threads[thread].task.wait = Some(Wait { kind, deadline });
        Err(Failure::Blocked)
    }

    pub(super) fn unblock(&mut self, thread: ThreadId, result: Result<u64, u32>) {
        self.threads[thread].task.wait = None;
        self.abi.answer(&mut self.threads[thread].cpu, result);
        self.effects.push(SyscallEffect::Woke(thread));
    }

    /// Has a thread that waits make its call again.
    pub(super) fn restart_wait(&mut self, thread: ThreadId) {
        self.threads[thread].task.wait = None;
        self.restart_system_call(thread);
        self.effects.push(SyscallEffect::Woke(thread));
    }

    /// Ends a wait that nobody else has ended: by its time-out if it has one, or else spuriously.
    pub fn end_wait(&mut self, thread: ThreadId) {
        let Some(Wait { kind, deadline }) = self.threads[thread].task.wait else { return };
        self.now = self.now.max(deadline.unwrap_or(0));
        if kind == WaitKind::Poll {
            return self.restart_wait(thread);
        }
        self.unblock(
            thread,
            if deadline.is_some() && kind != WaitKind::Sleep { Err(ETIMEDOUT) } else { Ok(0) },
        );
    }

    /// Whether the system call that the thread has trapped at would start another thread.
    pub fn is_starting_thread(&self, thread: ThreadId) -> bool {
        matches!(self.abi.syscall(&self.threads[thread].cpu), Ok((Syscall::Clone, [flags, ..])) if flags & THREAD != 0)
    }

    pub(super) fn clone_thread(&mut self, parent: ThreadId, arguments: [u64; 6]) -> Answer {
        const SETTLS: u64 = 0x8_0000;
        const PARENT_SETTID: u64 = 0x10_0000;
        const CHILD_CLEARTID: u64 = 0x20_0000;
        const CHILD_SETTID: u64 = 0x100_0000;

        let [flags, stack, parent_tid, ..] = arguments;
        let (tls, child_tid) =
            (arguments[self.abi.platform.clone_arguments.0], arguments[self.abi.platform.clone_arguments.1]);
        if flags & THREAD == 0 {
            return self.fork(parent, (flags & CHILD_SETTID != 0).then_some(child_tid));
        }
        let unused = Some(self.threads.len()).filter(|&next| next < MAX_THREADS);
        let Some(child) = unused.or_else(|| (1..MAX_THREADS).find(|&old| self.threads[old].has_exited()))
        else {
            return unsupported(format!("more than {MAX_THREADS} threads at once"));
        };
        let tid = self.free_tid();
        for (flag, address) in [(PARENT_SETTID, parent_tid), (CHILD_SETTID, child_tid)] {
            if flags & flag != 0 {
                self.memory.store(address, 4, tid.into())?;
            }
        }
        let mut thread = Thread::new(self.threads[parent].cpu.clone(), tid);
        thread.cpu.set(self.abi.stack_pointer, stack);
        if flags & SETTLS != 0 {
            thread.cpu.set(self.abi.thread_pointer, tls);
        }
        self.abi.answer(&mut thread.cpu, Ok(0));
        thread.task.clear_tid = if flags & CHILD_CLEARTID != 0 { child_tid } else { 0 };
        thread.task.scheduling = self.threads[parent].task.scheduling;
        thread.task.process = self.threads[parent].task.process;
        thread.task.blocked_signals = self.threads[parent].task.blocked_signals;
        if thread.cpu.owner != Owner::BOOT {
            thread.cpu.owner = Owner::thread(child);
            // The library keeps the thread's descriptor, which others use, above its stack.
            if let Some(region) = self.memory.region(stack.wrapping_sub(1)) {
                let below = region.range.start.max(stack.saturating_sub(16 * PAGE) & !(PAGE - 1))
                    ..stack & !(PAGE - 1);
                self.memory.assign(below, thread.cpu.owner);
            }
        }
        match self.threads.get_mut(child) {
            Some(old) => *old = thread,
            None => self.threads.push(thread),
        }
        self.effects.push(SyscallEffect::Created(child));
        Ok(tid.into())
    }

    /// Linux uses an ID again once its counter has wrapped, which can be at any time. Programs do not expect it.
    pub(super) fn free_tid(&self) -> u32 {
        let last =
            self.threads.iter().map(|thread| thread.task.tid).max().filter(|_| self.settings.is_program);
        (last.unwrap_or(PID) + 1..).find(|&tid| self.thread_with_tid(tid).is_none()).unwrap_or(PID)
    }

    /// An expected exit returns its status to the harness.
    pub(super) fn exit_group(&mut self, thread: ThreadId, status: u8) -> Answer {
        if !self.threads[thread].task.may_exit {
            return Err(Failure::Fatal(Fatal::Exit(status)));
        }
        self.threads[thread].cpu.jump(HarnessEntry::Return.address());
        Ok(status.into())
    }

    pub(super) fn exit_thread(&mut self, thread: ThreadId, choose: Chooser<'_>) -> Answer {
        self.threads[thread].task.wait = Some(Wait { kind: WaitKind::Exited, deadline: None });
        // Like Linux, give up quietly on addresses that fault.
        let _ = self.abandon_futexes(thread, choose);
        let address = self.threads[thread].task.clear_tid;
        if address != 0 && self.set_futex_word(address, 0).is_ok() {
            self.wake(self.futex_key(address, false), 1, u32::MAX, choose);
        }
        Err(Failure::Blocked)
    }
}
