//! A table of small locks, outside the program's memory and chosen by a mutex's address.

use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::caller::Intercepted;
use crate::hash::slot_of;
use crate::system::{self, Once};

const BITS: u32 = 10;
const SPINS: u32 = 200;
const YIELDS: u32 = 20;
/// Two seconds or more. A thread that a collector has suspended with a lock must not stop the collector.
const NAPS: u32 = 20_000;

/// 0, or the ID of the process whose thread holds it. So a fork child knows an entry that it inherited.
#[repr(align(128))]
struct Lock(AtomicI32);

static TABLE: [Lock; 1 << BITS] = [const { Lock(AtomicI32::new(0)) }; 1 << BITS];
static PROCESS: AtomicI32 = AtomicI32::new(0);
static STARTED: Once = Once::new();

at_load!(STARTED.ready(start));

fn start() {
    extern "C" fn note_process() {
        PROCESS.store(system::process_id(), Relaxed);
    }
    note_process();
    crate::REPLACED.iter().for_each(|next| _ = next.address());
    system::at_fork(None, None, Some(note_process));
}

/// Holds a lock of the table until it is dropped.
pub struct Locked(&'static AtomicI32);

impl Drop for Locked {
    fn drop(&mut self) {
        self.0.store(0, Release);
    }
}

/// The program's own lock, which is left out while the guard is starting.
#[inline(always)]
pub fn lock_mutex(call: Intercepted) -> core::ffi::c_int {
    if STARTED.ready(start) { call.pass_on() } else { 0 }
}

/// `None` if the guard is still starting, and the unlock is to be left out as its lock was.
#[inline(always)]
pub fn acquire(mutex: usize) -> Option<Locked> {
    if !STARTED.ready(start) {
        return None;
    }
    let word = &TABLE[slot_of(mutex, BITS)].0;
    if word.compare_exchange(0, PROCESS.load(Relaxed), Acquire, Relaxed).is_err() {
        wait(word);
    }
    Some(Locked(word))
}

#[cold]
fn wait(word: &AtomicI32) {
    let mut process = PROCESS.load(Relaxed);
    for attempt in 0..SPINS + YIELDS + NAPS {
        if attempt == SPINS {
            process = system::process_id();
            PROCESS.store(process, Relaxed);
        }
        let seen = word.load(Relaxed);
        if seen != process && word.compare_exchange(seen, process, Acquire, Relaxed).is_ok() {
            return;
        }
        match attempt.checked_sub(SPINS) {
            None => core::hint::spin_loop(),
            Some(..YIELDS) => system::yield_cpu(),
            Some(_) => system::sleep(100),
        }
    }
}
