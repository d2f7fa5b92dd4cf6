//! A model of the 2016 bug as it was proved: the late write stores a value that is easy to spot.

#![no_std]

#[macro_use]
#[path = "../interpose.rs"]
mod interpose;

use core::sync::atomic::Ordering::Relaxed;

wrap!(fn pthread_mutex_unlock(mutex: interpose::Mutex, real) {
    let elided = mutex.is_plain();
    let result = real();
    if elided {
        mutex.adapt_count.store(0x1111, Relaxed);
    }
    result
});
