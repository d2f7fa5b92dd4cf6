//! File descriptors, and what each has open.

use std::sync::Arc;

use super::errno::{Answer, EBADF, EINVAL, EMFILE, fail, refuse};

const MAX_OPEN: usize = 1024;

pub const ACCESS_MODE: u64 = 3;
pub const READ_WRITE: u64 = 2;
pub const APPEND: u64 = 0o2000;
pub const NONBLOCK: u64 = 0o4000;
pub const CLOEXEC: u64 = 0o200_0000;

/// What a descriptor has of a pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PipeEnd {
    /// A position in the table of pipes.
    pub(super) pipe: u32,
    pub(super) writes: bool,
    pub(super) blocks: bool,
}

/// A descriptor that an `epoll` watches.
#[derive(Clone, Copy)]
pub struct Interest {
    pub descriptor: u32,
    pub events: u32,
    pub data: u64,
    /// How often its object had been used when it was last reported.
    pub reported: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Null,
    Zero,
    Random,
    /// It has no input, and what is written to it is the guest's output.
    Console,
}

#[derive(Clone)]
pub enum Object {
    Device(Device),
    /// A position among the overlay's files.
    File(usize),
    /// Its path, and its entries as `getdents64` gives them, once they have been asked for.
    Folder(Arc<str>, Option<Arc<[Vec<u8>]>>),
    Pipe(u32),
    /// An `eventfd`.
    Counter {
        value: u64,
        is_semaphore: bool,
        uses: u64,
    },
    Epoll(Vec<Interest>),
}

/// What a descriptor has in common with its duplicates.
#[derive(Clone)]
pub struct Open {
    pub object: Object,
    pub flags: u64,
    pub position: u64,
}

impl Open {
    pub fn allows(&self, writing: bool) -> bool {
        self.flags & ACCESS_MODE != u64::from(!writing)
    }

    pub fn blocks(&self) -> bool {
        self.flags & NONBLOCK == 0
    }

    pub fn pipe_end(&self) -> Option<PipeEnd> {
        let Object::Pipe(pipe) = self.object else { return None };
        Some(PipeEnd { pipe, writes: self.allows(true), blocks: self.blocks() })
    }
}

#[derive(Clone)]
pub struct Descriptors {
    /// Each is a position in `opens`. One that no descriptor has is used again.
    numbers: Vec<Option<u16>>,
    opens: Vec<Open>,
}

impl Descriptors {
    pub fn standard() -> Self {
        let console = Open { object: Object::Device(Device::Console), flags: READ_WRITE, position: 0 };
        Self { numbers: (0..3).map(Some).collect(), opens: vec![console; 3] }
    }

    fn position(&self, descriptor: u64) -> Answer<u16> {
        self.numbers.get(descriptor as u32 as usize).copied().flatten().map_or(fail(EBADF), Ok)
    }

    pub fn get(&mut self, descriptor: u64) -> Answer<&mut Open> {
        let position = self.position(descriptor)?;
        Ok(&mut self.opens[usize::from(position)])
    }

    pub fn all(&self) -> impl Iterator<Item = &Open> {
        self.numbers.iter().flatten().map(|&position| &self.opens[usize::from(position)])
    }

    pub fn add(&mut self, object: Object, flags: u64) -> Answer {
        let open = Open { object, flags: flags & (ACCESS_MODE | APPEND | NONBLOCK), position: 0 };
        let unused = (0..self.opens.len() as u16).find(|&it| !self.numbers.contains(&Some(it)));
        match unused {
            Some(position) => self.opens[usize::from(position)] = open,
            None => self.opens.push(open),
        }
        self.number(unused.unwrap_or(self.opens.len() as u16 - 1), 0)
    }

    /// Gives an open file the lowest descriptor from `least` on.
    fn number(&mut self, position: u16, least: usize) -> Answer {
        let free = (least..MAX_OPEN).find(|&it| self.numbers.get(it).is_none_or(Option::is_none));
        let Some(descriptor) = free else { return refuse(EMFILE) };
        self.numbers.resize(self.numbers.len().max(descriptor + 1), None);
        self.numbers[descriptor] = Some(position);
        Ok(descriptor as u64)
    }

    pub fn duplicate(&mut self, descriptor: u64, least: u64) -> Answer {
        self.number(self.position(descriptor)?, least as u32 as usize)
    }

    pub fn close(&mut self, descriptor: u64) -> Answer {
        self.position(descriptor)?;
        self.numbers[descriptor as u32 as usize] = None;
        for open in &mut self.opens {
            if let Object::Epoll(interests) = &mut open.object {
                interests.retain(|interest| interest.descriptor != descriptor as u32);
            }
        }
        Ok(0)
    }

    /// `fcntl`. Nothing is ever executed, so no descriptor need know whether that would close it.
    pub fn control(&mut self, descriptor: u64, command: u64, argument: u64) -> Answer {
        const DUPLICATE: u32 = 0;
        const GET_OWN_FLAGS: u32 = 1;
        const SET_OWN_FLAGS: u32 = 2;
        const GET_FLAGS: u32 = 3;
        const SET_FLAGS: u32 = 4;
        const DUPLICATE_CLOEXEC: u32 = 1030;
        let open = self.get(descriptor)?;
        match command as u32 {
            DUPLICATE | DUPLICATE_CLOEXEC => self.duplicate(descriptor, argument),
            GET_OWN_FLAGS | SET_OWN_FLAGS => Ok(0),
            GET_FLAGS => Ok(open.flags),
            SET_FLAGS => {
                open.flags = open.flags & ACCESS_MODE | argument & (APPEND | NONBLOCK);
                Ok(0)
            }
            _ => refuse(EINVAL),
        }
    }
}
