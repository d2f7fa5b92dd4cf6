//! The `check` guard: reports a program's own misuse of mutexes, which elision turns from harmless to fatal.
//!
//! Each thread lists the mutexes that it holds, so a correct call writes nothing shared. A mutex stays on
//! the list during a condition wait, which therefore needs no wrapper. A list can go stale when memory is
//! reused, so it only ever acquits: an accusation also needs the mutex's own state.

#![no_std]

#[allow(unused_macros)]
#[path = "../interpose.rs"]
mod interpose;
#[macro_use]
mod caller;
#[macro_use]
mod system;
#[macro_use]
#[path = "../numbered.rs"]
mod numbered;
mod evidence;
mod report;
mod thread_log;

use core::ffi::c_int;
use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;

use caller::{Arguments, Caller};
use evidence::Misuse;
use interpose::{Next, is_glibc};
use report::report_misuse;
use system::Once;
use thread_log::ThreadLog;

const EBUSY: c_int = 16;
const EOWNERDEAD: c_int = 130;

static STARTED: Once = Once::new();
/// The process that loaded the guard. Any other is a fork child.
static FIRST_PROCESS: AtomicI32 = AtomicI32::new(0);

at_load!(STARTED.ready(start));

intercept! {
    pthread_mutex_lock: LOCK => lock;
    pthread_mutex_trylock: TRYLOCK => lock;
    pthread_mutex_timedlock: TIMEDLOCK => lock;
    pthread_mutex_clocklock: CLOCKLOCK => lock;
    pthread_mutex_unlock: UNLOCK => unlock;
    pthread_mutex_destroy: DESTROY => destroy;
}

fn start() {
    for next in [&LOCK, &TRYLOCK, &UNLOCK, &DESTROY] {
        next.address();
    }
    is_glibc();
    FIRST_PROCESS.store(system::process_id(), Relaxed);
    thread_log::start();
}

/// The first words of a `pthread_mutex_t`.
///
/// | Word | glibc | musl |
/// |---|---|---|
/// | 0 | lock | type |
/// | 1 | count | lock |
/// | 2 | owner | waiters |
/// | 4 | kind; -1 once destroyed | unused, so the guard marks it in the same way |
///
/// Every initialiser, static or not, clears that mark.
#[repr(C)]
struct Mutex([AtomicI32; 5]);

impl Mutex {
    const DESTROYED: i32 = -1;

    fn of<'a>(arguments: Arguments) -> &'a Self {
        // SAFETY: the program passed a mutex. It is not looked at once it has been released.
        unsafe { &*arguments.0.cast() }
    }

    fn address(&self) -> usize {
        core::ptr::from_ref(self) as usize
    }

    fn word(&self, index: usize) -> i32 {
        self.0[index].load(Relaxed)
    }

    fn is_locked(&self) -> bool {
        self.word(usize::from(!is_glibc())) != 0
    }

    /// 0 where the library does not keep it.
    fn owner(&self) -> i32 {
        if is_glibc() { self.word(2) } else { 0 }
    }

    fn is_robust(&self) -> bool {
        if is_glibc() { self.word(4) & 16 != 0 } else { self.word(0) & 4 != 0 }
    }

    /// Recursive, error-checking and robust mutexes answer a wrong unlock with `EPERM`.
    fn checks_its_owner(&self) -> bool {
        self.is_robust() || matches!(self.word(if is_glibc() { 4 } else { 0 }) & 3, 1 | 2)
    }

    #[inline(always)]
    fn require_alive(&self) {
        if self.word(4) == Self::DESTROYED {
            report_misuse(Misuse::UseAfterDestroy, self.address(), thread_log::last_destroy(self.address()));
        }
    }
}

#[inline(always)]
fn lock(next: &Next, arguments: Arguments, caller: Caller) -> c_int {
    if !STARTED.ready(start) {
        return 0;
    }
    Mutex::of(arguments).require_alive();
    let result = arguments.pass_to(next);
    if matches!(result, 0 | EOWNERDEAD)
        && let Some(log) = ThreadLog::mine()
    {
        log.locked(arguments.0 as usize, caller);
    }
    result
}

#[inline(always)]
fn unlock(next: &Next, arguments: Arguments, caller: Caller) -> c_int {
    if !STARTED.ready(start) {
        return 0;
    }
    let mutex = Mutex::of(arguments);
    mutex.require_alive();
    if let Some(log) = ThreadLog::mine() {
        if !log.remove(mutex.address()) {
            judge_unlisted_unlock(mutex);
        }
        log.unlocked(mutex.address(), caller);
    }
    arguments.pass_to(next)
}

#[cold]
fn judge_unlisted_unlock(mutex: &Mutex) {
    let address = mutex.address();
    if mutex.checks_its_owner() {
        return;
    }
    if !mutex.is_locked() {
        report_misuse(Misuse::DoubleUnlock, address, thread_log::last_unlock(address));
    }
    // It may have been locked by a route that the guard does not see.
    if mutex.owner() == system::thread_id() {
        return;
    }
    let process = system::process_id();
    match thread_log::holder(address, mutex.owner()) {
        Some((holders_process, call)) if holders_process == process => {
            report_misuse(Misuse::ForeignUnlock, address, Some(call))
        }
        None if mutex.owner() != 0 && process == FIRST_PROCESS.load(Relaxed) => {
            report_misuse(Misuse::ForeignUnlock, address, None)
        }
        // A fork child may release what a thread of its parent held.
        _ => {}
    }
}

fn destroy(next: &Next, arguments: Arguments, caller: Caller) -> c_int {
    if !STARTED.ready(start) {
        return 0;
    }
    let (mutex, log) = (Mutex::of(arguments), ThreadLog::mine());
    let address = mutex.address();
    mutex.require_alive();
    let listed = log.is_some_and(|log| log.holds(address));
    // A robust mutex stays marked as locked when its owner dies.
    if !mutex.is_robust()
        && (mutex.is_locked() || listed && is_elided(arguments))
        && let Some((holders_process, call)) = thread_log::holder(address, mutex.owner())
        && holders_process == system::process_id()
    {
        report_misuse(Misuse::DestroyLocked, address, Some(call));
    }
    let result = arguments.pass_to(next);
    if result == 0 {
        if !is_glibc() {
            mutex.0[4].store(Mutex::DESTROYED, Relaxed);
        }
        if let Some(log) = log {
            if listed {
                log.remove(address);
            }
            log.destroyed(address, caller);
        }
    }
    result
}

/// An elided mutex looks free even to its holder, but trying it ends the transaction and tells.
#[cold]
fn is_elided(arguments: Arguments) -> bool {
    let result = arguments.pass_to(&TRYLOCK);
    if result == 0 {
        arguments.pass_to(&UNLOCK);
    }
    result == EBUSY
}
