//! Process-shared objects of every kind, for the workloads whose roles are processes.
//!
//! POSIX lets any process that has the memory use such an object, also through another mapping at another
//! address (XSH 2.9.9). Each is initialised once, by role 0, and is never copied.

use super::calls::{LockMode, destroy, must};
use super::setup::{INHERIT, RECURSIVE, ROBUST, SHARED, Setting, Sharing, init_with};
use super::{Parameter, Round};
use crate::world::{Errno, Function, Kind, Object, Primitive, Violation, World};

numbered! {
    pub enum Shared {
        Mutex = "mutex",
        /// It has to know its holder, who is now in another process.
        Recursive = "recursive",
        PriorityInheriting = "pi",
        Robust = "robust",
        RobustPriorityInheriting = "robust-pi",
        Rwlock = "rwlock",
        Spin = "spin",
        Sem = "sem",
        Cond = "cond",
        Barrier = "barrier",
    }
}

impl Shared {
    pub const PARAMETER: Parameter = Parameter::choice("object", "what the processes share", Self::NAMES);
    pub const ROBUST: [Self; 2] = [Self::Robust, Self::RobustPriorityInheriting];
    pub const ROBUST_PARAMETER: Parameter =
        Parameter::choice("type", "the mutex's attributes", &["robust", "robust-pi"]);

    /// The C type, and the function that destroys it.
    fn primitive(self) -> (Primitive, Function) {
        match self {
            Self::Rwlock => (Primitive::Rwlock, Function::RwlockDestroy),
            Self::Spin => (Primitive::Spin, Function::SpinDestroy),
            Self::Sem => (Primitive::Sem, Function::SemDestroy),
            Self::Cond => (Primitive::Cond, Function::CondDestroy),
            Self::Barrier => (Primitive::Barrier, Function::BarrierDestroy),
            _ => (Primitive::Mutex, Function::MutexDestroy),
        }
    }

    pub fn destroyer(self) -> Function {
        self.primitive().1
    }

    /// How to hold a lock of this kind alone.
    pub fn exclusive(self) -> LockMode {
        match self {
            Self::Rwlock => LockMode::WRITE,
            Self::Spin => LockMode::SPIN,
            Self::Sem => LockMode::TOKEN,
            _ => LockMode::MUTEX,
        }
    }

    /// Runs `body`, which has to destroy it, with a new object. A semaphore has no token, and a barrier is
    /// for all the roles.
    pub fn with_new<W: World>(self, world: &W, body: impl FnOnce(Object) -> Round) -> Round {
        world.with_shared_object(self.primitive().0, |object| {
            self.init(world, object)?;
            body(object)
        })
    }

    /// As `with_new`, and then destroys it.
    pub fn with<W: World>(self, world: &W, body: impl FnOnce(Object) -> Round) -> Round {
        self.with_new(world, |object| {
            let result = body(object);
            destroy(world, self.destroyer(), object);
            result
        })
    }

    fn init<W: World>(self, world: &W, object: Object) -> Round {
        use Function::*;
        let mutex = |settings| (MutexInit, [MutexattrInit, MutexattrDestroy], settings);
        let (function, attributes, settings): (_, _, &[Setting]) = match self {
            Self::Mutex => mutex(&[SHARED][..]),
            Self::Recursive => mutex(&[SHARED, RECURSIVE]),
            Self::PriorityInheriting => mutex(&[SHARED, INHERIT]),
            Self::Robust => mutex(&[SHARED, ROBUST]),
            Self::RobustPriorityInheriting => mutex(&[SHARED, ROBUST, INHERIT]),
            Self::Rwlock => (RwlockInit, [RwlockattrInit, RwlockattrDestroy], &[(RwlockattrSetpshared, 1)]),
            Self::Cond => (CondInit, [CondattrInit, CondattrDestroy], &[(CondattrSetpshared, 1)]),
            Self::Barrier => {
                (BarrierInit, [BarrierattrInit, BarrierattrDestroy], &[(BarrierattrSetpshared, 1)])
            }
            Self::Spin => return Sharing::Shared.init_spinlock(world, object),
            Self::Sem => return Sharing::Shared.init_semaphore(world, object, 0),
        };
        init_with(world, function, object, attributes, settings)
    }
}

/// Releases a robust mutex that this role has held all through the life of its child, which never had it.
pub fn release_after_child<W: World>(world: &W, mutex: Object) {
    for (function, complaint) in [
        (
            Function::MutexUnlock,
            "failed on a robust mutex that its caller had held while a child came and went",
        ),
        (Function::MutexLock, "failed on a robust mutex whose last owner had only lost a child"),
    ] {
        if let Errno(error @ 1..) = world.call(function, &[mutex.into()]) {
            let observed = error.into();
            world.report(Violation { kind: Kind::WrongResult, function, complaint, expected: 0, observed });
        }
    }
    must(world, Function::MutexUnlock, &[mutex.into()]);
}
