//! Initialising objects of every variety.

use super::calls::{expect, must};
use super::{Parameter, Round};
use crate::world::{Arg, Errno, Function, Object, ObjectSpec, Primitive, Storage, Unsupported, World};

numbered! {
    /// The varieties of `pthread_mutex_t`.
    pub enum MutexType {
        /// No attributes. Only these are elided: asking for `normal` switches elision off.
        Default = "default",
        Normal = "normal",
        Adaptive = "adaptive",
        Recursive = "recursive",
        ErrorCheck = "errorcheck",
        Robust = "robust",
        PriorityInheriting = "pi",
        Shared = "shared",
    }
}

numbered! {
    /// The varieties of `pthread_rwlock_t`.
    pub enum RwlockType {
        Default = "default",
        PreferWriter = "prefer-writer",
        Shared = "shared",
    }
}

numbered! {
    /// The `pshared` argument.
    pub enum Sharing {
        Private = "private",
        Shared = "shared",
    }
}

/// A `…attr_set…` function and its argument. glibc and musl agree on the numbers.
type Setting = (Function, i64);

impl MutexType {
    pub const PARAMETER: Parameter = Parameter::choice("type", "the mutex's attributes", Self::NAMES);

    pub fn spec(self, storage: Storage) -> ObjectSpec {
        let kernel_visible = matches!(self, Self::Robust | Self::PriorityInheriting | Self::Shared);
        ObjectSpec { primitive: Primitive::Mutex, storage, kernel_visible }
    }

    pub fn init<W: World>(self, world: &W, mutex: Object) -> Round {
        let setting = match self {
            Self::Default => None,
            Self::Normal => Some((Function::MutexattrSettype, 0)),
            Self::Recursive => Some((Function::MutexattrSettype, 1)),
            Self::ErrorCheck => Some((Function::MutexattrSettype, 2)),
            Self::Adaptive => Some((Function::MutexattrSettype, 3)),
            Self::Robust => Some((Function::MutexattrSetrobust, 1)),
            Self::PriorityInheriting => Some((Function::MutexattrSetprotocol, 1)),
            Self::Shared => Some((Function::MutexattrSetpshared, 1)),
        };
        let attributes = [Function::MutexattrInit, Function::MutexattrDestroy];
        init_with(world, Function::MutexInit, mutex, attributes, setting)
    }
}

impl RwlockType {
    pub const PARAMETER: Parameter = Parameter::choice("type", "the rwlock's attributes", Self::NAMES);

    pub fn spec(self, storage: Storage) -> ObjectSpec {
        ObjectSpec { primitive: Primitive::Rwlock, storage, kernel_visible: self == Self::Shared }
    }

    pub fn init<W: World>(self, world: &W, rwlock: Object) -> Round {
        let setting = match self {
            Self::Default => None,
            Self::PreferWriter => Some((Function::RwlockattrSetkind, 2)),
            Self::Shared => Some((Function::RwlockattrSetpshared, 1)),
        };
        let attributes = [Function::RwlockattrInit, Function::RwlockattrDestroy];
        init_with(world, Function::RwlockInit, rwlock, attributes, setting)
    }
}

impl Sharing {
    pub const PARAMETER: Parameter =
        Parameter::choice("sharing", "whether other processes could use the object", Self::NAMES);

    pub fn spec(self, primitive: Primitive, storage: Storage) -> ObjectSpec {
        ObjectSpec { primitive, storage, kernel_visible: self == Self::Shared }
    }

    pub fn init_semaphore<W: World>(self, world: &W, semaphore: Object, tokens: u32) -> Round {
        init(world, Function::SemInit, &[semaphore.into(), Arg::Int(self as i64), Arg::Int(tokens.into())])
    }

    pub fn init_spinlock<W: World>(self, world: &W, lock: Object) -> Round {
        init(world, Function::SpinInit, &[lock.into(), Arg::Int(self as i64)])
    }
}

/// Runs `body` with a default mutex or condition variable on this role's stack, then destroys it.
pub fn with_local<W: World, R>(world: &W, primitive: Primitive, body: impl FnOnce(Object) -> R) -> R {
    let (init, destroy) = match primitive {
        Primitive::Cond => (Function::CondInit, Function::CondDestroy),
        _ => (Function::MutexInit, Function::MutexDestroy),
    };
    world.with_object(ObjectSpec::local(primitive), |object| {
        must(world, init, &[object.into(), Arg::NULL]);
        let result = body(object);
        super::calls::destroy(world, destroy, object);
        result
    })
}

/// Runs `body` with an empty private semaphore on this role's stack, then destroys it.
pub fn with_semaphore<W: World>(world: &W, body: impl FnOnce(Object) -> Round) -> Round {
    world.with_object(ObjectSpec::local(Primitive::Sem), |semaphore| {
        Sharing::Private.init_semaphore(world, semaphore, 0)?;
        let result = body(semaphore);
        super::calls::destroy(world, Function::SemDestroy, semaphore);
        result
    })
}

fn init_with<W: World>(
    world: &W,
    function: Function,
    object: Object,
    [create, destroy]: [Function; 2],
    setting: Option<Setting>,
) -> Round {
    let Some((set, value)) = setting else {
        return init(world, function, &[object.into(), Arg::NULL]);
    };
    world.with_object(ObjectSpec::local(Primitive::Attributes), |attributes| {
        must(world, create, &[attributes.into()]);
        let result = match world.call(set, &[attributes.into(), Arg::Int(value)]) {
            Errno::OK => init(world, function, &[object.into(), attributes.into()]),
            error => Err(Unsupported { function: set, error }),
        };
        must(world, destroy, &[attributes.into()]);
        result
    })
}

#[inline(always)]
fn init<W: World>(world: &W, function: Function, args: &[Arg]) -> Round {
    match world.call(function, args) {
        error @ (Errno::NOT_SUPPORTED | Errno::NO_SUCH_FUNCTION) => {
            return Err(Unsupported { function, error });
        }
        result => expect(world, function, Errno::OK, result),
    }
    Ok(())
}
