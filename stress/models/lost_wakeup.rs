//! A model of a library that loses one wake-up in four, starting with the first.

#![no_std]

#[macro_use]
#[path = "../interpose.rs"]
mod interpose;

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

fn loses(calls: &AtomicU32) -> bool {
    calls.fetch_add(1, Relaxed).is_multiple_of(4)
}

wrap!(fn pthread_cond_signal(_cond: (), real) {
    static SIGNALS: AtomicU32 = AtomicU32::new(0);
    if loses(&SIGNALS) { 0 } else { real() }
});

wrap!(fn pthread_mutex_unlock(mutex: interpose::Mutex, real) {
    static CONTENDED_UNLOCKS: AtomicU32 = AtomicU32::new(0);
    // glibc's lock word is 2 while there may be sleepers, and 1 while there are none.
    if interpose::is_glibc() && mutex.is_plain() && mutex.lock.load(Relaxed) == 2 && loses(&CONTENDED_UNLOCKS) {
        mutex.lock.store(1, Relaxed);
    }
    real()
});
