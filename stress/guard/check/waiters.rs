//! The threads that are blocked on a condition variable, semaphore or barrier.
//!
//! A waiter leaves the table when it is woken, not when it returns: from then on the object may be
//! destroyed, or used with another mutex. Which waiter a signal wakes is unknown, but the table never has
//! more for an object than are blocked on it. It takes no lock, so that signal handlers can post.

use core::ptr::{self, null_mut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicI64, AtomicPtr, AtomicU8, AtomicU64, AtomicUsize, fence};

use super::notes::Note;
use crate::evidence::{Call, Primitive};
use crate::functions::Wake;
use crate::hash::slot_of;
use crate::object::Object;
use crate::thread_log::ThreadLog;
use crate::{counts, system};

const BUCKET_BITS: u32 = 9;
const REALTIME: usize = 0;
const MONOTONIC: usize = 1;

/// A waiter that finds it full is left out, which can only acquit.
#[repr(align(64))]
struct Bucket([AtomicPtr<ThreadLog>; 32]);

static BUCKETS: [Bucket; 1 << BUCKET_BITS] =
    [const { Bucket([const { AtomicPtr::new(null_mut()) }; 32]) }; 1 << BUCKET_BITS];

/// The wait that a thread is in.
pub struct Wait {
    /// Goes up before the rest changes, so that another thread can tell that it read one wait.
    number: AtomicU64,
    /// 0 if there is none.
    address: AtomicUsize,
    primitive: AtomicU8,
    mutex: AtomicUsize,
    /// In nanoseconds, on a clock that the guard does not know.
    deadline: AtomicI64,
    /// Higher than that of the waiters before it.
    ticket: AtomicU64,
    pub note: Note,
}

impl Wait {
    pub fn begin(&self, object: Object, mutex: usize, deadline: Option<&[i64; 2]>) {
        self.number.store(self.number.load(Relaxed) + 1, Relaxed);
        fence(Release);
        self.address.store(object.address, Relaxed);
        self.primitive.store(object.primitive as u8, Relaxed);
        self.mutex.store(mutex, Relaxed);
        self.deadline.store(deadline.map_or(i64::MAX, |&time| system::nanoseconds(time)), Relaxed);
    }

    /// What it waits on, and with which mutex.
    pub fn objects(&self) -> Option<(Object, Object)> {
        let address = Some(self.address.load(Relaxed)).filter(|&address| address != 0)?;
        let primitive = Primitive::from_number(self.primitive.load(Relaxed).into())?;
        let mutex = Object { primitive: Primitive::Mutex, address: self.mutex.load(Relaxed) };
        Some((Object { primitive, address }, mutex))
    }

    /// The two clocks are decades apart, so a deadline is on the one that it is nearer to.
    fn has_expired(&self) -> bool {
        let deadline = self.deadline.load(Relaxed);
        let [real, monotonic] = [REALTIME, MONOTONIC].map(system::now);
        deadline <= if deadline.abs_diff(real) < deadline.abs_diff(monotonic) { real } else { monotonic }
    }
}

fn places(address: usize) -> &'static [AtomicPtr<ThreadLog>] {
    &BUCKETS[slot_of(address, BUCKET_BITS)].0
}

fn waiting_on(object: Object) -> impl Iterator<Item = (&'static AtomicPtr<ThreadLog>, &'static ThreadLog)> {
    places(object.address).iter().filter_map(move |place| {
        // SAFETY: each place is null or a log.
        let log = unsafe { place.load(SeqCst).as_ref() }?;
        (log.notes.wait.address.load(Relaxed) == object.address).then_some((place, log))
    })
}

fn vacate(place: &AtomicPtr<ThreadLog>, log: &ThreadLog) -> bool {
    let log = ptr::from_ref(log).cast_mut();
    place.load(Relaxed) == log && place.compare_exchange(log, null_mut(), SeqCst, Relaxed).is_ok()
}

/// For a thread whose wait has begun.
pub fn enter(log: &ThreadLog) {
    let Some((object, _)) = log.notes.wait.objects() else { return };
    let last = waiting_on(object).map(|(_, other)| other.notes.wait.ticket.load(Relaxed)).max();
    log.notes.wait.ticket.store(last.map_or(0, |last| last + 1), Relaxed);
    let log = ptr::from_ref(log).cast_mut();
    let has_place = places(object.address).iter().any(|place| {
        place.load(Relaxed).is_null() && place.compare_exchange(null_mut(), log, SeqCst, Relaxed).is_ok()
    });
    if !has_place {
        counts::forget();
    }
}

/// Ends a thread's wait. Returns whether it was still in the table.
pub fn leave(log: &ThreadLog) -> bool {
    let wait = &log.notes.wait;
    let was_there = places(wait.address.load(Relaxed)).iter().any(|place| vacate(place, log));
    wait.address.store(0, Relaxed);
    was_there
}

#[inline]
pub fn wake(object: Object, wake: Wake) {
    while let Some((place, log)) =
        waiting_on(object).min_by_key(|(_, log)| log.notes.wait.ticket.load(Relaxed))
    {
        if vacate(place, log) && wake == Wake::One {
            return;
        }
    }
}

/// The call of a thread of this process that is blocked on `object`, with a mutex whose address `fits`.
pub fn blocked_on(object: Object, fits: impl Fn(usize) -> bool) -> Option<Call> {
    let is_blocked = |(place, log): &(&AtomicPtr<ThreadLog>, &ThreadLog)| {
        let wait = &log.notes.wait;
        let number = wait.number.load(Acquire);
        let seems_so = ptr::eq(place.load(Acquire), *log)
            && wait.objects().is_some_and(|(awaited, mutex)| awaited == object && fits(mutex.address))
            && log.is_of(system::process_id())
            && !wait.has_expired();
        fence(Acquire);
        seems_so && wait.number.load(Relaxed) == number
    };
    waiting_on(object).find(is_blocked).map(|(_, log)| log.notes.wait.note.read())
}

/// For the only thread of a fork child.
pub fn clear() {
    let places = BUCKETS.iter().flat_map(|bucket| &bucket.0);
    places.filter(|place| !place.load(Relaxed).is_null()).for_each(|place| place.store(null_mut(), Relaxed));
}
