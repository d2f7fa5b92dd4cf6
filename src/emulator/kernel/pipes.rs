//! Pipes, as pipe(7) describes them.
//!
//! The call that lets a blocked reader or writer go on also finishes that one's transfer, as if it had run at once.

use std::collections::VecDeque;

use super::errno::{Answer, EAGAIN, EBADF, EINVAL, EPIPE, ESPIPE, Failure, fail, unsupported};
use super::files::{Open, PipeEnd};
use super::signals::SIGPIPE;
use super::threads::members;
use super::{Chooser, Machine, Syscall, ThreadId, WaitKind};
use crate::emulator::hash::mix_all;

const CAPACITY: usize = 1 << 16;
/// `PIPE_BUF`: a write of up to this much is never split.
const ATOMIC: u64 = 4096;

const NONBLOCK: u64 = 0o4000;
const CLOEXEC: u64 = 0o200_0000;

pub(super) type Pipe = VecDeque<u8>;

impl Machine {
    pub(super) fn pipe(&mut self, descriptors: u64, flags: u64) -> Answer {
        if u64::from(flags as u32) & !(NONBLOCK | CLOEXEC) != 0 {
            return fail(EINVAL);
        }
        self.memory.store(descriptors, 8, u64::MAX)?;
        let pipe = self.tables.pipes.len() as u32;
        let end = |writes| Open::of_pipe(PipeEnd { pipe, writes, blocks: flags & NONBLOCK == 0 });
        let reader = self.add_descriptor(end(false))?;
        let writer =
            self.add_descriptor(end(true)).inspect_err(|_| self.tables.open[reader as usize] = None)?;
        self.tables.pipes.push(Pipe::new());
        Ok(self.memory.store(descriptors, 8, writer << 32 | reader).map(|_| 0)?)
    }

    pub(super) fn pipe_end(&mut self, descriptor: u64) -> Option<PipeEnd> {
        self.open_file(descriptor).ok()?.pipe
    }

    /// Carries out a system call whose first argument is this end.
    pub(super) fn use_pipe(
        &mut self,
        thread: ThreadId,
        syscall: Syscall,
        end: PipeEnd,
        [descriptor, b, c, ..]: [u64; 6],
        choose: Chooser<'_>,
    ) -> Answer {
        const GET_FLAGS: u32 = 3;
        const SET_FLAGS: u32 = 4;
        let result = match syscall {
            Syscall::Close => self.close(descriptor),
            Syscall::Fcntl if b as u32 == GET_FLAGS => {
                Ok(u64::from(end.writes) | if end.blocks { 0 } else { NONBLOCK })
            }
            Syscall::Fcntl if b as u32 == SET_FLAGS => {
                self.open_file(descriptor)?.pipe = Some(PipeEnd { blocks: c & NONBLOCK == 0, ..end });
                Ok(0)
            }
            Syscall::Fcntl => Ok(0),
            Syscall::Pread | Syscall::Lseek => fail(ESPIPE),
            Syscall::Writev => unsupported("the system call writev on a pipe"),
            _ if end.writes != (syscall == Syscall::Write) => fail(EBADF),
            _ => self.transfer(thread, end, [b, c], 0),
        };
        self.serve_pipe(end.pipe, choose);
        result
    }

    /// Reads or writes as much as it can, `done` bytes being written already. It waits if it must.
    fn transfer(&mut self, thread: ThreadId, end: PipeEnd, [buffer, length]: [u64; 2], done: u64) -> Answer {
        let has_peer = self.has_peer(end);
        let held = self.tables.pipes[end.pipe as usize].len();
        let done = if !end.writes {
            let bytes: Vec<u8> =
                self.tables.pipes[end.pipe as usize].iter().take(length as usize).copied().collect();
            self.memory.write(buffer, &bytes)?;
            self.tables.pipes[end.pipe as usize].drain(..bytes.len());
            self.history = mix_all(self.history, [length]) | 1;
            if held > 0 || length == 0 || !has_peer {
                return Ok(bytes.len() as u64);
            }
            0
        } else if !has_peer && length > 0 {
            self.raise(thread, SIGPIPE);
            return if done > 0 { Ok(done) } else { fail(EPIPE) };
        } else {
            let room = (CAPACITY - held) as u64;
            let count = if length <= ATOMIC && length > room { 0 } else { room.min(length - done) };
            let mut bytes = vec![0; count as usize];
            self.memory.read(buffer.wrapping_add(done), &mut bytes)?;
            self.history = mix_all(self.history, bytes.iter().map(|&byte| byte.into())) | 1;
            self.tables.pipes[end.pipe as usize].extend(bytes);
            if done + count == length || (count > 0 && !end.blocks) {
                return Ok(done + count);
            }
            done + count
        };
        if end.blocks {
            self.block(thread, WaitKind::Pipe { end, buffer, length, done }, None)
        } else {
            fail(EAGAIN)
        }
    }

    /// Whether the other end is open. A call that waits keeps its end so.
    fn has_peer(&self, end: PipeEnd) -> bool {
        let open = self.tables.open.iter().flatten().filter_map(|open| open.pipe);
        let in_use = self.threads.iter().filter_map(|thread| match thread.task.wait?.kind {
            WaitKind::Pipe { end, .. } => Some(end),
            _ => None,
        });
        open.chain(in_use).any(|other| other.pipe == end.pipe && other.writes != end.writes)
    }

    /// Lets every thread that waits on the pipe do what it now can.
    fn serve_pipe(&mut self, pipe: u32, choose: Chooser<'_>) {
        loop {
            let held = self.tables.pipes[pipe as usize].len();
            let can_go_on = |kind| match kind {
                WaitKind::Pipe { end, .. } if end.pipe != pipe => false,
                WaitKind::Pipe { end, .. } if !self.has_peer(end) => true,
                WaitKind::Pipe { end, .. } if !end.writes => held > 0,
                WaitKind::Pipe { length, .. } => {
                    held + if length <= ATOMIC { length as usize } else { 1 } <= CAPACITY
                }
                _ => false,
            };
            let Some(waiter) = members(self.pick(1, choose, can_go_on)).next() else { return };
            let Some(WaitKind::Pipe { end, buffer, length, done }) =
                self.threads[waiter].task.wait.take().map(|it| it.kind)
            else {
                return;
            };
            match self.transfer(waiter, end, [buffer, length], done) {
                Ok(count) => self.unblock(waiter, Ok(count)),
                Err(Failure::Errno(errno)) => self.unblock(waiter, Err(errno)),
                Err(_) => {}
            }
        }
    }
}
