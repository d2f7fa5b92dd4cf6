//! Checks what calls promise about memory, by POSIX's "Memory Synchronization", in any workload.
//!
//! Just before a call that releases, the program writes a fresh *datum*. Just after the call that is its counterpart, it
//! reads that. Nothing lies between those accesses and the library's own. Where it is unclear which call is the
//! counterpart, or a call has failed or timed out, nothing is promised.

use super::{Flow, RoleEvent, RoleFault, RoleSimulation};
use crate::emulator::cpu::Access;
use crate::emulator::kernel::{HarnessEntry, ThreadId};
use crate::explore::simulation::{Control, EventKind, ScheduleEnd, end};
use crate::world::{Arg, Errno, Function, Kind, Violation};

/// Where data are for the memory model: above the round's words, and below the guest.
const DATA: u64 = 1 << 32;

/// What a datum is passed through. Objects go by `Memory::identity`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Channel {
    Lock { object: u64, is_shared: bool },
    Semaphore(u64),
    Barrier { object: u64, phase: u32 },
    Once(u64),
    Start { role: usize },
    Exit(ThreadId),
}

#[derive(Clone, Copy)]
struct Datum {
    channel: Channel,
    writer: ThreadId,
    address: u64,
}

/// A semaphore's or a barrier's.
#[derive(Clone, Copy)]
struct Count {
    object: u64,
    /// The tokens that it started with, until all tokens are known to be taken; or its number of threads.
    initial: u64,
    /// The waits that have succeeded since.
    taken: u64,
}

/// What a thread's next resumption has to check.
#[derive(Clone, Copy)]
pub enum Due {
    Return { function: Function, objects: [u64; 2], result: Errno },
    Start,
}

#[derive(Default)]
pub struct Promises {
    unchecked: Option<(Function, Errno)>,
    data: Vec<Datum>,
    written: u64,
    held: Vec<(ThreadId, Channel)>,
    counts: Vec<Count>,
    /// For each barrier and thread, how often that has waited there.
    arrivals: Vec<(u64, ThreadId, u32)>,
    /// Each `pthread_t`, and the thread that has it.
    threads: Vec<(u64, ThreadId)>,
}

impl Promises {
    pub fn new(unchecked: Option<(Function, Errno)>) -> Self {
        Self { unchecked, ..Self::default() }
    }

    pub fn clear(&mut self) {
        self.data.clear();
        self.held.clear();
        self.counts.clear();
        self.arrivals.clear();
        self.threads.clear();
        self.written = 0;
    }

    /// A new object is at this address.
    pub fn forget(&mut self, address: u64) {
        let is_other = |channel: Channel| match channel {
            Channel::Lock { object, .. } | Channel::Barrier { object, .. } => object != address,
            Channel::Semaphore(object) | Channel::Once(object) => object != address,
            Channel::Start { .. } | Channel::Exit(_) => true,
        };
        self.data.retain(|datum| is_other(datum.channel));
        self.held.retain(|(_, channel)| is_other(*channel));
        self.counts.retain(|count| count.object != address);
        self.arrivals.retain(|(object, ..)| *object != address);
    }

    fn arrival(&mut self, object: u64, thread: ThreadId) -> &mut u32 {
        let position = self.arrivals.iter().position(|it| (it.0, it.1) == (object, thread));
        let position = position.unwrap_or_else(|| {
            self.arrivals.push((object, thread, 0));
            self.arrivals.len() - 1
        });
        &mut self.arrivals[position].2
    }
}

impl RoleSimulation {
    /// A later datum of one writer takes the place of an earlier, unless each may be somebody's.
    fn write_datum(&mut self, channel: Channel) {
        let (writer, promises) = (self.current_thread(), &mut self.subject.promises);
        if !matches!(channel, Channel::Semaphore(_)) {
            promises.data.retain(|datum| (datum.channel, datum.writer) != (channel, writer));
        }
        let address = DATA + 8 * promises.written;
        promises.written += 1;
        promises.data.push(Datum { channel, writer, address });
        self.access_own(Access::plain(address, 8, Some(1)), 0, None);
    }

    /// The running thread is about to make a call.
    pub(super) fn promise_before(&mut self, function: Function, objects: [u64; 2], args: &[Arg]) {
        use Function::*;
        let ([object, mutex], thread) =
            (objects.map(|it| self.machine.memory.identity(it)), self.current_thread());
        let number =
            |index: usize| if let Some(Arg::Int(number)) = args.get(index) { *number as u64 } else { 0 };
        self.weak.views.label(thread, function as u8);
        match function.without_clock() {
            MutexInit | RwlockInit | SpinInit => self.subject.promises.forget(object),
            SemInit | BarrierInit => {
                self.subject.promises.forget(object);
                self.subject.promises.counts.push(Count { object, initial: number(2), taken: 0 });
            }
            MutexUnlock | RwlockUnlock | RwlockReadUnlock | SpinUnlock => self.release_lock(object),
            CondWait | CondTimedwait => self.release_lock(mutex),
            SemPost => self.write_datum(Channel::Semaphore(object)),
            BarrierWait => {
                let arrival = self.subject.promises.arrival(object, thread);
                *arrival += 1;
                let phase = *arrival % 2;
                self.write_datum(Channel::Barrier { object, phase });
            }
            ThreadCreate if number(2) == HarnessEntry::ThreadStart.address() => {
                let channel = Channel::Start { role: number(3) as usize };
                self.subject.promises.data.retain(|datum| datum.channel != channel);
                self.write_datum(channel);
            }
            ThreadJoin | ThreadTryjoin | ThreadTimedjoin => {
                // A create that is under way may have given the ID to a new thread.
                let mut calls = self.threads.iter().filter_map(|state| state.own.call);
                let is_known = calls.all(|call| call.function != ThreadCreate);
                let target =
                    self.subject.promises.threads.iter().rfind(|(id, _)| is_known && *id == number(0));
                self.threads[thread].own.other = target.map(|(_, target)| *target);
            }
            _ => {}
        }
        if function == ThreadCreate {
            self.threads[thread].own.other = None;
        }
    }

    /// Only a holder may touch what a lock protects.
    fn release_lock(&mut self, lock: u64) {
        let (thread, held) = (self.current_thread(), &mut self.subject.promises.held);
        let is_it =
            |it: &(_, _)| it.0 == thread && matches!(it.1, Channel::Lock { object, .. } if object == lock);
        if let Some((_, channel)) = held.iter().position(is_it).map(|position| held.swap_remove(position)) {
            self.write_datum(channel);
        }
    }

    pub(super) fn promise_before_leaving_routine(&mut self) {
        if let Some(call) = self.threads[self.current_thread()].own.call {
            self.write_datum(Channel::Once(self.machine.memory.identity(call.objects[0])));
        }
    }

    /// Whoever takes over a robust mutex must see what its owner has left.
    pub(super) fn promise_before_exit(&mut self) {
        while let Some(&(_, Channel::Lock { object, .. })) =
            self.subject.promises.held.iter().find(|it| it.0 == self.current_thread())
        {
            self.release_lock(object);
        }
        self.write_datum(Channel::Exit(self.current_thread()));
    }

    /// The running thread's call has returned, or it has been started.
    pub(super) fn check_promise(&mut self, due: Due, role: usize, control: &mut Control<'_>) -> Flow {
        use Function::*;
        let thread = self.current_thread();
        let Due::Return { function, objects, result } = due else {
            let complaint = "started a thread that did not see what its creator had written";
            let violation = Violation::wrong(ThreadCreate, complaint);
            return self.require_all(|channel| channel == Channel::Start { role }, violation, control);
        };
        let [object, mutex] = objects.map(|it| self.machine.memory.identity(it));
        let other = self.threads[thread].own.other;
        let (wanted, complaint) = match (function.without_clock(), result) {
            call if self.subject.promises.unchecked == Some(call) => return Ok(()),
            (MutexLock | MutexTrylock | MutexTimedlock | SpinLock | SpinTrylock, _)
            | (RwlockWrlock | RwlockTrywrlock | RwlockTimedwrlock, _) => {
                return self.take_lock(function, (object, false), result, control);
            }
            (RwlockRdlock | RwlockTryrdlock | RwlockTimedrdlock, _) => {
                return self.take_lock(function, (object, true), result, control);
            }
            (CondWait | CondTimedwait, _) => {
                if result == Errno::TIMED_OUT {
                    self.subject
                        .promises
                        .held
                        .push((thread, Channel::Lock { object: mutex, is_shared: false }));
                }
                return self.take_lock(function, (mutex, false), result, control);
            }
            (SemWait | SemTrywait | SemTimedwait, Errno::OK) => {
                return self.take_token(function, object, control);
            }
            (BarrierWait, Errno::OK | Errno::SERIAL) => (
                self.phase_of(object),
                "returned to a thread that did not see what another had written before its wait",
            ),
            (Once, Errno::OK) => (
                Some(Channel::Once(object)),
                "returned to a thread that did not see what the routine had written",
            ),
            (ThreadJoin | ThreadTryjoin | ThreadTimedjoin, Errno::OK) => (
                other.map(Channel::Exit),
                "returned to a thread that did not see what the joined one had written",
            ),
            (ThreadCreate, Errno::OK) => {
                let (id, threads) =
                    (self.machine.memory.peek(objects[0], 8), &mut self.subject.promises.threads);
                threads.retain(|(known, _)| *known != id);
                threads.extend(other.map(|child| (id, child)));
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.require_all(|channel| Some(channel) == wanted, Violation::wrong(function, complaint), control)
    }

    /// One reader is not ordered after another.
    fn take_lock(
        &mut self,
        function: Function,
        (object, is_shared): (u64, bool),
        result: Errno,
        control: &mut Control<'_>,
    ) -> Flow {
        if !matches!(result, Errno::OK | Errno::OWNER_DIED) {
            return Ok(());
        }
        let holder = self.current_thread();
        self.subject.promises.held.push((holder, Channel::Lock { object, is_shared }));
        let is_promised = |channel| {
            [false, !is_shared].map(|is_shared| Channel::Lock { object, is_shared }).contains(&channel)
        };
        let complaint = "let in a thread that did not see what an earlier holder had written";
        self.require_all(
            is_promised,
            Violation { kind: Kind::Exclusion, ..Violation::wrong(function, complaint) },
            control,
        )
    }

    /// The wait has its token from one of the posts since all tokens were last known to be taken, unless some
    /// that the semaphore started with may be left.
    fn take_token(&mut self, function: Function, object: u64, control: &mut Control<'_>) -> Flow {
        let Promises { data, counts, .. } = &mut self.subject.promises;
        let Some(count) = counts.iter_mut().find(|count| count.object == object) else { return Ok(()) };
        let is_post = |datum: &Datum| datum.channel == Channel::Semaphore(object);
        let posts: Vec<u64> = data.iter().filter(|it| is_post(it)).map(|datum| datum.address).collect();
        let is_promised = count.initial == 0 && !posts.is_empty();
        count.taken += 1;
        if count.taken == count.initial + posts.len() as u64 {
            (count.initial, count.taken) = (0, 0);
            data.retain(|datum| !is_post(datum));
        }
        if is_promised && posts.into_iter().all(|address| self.misses(address, control)) {
            let complaint = "returned to a thread that did not see what had been written before the post";
            return self.break_promise(Violation::wrong(function, complaint));
        }
        Ok(())
    }

    /// That of the running thread's last wait, if the same threads meet in every phase.
    fn phase_of(&mut self, object: u64) -> Option<Channel> {
        let (thread, promises) = (self.current_thread(), &mut self.subject.promises);
        let (own, size) = (
            *promises.arrival(object, thread),
            promises.counts.iter().find(|it| it.object == object)?.initial,
        );
        let arrivals = || promises.arrivals.iter().filter(|it| it.0 == object);
        (arrivals().count() as u64 == size && arrivals().all(|it| it.2 >= own))
            .then_some(Channel::Barrier { object, phase: own % 2 })
    }

    fn require_all(
        &mut self,
        is_promised: impl Fn(Channel) -> bool,
        violation: Violation,
        control: &mut Control<'_>,
    ) -> Flow {
        for index in 0..self.subject.promises.data.len() {
            let Datum { channel, writer, address } = self.subject.promises.data[index];
            if writer != self.current_thread() && is_promised(channel) && self.misses(address, control) {
                return self.break_promise(violation);
            }
        }
        Ok(())
    }

    fn misses(&mut self, address: u64, control: &mut Control<'_>) -> bool {
        self.access_own(Access::plain(address, 8, None), 1, Some((true, control))).is_some()
    }

    fn break_promise(&mut self, violation: Violation) -> Flow {
        self.note(self.current_thread(), EventKind::Subject(RoleEvent::ReadOldData));
        end(ScheduleEnd::Fault(RoleFault::Unordered(violation)))
    }
}
