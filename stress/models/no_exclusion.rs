//! A model of locks that let everybody in.

#![no_std]

#[macro_use]
#[path = "../interpose.rs"]
mod interpose;

use core::ffi::{c_int, c_void};

use interpose::{Mutex, Next};

wrap!(fn pthread_mutex_lock(mutex: Mutex, real) { if mutex.is_plain() { 0 } else { real() } });
wrap!(fn pthread_mutex_trylock(mutex: Mutex, real) { if mutex.is_plain() { 0 } else { real() } });
wrap!(fn pthread_mutex_unlock(mutex: Mutex, real) { if mutex.is_plain() { 0 } else { real() } });

/// # Safety
/// As for the C function of this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pthread_mutex_timedlock(mutex: &Mutex, deadline: *const c_void) -> c_int {
    static NEXT: Next = Next::new(c"pthread_mutex_timedlock");
    type Timedlock = unsafe extern "C" fn(&Mutex, *const c_void) -> c_int;
    if mutex.is_plain() {
        return 0;
    }
    // SAFETY: the replaced function has this signature and gets the caller's arguments.
    unsafe { core::mem::transmute::<*mut c_void, Timedlock>(NEXT.address())(mutex, deadline) }
}

macro_rules! always_succeed {
    ($($name:ident)+) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name() -> c_int {
            0
        }
    )+};
}

always_succeed! {
    pthread_rwlock_rdlock pthread_rwlock_tryrdlock pthread_rwlock_timedrdlock
    pthread_rwlock_wrlock pthread_rwlock_trywrlock pthread_rwlock_timedwrlock pthread_rwlock_unlock
    pthread_spin_lock pthread_spin_trylock pthread_spin_unlock
}
