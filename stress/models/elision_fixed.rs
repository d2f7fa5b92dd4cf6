//! A model of the fix for the 2016 bug: the adapt count is lowered before the release.

#![no_std]

#[macro_use]
#[path = "../interpose.rs"]
mod interpose;
#[path = "../adapt.rs"]
mod adapt;

wrap!(fn pthread_mutex_unlock(mutex: interpose::Mutex, real) {
    if mutex.is_plain() {
        adapt::count_down(mutex);
    }
    real()
});
