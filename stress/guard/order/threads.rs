//! The order that creating and joining threads gives.

use core::ffi::c_int;
use core::ptr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::handshakes;
use crate::caller::Intercepted;
use crate::functions::{c11, is_ready};
use crate::thread_log::ThreadLog;

unsafe extern "C" {
    safe fn pthread_self() -> usize;
}

intercept! {
    pthread_create: CREATE => |call| create(call, 2);
    pthread_join: JOIN => join;
    pthread_tryjoin_np: TRYJOIN => join;
    pthread_timedjoin_np: TIMEDJOIN => join;
    pthread_clockjoin_np: CLOCKJOIN => join;
    thrd_create: THRD_CREATE => c11(|call| create(call, 1));
    thrd_join: THRD_JOIN => c11(join);
}

/// What a new thread is to run. The routine is 0 if its creation was not seen.
pub struct Start {
    routine: AtomicUsize,
    argument: AtomicUsize,
}

/// `position` is that of the routine among the arguments. Its own argument follows.
fn create(mut call: Intercepted, position: usize) -> c_int {
    let Some((creator, log)) = is_ready().then(|| Some((ThreadLog::mine()?, ThreadLog::take()?))).flatten()
    else {
        return call.pass_on();
    };
    log.notes.time.begin(Some(&creator.notes.time));
    handshakes::begin(log, Some(creator));
    log.notes.start.routine.store(call.arguments[position], Relaxed);
    log.notes.start.argument.store(call.arguments[position + 1], Relaxed);
    call.arguments[position] = run as *const () as usize;
    call.arguments[position + 1] = ptr::from_ref(log) as usize;
    let result = call.pass_on();
    if result != 0 {
        log.give_back();
    }
    result
}

/// It ends in a tail call, so it shows in no backtrace.
extern "C" fn run(log: &'static ThreadLog) -> usize {
    log.adopt();
    let Start { routine, argument } = &log.notes.start;
    // SAFETY: it is the program's routine. C11's returns an `int`, in the same register.
    unsafe {
        core::mem::transmute::<usize, extern "C" fn(usize) -> usize>(routine.load(Relaxed))(
            argument.load(Relaxed),
        )
    }
}

fn join(call: Intercepted) -> c_int {
    let result = call.pass_on();
    if result == 0
        && is_ready()
        && let Some(log) = ThreadLog::mine()
    {
        log.notes.time.follow(call.arguments[0]);
    }
    result
}

/// The first thread, one that the library made for itself, or one that is in its last destructors.
pub fn thread_appeared(log: &ThreadLog) {
    log.notes.start.routine.store(0, Relaxed);
    log.notes.time.begin(None);
    handshakes::begin(log, None);
}

pub fn thread_ended(log: &ThreadLog) {
    log.notes.time.publish(pthread_self());
    log.notes.time.end();
    log.notes.start.routine.store(0, Relaxed);
}

/// A thread whose end may not be seen any more must leave each dependency ready for its joiner.
pub fn after_dependency(log: &ThreadLog) {
    if log.notes.start.routine.load(Relaxed) == 0 && log.thread() != crate::system::process_id() {
        log.notes.time.publish(pthread_self());
    }
}
