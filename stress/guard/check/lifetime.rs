//! The start and end of an object's life.
//!
//! A destroyed object gets a mark, in a place that every initialiser overwrites, static or not. So the mark
//! needs no table, and holds in every process that shares the object.

use core::ffi::c_int;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;

use super::locks::{self, Holder, is_taken};
use super::notes::{Notes, recall};
use super::{quarantine, shadow, waiters};
use crate::evidence::{Action, Misuse, Primitive};
use crate::functions::{Standard, Use, Wake};
use crate::held::{Access, Flag};
use crate::interpose::is_glibc;
use crate::object::{Object, is_private_barrier};
use crate::report::report;
use crate::system;
use crate::thread_log::ThreadLog;

/// As a semaphore's value it is positive, so a waiter that has been posted but is not yet out still leaves.
const MARK: i32 = 0x5ea1_ed0f;

/// The words of a destroyed object, by their index. glibc marks a mutex so by itself.
#[inline(always)]
fn marks(primitive: Primitive) -> &'static [(usize, i32)] {
    match primitive {
        Primitive::Mutex => &[(4, -1)],
        Primitive::Spin => &[(0, MARK)],
        _ => &[(0, MARK), (1, MARK)],
    }
}

#[inline(always)]
pub fn is_destroyed(object: Object) -> bool {
    marks(object.primitive).iter().all(|&(index, mark)| object.word(index) == mark)
}

#[inline(always)]
pub fn require_allocated(object: Object) {
    #[cold]
    #[inline(never)]
    fn accuse(object: Object) -> ! {
        report(Misuse::UseAfterFree, object, quarantine::free_of(object.address))
    }
    if !shadow::enter(object) {
        accuse(object);
    }
}

#[inline(always)]
pub fn require_alive(object: Object) {
    #[cold]
    #[inline(never)]
    fn accuse(object: Object) -> ! {
        report(Misuse::UseAfterDestroy, object, recall(object, Notes::destroy))
    }
    require_allocated(object);
    if is_destroyed(object) {
        accuse(object);
    }
}

/// Initialising what is in use cannot be told from reusing its memory, so it only ends what was known.
pub fn init(Use { object, log, call }: Use) -> c_int {
    require_allocated(object);
    let is_private = match (object.primitive, call.arguments[1]) {
        (Primitive::Sem | Primitive::Spin, is_shared) => is_shared as c_int == 0,
        (Primitive::Barrier, attributes) => is_private_barrier(attributes),
        _ => false,
    };
    shadow::set_private(object, is_private);
    log.held.remove(object);
    waiters::wake(object, Wake::All);
    call.pass_on()
}

pub fn read(it: Use) -> c_int {
    require_alive(it.object);
    it.call.pass_on()
}

pub fn destroy(it: Use, standard: Standard) -> c_int {
    let Use { object, log, call } = it;
    require_alive(object);
    let if_held =
        if object.primitive == Primitive::Mutex { Misuse::DestroyLocked } else { Misuse::DestroyHeld };
    require_idle(object, Some(log), [if_held, Misuse::DestroyAwaited]);
    log.notes.destroy(object).take(it, Action::Destroyed);
    let result = call.pass_on();
    // C11's functions return nothing.
    if result == 0 || standard == Standard::C11 {
        log.held.remove(object);
        if object.primitive != Primitive::Mutex || !is_glibc() {
            marks(object.primitive).iter().for_each(|&(index, mark)| object.cell(index).store(mark, Relaxed));
        }
    }
    result
}

/// For an object whose life is ending. Its memory may since have been put to another use. The misuses are
/// those if it is held, and if a wait is using it.
pub fn require_idle(object: Object, me: Option<&ThreadLog>, [if_held, if_awaited]: [Misuse; 2]) {
    let is_mutex = object.primitive == Primitive::Mutex;
    if is_destroyed(object) {
        return;
    }
    if matches!(object.primitive, Primitive::Cond | Primitive::Sem | Primitive::Barrier) {
        if let Some(waiter) = waiters::blocked_on(object, |_| true) {
            report(if_awaited, object, Some(waiter));
        }
        return;
    }
    let may_be_elided = is_mutex && me.is_some_and(|me| me.held.position(object).is_some());
    let is_held = |holder: &Holder| {
        let is_elided = || {
            me.is_some_and(|me| ptr::eq(me, holder.log))
                && object.is_plain()
                && locks::refuses_a_try(object, Access::Exclusive)
        };
        holder.is_native() && (is_taken(object, Access::Exclusive) || is_mutex && is_elided())
    };
    // A robust mutex stays marked as locked when its owner dies, so only the caller is sure to hold one.
    if (!is_mutex || may_be_elided || is_taken(object, Access::Exclusive))
        && (!object.is_robust() || object.owner() == Some(system::thread_id()))
        && let Some(holder) = locks::holders(object).find(is_held)
    {
        report(if_held, object, Some(holder.note().read()));
    }
    if is_mutex
        && (!is_glibc() || object.word(3) != 0)
        && let Some(waiter) = locks::listers(object).find(|it| it.holding().is(Flag::Lent) && it.is_native())
    {
        report(if_awaited, object, Some(waiter.log.notes.wait.note.read()));
    }
}
