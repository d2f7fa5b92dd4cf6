//! The `shake` guard: seeded delays round lock operations, which make a rare order of events frequent.

#![no_std]

#[allow(unused_macros)]
#[path = "../interpose.rs"]
mod interpose;
#[macro_use]
mod caller;
mod hash;
#[macro_use]
mod system;

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use caller::Intercepted;
use hash::mix;
use system::Once;

/// A place in the program is delayed at half of its first passes and then ever less often. So a rare
/// path is shaken hard, while a hot one loses only about a hundred delays.
const EAGER_PASSES: u64 = 8;
/// No place is delayed less than once in this many passes.
const RAREST: u64 = 16_384;
/// The window to hit is unknown, so delays are spread evenly over powers of two: from 125 µs to 16 ms
/// in the first passes, and from 16 µs to 2 ms later.
const SHORTEST_EARLY: u64 = 125;
const SHORTEST_LATER: u64 = 16;
const DOUBLINGS: u64 = 7;

/// A place is known by its address within a page, which address-space randomisation leaves alone.
const PLACES: usize = 4096;

static PASSES: [AtomicU64; PLACES] = [const { AtomicU64::new(0) }; PLACES];
static SEED: AtomicU64 = AtomicU64::new(0);
static STARTED: Once = Once::new();

at_load!(STARTED.ready(start));

intercept! {
    pthread_mutex_lock: LOCK => shaken;
    pthread_mutex_trylock: TRYLOCK => shaken;
    pthread_mutex_unlock: UNLOCK => shaken;
    pthread_rwlock_rdlock: READ_LOCK => shaken;
    pthread_rwlock_wrlock: WRITE_LOCK => shaken;
    pthread_rwlock_unlock: RWLOCK_UNLOCK => shaken;
    sem_post: POST => shaken;
}

fn start() {
    REPLACED.iter().for_each(|next| _ = next.address());
    SEED.store(given_seed().unwrap_or(system::process_id() as u64), Relaxed);
}

fn given_seed() -> Option<u64> {
    // SAFETY: this is `getenv`'s signature, and it returns null or a C string.
    unsafe {
        let getenv: extern "C" fn(*const c_char) -> *const c_char = system::function(c"getenv")?;
        CStr::from_ptr(getenv(c"LOCKRATTLE_SEED".as_ptr()).as_ref()?).to_str().ok()?.parse().ok()
    }
}

fn shaken(call: Intercepted) -> c_int {
    if !STARTED.ready(start) {
        return 0;
    }
    let place = if call.caller.pc == 0 { call.arguments[0] } else { call.caller.pc } % PLACES;
    let pass = PASSES[place].fetch_add(1, Relaxed);
    let draw = mix(mix(SEED.load(Relaxed) ^ (place as u64) << 52) ^ pass);
    let odds = (2 * (1 + pass / EAGER_PASSES)).min(RAREST);
    let shortest = if pass < EAGER_PASSES { SHORTEST_EARLY } else { SHORTEST_LATER };
    maybe_sleep(draw, odds, shortest);
    let result = call.pass_on();
    maybe_sleep(mix(draw), odds, shortest);
    result
}

fn maybe_sleep(draw: u64, odds: u64, shortest: u64) {
    if (draw >> 32) * odds < 1 << 32 {
        let least = shortest << ((draw & 0xffff) % DOUBLINGS);
        system::sleep(least + (draw >> 16 & 0xffff) % least);
    }
}
