//! The `placebo` guard: the work of `settle` without its guarantee. If this hides a failure as well,
//! then `settle` did no more than change the timing.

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
    let Some(held) = lock_table::acquire(call.arguments[0]) else { return 0 };
    drop(held);
    call.pass_on()
}
