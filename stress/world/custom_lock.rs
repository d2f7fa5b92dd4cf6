//! A lock from outside the libc, standing in for the mutex and the rwlock.
//!
//! Its functions take the places of theirs, so the workloads do not know. An engine only has to make room
//! for another object, and to read results in another way.

use super::{Errno, Function, Primitive};

/// The most bytes that a custom lock may have, and the strictest alignment that it may ask for.
pub const LARGEST_LOCK: u32 = 2048;
pub const STRICTEST_ALIGNMENT: u32 = 128;
/// The most numbers that its init function may take after the object.
pub const MOST_INIT_ARGUMENTS: usize = 3;

/// The memory that a custom lock needs. All zeroes means that there is no such lock.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    pub size: u32,
    pub alignment: u32,
}

/// What an engine makes when a workload asks for an object.
#[derive(Clone, Copy)]
pub struct Footprint {
    pub primitive: Primitive,
    /// A multiple of four.
    pub size: u32,
    /// 1 where any place that an engine picks will do.
    pub alignment: u32,
}

impl Shape {
    #[inline(always)]
    pub fn footprint(self, primitive: Primitive, mutex_size: u32) -> Footprint {
        match primitive {
            Primitive::Mutex | Primitive::Rwlock if self.size > 0 => Footprint {
                primitive: Primitive::CustomLock,
                size: self.size.next_multiple_of(4),
                alignment: self.alignment,
            },
            _ => Footprint { primitive, size: primitive.size(mutex_size), alignment: 1 },
        }
    }
}

/// How a function of a custom lock says that it has succeeded.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Success {
    /// It returns nothing that counts, or is not there at all.
    Always = 1,
    /// An `int` that is 0.
    Zero,
    /// An `int` that is not 0.
    Nonzero,
    /// A `bool` that is true. Only the lowest byte of its register is defined.
    True,
}

/// How to call a custom lock. All zeroes means that there is no such lock.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Conventions {
    /// By `Function`. `None` for those that are still the libc's.
    pub success: [Option<Success>; Function::ALL.len()],
    pub init_arguments: [i64; MOST_INIT_ARGUMENTS],
}

impl Conventions {
    pub const POSIX: Self =
        Self { success: [None; Function::ALL.len()], init_arguments: [0; MOST_INIT_ARGUMENTS] };

    /// What follows the object in a call of `function`, if that is not what the workload passes.
    #[inline(always)]
    pub fn further_arguments(&self, function: Function) -> Option<[i64; MOST_INIT_ARGUMENTS]> {
        let initialises = matches!(function, Function::MutexInit | Function::RwlockInit);
        (initialises && self.success[function as usize].is_some()).then_some(self.init_arguments)
    }

    /// What the POSIX function would have returned, if the lock has taken its place.
    #[inline(always)]
    pub fn translate(&self, function: Function, result: u64) -> Option<Errno> {
        use Function::*;
        let has_succeeded = match self.success[function as usize]? {
            Success::Always => true,
            Success::Zero => result as i32 == 0,
            Success::Nonzero => result as i32 != 0,
            Success::True => result as u8 != 0,
        };
        Some(match function {
            _ if has_succeeded => Errno::OK,
            MutexTrylock | RwlockTryrdlock | RwlockTrywrlock => Errno::BUSY,
            MutexTimedlock | RwlockTimedrdlock | RwlockTimedwrlock => Errno::GAVE_UP,
            // Only those two kinds may fail by returning zero.
            _ => Errno(result as i32),
        })
    }
}
