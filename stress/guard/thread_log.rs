//! What a guard keeps for each thread. Only its own thread writes a log, so a correct call writes nothing
//! that is shared.

use core::ffi::{c_int, c_uint};
use core::ptr::{self, null_mut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU32, AtomicUsize};

use crate::counts::{self, Tally};
use crate::hash::slot_of;
use crate::held::{Flag, Held};
use crate::object::Object;
use crate::system;

// Stable Rust has no thread-local storage without `std`, so a pthread key leads to the log.
#[allow(improper_ctypes, reason = "the library only keeps the pointer to a log")]
unsafe extern "C" {
    safe fn pthread_key_create(key: &mut c_uint, at_exit: extern "C" fn(&'static ThreadLog)) -> c_int;
    safe fn pthread_getspecific(key: c_uint) -> Option<&'static ThreadLog>;
    safe fn pthread_setspecific(key: c_uint, log: &'static ThreadLog) -> c_int;
}

const RECENT_BITS: u32 = 12;
const NO_KEY: c_uint = c_uint::MAX;
/// So many logs are kept for threads that ended with a lock.
const MOST_KEPT: u32 = 256;

/// All zeroes is an empty log. Logs are reused, never freed.
#[repr(C)]
pub struct ThreadLog {
    /// The thread pointer of the thread that is using it, or 0.
    user: AtomicUsize,
    thread: AtomicI32,
    process: AtomicI32,
    pub tally: Tally,
    pub held: Held,
    taken: AtomicBool,
    /// Whether it counts among `KEPT`.
    is_kept: AtomicBool,
    next: AtomicPtr<ThreadLog>,
    pub notes: crate::Notes,
}

static KEY: AtomicU32 = AtomicU32::new(NO_KEY);
static KEPT: AtomicU32 = AtomicU32::new(0);
static ALL: AtomicPtr<ThreadLog> = AtomicPtr::new(null_mut());
/// A short cut past the key, by thread pointer. Threads that collide here just take the long way.
static RECENT: [AtomicPtr<ThreadLog>; 1 << RECENT_BITS] =
    [const { AtomicPtr::new(null_mut()) }; 1 << RECENT_BITS];

/// Must be called once, before anything else here.
pub fn start() {
    let mut key = 0;
    if pthread_key_create(&mut key, at_thread_exit) == 0 {
        KEY.store(key, Relaxed);
    }
}

fn key() -> Option<c_uint> {
    Some(KEY.load(Relaxed)).filter(|&key| key != NO_KEY)
}

/// A log that lists something is kept: a later destructor may yet unlock it, and if none does, it
/// shows where the lock was taken.
extern "C" fn at_thread_exit(log: &'static ThreadLog) {
    crate::thread_ended(log);
    log.tally.hand_on_all();
    // The next thread may get the same thread pointer.
    log.user.store(0, Relaxed);
    if log.is_kept.swap(false, Relaxed) {
        KEPT.fetch_sub(1, Relaxed);
    }
    if !log.held.is_empty() {
        if KEPT.load(Relaxed) < MOST_KEPT {
            KEPT.fetch_add(1, Relaxed);
            log.is_kept.store(true, Relaxed);
            pthread_setspecific(KEY.load(Relaxed), log);
            return;
        }
        counts::forget();
    }
    log.give_back();
}

pub fn all() -> impl Iterator<Item = &'static ThreadLog> {
    // SAFETY: the list holds only logs, which are never freed.
    let follow = |link: &AtomicPtr<ThreadLog>| unsafe { link.load(Acquire).as_ref() };
    core::iter::successors(follow(&ALL), move |log| follow(&log.next))
}

/// Every log that lists `object`, and where.
pub fn listing(object: Object) -> impl Iterator<Item = (&'static ThreadLog, usize)> {
    all().filter_map(move |log| Some((log, log.held.position(object)?)))
}

/// For the only thread of a fork child. The other threads' logs stay as they were, and name the parent.
pub fn after_fork() {
    let mine = ThreadLog::existing();
    for log in all() {
        log.tally.clear();
        log.user.store(0, Relaxed);
        log.held.positions().for_each(|position| log.held[position].set(Flag::Inherited, true));
    }
    mine.into_iter().for_each(ThreadLog::adopt);
}

impl ThreadLog {
    /// `None` if there is no memory for one. Such a thread goes unchecked.
    #[inline(always)]
    pub fn mine() -> Option<&'static Self> {
        Self::recent().or_else(|| Self::look_up().or_else(Self::open))
    }

    /// Never makes one, so it will do in a signal handler or in a thread that is all but gone.
    #[inline(always)]
    pub fn existing() -> Option<&'static Self> {
        Self::recent().or_else(Self::look_up)
    }

    #[inline(always)]
    pub fn recent() -> Option<&'static Self> {
        let me = system::thread_pointer();
        // SAFETY: each entry is null or a log.
        let recent = unsafe { RECENT[slot_of(me, RECENT_BITS)].load(Acquire).as_ref() };
        recent.filter(|log| log.user.load(Relaxed) == me)
    }

    #[cold]
    fn look_up() -> Option<&'static Self> {
        pthread_getspecific(key()?).inspect(|log| log.make_recent())
    }

    fn make_recent(&self) {
        let me = system::thread_pointer();
        self.user.store(me, Relaxed);
        RECENT[slot_of(me, RECENT_BITS)].store(ptr::from_ref(self).cast_mut(), Release);
    }

    #[cold]
    fn open() -> Option<&'static Self> {
        let log = Self::take()?;
        crate::thread_appeared(log);
        log.adopt();
        Some(log)
    }

    /// An empty log, for this thread or another to `adopt`.
    pub fn take() -> Option<&'static Self> {
        let spare = || all().find(|log| !log.taken.load(Relaxed) && !log.taken.swap(true, Acquire));
        let log = key().and_then(|_| spare().or_else(Self::allocate));
        if log.is_none() {
            counts::forget();
        }
        log.inspect(|log| log.tally.clear())
    }

    fn allocate() -> Option<&'static Self> {
        let fresh = system::allocate::<Self>()?;
        // SAFETY: the memory is zeroed, and stays for ever.
        let log = unsafe { &*fresh };
        log.taken.store(true, Relaxed);
        let _ = ALL.fetch_update(Release, Relaxed, |first| {
            log.next.store(first, Relaxed);
            Some(fresh)
        });
        Some(log)
    }

    pub fn adopt(&'static self) {
        // A thread that locked after its last destructor has left its log under this thread pointer.
        for left in all().filter(|log| log.user.load(Relaxed) == system::thread_pointer()) {
            crate::thread_ended(left);
            left.user.store(0, Relaxed);
            left.give_back();
        }
        self.thread.store(system::thread_id(), Relaxed);
        self.process.store(system::process_id(), Relaxed);
        // Setting the key may allocate, and the allocator may lock.
        self.make_recent();
        pthread_setspecific(KEY.load(Relaxed), self);
    }

    pub fn give_back(&self) {
        self.held.clear();
        self.taken.store(false, Release);
    }

    #[inline(always)]
    pub fn thread(&self) -> i32 {
        self.thread.load(Relaxed)
    }

    /// False for one that a fork copied without its thread.
    pub fn is_of(&self, process: i32) -> bool {
        self.process.load(Relaxed) == process
    }
}
