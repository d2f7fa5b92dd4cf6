//! The system calls that read, write and close what a descriptor has open.

use super::descriptors::{APPEND, Device, NONBLOCK, Object};
use super::errno::*;
use super::{Chooser, Machine, ThreadId};
use crate::emulator::memory::Backing;

/// All that is kept of a library's output.
pub(super) const RECENT_OUTPUT: usize = 2048;
const MAX_OUTPUT: usize = 16 << 20;

/// No call moves more than this at once, as none need on Linux.
const MAX_TRANSFER: u64 = 64 << 20;

impl Machine {
    pub(super) fn close(&mut self, descriptor: u64, choose: Chooser<'_>) -> Answer {
        let end = self.tables.descriptors.get(descriptor)?.pipe_end();
        self.tables.descriptors.close(descriptor)?;
        end.inspect(|end| self.serve_pipe(end.pipe, choose));
        Ok(0)
    }

    pub(super) fn duplicate_to(&mut self, old: u64, new: u64, flags: u64, choose: Chooser<'_>) -> Answer {
        self.tables.descriptors.get(old)?;
        if old as u32 == new as u32 {
            return Ok((new as u32).into());
        }
        // It need not be open.
        let _ = self.close(new, choose);
        self.tables.descriptors.duplicate(old, new, flags)
    }

    pub(super) fn ioctl(&mut self, descriptor: u64, request: u64, address: u64) -> Answer {
        // POWER has numbers of its own.
        const FIONBIO: [u32; 2] = [0x5421, 0x8004_667e];
        const ASK_TERMINAL: [u32; 6] = [0x5401, 0x5413, 0x802c_542a, 0x402c_7413, 0x403c_7413, 0x4008_7468];
        let open = self.tables.descriptors.get(descriptor)?;
        if FIONBIO.contains(&(request as u32)) {
            open.flags =
                open.flags & !NONBLOCK | if self.memory.load(address, 4)? == 0 { 0 } else { NONBLOCK };
            return Ok(0);
        }
        if ASK_TERMINAL.contains(&(request as u32)) { fail(ENOTTY) } else { refuse(ENOTTY) }
    }

    /// `at` is where in the file, unless at the descriptor's own position.
    pub(super) fn read(
        &mut self,
        thread: ThreadId,
        descriptor: u64,
        [buffer, length]: [u64; 2],
        at: Option<u64>,
        choose: Chooser<'_>,
    ) -> Answer {
        let (open, length) = (self.tables.descriptors.get(descriptor)?, length.min(MAX_TRANSFER));
        match (&open.object, open.pipe_end()) {
            _ if !open.allows(false) => fail(EBADF),
            (_, Some(_)) if at.is_some() => fail(ESPIPE),
            (_, Some(end)) => self.use_pipe(thread, end, [buffer, length], choose),
            (&Object::File(file), _) => {
                let rest = self.tables.overlay.bytes(file).get(at.unwrap_or(open.position) as usize..);
                let bytes = rest.map_or(&[][..], |rest| &rest[..rest.len().min(length as usize)]);
                self.memory.write(buffer, bytes)?;
                open.position += if at.is_none() { bytes.len() as u64 } else { 0 };
                Ok(bytes.len() as u64)
            }
            (Object::Device(Device::Null | Device::Console), _) => Ok(0),
            (Object::Device(Device::Zero), _) => {
                Ok(self.memory.write(buffer, &vec![0; length as usize]).map(|()| length)?)
            }
            (Object::Device(Device::Random), _) => self.random_bytes(thread, buffer, length),
            (Object::Eventfd { .. }, _) if length >= 8 => self.read_eventfd(thread, descriptor, buffer),
            (Object::Folder(..), _) => fail(EISDIR),
            (Object::Eventfd { .. } | Object::Epoll(_) | Object::Pipe(_), _) => fail(EINVAL),
        }
    }

    pub(super) fn write(
        &mut self,
        thread: ThreadId,
        descriptor: u64,
        [buffer, length]: [u64; 2],
        at: Option<u64>,
        choose: Chooser<'_>,
    ) -> Answer {
        let (open, length) = (self.tables.descriptors.get(descriptor)?, length.min(MAX_TRANSFER));
        match (&open.object, open.pipe_end()) {
            _ if !open.allows(true) => fail(EBADF),
            (_, Some(_)) if at.is_some() => fail(ESPIPE),
            (_, Some(end)) => self.use_pipe(thread, end, [buffer, length], choose),
            (&Object::File(file), _) => {
                let size = self.tables.overlay.bytes(file).len() as u64;
                let start = if open.flags & APPEND != 0 { size } else { at.unwrap_or(open.position) };
                let end = start.saturating_add(length);
                open.position = if at.is_none() { end } else { open.position };
                let bytes = std::sync::Arc::make_mut(&mut self.tables.overlay).resize(file, size.max(end))?;
                Ok(self.memory.read(buffer, &mut bytes[start as usize..end as usize]).map(|()| length)?)
            }
            (Object::Device(Device::Console), _) => self.print(buffer, length),
            (Object::Device(_), _) => Ok(length),
            (Object::Eventfd { .. }, _) if length >= 8 => self.write_eventfd(thread, descriptor, buffer),
            _ => fail(EINVAL),
        }
    }

    fn print(&mut self, buffer: u64, length: u64) -> Answer {
        let mut bytes = vec![0; length as usize];
        self.memory.read(buffer, &mut bytes)?;
        let console = &mut self.tables.console;
        console.extend(bytes);
        if !self.settings.is_program {
            console.drain(..console.len().saturating_sub(RECENT_OUTPUT));
        } else if console.len() > MAX_OUTPUT {
            return unsupported(format!("printing more than {} MiB", MAX_OUTPUT >> 20));
        }
        Ok(length)
    }

    /// The spans of a `struct iovec` array that are not empty.
    fn spans(&mut self, vector: u64, count: u64) -> Answer<Vec<[u64; 2]>> {
        let spans = (0..count.min(1024)).map(|index| self.take(vector.wrapping_add(16 * index)));
        spans.filter(|span| !matches!(span, Ok([_, 0]))).collect()
    }

    pub(super) fn read_vector(
        &mut self,
        thread: ThreadId,
        descriptor: u64,
        vector: u64,
        count: u64,
        choose: Chooser<'_>,
    ) -> Answer {
        let (spans, open) = (self.spans(vector, count)?, self.tables.descriptors.get(descriptor)?);
        if let Some(end) = open.pipe_end().filter(|end| !end.writes && spans.len() > 1) {
            return self.use_pipe_at_once(thread, end, &spans, choose);
        }
        let is_one_value = matches!(open.object, Object::Eventfd { .. });
        let mut spans = spans.into_iter().take(if is_one_value { 1 } else { usize::MAX });
        spans.try_fold(0, |total, span| Ok(total + self.read(thread, descriptor, span, None, choose)?))
    }

    pub(super) fn write_vector(
        &mut self,
        thread: ThreadId,
        descriptor: u64,
        vector: u64,
        count: u64,
        choose: Chooser<'_>,
    ) -> Answer {
        let spans = self.spans(vector, count)?;
        let end = self.tables.descriptors.get(descriptor)?.pipe_end();
        if let Some(end) = end.filter(|end| end.writes && spans.len() > 1) {
            return self.use_pipe_at_once(thread, end, &spans, choose);
        }
        spans
            .into_iter()
            .try_fold(0, |total, span| Ok(total + self.write(thread, descriptor, span, None, choose)?))
    }

    pub(super) fn seek(&mut self, descriptor: u64, offset: u64, whence: u64) -> Answer {
        let open = self.tables.descriptors.get(descriptor)?;
        let size = match open.object {
            Object::File(file) => self.tables.overlay.bytes(file).len() as u64,
            Object::Pipe(_) => return fail(ESPIPE),
            Object::Device(Device::Console) if self.settings.is_program => return fail(ESPIPE),
            _ => 0,
        };
        let base = [0, open.position, size].get(whence as u32 as usize).copied();
        open.position =
            base.and_then(|base| base.checked_add_signed(offset as i64)).map_or(fail(EINVAL), Ok)?;
        Ok(open.position)
    }

    pub(super) fn truncate(&mut self, descriptor: u64, length: u64) -> Answer {
        let open = self.tables.descriptors.get(descriptor)?;
        let (&Object::File(file), true) = (&open.object, open.allows(true)) else { return fail(EINVAL) };
        self.overlay().resize(file, length).map(|_| 0)
    }

    /// What a private mapping of an open file holds.
    pub(super) fn mapping_of(&mut self, descriptor: u64, offset: u64) -> Answer<Backing> {
        let overlay = &self.tables.overlay;
        match self.tables.descriptors.get(descriptor)?.object {
            Object::File(file) => Ok(overlay.original(file).map_or_else(
                || Backing::File { contents: overlay.bytes(file).into(), offset, name: "[written]".into() },
                |file| file.backing(offset),
            )),
            Object::Device(Device::Zero) => Ok(Backing::Zero),
            _ => fail(EBADF),
        }
    }
}
