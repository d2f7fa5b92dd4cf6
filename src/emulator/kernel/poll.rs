//! Waiting for descriptors: `poll`, `select`, `epoll`, and `eventfd`.

use super::descriptors::{CLOEXEC, Edges, Interest, NONBLOCK, Object, READ_WRITE};
use super::errno::{Answer, EAGAIN, EEXIST, EINVAL, ENOENT, EPERM, fail, unsupported};
use super::pipes::PIPE_BUF;
use super::{Machine, ThreadId, WaitKind};

const POLLIN: u32 = 1;
const POLLOUT: u32 = 4;
const POLLERR: u32 = 8;
const POLLHUP: u32 = 0x10;
const POLLNVAL: u32 = 0x20;
const POLLRDNORM: u32 = 0x40;
const POLLWRNORM: u32 = 0x100;
const EPOLLONESHOT: u32 = 1 << 30;
const EPOLLET: u32 = 1 << 31;

const MAX_COUNT: u64 = u64::MAX - 1;

impl Machine {
    /// Waits, and then has the call made again. It is `Ok` once the deadline of the first attempt has passed.
    pub(super) fn await_change(&mut self, thread: ThreadId, deadline: Option<u64>) -> Answer {
        let deadline = *self.threads[thread].task.polls_until.get_or_insert(deadline);
        if deadline.is_some_and(|it| it <= self.now) {
            return Ok(0);
        }
        self.heed_signals(thread, false)?;
        self.block(thread, WaitKind::Poll, deadline)
    }

    /// The same for a read or a write, which `SA_RESTART` applies to.
    pub(super) fn await_transfer(&mut self, thread: ThreadId) -> Answer {
        self.heed_signals(thread, true)?;
        self.await_change(thread, None)
    }

    /// Something has changed that a thread may be waiting for.
    pub(super) fn poll_again(&mut self) {
        for thread in 0..self.threads.len() {
            if self.threads[thread].task.wait.is_some_and(|wait| wait.kind == WaitKind::Poll) {
                self.restart_wait(thread);
            }
        }
    }

    /// What a descriptor is ready for.
    fn events(&mut self, descriptor: u64) -> Answer<(u32, Edges)> {
        let open = self.tables.descriptors.get(descriptor)?;
        let when = |holds: bool, events: u32| if holds { events } else { 0 };
        let (readable, writable) = (POLLIN | POLLRDNORM, POLLOUT | POLLWRNORM);
        Ok(match (&open.object, open.pipe_end()) {
            (_, Some(end)) => {
                let (pipe, is_alone) = (&self.tables.pipes[end.pipe as usize], !self.has_peer(end));
                let events = match end.writes {
                    true => when(pipe.has_room_for(PIPE_BUF), writable) | when(is_alone, POLLERR),
                    false => when(!pipe.bytes.is_empty(), readable) | when(is_alone, POLLHUP),
                };
                let closed = u64::from(is_alone);
                (events, Edges { input: pipe.edges.input + closed, output: pipe.edges.output + closed })
            }
            (&Object::Eventfd { value, edges, .. }, _) => {
                (when(value > 0, readable) | when(value < MAX_COUNT, writable), edges)
            }
            (Object::Epoll(_), _) => return unsupported("waiting on an epoll through another"),
            _ => (readable | writable, Edges::default()),
        })
    }

    pub(super) fn poll(
        &mut self,
        thread: ThreadId,
        entries: u64,
        count: u64,
        deadline: Option<u64>,
    ) -> Answer {
        let mut ready = 0;
        for entry in (0..u64::from(count as u32)).map(|index| entries.wrapping_add(8 * index)) {
            let [fields] = self.take(entry)?;
            let events = match fields as i32 {
                ..0 => 0,
                _ if self.tables.descriptors.get(fields).is_err() => POLLNVAL,
                _ => self.events(fields)?.0 & (u32::from((fields >> 32) as u16) | POLLERR | POLLHUP),
            };
            self.memory.store(entry + 6, 2, events.into())?;
            ready += u64::from(events != 0);
        }
        if ready > 0 { Ok(ready) } else { self.await_change(thread, deadline) }
    }

    pub(super) fn select(
        &mut self,
        thread: ThreadId,
        count: u64,
        sets: [u64; 3],
        deadline: Option<u64>,
    ) -> Answer {
        let mut results = Vec::new();
        let wanted = sets
            .into_iter()
            .zip([POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, 0])
            .filter(|(set, _)| *set != 0);
        for (set, events) in wanted {
            for first in (0..count.min(1024)).step_by(64) {
                let ([asked], mut ready) = (self.take(set.wrapping_add(first / 8))?, 0);
                for bit in (0..64).filter(|bit| asked >> bit & 1 != 0 && first + bit < count) {
                    ready |= u64::from(self.events(first + bit)?.0 & events != 0) << bit;
                }
                results.push((set.wrapping_add(first / 8), ready));
            }
        }
        let ready = results.iter().map(|(_, ready)| u64::from(ready.count_ones())).sum();
        if ready == 0 {
            self.await_change(thread, deadline)?;
        }
        results
            .into_iter()
            .try_fold(ready, |ready, (address, word)| self.put(address, &[word]).and(Ok(ready)))
    }

    fn interests(&mut self, epoll: u64) -> Answer<&mut Vec<Interest>> {
        let Object::Epoll(interests) = &mut self.tables.descriptors.get(epoll)?.object else {
            return fail(EINVAL);
        };
        Ok(interests)
    }

    pub(super) fn epoll_control(
        &mut self,
        epoll: u64,
        operation: u64,
        descriptor: u64,
        event: u64,
    ) -> Answer {
        const EPOLL_CTL_ADD: u32 = 1;
        const EPOLL_CTL_DEL: u32 = 2;
        const EPOLL_CTL_MOD: u32 = 3;
        if matches!(self.tables.descriptors.get(descriptor)?.object, Object::File(_) | Object::Folder(..)) {
            return fail(EPERM);
        }
        let (operation, descriptor) = (operation as u32, descriptor as u32);
        let position = self.interests(epoll)?.iter().position(|it| it.descriptor == descriptor);
        match (operation, position) {
            (EPOLL_CTL_ADD, Some(_)) => return fail(EEXIST),
            (EPOLL_CTL_DEL | EPOLL_CTL_MOD, None) => return fail(ENOENT),
            (EPOLL_CTL_DEL | EPOLL_CTL_MOD, Some(position)) => drop(self.interests(epoll)?.remove(position)),
            (EPOLL_CTL_ADD, None) => {}
            _ => return fail(EINVAL),
        }
        if operation != EPOLL_CTL_DEL {
            let events = self.memory.load(event, 4)? as u32 | POLLERR | POLLHUP;
            let data = self.memory.load(event + self.abi.platform.epoll_event_size - 8, 8)?;
            self.interests(epoll)?.push(Interest { descriptor, events, data, reported: None });
            self.poll_again();
        }
        Ok(0)
    }

    pub(super) fn epoll_wait(
        &mut self,
        thread: ThreadId,
        epoll: u64,
        buffer: u64,
        room: u64,
        deadline: Option<u64>,
    ) -> Answer {
        let (size, room) = (self.abi.platform.epoll_event_size, room as i32);
        let (mut quiet, mut reported) = (Vec::new(), Vec::new());
        for interest in self.interests(epoll)?.clone() {
            let (events, Edges { input, output }) = self.events(interest.descriptor.into())?;
            let wants = |events: u32| u64::from(interest.events & events != 0);
            let edges = input * wants(POLLIN | POLLRDNORM) + output * wants(POLLOUT | POLLWRNORM);
            let is_old = interest.events & EPOLLET != 0 && interest.reported == Some(edges);
            if events & interest.events == 0 || is_old || reported.len() as i32 >= room {
                quiet.push(interest);
                continue;
            }
            let entry = buffer.wrapping_add(size * reported.len() as u64);
            self.memory.store(entry, 4, (events & interest.events).into())?;
            self.memory.store(entry + size - 8, 8, interest.data)?;
            let events = if interest.events & EPOLLONESHOT != 0 { 0 } else { interest.events };
            reported.push(Interest { events, reported: Some(edges), ..interest });
        }
        // Those that have been reported go last, so that none starves.
        *self.interests(epoll)? = [&quiet[..], &reported].concat();
        match reported.len() {
            _ if room <= 0 => fail(EINVAL),
            0 => self.await_change(thread, deadline),
            count => Ok(count as u64),
        }
    }

    pub(super) fn eventfd(&mut self, value: u64, flags: u64) -> Answer {
        let counter = Object::Eventfd {
            value: (value as u32).into(),
            is_semaphore: flags & 1 != 0,
            edges: Edges::default(),
        };
        self.tables.descriptors.add(counter, READ_WRITE | flags & (NONBLOCK | CLOEXEC))
    }

    /// Gives an `eventfd` a new value, and returns the difference. It waits while `change` gives none.
    fn change_eventfd(
        &mut self,
        thread: ThreadId,
        descriptor: u64,
        change: impl Fn(u64, bool) -> Option<u64>,
    ) -> Answer {
        let open = self.tables.descriptors.get(descriptor)?;
        let blocks = open.blocks();
        let Object::Eventfd { value, is_semaphore, edges } = &mut open.object else { return fail(EINVAL) };
        let Some(new) = change(*value, *is_semaphore) else {
            return if blocks { self.await_transfer(thread) } else { fail(EAGAIN) };
        };
        *if new < *value { &mut edges.output } else { &mut edges.input } += 1;
        let difference = std::mem::replace(value, new).abs_diff(new);
        self.poll_again();
        Ok(difference)
    }

    pub(super) fn read_eventfd(&mut self, thread: ThreadId, descriptor: u64, buffer: u64) -> Answer {
        let take = |value: u64, is_semaphore| value.checked_sub(if is_semaphore { 1 } else { value.max(1) });
        let taken = self.change_eventfd(thread, descriptor, take)?;
        Ok(self.memory.store(buffer, 8, taken).map(|_| 8)?)
    }

    pub(super) fn write_eventfd(&mut self, thread: ThreadId, descriptor: u64, buffer: u64) -> Answer {
        let [added @ ..=MAX_COUNT] = self.take(buffer)? else { return fail(EINVAL) };
        let add = |value: u64, _| value.checked_add(added).filter(|sum| *sum <= MAX_COUNT);
        self.change_eventfd(thread, descriptor, add).map(|_| 8)
    }
}
