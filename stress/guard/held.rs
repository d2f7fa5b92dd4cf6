//! The list of the locks that one thread holds.
//!
//! It can go stale, as when a locked mutex is abandoned and its memory reused. Each step leaves it fit
//! for a signal handler to use.

// Each guard uses its own part of this.
#![allow(dead_code)]

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, compiler_fence};

use crate::counts;
use crate::evidence::Primitive;
use crate::object::Object;

/// One for each bit of `Held::listed`.
pub const MOST_HELD: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Exclusive,
    /// A reader's.
    Shared,
}

#[derive(Clone, Copy)]
pub enum Flag {
    Shared = 1 << 8,
    /// The lock is out of the thread's hands, as during a condition wait.
    Lent = 1 << 9,
    /// It was locked before the fork that made this process.
    Inherited = 1 << 10,
    /// A reader has asked to write, and so will never release it.
    Upgrading = 1 << 11,
    /// The thread has created another while it held the lock.
    OverCreation = 1 << 12,
}

pub struct Holding {
    address: AtomicUsize,
    /// The `Primitive` and the `Flag`s.
    state: AtomicU32,
    /// How often it has been locked again.
    repeats: AtomicU32,
}

impl Holding {
    pub fn object(&self) -> Object {
        let primitive = Primitive::from_number((self.state.load(Relaxed) & 0xff).into());
        Object { address: self.address.load(Acquire), primitive: primitive.unwrap_or(Primitive::Mutex) }
    }

    #[inline(always)]
    pub fn is(&self, flag: Flag) -> bool {
        self.state.load(Relaxed) & flag as u32 != 0
    }

    pub fn set(&self, flag: Flag, is_on: bool) {
        let others = self.state.load(Relaxed) & !(flag as u32);
        self.state.store(others | if is_on { flag as u32 } else { 0 }, Relaxed);
    }

    /// Whether the thread can take the lock again and hold it twice. Otherwise success shows this stale.
    pub fn nests(&self, object: Object, access: Access) -> bool {
        self.object() == object
            && !self.is(Flag::Lent)
            && (object.is_recursive() || access == Access::Shared && self.is(Flag::Shared))
    }

    pub fn repeat(&self) {
        self.repeats.store(self.repeats.load(Relaxed).saturating_add(1), Relaxed);
    }
}

pub struct Held {
    /// Which holdings are in use.
    listed: AtomicU64,
    /// How many locks found the list full.
    unlisted: AtomicU32,
    holdings: [Holding; MOST_HELD],
}

impl core::ops::Index<usize> for Held {
    type Output = Holding;

    #[inline(always)]
    fn index(&self, position: usize) -> &Holding {
        &self.holdings[position % MOST_HELD]
    }
}

impl Held {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.listed.load(Relaxed) == 0
    }

    /// Whether this is all that it lists, at position 0. That is the common case, and a constant position
    /// lets the CPU run ahead.
    #[inline(always)]
    pub fn is_only(&self, object: Object) -> bool {
        self.listed.load(Relaxed) == 1 && self[0].address.load(Relaxed) == object.address
    }

    pub fn is_complete(&self) -> bool {
        self.unlisted.load(Relaxed) == 0
    }

    #[inline(always)]
    pub fn positions(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        let mut left = self.listed.load(Relaxed);
        core::iter::from_fn(move || {
            let position = (left != 0).then(|| left.trailing_zeros() as usize);
            left &= left.wrapping_sub(1);
            position
        })
    }

    #[inline(always)]
    pub fn position(&self, object: Object) -> Option<usize> {
        self.positions().find(|&position| self[position].address.load(Relaxed) == object.address)
    }

    /// The position that `add` would give.
    #[inline(always)]
    pub fn vacancy(&self) -> Option<usize> {
        Some(self.listed.load(Relaxed).trailing_ones() as usize).filter(|&free| free < MOST_HELD)
    }

    /// Returns its position, unless the list is full.
    #[inline(always)]
    pub fn add(&self, object: Object, access: Access) -> Option<usize> {
        let Some(free) = self.vacancy() else {
            counts::forget();
            self.unlisted.store(self.unlisted.load(Relaxed).saturating_add(1), Relaxed);
            return None;
        };
        self.add_at(free, object, access);
        Some(free)
    }

    #[inline(always)]
    pub fn add_at(&self, free: usize, object: Object, access: Access) {
        self.listed.store(self.listed.load(Relaxed) | 1 << free, Relaxed);
        compiler_fence(SeqCst);
        let shared = if access == Access::Shared { Flag::Shared as u32 } else { 0 };
        self[free].state.store(object.primitive as u32 | shared, Relaxed);
        self[free].repeats.store(0, Relaxed);
        self[free].address.store(object.address, Release);
    }

    /// As `add`, for a lock that may be listed already. One that nests keeps its position, and gives `None`.
    pub fn add_again(&self, object: Object, access: Access) -> Option<usize> {
        if let Some(position) = self.position(object).filter(|&at| self[at].nests(object, access)) {
            self[position].repeat();
            return None;
        }
        self.remove(object);
        self.add(object, access)
    }

    /// Accounts for an unlock. False if the thread certainly did not list the lock.
    #[inline(always)]
    pub fn release(&self, object: Object) -> bool {
        let Some(position) = self.position(object) else {
            let unlisted = self.unlisted.load(Relaxed);
            self.unlisted.store(unlisted.saturating_sub(1), Relaxed);
            return unlisted > 0;
        };
        self.release_at(position);
        true
    }

    #[inline(always)]
    pub fn release_at(&self, position: usize) {
        match self[position].repeats.load(Relaxed) {
            0 => self.remove_at(position),
            repeats => self[position].repeats.store(repeats - 1, Relaxed),
        }
    }

    pub fn remove(&self, object: Object) {
        self.position(object).into_iter().for_each(|position| self.remove_at(position));
    }

    #[inline(always)]
    pub fn remove_at(&self, position: usize) {
        self[position].address.store(0, Relaxed);
        compiler_fence(SeqCst);
        self.listed.store(self.listed.load(Relaxed) & !(1 << position), Relaxed);
    }

    pub fn clear(&self) {
        self.positions().for_each(|position| self.remove_at(position));
        self.unlisted.store(0, Relaxed);
    }
}
