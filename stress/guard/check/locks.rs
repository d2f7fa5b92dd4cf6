//! Taking and releasing mutexes, rwlocks and spinlocks.

use core::ffi::c_int;
use core::ptr;

use super::lifetime::{is_destroyed, require_alive, require_allocated};
use super::notes::{Note, Notes, recall};
use super::{fork, shadow};
use crate::caller::invoke;
use crate::evidence::{Action, Misuse, Primitive};
use crate::functions::{self, Patience, Standard, Use, has_acquired};
use crate::held::{Access, Flag, Holding};
use crate::interpose::is_glibc;
use crate::object::Object;
use crate::report::report;
use crate::system;
use crate::thread_log::{self, ThreadLog};

const EBUSY: c_int = 16;
/// Where a lock does not name its owner, a relock is believed only after so many naps of a millisecond.
const NAPS: u32 = 250;
/// A reader that asks to write gives the other readers so many to leave.
const NAPS_FOR_READERS: u32 = 1000;

/// A thread that lists a lock.
#[derive(Clone, Copy)]
pub struct Holder {
    pub log: &'static ThreadLog,
    position: usize,
}

impl Holder {
    pub fn holding(self) -> &'static Holding {
        &self.log.held[self.position]
    }

    pub fn note(self) -> &'static Note {
        &self.log.notes.locks[self.position]
    }

    /// Whether it took the lock in this process, and not before a fork.
    pub fn is_native(self) -> bool {
        !self.holding().is(Flag::Inherited) && self.log.is_of(system::process_id())
    }
}

/// Every thread that lists `object` as a lock of its type.
pub fn listers(object: Object) -> impl Iterator<Item = Holder> {
    let holders = thread_log::listing(object).map(|(log, position)| Holder { log, position });
    holders.filter(move |holder| holder.holding().object() == object)
}

/// Those of them that have not lent it to a condition wait, and that its own state does not contradict.
pub fn holders(object: Object) -> impl Iterator<Item = Holder> {
    listers(object).filter(move |holder| {
        !holder.holding().is(Flag::Lent) && object.owner().is_none_or(|owner| owner == holder.note().thread())
    })
}

/// Whether anybody holds it in a way that keeps out this `access`.
pub fn is_taken(object: Object, access: Access) -> bool {
    match object.primitive {
        Primitive::Mutex => object.word(usize::from(!is_glibc())) != 0,
        _ => refuses_a_try(object, access),
    }
}

/// This needs no knowledge of the layout. It also ends a transaction, in which an elided lock looks free.
#[cold]
pub fn refuses_a_try(object: Object, access: Access) -> bool {
    let (attempt, undo) = match (object.primitive, access) {
        (Primitive::Mutex, _) => (&functions::MUTEX_TRYLOCK, &functions::MUTEX_UNLOCK),
        (Primitive::Rwlock, Access::Shared) => (&functions::RWLOCK_TRYRDLOCK, &functions::RWLOCK_UNLOCK),
        (Primitive::Rwlock, _) => (&functions::RWLOCK_TRYWRLOCK, &functions::RWLOCK_UNLOCK),
        (Primitive::Spin, _) => (&functions::SPIN_TRYLOCK, &functions::SPIN_UNLOCK),
        _ => return false,
    };
    let result = invoke(attempt, [object.address, 0, 0, 0]) as c_int;
    if result == 0 {
        invoke(undo, [object.address, 0, 0, 0]);
    }
    result == EBUSY
}

/// `None`, and nothing done, unless the call is beyond suspicion.
#[inline(always)]
pub fn lock_quickly(it: Use, access: Access) -> Option<c_int> {
    #[inline(always)]
    fn lock_at(position: usize, it: Use, access: Access) -> Option<c_int> {
        it.log.notes.locks[position].take_quickly(it, Action::Locked)?;
        let result = it.call.pass_on();
        if has_acquired(result) {
            it.log.held.add_at(position, it.object, access);
            // From here on a `free` finds it held, so the unlock need not look again.
            if !shadow::knows(it.object) {
                return Some(confirm_allocated(it.object, result));
            }
        }
        Some(result)
    }
    match &it.log.held {
        _ if is_destroyed(it.object) || fork::may_have_inherited() => None,
        held if held.is_empty() => lock_at(0, it, access),
        held if held.position(it.object).is_none() => lock_at(held.vacancy()?, it, access),
        _ => None,
    }
}

#[cold]
#[inline(never)]
fn confirm_allocated(object: Object, result: c_int) -> c_int {
    require_allocated(object);
    result
}

#[inline(always)]
pub fn lock(it: Use, access: Access, patience: Patience) -> c_int {
    let Use { object, log, call } = it;
    require_alive(object);
    if let Some(position) = log.held.position(object).filter(|_| patience == Patience::Endless) {
        judge_relock(object, Holder { log, position }, access);
    }
    if fork::may_have_inherited() {
        fork::judge_lock(object, log, access, patience);
    }
    let result = call.pass_on();
    if has_acquired(result)
        && let Some(position) = log.held.add_again(object, access)
    {
        log.notes.locks[position].take(it, Action::Locked);
        require_allocated(object);
    }
    result
}

fn judge_relock(object: Object, me: Holder, access: Access) {
    // The parent holds it, and may yet release it.
    if me.holding().is(Flag::Inherited) && !fork::is_private(object) {
        return;
    }
    let must_hang = match object.primitive {
        Primitive::Rwlock if me.holding().is(Flag::Shared) => access == Access::Exclusive,
        // glibc answers a writer with `EDEADLK`.
        Primitive::Rwlock => !is_glibc(),
        _ => !object.knows_its_owner(),
    };
    let is_me = |holder: Holder| ptr::eq(holder.log, me.log);
    let is_upgrading = |holder: Holder| holder.holding().is(Flag::Upgrading);
    let is_mine = || is_taken(object, access) && holders(object).any(is_me);
    let is_mine_alone = || is_mine() && holders(object).all(|holder| is_me(holder) || is_upgrading(holder));
    if must_hang && me.holding().is(Flag::Shared) {
        me.holding().set(Flag::Upgrading, true);
        (0..NAPS_FOR_READERS).take_while(|_| is_mine() && !is_mine_alone()).for_each(|_| system::sleep(1000));
    }
    // If my entry is stale, the true holder may not have listed it yet.
    let stays_so = || {
        system::sleep(1000);
        is_mine_alone()
    };
    if must_hang
        && is_mine_alone()
        && (object.owner() == Some(me.note().thread()) || (0..NAPS).all(|_| stays_so()))
    {
        report(Misuse::Relock, object, Some(me.note().read()));
    }
}

/// As `lock_quickly`.
#[inline(always)]
pub fn unlock_quickly(it: Use) -> Option<c_int> {
    #[inline(always)]
    fn unlock_at(position: usize, it: Use) -> Option<c_int> {
        it.log.notes.unlock(it.object).take_quickly(it, Action::Unlocked)?;
        it.log.held.release_at(position);
        Some(it.call.pass_on())
    }
    match &it.log.held {
        held if held.is_only(it.object) => unlock_at(0, it),
        held => unlock_at(held.position(it.object)?, it),
    }
}

#[inline(always)]
pub fn unlock(it: Use, standard: Standard) -> c_int {
    require_alive(it.object);
    if !it.log.held.release(it.object) {
        judge_unlisted_release(it.object, standard, [Misuse::DoubleUnlock, Misuse::ForeignUnlock]);
    }
    it.log.notes.unlock(it.object).take(it, Action::Unlocked);
    it.call.pass_on()
}

/// For a thread that releases what it does not list. The misuses are those if nobody holds it, and if
/// another thread does.
#[cold]
#[inline(never)]
pub fn judge_unlisted_release(object: Object, standard: Standard, [if_free, if_foreign]: [Misuse; 2]) {
    // These answer with `EPERM`.
    if standard == Standard::Posix && (object.knows_its_owner() || object.is_robust()) {
        return;
    }
    if !is_taken(object, Access::Exclusive) {
        report(if_free, object, recall(object, Notes::unlock));
    }
    // It may have been locked by a route that the guard does not see, or through another mapping.
    if object.owner() == Some(system::thread_id()) {
        return;
    }
    // A fork child may release what a thread of its parent held.
    match holders(object).find(|holder| holder.is_native()) {
        Some(holder) => report(if_foreign, object, Some(holder.note().read())),
        None if object.owner().is_some() && fork::is_first_process() => report(if_foreign, object, None),
        None => {}
    }
}
