//! Waits on condition variables, semaphores and barriers.

use core::ffi::c_int;
use core::mem::MaybeUninit;

use super::lifetime::require_alive;
use super::locks::judge_unlisted_release;
use super::{shadow, waiters};
use crate::evidence::{Action, Misuse, Primitive};
use crate::functions::{Standard, Use, Wake};
use crate::held::Flag;
use crate::object::Object;
use crate::report::report;
use crate::thread_log::ThreadLog;

const ENOTRECOVERABLE: c_int = 131;

type CleanupBuffer = MaybeUninit<[usize; 4]>;

#[allow(improper_ctypes, reason = "the library only keeps the pointer to a log")]
unsafe extern "C" {
    fn _pthread_cleanup_push(buffer: *mut CleanupBuffer, run: extern "C" fn(&ThreadLog), log: &ThreadLog);
    fn _pthread_cleanup_pop(buffer: *mut CleanupBuffer, should_run: c_int);
}

/// Passes on a call that may block. The wait also ends if the thread is cancelled in it, or on glibc jumps
/// out of it from a signal handler.
fn wait(it: Use) -> c_int {
    extern "C" fn abandon(log: &ThreadLog) {
        end_wait(log, false);
    }
    let mut buffer = CleanupBuffer::uninit();
    // SAFETY: the buffer is as large as either library's, and outlives its place in the list.
    let result = unsafe {
        _pthread_cleanup_push(&mut buffer, abandon, it.log);
        let result = it.call.pass_on();
        _pthread_cleanup_pop(&mut buffer, 0);
        result
    };
    end_wait(it.log, result == 0);
    result
}

fn end_wait(log: &ThreadLog, was_woken: bool) {
    let Some((object, mutex)) = log.notes.wait.objects() else { return };
    lend(log, mutex, false);
    // A wake-up that was put down to this waiter went to another.
    if !waiters::leave(log) && !was_woken {
        waiters::wake(object, Wake::One);
    }
}

fn lend(log: &ThreadLog, mutex: Object, is_lent: bool) {
    if let Some(position) = log.held.position(mutex).filter(|_| mutex.address != 0) {
        log.held[position].set(Flag::Lent, is_lent);
    }
}

/// False in a signal handler that has interrupted another wait.
fn begin_wait(it: Use, mutex: usize, deadline: usize) -> bool {
    let wait = &it.log.notes.wait;
    let is_free = wait.objects().is_none();
    if is_free {
        wait.note.take(it, Action::Waited);
        // SAFETY: the program passed null or a timespec.
        wait.begin(it.object, mutex, unsafe { (deadline as *const [i64; 2]).as_ref() });
    }
    is_free
}

pub fn cond_wait(it: Use, deadline: usize, standard: Standard) -> c_int {
    let Use { object: cond, log, call } = it;
    let mutex = Object { primitive: Primitive::Mutex, address: call.arguments[1] };
    require_alive(cond);
    require_alive(mutex);
    let is_listed = log.held.position(mutex).is_some();
    if !is_listed && log.held.is_complete() {
        judge_unlisted_release(mutex, standard, [Misuse::WaitUnlocked; 2]);
    }
    if !is_listed || !begin_wait(it, mutex.address, deadline) {
        return call.pass_on();
    }
    // Another process's signals are not seen.
    if !mutex.is_process_shared() {
        waiters::enter(log);
        if let Some(other) = waiters::blocked_on(cond, |theirs| theirs != mutex.address) {
            report(Misuse::TwoMutexes, cond, Some(other));
        }
    }
    lend(log, mutex, true);
    let result = wait(it);
    if result == ENOTRECOVERABLE {
        log.held.remove(mutex);
    }
    result
}

/// There is no `deadline` for a try, and a null one for a wait without end.
pub fn sem_wait(it: Use, deadline: Option<usize>) -> c_int {
    require_alive(it.object);
    // musl keeps a flag in the top bit.
    let may_block = it.object.word(0) <= 0 && shadow::is_private(it.object);
    if !deadline.is_some_and(|deadline| may_block && begin_wait(it, 0, deadline)) {
        return it.call.pass_on();
    }
    waiters::enter(it.log);
    wait(it)
}

/// Any thread that is through may destroy the barrier, so each lets all the others go.
pub fn barrier_wait(it: Use) -> c_int {
    require_alive(it.object);
    if !shadow::is_private(it.object) || !begin_wait(it, 0, 0) {
        return it.call.pass_on();
    }
    waiters::enter(it.log);
    let result = wait(it);
    waiters::wake(it.object, Wake::All);
    result
}

pub fn wake(object: Object, _: Option<&ThreadLog>, wake: Wake) {
    require_alive(object);
    waiters::wake(object, wake);
}
