//! A fork child that waits for a lock whose holder was not copied.

use core::ptr::{self, null_mut};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU32, AtomicUsize};

use super::locks::{holders, is_taken};
use super::{shadow, waiters};
use crate::caller::Caller;
use crate::evidence::{Action, Misuse, Primitive};
use crate::functions::Patience;
use crate::held::{Access, Flag};
use crate::object::Object;
use crate::report::report;
use crate::thread_log::{self, ThreadLog};
use crate::{counts, system};

/// In `FORK_STATE`, beside the number of forks that are under way.
const IS_CHILD: u32 = 1 << 31;

/// Not 0 if this process may have inherited a lock that is held.
static FORK_STATE: AtomicU32 = AtomicU32::new(0);
/// The process that loaded the guard, and the last that the guard knew itself to be in.
static FIRST_PROCESS: AtomicI32 = AtomicI32::new(0);
static PROCESS: AtomicI32 = AtomicI32::new(0);
/// The thread that made this process, and whether no other has touched a lock since.
static FORKER: AtomicPtr<ThreadLog> = AtomicPtr::new(null_mut());
static IS_ALONE: AtomicBool = AtomicBool::new(false);
/// The locks that other threads listed at the fork, and have not been seen free since.
static INHERITED: [AtomicUsize; 32] = [const { AtomicUsize::new(0) }; 32];

pub fn start() {
    FIRST_PROCESS.store(system::process_id(), Relaxed);
    PROCESS.store(system::process_id(), Relaxed);
}

pub fn watch() {
    fn before(_: [usize; 4], caller: Caller) {
        // `_Fork` or a bare `clone` may have made this process, and those run no handlers.
        PROCESS.store(system::process_id(), Relaxed);
        if let Some(log) = ThreadLog::mine() {
            log.notes.fork.write(0, Action::Forked, log.thread(), caller, true);
        }
        FORK_STATE.fetch_add(1, Relaxed);
    }
    with_caller!(fn before_fork -> () = before);
    extern "C" fn in_parent() {
        FORK_STATE.fetch_sub(1, Relaxed);
    }
    // SAFETY: it uses none of its arguments.
    let before_fork =
        unsafe { core::mem::transmute::<*const (), system::ForkHandler>(before_fork as *const ()) };
    system::at_fork(before_fork, Some(in_parent), Some(notice_fork));
}

pub fn is_first_process() -> bool {
    system::process_id() == FIRST_PROCESS.load(Relaxed)
}

#[inline(always)]
pub fn may_have_inherited() -> bool {
    FORK_STATE.load(Relaxed) != 0
}

pub fn thread_appeared() {
    if IS_ALONE.swap(false, Relaxed) && INHERITED.iter().all(|lock| lock.load(Relaxed) == 0) {
        FORK_STATE.fetch_and(!IS_CHILD, Relaxed);
    }
}

/// Other libraries' handlers may run first, so their locks call this too.
extern "C" fn notice_fork() {
    let process = system::process_id();
    if PROCESS.swap(process, Relaxed) == process {
        return;
    }
    thread_log::after_fork();
    waiters::clear();
    // The thread that forked was copied, and may yet release its own.
    let absent = thread_log::all().filter(|log| !log.is_of(process));
    let holdings = absent.flat_map(|log| log.held.positions().map(|position| &log.held[position]));
    let mut locks =
        holdings.filter(|holding| !holding.is(Flag::Lent)).map(|holding| holding.object().address);
    INHERITED.iter().for_each(|place| place.store(locks.next().unwrap_or(0), Relaxed));
    locks.for_each(|_| counts::forget());
    FORKER.store(ThreadLog::existing().map_or(null_mut(), |log| ptr::from_ref(log).cast_mut()), Relaxed);
    IS_ALONE.store(true, Relaxed);
    let may_inherit = thread_log::all().any(|log| !log.is_of(process) || !log.held.is_empty());
    FORK_STATE.store(if may_inherit { IS_CHILD } else { 0 }, Relaxed);
}

/// Whether no other process can release it.
pub fn is_private(object: Object) -> bool {
    match object.primitive {
        Primitive::Spin => shadow::is_private(object),
        _ => !object.is_process_shared() && !object.is_robust(),
    }
}

/// A holder that was between the library's call and its list is not in `INHERITED`. But while the child is
/// alone, nobody else can be holding what it finds taken.
pub fn judge_lock(object: Object, me: &ThreadLog, access: Access, patience: Patience) {
    if FORK_STATE.load(Relaxed) & !IS_CHILD != 0 {
        notice_fork();
    }
    let places = || INHERITED.iter().filter(|place| place.load(Relaxed) == object.address);
    if FORK_STATE.load(Relaxed) & IS_CHILD == 0 || !IS_ALONE.load(Relaxed) && places().next().is_none() {
        return;
    }
    if !is_taken(object, Access::Exclusive) {
        return places().for_each(|place| place.store(0, Relaxed));
    }
    let is_stuck = patience == Patience::Endless
        && is_private(object)
        && me.held.is_complete()
        && is_taken(object, access)
        && object.owner() != Some(system::thread_id())
        && !holders(object).any(|holder| holder.is_native())
        // Another thread takes it off this list before it can take the lock.
        && (IS_ALONE.load(Relaxed) || places().next().is_some());
    if is_stuck {
        let locked = holders(object).next().map(|holder| holder.note().read());
        // SAFETY: it is null or a log.
        let forked = unsafe { FORKER.load(Relaxed).as_ref() }.map(|log| log.notes.fork.read());
        report(Misuse::HeldAcrossFork, object, locked.into_iter().chain(forked));
    }
}
