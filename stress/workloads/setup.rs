//! Initialising objects of every variety.

use super::calls::{Acquire, LockMode, expect, must, set};
use super::timing::CLOCK_MONOTONIC;
use super::{Parameter, Round};
use crate::world::{
    Arg, Deadline, Errno, Function, Object, ObjectSpec, Primitive, Storage, Unsupported, World,
};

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
        RobustRecursive = "robust-recursive",
        RobustErrorCheck = "robust-errorcheck",
        RobustInheriting = "robust-pi",
        InheritingRecursive = "pi-recursive",
        InheritingErrorCheck = "pi-errorcheck",
        PriorityProtect = "protect",
        ProtectRecursive = "protect-recursive",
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
pub type Setting = (Function, i64);

pub const RECURSIVE: Setting = (Function::MutexattrSettype, 1);
const ERROR_CHECK: Setting = (Function::MutexattrSettype, 2);
pub const ROBUST: Setting = (Function::MutexattrSetrobust, 1);
pub const INHERIT: Setting = (Function::MutexattrSetprotocol, 1);
const PROTECT: Setting = (Function::MutexattrSetprotocol, 2);
pub const SHARED: Setting = (Function::MutexattrSetpshared, 1);

/// What a lock that knows its holder does when that thread asks for it again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reentry {
    Counted,
    Refused,
    /// The same, but an attempt may say `EDEADLK` for `EBUSY`, as glibc's does where the kernel knows the holder.
    RefusedEitherWay,
}

impl MutexType {
    /// Those with one attribute at most, which need no privilege.
    pub const BASIC: &[Self] = Self::ALL.split_at(Self::Shared as usize + 1).0;
    pub const PARAMETER: Parameter =
        Parameter::choice("type", "the mutex's attributes", Self::NAMES.split_at(Self::BASIC.len()).0);

    fn settings(self) -> &'static [Setting] {
        match self {
            Self::Default => &[],
            Self::Normal => &[(Function::MutexattrSettype, 0)],
            Self::Adaptive => &[(Function::MutexattrSettype, 3)],
            Self::Recursive => &[RECURSIVE],
            Self::ErrorCheck => &[ERROR_CHECK],
            Self::Robust => &[ROBUST],
            Self::PriorityInheriting => &[INHERIT],
            Self::Shared => &[SHARED],
            Self::RobustRecursive => &[ROBUST, RECURSIVE],
            Self::RobustErrorCheck => &[ROBUST, ERROR_CHECK],
            Self::RobustInheriting => &[ROBUST, INHERIT],
            Self::InheritingRecursive => &[INHERIT, RECURSIVE],
            Self::InheritingErrorCheck => &[INHERIT, ERROR_CHECK],
            Self::PriorityProtect => &[PROTECT],
            Self::ProtectRecursive => &[PROTECT, RECURSIVE],
        }
    }

    pub fn is_robust(self) -> bool {
        self.settings().contains(&ROBUST)
    }

    pub fn inherits(self) -> bool {
        self.settings().contains(&INHERIT)
    }

    pub fn has_ceiling(self) -> bool {
        self.settings().contains(&PROTECT)
    }

    pub fn reentry(self) -> Option<Reentry> {
        match self.settings() {
            [.., RECURSIVE] => Some(Reentry::Counted),
            [ERROR_CHECK] => Some(Reentry::Refused),
            [.., ERROR_CHECK] => Some(Reentry::RefusedEitherWay),
            _ => None,
        }
    }

    #[inline]
    pub fn spec(self, storage: Storage) -> ObjectSpec {
        let kernel_visible = self.is_robust() || self.inherits() || self == Self::Shared;
        ObjectSpec { primitive: Primitive::Mutex, storage, kernel_visible }
    }

    pub fn init<W: World>(self, world: &W, mutex: Object) -> Round {
        let attributes = [Function::MutexattrInit, Function::MutexattrDestroy];
        init_with(world, Function::MutexInit, mutex, attributes, self.settings())
    }
}

impl Reentry {
    /// Asks for a lock that this role holds, and leaves it held as it was, so that nobody else may get in.
    pub fn check<W: World>(self, world: &W, hold: LockMode, lock: Object, how: Acquire) {
        let (function, [first, second]) = (hold.function(how), hold.timing.arguments(Deadline::Distant));
        let args = [lock.into(), first, second];
        let result = world.call(function, &args[..if how == Acquire::Timed { 3 } else { 1 }]);
        let expected = match (self, how, result) {
            (Self::Counted, ..) => Errno::OK,
            (Self::RefusedEitherWay, _, Errno::DEADLOCK) => Errno::DEADLOCK,
            (_, Acquire::Try, _) => Errno::BUSY,
            _ => Errno::DEADLOCK,
        };
        expect(world, function, expected, result);
        if expected == Errno::OK {
            hold.release(world, lock);
        }
    }
}

pub fn init_mutex_with_ceiling<W: World>(world: &W, mutex: Object, ceiling: i64) -> Round {
    let attributes = [Function::MutexattrInit, Function::MutexattrDestroy];
    init_with(
        world,
        Function::MutexInit,
        mutex,
        attributes,
        &[PROTECT, (Function::MutexattrSetprioceiling, ceiling)],
    )
}

/// Initialises a condition variable whose timed waits go by the monotonic clock.
pub fn init_monotonic_cond<W: World>(world: &W, cond: Object) -> Round {
    let attributes = [Function::CondattrInit, Function::CondattrDestroy];
    init_with(world, Function::CondInit, cond, attributes, &[(Function::CondattrSetclock, CLOCK_MONOTONIC)])
}

impl RwlockType {
    pub const PARAMETER: Parameter = Parameter::choice("type", "the rwlock's attributes", Self::NAMES);

    pub fn spec(self, storage: Storage) -> ObjectSpec {
        ObjectSpec { primitive: Primitive::Rwlock, storage, kernel_visible: self == Self::Shared }
    }

    pub fn init<W: World>(self, world: &W, rwlock: Object) -> Round {
        let settings: &[Setting] = match self {
            Self::Default => &[],
            Self::PreferWriter => &[(Function::RwlockattrSetkind, 2)],
            Self::Shared => &[(Function::RwlockattrSetpshared, 1)],
        };
        let attributes = [Function::RwlockattrInit, Function::RwlockattrDestroy];
        init_with(world, Function::RwlockInit, rwlock, attributes, settings)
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

/// Initialises an object with these attribute settings. A barrier's count is the number of roles.
pub fn init_with<W: World>(
    world: &W,
    function: Function,
    object: Object,
    [create, destroy]: [Function; 2],
    settings: &[Setting],
) -> Round {
    if settings.is_empty() {
        return init(world, function, &[object.into(), Arg::NULL]);
    }
    world.with_object(ObjectSpec::local(Primitive::Attributes), |attributes| {
        must(world, create, &[attributes.into()]);
        let apply =
            |&(function, value): &Setting| set(world, function, &[attributes.into(), Arg::Int(value)]);
        let args = [object.into(), attributes.into(), Arg::Int(world.roles().into())];
        let args = &args[..2 + usize::from(function == Function::BarrierInit)];
        let result = settings.iter().try_for_each(apply).and_then(|()| init(world, function, args));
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
