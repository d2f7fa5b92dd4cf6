//! Roles that the library calls back: on a thread that the round has created, and in a handler.
//!
//! A created thread borrows its role's `Thread`, whose own thread sleeps on. So the watchdog always has a
//! thread to look at.

use core::cell::Cell;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32};

use crate::shared_page::Activity;
use crate::thread::Thread;
use crate::world::{Arg, Ending, Errno, Function, Handler, Object, Violation, World};
use crate::{library, sys, team};

pub struct Created {
    /// Of the thread that last played the role. It outlasts the body, for the thread's destructors.
    tid: AtomicU32,
    is_expected: AtomicBool,
    /// Set once the body is over.
    ending: Cell<Option<Ending>>,
    pub handler: Cell<Option<Handler<Thread>>>,
}

impl Created {
    pub const fn new() -> Self {
        Self {
            tid: AtomicU32::new(0),
            is_expected: AtomicBool::new(false),
            ending: Cell::new(None),
            handler: Cell::new(None),
        }
    }

    /// POSIX calls what follows the start routine an implicit `pthread_exit`.
    pub fn call(&self) -> Option<Function> {
        self.ending.get().map(|_| Function::ThreadExit)
    }
}

pub fn create(
    creator: &Thread,
    role: &'static Thread,
    id: Object,
    attributes: Arg,
    body: impl FnOnce(&Thread) -> Ending + Copy,
) -> Errno {
    // Its own thread must be done with the status.
    while role.status.activity() != Activity::Waiting {
        sys::nap(10 * sys::MICROSECOND);
    }
    role.keep(move |thread| thread.created.ending.set(Some(body(thread))));
    role.created.tid.store(0, SeqCst);
    role.created.ending.set(None);
    role.created.is_expected.store(true, SeqCst);
    // If the thread never starts, this is the call to blame.
    role.status.set_activity(Activity::Calling(Function::ThreadCreate));
    let [start, argument] = [start as *const () as usize, core::ptr::from_ref(role) as usize];
    let args = [id.into(), attributes, Arg::Int(start as i64), Arg::Int(argument as i64)];
    let result = creator.call(Function::ThreadCreate, &args);
    if result != Errno::OK {
        hand_back(role);
    }
    result
}

/// Leaves a role to its own thread again.
pub fn hand_back(role: &Thread) {
    role.status.tid.store(role.status.own_tid.load(Relaxed), Relaxed);
    role.status.set_activity(Activity::Waiting);
    role.finish_body();
}

/// The role that the calling thread was created for.
pub fn current() -> Option<&'static Thread> {
    let tid = sys::thread_id();
    team::threads().find(|thread| thread.created.tid.load(Relaxed) == tid)
}

extern "C" fn start(thread: &'static Thread) -> u64 {
    if !thread.created.is_expected.swap(false, SeqCst) {
        thread.report(Violation::STARTED_TWICE);
    }
    // The kernel may have given this ID to a thread that is long gone.
    current().inspect(|earlier| earlier.created.tid.store(0, Relaxed));
    let tid = sys::thread_id();
    thread.created.tid.store(tid, Relaxed);
    team::bind(thread);
    thread.status.tid.store(tid, Relaxed);
    thread.status.set_activity(Activity::Working);
    thread.run_kept();
    let ending = thread.created.ending.get();
    hand_back(thread);
    match (ending, library::entry(Function::ThreadExit)) {
        // SAFETY: it takes one pointer, and unwinds only this frame, which has nothing to drop.
        (Some(Ending::Exit(value)), Some(exit)) => unsafe { exit(value as usize, 0, 0, 0) as u64 },
        (Some(Ending::Return(value) | Ending::Exit(value)), _) => value,
        (None, _) => unreachable!("a body sets the ending"),
    }
}

/// Only x86-64's stack pointer is ever misaligned, between a function's pushes.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
pub extern "C" fn enter_handler(_: u64) {
    extern "C" fn misaligned() -> ! {
        team::current_thread().unwrap_or(team::first_thread()).report(Violation::MISALIGNED_HANDLER)
    }
    core::arch::naked_asm!(
        "lea rax, [rsp + 8]",
        "test al, 15",
        "jz {aligned}",
        "and rsp, -16",
        "call {misaligned}",
        aligned = sym run_handler,
        misaligned = sym misaligned,
    )
}

#[cfg(not(target_arch = "x86_64"))]
pub use run_handler as enter_handler;

pub extern "C" fn run_handler(argument: u64) {
    let Some((thread, handler)) =
        team::current_thread().and_then(|thread| Some((thread, thread.created.handler.get()?)))
    else {
        team::current_thread().unwrap_or(team::first_thread()).report(Violation::STRAY_HANDLER);
    };
    let interrupted = thread.status.activity();
    handler(thread, argument);
    thread.status.set_activity(interrupted);
}
