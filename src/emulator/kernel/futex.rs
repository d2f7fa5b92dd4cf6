//! Futexes, as futex(2) describes them. Which waiter a wake picks is the scheduler's decision.

use super::errno::{Answer, EAGAIN, EDEADLK, EINVAL, ENOSYS, EPERM, fail};
use super::futex_owners::TID_MASK;
use super::threads::{FutexKey, ThreadSet, members};
use super::time::{MONOTONIC, REALTIME};
use super::{Chooser, Machine, SyscallEffect, ThreadId, Wait, WaitKind};
use crate::emulator::memory::Memory;

const WAIT: u64 = 0;
const WAKE: u64 = 1;
const REQUEUE: u64 = 3;
const CMP_REQUEUE: u64 = 4;
const WAKE_OP: u64 = 5;
const LOCK_PI: u64 = 6;
const UNLOCK_PI: u64 = 7;
const TRYLOCK_PI: u64 = 8;
const WAIT_BITSET: u64 = 9;
const WAKE_BITSET: u64 = 10;
const WAIT_REQUEUE_PI: u64 = 11;
const CMP_REQUEUE_PI: u64 = 12;
const LOCK_PI2: u64 = 13;
const PRIVATE: u64 = 128;
const CLOCK_REALTIME: u64 = 256;

/// Whether an operation touches no shared memory but its first word.
pub(super) fn is_on_one_word(operation: u64, has_private_timeout: impl FnOnce() -> bool) -> bool {
    match operation as u32 as u64 & !(PRIVATE | CLOCK_REALTIME) {
        WAKE | WAKE_BITSET | TRYLOCK_PI | UNLOCK_PI => true,
        WAIT | WAIT_BITSET | LOCK_PI | LOCK_PI2 => has_private_timeout(),
        _ => false,
    }
}

impl Machine {
    pub(super) fn futex(&mut self, thread: ThreadId, arguments: [u64; 6], choose: Chooser<'_>) -> Answer {
        let [address, operation, value, timeout, other, extra] = arguments;
        let (value, count, extra) = (value as u32, timeout as u32, extra as u32);
        let private = operation & PRIVATE != 0;
        let (key, other) =
            (self.futex_key(address, private), |machine: &Self| machine.futex_key(other, private));
        let address = key.address;
        let clock = if operation & CLOCK_REALTIME != 0 { REALTIME } else { MONOTONIC };
        let command = operation as u32 as u64 & !(PRIVATE | CLOCK_REALTIME);
        let is_invalid = match command {
            WAIT_BITSET | WAKE_BITSET => extra == 0,
            REQUEUE | CMP_REQUEUE => ((value | count) as i32) < 0,
            CMP_REQUEUE_PI => value != 1 || (count as i32) < 0 || other(self) == key,
            WAIT_REQUEUE_PI => other(self) == key,
            _ => false,
        };
        if clock == REALTIME && !matches!(command, WAIT_BITSET | WAIT_REQUEUE_PI | LOCK_PI2) {
            return fail(ENOSYS);
        } else if !address.is_multiple_of(4) || is_invalid {
            return fail(EINVAL);
        } else if !private {
            // A shared futex is known by its page, so that has to exist.
            self.memory.load(address, 4)?;
        }
        match command {
            WAIT | WAIT_BITSET | WAIT_REQUEUE_PI => {
                let deadline = self.deadline((command != WAIT).then_some(clock), timeout, 1)?;
                self.expect_futex_word(address, value)?;
                self.threads[thread].task.is_timed = timeout != 0;
                let bitset = if command == WAIT_BITSET { extra } else { u32::MAX };
                let then_lock = (command == WAIT_REQUEUE_PI).then(|| other(self));
                self.block(
                    thread,
                    WaitKind::Futex { key, bitset, then_lock, value, was_overtaken: false },
                    deadline,
                )
            }
            WAKE | WAKE_BITSET | REQUEUE | CMP_REQUEUE | WAKE_OP if self.has_inheriting_waiter(key) => {
                fail(EINVAL)
            }
            WAKE => Ok(self.wake(key, value, u32::MAX, choose)),
            WAKE_BITSET => Ok(self.wake(key, value, extra, choose)),
            REQUEUE | CMP_REQUEUE => {
                if command == CMP_REQUEUE {
                    self.expect_futex_word(address, extra)?;
                }
                let woken = if value == 0 { 0 } else { self.wake(key, value, u32::MAX, choose) };
                Ok(woken + self.requeue(key, other(self), count, choose))
            }
            CMP_REQUEUE_PI => {
                self.expect_futex_word(address, extra)?;
                self.requeue_to_lock(key, other(self), count, choose)
            }
            WAKE_OP => {
                let other = other(self);
                let wakes_second = self.apply_wake_op(other.address, extra)?;
                let woken = self.wake(key, value, u32::MAX, choose);
                Ok(woken + if wakes_second { self.wake(other, count, u32::MAX, choose) } else { 0 })
            }
            LOCK_PI | LOCK_PI2 | TRYLOCK_PI => {
                let clock = if command == LOCK_PI { REALTIME } else { clock };
                let deadline =
                    self.deadline(Some(clock), if command == TRYLOCK_PI { 0 } else { timeout }, 1)?;
                match self.try_lock(thread, key)? {
                    None => Ok(0),
                    Some(_) if command == TRYLOCK_PI => fail(EAGAIN),
                    Some(owner) if self.leads_to(owner, thread) => fail(EDEADLK),
                    Some(owner) => {
                        self.threads[thread].task.is_requeued = false;
                        self.block(thread, WaitKind::Lock { key, owner }, deadline)
                    }
                }
            }
            UNLOCK_PI if self.futex_word(address)? & TID_MASK != self.tid_of(thread) => fail(EPERM),
            UNLOCK_PI if self.awaited_owner(key).is_some_and(|owner| owner != self.tid_of(thread)) => {
                fail(EINVAL)
            }
            UNLOCK_PI => self.hand_over(key, 0, choose),
            _ => fail(ENOSYS),
        }
    }

    /// The futex at an address of the current process. As in Linux, a private one is known by its process even
    /// in shared memory, and a shared one by its page.
    #[inline]
    pub(super) fn futex_key(&self, address: u64, private: bool) -> FutexKey {
        let canonical = Memory::canonical(address);
        let is_shared = (!private || canonical != address) && self.memory.is_shared_mapping(address);
        let space = (private || !is_shared).then_some(self.memory.current_space());
        FutexKey { address: if is_shared { canonical } else { address }, private, space }
    }

    pub(super) fn futex_word(&mut self, address: u64) -> Answer<u32> {
        let before = self.memory.load(address, 4)? as u32;
        self.effects.push(SyscallEffect::Touched { address, before, after: None });
        Ok(before)
    }

    fn expect_futex_word(&mut self, address: u64, value: u32) -> Answer<()> {
        if self.futex_word(address)? == value { Ok(()) } else { fail(EAGAIN) }
    }

    pub(super) fn set_futex_word(&mut self, address: u64, value: u32) -> Answer<()> {
        let before = self.memory.store(address, 4, value.into())? as u32;
        self.effects.push(SyscallEffect::Touched { address, before, after: Some(value) });
        Ok(())
    }

    /// Up to `count` of the threads whose wait is `wanted`, as a mask.
    pub(super) fn pick(
        &self,
        count: u32,
        choose: Chooser<'_>,
        wanted: impl Fn(WaitKind) -> bool,
    ) -> ThreadSet {
        let is_wanted = |thread: &super::Thread| thread.task.wait.is_some_and(|wait| wanted(wait.kind));
        let mut waiting = self
            .threads
            .iter()
            .rev()
            .fold(0, |set: ThreadSet, thread| set << 1 | ThreadSet::from(is_wanted(thread)));
        if waiting.count_ones() <= count {
            return waiting;
        }
        let all = waiting;
        for _ in 0..count {
            let chosen = match self.wakes_in_order {
                true => members(waiting).min_by_key(|&thread| self.threads[thread].task.place_in_queue),
                false => members(waiting).nth(choose(waiting.count_ones()) as usize),
            };
            waiting &= !(1 << chosen.unwrap_or(0));
        }
        all & !waiting
    }

    /// As in Linux, a count below one wakes one.
    pub(super) fn wake(&mut self, target: FutexKey, count: u32, mask: u32, choose: Chooser<'_>) -> u64 {
        let wanted = |kind| matches!(kind, WaitKind::Futex { key, bitset, then_lock: None, .. } if key == target && bitset & mask != 0);
        let woken = self.pick((count as i32).max(1) as u32, choose, wanted);
        self.effects.push(SyscallEffect::Notified { address: target.address, woken: woken.count_ones() });
        if woken != 0 {
            self.note_overtaken(target, woken);
        }
        members(woken).for_each(|thread| self.unblock(thread, Ok(0)));
        woken.count_ones().into()
    }

    /// Marks those who fell asleep before the word last changed, if the wake goes to one who did so after, or
    /// to one who was owed an earlier wake.
    fn note_overtaken(&mut self, target: FutexKey, woken: ThreadSet) {
        let slept_on = |thread: &super::Thread| match thread.task.wait?.kind {
            WaitKind::Futex { key, value, .. } if key == target => Some(value),
            _ => None,
        };
        if self.threads.iter().filter_map(slept_on).count() == woken.count_ones() as usize {
            return;
        }
        let word = Some(self.memory.peek(target.address, 4) as u32);
        let overtakes = |thread: &super::Thread| {
            slept_on(thread) == word || thread.task.wait.is_some_and(|wait| wait.was_overtaken())
        };
        if members(woken).any(|thread| overtakes(&self.threads[thread])) {
            for thread in
                self.threads.iter_mut().filter(|thread| slept_on(thread).is_some_and(|it| Some(it) != word))
            {
                if let Some(Wait { kind: WaitKind::Futex { was_overtaken, .. }, .. }) = &mut thread.task.wait
                {
                    *was_overtaken = true;
                }
            }
        }
    }

    fn requeue(&mut self, from: FutexKey, to: FutexKey, count: u32, choose: Chooser<'_>) -> u64 {
        let moved =
            self.pick(count, choose, |kind| matches!(kind, WaitKind::Futex { key, .. } if key == from));
        for thread in members(moved) {
            if let Some(Wait { kind: WaitKind::Futex { key, .. }, .. }) = &mut self.threads[thread].task.wait
            {
                *key = to;
            }
        }
        moved.count_ones().into()
    }

    /// Changes the second word of `FUTEX_WAKE_OP`, and says whether its waiters are to be woken.
    fn apply_wake_op(&mut self, address: u64, encoded: u32) -> Answer<bool> {
        let (operand, threshold) = ((encoded << 8) as i32 >> 20, (encoded << 20) as i32 >> 20);
        let operand = if encoded >> 31 != 0 { 1 << (operand & 31) } else { operand };
        let old = self.memory.load(address, 4)? as i32;
        let new = [operand, old.wrapping_add(operand), old | operand, old & !operand, old ^ operand];
        let holds = [
            old == threshold,
            old != threshold,
            old < threshold,
            old <= threshold,
            old > threshold,
            old >= threshold,
        ];
        let (Some(&new), Some(&holds)) =
            (new.get(encoded as usize >> 28 & 7), holds.get(encoded as usize >> 24 & 15))
        else {
            return fail(ENOSYS);
        };
        self.set_futex_word(address, new as u32).map(|()| holds)
    }
}
