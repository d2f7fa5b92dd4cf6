//! Stopping a thread at whatever instruction it has come to, by a signal whose handler waits.

use core::ffi::c_int;
use core::sync::atomic::Ordering::SeqCst;

use crate::shared_page::Activity;
use crate::sys::MILLISECOND;
use crate::thread::Thread;
use crate::watch::Spinner;

/// A real-time signal above those that the libraries keep for themselves.
pub const SIGNAL: c_int = 40;

// What `Thread::suspension` holds.
const FREE: u64 = 0;
const ASKED: u64 = 1;
const HELD: u64 = 2;
const HELD_IN_CALL: u64 = 3;

/// How long a thread is given to take the signal, which it may have blocked.
const PATIENCE: u64 = 50 * MILLISECOND;

/// Says whether `target` now stands still inside a call.
pub fn suspend(thread: &Thread, target: &Thread) -> bool {
    target.suspension.store(ASKED);
    target.signal(SIGNAL);
    target.suspension.wait_for(&thread.spinner, PATIENCE, |state| state != ASKED);
    target.suspension.value.compare_exchange(ASKED, FREE, SeqCst, SeqCst) == Err(HELD_IN_CALL)
}

pub fn resume(target: &Thread) {
    target.suspension.store(FREE);
}

pub fn on_signal(thread: &Thread) {
    let activity = thread.status.activity();
    let (state, shown) = match activity {
        Activity::Calling(function) => (HELD_IN_CALL, Activity::Suspended(function)),
        _ => (HELD, Activity::Waiting),
    };
    if thread.suspension.value.compare_exchange(ASKED, state, SeqCst, SeqCst).is_ok() {
        thread.status.set_activity(shown);
        thread.suspension.wake_sleepers();
        // It may have been asked again by the time that it looks.
        thread.suspension.wait(&Spinner::new(), |state| state < HELD);
        thread.status.set_activity(activity);
    }
}
