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

/// How often an object has woken those who wait to read it, and to write it.
#[derive(Clone, Copy, Default)]
pub struct Edges {
    pub input: u64,
    pub output: u64,
}

/// A descriptor that an `epoll` watches.
#[derive(Clone, Copy)]
pub struct Interest {
    pub descriptor: u32,
    pub events: u32,
    pub data: u64,
    /// How many edges its object had had when it was last reported.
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
    Eventfd {
        value: u64,
        is_semaphore: bool,
        edges: Edges,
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

#[derive(Clone, Copy)]
struct Descriptor {
    /// In `Descriptors::opens`.
    position: u16,
    closes_on_exec: bool,
}

#[derive(Clone)]
pub struct Descriptors {
    numbers: Vec<Option<Descriptor>>,
    /// One that no descriptor has is used again.
    opens: Vec<Open>,
}

impl Descriptors {
    pub fn standard() -> Self {
        let console = Open { object: Object::Device(Device::Console), flags: READ_WRITE, position: 0 };
        Self {
            numbers: (0..3).map(|position| Some(Descriptor { position, closes_on_exec: false })).collect(),
            opens: vec![console; 3],
        }
    }

    fn descriptor(&mut self, number: u64) -> Answer<&mut Descriptor> {
        self.numbers.get_mut(number as u32 as usize).and_then(Option::as_mut).map_or(fail(EBADF), Ok)
    }

    pub fn get(&mut self, descriptor: u64) -> Answer<&mut Open> {
        let position = self.descriptor(descriptor)?.position;
        Ok(&mut self.opens[usize::from(position)])
    }

    pub fn all(&self) -> impl Iterator<Item = &Open> {
        self.numbers.iter().flatten().map(|it| &self.opens[usize::from(it.position)])
    }

    pub fn add(&mut self, object: Object, flags: u64) -> Answer {
        let open = Open { object, flags: flags & (ACCESS_MODE | APPEND | NONBLOCK), position: 0 };
        let unused = (0..self.opens.len() as u16)
            .find(|&position| self.numbers.iter().flatten().all(|it| it.position != position));
        match unused {
            Some(position) => self.opens[usize::from(position)] = open,
            None => self.opens.push(open),
        }
        self.number(unused.unwrap_or(self.opens.len() as u16 - 1), 0, flags)
    }

    /// Gives an open file the lowest descriptor from `least` on.
    fn number(&mut self, position: u16, least: usize, flags: u64) -> Answer {
        let free = (least..MAX_OPEN).find(|&it| self.numbers.get(it).is_none_or(Option::is_none));
        let Some(descriptor) = free else { return refuse(EMFILE) };
        self.numbers.resize(self.numbers.len().max(descriptor + 1), None);
        self.numbers[descriptor] = Some(Descriptor { position, closes_on_exec: flags & CLOEXEC != 0 });
        Ok(descriptor as u64)
    }

    pub fn duplicate(&mut self, descriptor: u64, least: u64, flags: u64) -> Answer {
        let position = self.descriptor(descriptor)?.position;
        self.number(position, least as u32 as usize, flags)
    }

    pub fn close(&mut self, descriptor: u64) -> Answer {
        self.descriptor(descriptor)?;
        self.numbers[descriptor as u32 as usize] = None;
        for open in &mut self.opens {
            if let Object::Epoll(interests) = &mut open.object {
                interests.retain(|interest| interest.descriptor != descriptor as u32);
            }
        }
        Ok(0)
    }

    /// `fcntl`.
    pub fn control(&mut self, descriptor: u64, command: u64, argument: u64) -> Answer {
        const F_DUPFD: u32 = 0;
        const F_GETFD: u32 = 1;
        const F_SETFD: u32 = 2;
        const F_GETFL: u32 = 3;
        const F_SETFL: u32 = 4;
        const F_DUPFD_CLOEXEC: u32 = 1030;
        let open = self.get(descriptor)?;
        match command as u32 {
            F_DUPFD => self.duplicate(descriptor, argument, 0),
            F_DUPFD_CLOEXEC => self.duplicate(descriptor, argument, CLOEXEC),
            F_GETFD => Ok(self.descriptor(descriptor)?.closes_on_exec.into()),
            F_SETFD => {
                self.descriptor(descriptor)?.closes_on_exec = argument & 1 != 0;
                Ok(0)
            }
            F_GETFL => Ok(open.flags),
            F_SETFL => {
                open.flags = open.flags & ACCESS_MODE | argument & (APPEND | NONBLOCK);
                Ok(0)
            }
            _ => refuse(EINVAL),
        }
    }
}
