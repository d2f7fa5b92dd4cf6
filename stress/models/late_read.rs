//! A model of an unlock that looks at the mutex's kind after the release.

#![no_std]

#[macro_use]
#[path = "../interpose.rs"]
mod interpose;

wrap!(fn pthread_mutex_unlock(mutex: interpose::Mutex, real) {
    let result = real();
    // SAFETY: it is not, if the mutex has been destroyed. That is the modelled fault.
    unsafe { mutex.kind.as_ptr().read_volatile() };
    result
});
