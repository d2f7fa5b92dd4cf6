//! The `settle` guard: a mutex's next holder cannot get past its own unlock until the previous unlock
//! has returned. It must unlock before it may free the mutex, so no access by an unlock can be late.

#![no_std]

#[allow(unused_macros)]
#[path = "../interpose.rs"]
mod interpose;
#[macro_use]
mod caller;
mod hash;
#[macro_use]
mod system;
mod lock_table;

intercept! {
    pthread_mutex_lock: LOCK => lock_table::lock_mutex;
    pthread_mutex_trylock: TRYLOCK => lock_table::lock_mutex;
    pthread_mutex_unlock: UNLOCK => unlock;
}

fn unlock(call: caller::Intercepted) -> core::ffi::c_int {
    let Some(_held) = lock_table::acquire(call.arguments[0]) else { return 0 };
    call.pass_on()
}
