//! A model of the 2016 bug: the adapt count is lowered after the release.

#![no_std]

#[macro_use]
#[path = "../interpose.rs"]
mod interpose;
#[path = "../adapt.rs"]
mod adapt;

wrap!(fn pthread_mutex_unlock(mutex: interpose::Mutex, real) {
    let elided = mutex.is_plain();
    let result = real();
    if elided {
        adapt::count_down(mutex);
    }
    result
});
