//! A program's lock or other object, and what its own memory says about it.
//!
//! | Word of a mutex | glibc | musl |
//! |---|---|---|
//! | 0 | lock | type |
//! | 1 | count | lock, with the owner unless the type is normal |
//! | 2 | owner | waiters |
//! | 3 | users, among them threads in a condition wait | |
//! | 4 | kind; -1 once destroyed | unused |
//! | 6 | for robust mutexes only | |

// Each guard uses its own part of this.
#![allow(dead_code)]

use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;

use crate::evidence::Primitive;
use crate::interpose::is_glibc;

/// Its memory must be readable, and is not looked at once the program has released it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Object {
    pub primitive: Primitive,
    pub address: usize,
}

impl Object {
    #[inline(always)]
    pub fn cell(self, index: usize) -> &'static AtomicI32 {
        // SAFETY: the program passed an object of this type.
        unsafe { &*(self.address as *const AtomicI32).add(index) }
    }

    #[inline(always)]
    pub fn word(self, index: usize) -> i32 {
        self.cell(index).load(Relaxed)
    }

    /// 0 for anything but a mutex.
    #[inline(always)]
    fn mutex_kind(self) -> i32 {
        if self.primitive == Primitive::Mutex { self.word(if is_glibc() { 4 } else { 0 }) } else { 0 }
    }

    #[inline(always)]
    pub fn is_robust(self) -> bool {
        self.mutex_kind() & if is_glibc() { 16 } else { 4 } != 0
    }

    /// Whether it is of the kind that may be elided.
    pub fn is_plain(self) -> bool {
        self.mutex_kind() & 0x7f == 0
    }

    pub fn is_recursive(self) -> bool {
        self.mutex_kind() & 3 == 1
    }

    /// Recursive and error-checking mutexes never make their owner wait.
    pub fn knows_its_owner(self) -> bool {
        matches!(self.mutex_kind() & 3, 1 | 2)
    }

    /// For a mutex or a rwlock: whether other processes may use it. glibc says so of every robust mutex.
    pub fn is_process_shared(self) -> bool {
        match self.primitive {
            Primitive::Rwlock => self.word(if is_glibc() { 7 } else { 2 }) != 0,
            _ => self.mutex_kind() & 128 != 0,
        }
    }

    /// The thread that holds a mutex, where the library keeps that.
    pub fn owner(self) -> Option<i32> {
        let owner = match self.primitive {
            Primitive::Mutex if is_glibc() => self.word(2),
            Primitive::Mutex if self.mutex_kind() & 15 != 0 => self.word(1) & 0x3fff_ffff,
            _ => 0,
        };
        (owner != 0).then_some(owner)
    }
}

/// Whether a barrier with these attributes is for one process alone.
pub fn is_private_barrier(attributes: usize) -> bool {
    // SAFETY: the program passed null or the attributes, which are one number that is 0 by default.
    unsafe { (attributes as *const i32).as_ref() }.is_none_or(|sharing| *sharing == 0)
}
