//! Futexes whose word names an owner: priority-inheriting ones, and the robust list of a thread that dies.

use super::errno::{Answer, EDEADLK, EINVAL, ESRCH, fail};
use super::threads::{FutexKey, members};
use super::{Chooser, Machine, ThreadId, Wait, WaitKind};

const WAITERS: u32 = 1 << 31;
const OWNER_DIED: u32 = 1 << 30;
pub(super) const TID_MASK: u32 = OWNER_DIED - 1;

/// As in Linux, so that a circular robust list ends.
const ROBUST_LIST_LIMIT: usize = 2048;

impl Machine {
    /// Gives the lock to one waiter if it is free, and has up to `count` more wait for it.
    pub(super) fn requeue_to_lock(
        &mut self,
        from: FutexKey,
        lock: FutexKey,
        count: u32,
        choose: Chooser<'_>,
    ) -> Answer {
        let wanted = |kind| matches!(kind, WaitKind::Futex { key, then_lock, .. } if key == from && then_lock == Some(lock));
        let mut moved = 0;
        while let Some(thread) = members(self.pick(u32::from(moved <= count), choose, wanted)).next() {
            match (self.try_lock(thread, lock)?, &mut self.threads[thread].task.wait) {
                (Some(owner), Some(wait)) => wait.kind = WaitKind::Lock { key: lock, owner },
                _ => self.unblock(thread, Ok(0)),
            }
            self.threads[thread].task.is_requeued = true;
            moved += 1;
        }
        Ok(moved.into())
    }

    /// Only the operations with priority inheritance may wake such a waiter.
    pub(super) fn has_inheriting_waiter(&self, target: FutexKey) -> bool {
        self.threads.iter().filter_map(|thread| thread.task.wait).any(|wait| {
            matches!(wait.kind, WaitKind::Lock { key, .. } | WaitKind::Futex { key, then_lock: Some(_), .. } if key == target)
        })
    }

    /// Whether the owner of a lock waits for `thread`, through any number of other locks.
    pub(super) fn leads_to(&self, owner: u32, thread: ThreadId) -> bool {
        let awaited = |&tid: &u32| self.threads[self.thread_with_tid(tid)?].task.wait?.lock_owner();
        std::iter::successors(Some(owner), awaited)
            .take(self.threads.len())
            .any(|tid| tid == self.tid_of(thread))
    }

    /// Who owns a priority-inheriting futex that has waiters. Linux then keeps its own record of that.
    pub(super) fn awaited_owner(&self, lock: FutexKey) -> Option<u32> {
        self.threads.iter().find_map(|thread| match thread.task.wait?.kind {
            WaitKind::Lock { key, owner } if key == lock => Some(owner),
            _ => None,
        })
    }

    /// Takes a priority-inheriting futex for `thread`, or else marks it as contended and returns its owner.
    pub(super) fn try_lock(&mut self, thread: ThreadId, key: FutexKey) -> Answer<Option<u32>> {
        let word = self.futex_word(key.address)?;
        match (word & TID_MASK, self.awaited_owner(key)) {
            (named, _) if named == self.tid_of(thread) => fail(EDEADLK),
            (0, Some(dying)) if word & OWNER_DIED != 0 => Ok(Some(dying)),
            (named, Some(owner)) if named != owner => fail(EINVAL),
            (0, _) => {
                self.set_futex_word(key.address, word & OWNER_DIED | self.tid_of(thread)).map(|()| None)
            }
            (owner, _) => {
                self.set_futex_word(key.address, word | WAITERS)?;
                self.thread_with_tid(owner).map_or(fail(ESRCH), |_| Ok(Some(owner)))
            }
        }
    }

    /// Passes a priority-inheriting futex to a waiter, or frees it.
    pub(super) fn hand_over(&mut self, lock: FutexKey, flags: u32, choose: Chooser<'_>) -> Answer {
        let wanted = |kind| matches!(kind, WaitKind::Lock { key, .. } if key == lock);
        let Some(heir) = members(self.pick(1, choose, wanted)).next() else {
            return self.set_futex_word(lock.address, flags).map(|()| 0);
        };
        let owner = self.tid_of(heir);
        self.set_futex_word(lock.address, flags | WAITERS | owner)?;
        self.unblock(heir, Ok(0));
        let waits = self.threads.iter_mut().filter_map(|thread| thread.task.wait.as_mut());
        waits
            .filter(|wait| wanted(wait.kind))
            .for_each(|wait| wait.kind = WaitKind::Lock { key: lock, owner });
        Ok(0)
    }

    /// Releases what a dying thread holds: the futexes on its robust list, and any that others
    /// wait for with priority inheritance.
    pub(super) fn abandon_futexes(&mut self, thread: ThreadId, choose: Chooser<'_>) -> Answer<()> {
        let head = self.threads[thread].task.robust_list;
        if head != 0 {
            let [mut entry, offset, pending] = self.take(head)?;
            for _ in 0..ROBUST_LIST_LIMIT {
                if entry & !1 == head {
                    break;
                }
                let [next] = self.take(entry & !1)?;
                if entry & !1 != pending & !1 {
                    self.abandon(thread, entry, offset, false, choose)?;
                }
                entry = next;
            }
            if pending & !1 != 0 {
                self.abandon(thread, pending, offset, true, choose)?;
            }
        }
        for waiter in 0..self.threads.len() {
            if let Some(Wait { kind: WaitKind::Lock { key, owner }, .. }) = self.threads[waiter].task.wait
                && owner == self.tid_of(thread)
                && key.space.is_none_or(|space| space == self.memory.current_space())
            {
                self.hand_over(key, OWNER_DIED, choose)?;
            }
        }
        Ok(())
    }

    /// The lowest bit of a robust list's entry marks a priority-inheriting futex.
    fn abandon(
        &mut self,
        thread: ThreadId,
        entry: u64,
        offset: u64,
        is_pending: bool,
        choose: Chooser<'_>,
    ) -> Answer<()> {
        let key = self.futex_key((entry & !1).wrapping_add(offset), false);
        let word = self.memory.load(key.address, 4)? as u32;
        let is_held = word & TID_MASK == self.tid_of(thread);
        if is_held {
            self.set_futex_word(key.address, word & WAITERS | OWNER_DIED)?;
        }
        // A thread that dies between releasing and waking would otherwise strand a waiter.
        if entry & 1 == 0 && ((is_held && word & WAITERS != 0) || (is_pending && word & TID_MASK == 0)) {
            self.wake(key, 1, u32::MAX, choose);
        }
        Ok(())
    }
}
