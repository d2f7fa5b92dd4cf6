//! Pipes, as pipe(7) describes them.
//!
//! The call that lets a blocked reader or writer go on also finishes that one's transfer, as if it had run at once.

use std::collections::VecDeque;

use super::descriptors::{CLOEXEC, Edges, NONBLOCK, Object, PipeEnd};
use super::errno::{Answer, EAGAIN, EINVAL, EPIPE, Failure, fail, unsupported};
use super::signals::SIGPIPE;
use super::threads::members;
use super::{Chooser, Machine, ThreadId, WaitKind};
use crate::emulator::hash::mix_all;

const CAPACITY: usize = 1 << 16;
/// A write of up to this much is never split.
pub(super) const PIPE_BUF: u64 = 4096;

#[derive(Clone, Default)]
pub(super) struct Pipe {
    pub bytes: VecDeque<u8>,
    pub edges: Edges,
}

impl Pipe {
    pub fn has_room_for(&self, length: u64) -> bool {
        length <= (CAPACITY - self.bytes.len()) as u64
    }
}

impl Machine {
    pub(super) fn pipe(&mut self, descriptors: u64, flags: u64) -> Answer {
        if u64::from(flags as u32) & !(NONBLOCK | CLOEXEC) != 0 {
            return fail(EINVAL);
        }
        self.memory.store(descriptors, 8, u64::MAX)?;
        let pipe = self.tables.pipes.len() as u32;
        let table = &mut self.tables.descriptors;
        let reader = table.add(Object::Pipe(pipe), flags)?;
        let writer = table.add(Object::Pipe(pipe), flags | 1).inspect_err(|_| drop(table.close(reader)))?;
        self.tables.pipes.push(Pipe::default());
        Ok(self.memory.store(descriptors, 8, writer << 32 | reader).map(|_| 0)?)
    }

    /// Reads or writes, whichever this end is for.
    pub(super) fn use_pipe(
        &mut self,
        thread: ThreadId,
        end: PipeEnd,
        span: [u64; 2],
        choose: Chooser<'_>,
    ) -> Answer {
        let result = self.transfer(thread, end, span, 0);
        if !matches!(result, Err(Failure::Errno(_))) {
            self.serve_pipe(end.pipe, choose);
        }
        result
    }

    /// The same with several spans, between which no other thread uses the pipe.
    pub(super) fn use_pipe_at_once(
        &mut self,
        thread: ThreadId,
        end: PipeEnd,
        spans: &[[u64; 2]],
        choose: Chooser<'_>,
    ) -> Answer {
        let total = spans.iter().fold(0, |total: u64, span| total.saturating_add(span[1]));
        let pipe = &self.tables.pipes[end.pipe as usize];
        if self.has_peer(end) && if end.writes { !pipe.has_room_for(total) } else { pipe.bytes.is_empty() } {
            return match end.blocks {
                _ if end.writes && total > PIPE_BUF => unsupported("the system call writev on a full pipe"),
                true => self.await_transfer(thread),
                false => fail(EAGAIN),
            };
        }
        let mut done = 0;
        for &span in spans {
            if end.writes || !self.tables.pipes[end.pipe as usize].bytes.is_empty() {
                done += self.transfer(thread, end, span, 0)?;
            }
        }
        self.serve_pipe(end.pipe, choose);
        Ok(done)
    }

    /// Reads or writes as much as it can, `done` bytes being written already. It waits if it must.
    fn transfer(&mut self, thread: ThreadId, end: PipeEnd, [buffer, length]: [u64; 2], done: u64) -> Answer {
        let has_peer = self.has_peer(end);
        let held = self.tables.pipes[end.pipe as usize].bytes.len();
        let done = if !end.writes {
            let bytes: Vec<u8> =
                self.tables.pipes[end.pipe as usize].bytes.iter().take(length as usize).copied().collect();
            self.memory.write(buffer, &bytes)?;
            self.tables.pipes[end.pipe as usize].bytes.drain(..bytes.len());
            self.tables.pipes[end.pipe as usize].edges.output += u64::from(!bytes.is_empty());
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
            let count = if length <= PIPE_BUF && length > room { 0 } else { room.min(length - done) };
            let mut bytes = vec![0; count as usize];
            self.memory.read(buffer.wrapping_add(done), &mut bytes)?;
            self.history = mix_all(self.history, bytes.iter().map(|&byte| byte.into())) | 1;
            self.tables.pipes[end.pipe as usize].bytes.extend(bytes);
            self.tables.pipes[end.pipe as usize].edges.input += u64::from(count > 0);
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
    pub(super) fn has_peer(&self, end: PipeEnd) -> bool {
        let open = self.tables.descriptors.all().filter_map(|open| open.pipe_end());
        let in_use = self.threads.iter().filter_map(|thread| match thread.task.wait?.kind {
            WaitKind::Pipe { end, .. } => Some(end),
            _ => None,
        });
        open.chain(in_use).any(|other| other.pipe == end.pipe && other.writes != end.writes)
    }

    /// Lets every thread that waits on the pipe do what it now can.
    pub(super) fn serve_pipe(&mut self, pipe: u32, choose: Chooser<'_>) {
        self.poll_again();
        loop {
            let held = self.tables.pipes[pipe as usize].bytes.len();
            let can_go_on = |kind| match kind {
                WaitKind::Pipe { end, .. } if end.pipe != pipe => false,
                WaitKind::Pipe { end, .. } if !self.has_peer(end) => true,
                WaitKind::Pipe { end, .. } if !end.writes => held > 0,
                WaitKind::Pipe { length, .. } => {
                    held + if length <= PIPE_BUF { length as usize } else { 1 } <= CAPACITY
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
