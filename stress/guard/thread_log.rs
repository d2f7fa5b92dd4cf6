//! Each thread's list of the mutexes that it holds, and of its recent calls.
//!
//! Only its own thread writes a log. Others read it just before they abort, when a torn `Call` can
//! at worst spoil a backtrace.

use core::cell::UnsafeCell;
use core::ffi::{c_int, c_uint};
use core::ptr::{self, null_mut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

use crate::caller::{Caller, slot_of};
use crate::evidence::{Call, STACK_BYTES};
use crate::system;

/// One for each bit of `ThreadLog::listed`.
const MOST_HELD: usize = 64;
const RECENT_BITS: u32 = 12;
const UNLOCK_BITS: u32 = 4;
const DESTROY_BITS: u32 = 6;

/// A hot loop gets a shallow copy of its stack: the call and, with luck, a caller or two.
const SHALLOW_BYTES: usize = 64;
/// A deep copy is paid off by this many shallow ones.
const DEEP_PRICE: u32 = 64;
/// A thread may owe for this many deep copies. The second half is kept for calls from a new place.
const CREDIT: u32 = 2048 * DEEP_PRICE;
/// The smallest page.
const PAGE: usize = 4096;

struct Entry(UnsafeCell<Call>);

/// All zeroes is an empty log. Logs are reused, never freed.
#[repr(C)]
pub struct ThreadLog {
    /// Which entries of `held` and `locks` are in use.
    listed: AtomicU64,
    /// How many locks found the list full.
    unlisted: AtomicU32,
    debt: AtomicU32,
    thread: AtomicI32,
    process: AtomicI32,
    /// The last page above the stack pointer's own that was found to be readable.
    readable_page: AtomicUsize,
    /// The thread pointer of the thread that is using it, or 0.
    user: AtomicUsize,
    taken: AtomicBool,
    next: AtomicPtr<ThreadLog>,
    held: [AtomicUsize; MOST_HELD],
    unlocks: [Entry; 1 << UNLOCK_BITS],
    locks: [Entry; MOST_HELD],
    destroys: [Entry; 1 << DESTROY_BITS],
}

/// Stable Rust has no thread-local storage without `std`, so a pthread key leads to the log.
struct Key {
    key: c_uint,
    get: extern "C" fn(c_uint) -> *const ThreadLog,
    set: extern "C" fn(c_uint, *const ThreadLog) -> c_int,
}

static mut KEY: Option<Key> = None;
static ALL: AtomicPtr<ThreadLog> = AtomicPtr::new(null_mut());
/// A short cut past the key, by thread pointer. Threads that collide here just take the long way.
static RECENT: [AtomicPtr<ThreadLog>; 1 << RECENT_BITS] =
    [const { AtomicPtr::new(null_mut()) }; 1 << RECENT_BITS];

/// Must be called once, before anything else here.
pub fn start() {
    type Create = extern "C" fn(&mut c_uint, extern "C" fn(&ThreadLog)) -> c_int;
    // SAFETY: these are the functions' signatures, and nobody reads `KEY` yet.
    unsafe {
        let mut key = 0;
        if let Some(create) = system::function::<Create>(c"pthread_key_create")
            && let Some(get) = system::function(c"pthread_getspecific")
            && let Some(set) = system::function(c"pthread_setspecific")
            && create(&mut key, at_thread_exit) == 0
        {
            KEY = Some(Key { key, get, set });
        }
    }
}

fn key() -> Option<&'static Key> {
    // SAFETY: `KEY` does not change after `start`.
    unsafe { (&raw const KEY).as_ref()?.as_ref() }
}

/// A log that lists something is kept: a later destructor may yet unlock it, and if none does, it
/// shows where the mutex was locked.
extern "C" fn at_thread_exit(log: &ThreadLog) {
    // The next thread may get the same thread pointer.
    log.user.store(0, Relaxed);
    match key() {
        Some(key) if log.listed.load(Relaxed) != 0 => _ = (key.set)(key.key, log),
        _ => log.taken.store(false, Release),
    }
}

fn all() -> impl Iterator<Item = &'static ThreadLog> {
    // SAFETY: the list holds only logs, which are never freed.
    let follow = |link: &AtomicPtr<ThreadLog>| unsafe { link.load(Acquire).as_ref() };
    core::iter::successors(follow(&ALL), move |log| follow(&log.next))
}

impl ThreadLog {
    /// `None` if there is no memory for one. Such a thread goes unchecked.
    #[inline(always)]
    pub fn mine() -> Option<&'static Self> {
        let me = system::thread_pointer();
        // SAFETY: each entry is null or a log.
        let recent = unsafe { RECENT[slot_of(me, RECENT_BITS)].load(Acquire).as_ref() };
        recent.filter(|log| log.user.load(Relaxed) == me).or_else(|| Self::look_up(me))
    }

    #[cold]
    fn look_up(me: usize) -> Option<&'static Self> {
        let key = key()?;
        // SAFETY: the key's value is null or a log.
        let log = unsafe { (key.get)(key.key).as_ref() }
            // A thread that locked after its destructors left its log to the next with its thread pointer.
            .or_else(|| all().find(|log| log.user.load(Relaxed) == me))
            .or_else(|| Self::open(key))?;
        log.user.store(me, Relaxed);
        RECENT[slot_of(me, RECENT_BITS)].store(ptr::from_ref(log).cast_mut(), Release);
        Some(log)
    }

    fn open(key: &Key) -> Option<&'static Self> {
        let spare = all().find(|log| !log.taken.load(Relaxed) && !log.taken.swap(true, Acquire));
        let log = spare.or_else(|| {
            let fresh = system::allocate::<Self>()?;
            // SAFETY: the memory is zeroed, and stays for ever.
            let log = unsafe { &*fresh };
            log.taken.store(true, Relaxed);
            let _ = ALL.fetch_update(Release, Relaxed, |first| {
                log.next.store(first, Relaxed);
                Some(fresh)
            });
            Some(log)
        })?;
        log.thread.store(system::thread_id(), Relaxed);
        log.process.store(system::process_id(), Relaxed);
        log.readable_page.store(0, Relaxed);
        log.unlisted.store(0, Relaxed);
        log.debt.store(0, Relaxed);
        (key.set)(key.key, log);
        Some(log)
    }

    #[inline(always)]
    pub fn locked(&self, mutex: usize, caller: Caller) {
        let listed = self.listed.load(Relaxed);
        let free = listed.trailing_ones() as usize;
        if free == MOST_HELD {
            return self.unlisted.store(self.unlisted.load(Relaxed).saturating_add(1), Relaxed);
        }
        self.held[free].store(mutex, Relaxed);
        self.listed.store(listed | 1 << free, Relaxed);
        self.note(&self.locks[free], mutex, caller);
    }

    #[inline(always)]
    pub fn unlocked(&self, mutex: usize, caller: Caller) {
        self.note(&self.unlocks[slot_of(mutex, UNLOCK_BITS)], mutex, caller);
    }

    pub fn destroyed(&self, mutex: usize, caller: Caller) {
        self.note(&self.destroys[slot_of(mutex, DESTROY_BITS)], mutex, caller);
    }

    pub fn holds(&self, mutex: usize) -> bool {
        self.position(mutex).is_some()
    }

    /// Takes a mutex off the list. False if this thread certainly did not lock it.
    #[inline(always)]
    pub fn remove(&self, mutex: usize) -> bool {
        match (self.position(mutex), self.unlisted.load(Relaxed)) {
            (Some(position), _) => self.listed.store(self.listed.load(Relaxed) & !(1 << position), Relaxed),
            (None, 0) => return false,
            (None, unlisted) => self.unlisted.store(unlisted - 1, Relaxed),
        }
        true
    }

    #[inline(always)]
    fn position(&self, mutex: usize) -> Option<usize> {
        let mut left = self.listed.load(Relaxed);
        while left != 0 {
            let position = left.trailing_zeros() as usize;
            if self.held[position].load(Relaxed) == mutex {
                return Some(position);
            }
            left &= left - 1;
        }
        None
    }

    #[inline(always)]
    fn note(&self, entry: &Entry, mutex: usize, Caller { sp, fp, pc }: Caller) {
        // SAFETY: only this thread writes its log.
        let call = unsafe { &mut *entry.0.get() };
        let debt = self.debt.load(Relaxed);
        let deep = debt < CREDIT / 2 || call.pc != pc as u64 && debt < CREDIT;
        (call.mutex, call.pc, call.sp, call.fp) = (mutex as u64, pc as u64, sp as u64, fp as u64);
        call.thread = self.thread.load(Relaxed) as u64;
        self.debt.store(if deep { debt + DEEP_PRICE } else { debt - 1 }, Relaxed);
        if deep || sp == 0 || sp % PAGE > PAGE - SHALLOW_BYTES {
            return self.copy_with_care(call, if deep { STACK_BYTES } else { SHALLOW_BYTES });
        }
        call.length = SHALLOW_BYTES as u64;
        // SAFETY: the bytes are on the same page as the caller's stack pointer.
        unsafe { ptr::copy_nonoverlapping(sp as *const u8, call.stack.as_mut_ptr(), SHALLOW_BYTES) }
    }

    /// A coroutine's stack may end at the next page.
    #[inline(never)]
    fn copy_with_care(&self, call: &mut Call, wanted: usize) {
        let sp = call.sp as usize;
        let next_page = (sp | (PAGE - 1)) + 1;
        let length = if sp == 0 {
            0
        } else if sp + wanted <= next_page || self.readable_page.load(Relaxed) == next_page {
            wanted
        } else if system::is_readable(next_page) {
            self.readable_page.store(next_page, Relaxed);
            wanted
        } else {
            next_page - sp
        };
        call.length = length as u64;
        if length > 0 {
            // SAFETY: each page that the bytes are on is readable, and `wanted` fits in a `Call`.
            unsafe { ptr::copy_nonoverlapping(sp as *const u8, call.stack.as_mut_ptr(), length) }
        }
    }
}

impl Entry {
    fn about(&self, mutex: usize) -> Option<Call> {
        // SAFETY: any bytes are a valid `Call`.
        Some(unsafe { self.0.get().read_volatile() }).filter(|call| call.mutex == mutex as u64)
    }
}

/// The process of the thread that holds a mutex, and the call that locked it. Threads in a condition wait
/// list the mutex as well, so the `owner` that the library recorded, if not 0, picks among them.
pub fn holder(mutex: usize, owner: i32) -> Option<(i32, Call)> {
    all()
        .filter_map(|log| Some((log, log.locks[log.position(mutex)?].about(mutex)?)))
        .min_by_key(|(log, _)| log.thread.load(Relaxed) != owner)
        .map(|(log, call)| (log.process.load(Relaxed), call))
}

fn recent(find: impl Fn(&ThreadLog) -> Option<Call>) -> Option<Call> {
    ThreadLog::mine().into_iter().chain(all()).find_map(find)
}

#[cold]
pub fn last_unlock(mutex: usize) -> Option<Call> {
    recent(|log| log.unlocks[slot_of(mutex, UNLOCK_BITS)].about(mutex))
}

#[cold]
pub fn last_destroy(mutex: usize) -> Option<Call> {
    recent(|log| log.destroys[slot_of(mutex, DESTROY_BITS)].about(mutex))
}
