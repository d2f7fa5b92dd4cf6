//! Threads that a round creates, for the bugs in a thread's own life.
//!
//! Such a thread either plays a role, or starts in a library function of one argument and exits when that returns.

use super::calls::{expect, must, set};
use super::variable::{value_of, with_variable};
use crate::world::{
    Arg, Deadline, Ending, Errno, Function, Object, ObjectSpec, Primitive, Role, Unsupported, Violation,
    World,
};

/// SIGURG, which does nothing to a thread that has no handler for it.
pub const HARMLESS_SIGNAL: Arg = Arg::Int(23);

/// glibc caches up to 40 MiB of stacks. A larger one is unmapped once another thread's is given back.
pub const HUGE_STACK: i64 = 48 << 20;

/// A `pthread_t`.
#[derive(Clone, Copy)]
pub struct Pthread(i64);

impl Pthread {
    /// Creates a thread that calls `function(argument)`.
    pub fn calling<W: World>(world: &W, function: Function, argument: Arg) -> Result<Self, Unsupported> {
        Self::starting_in(world, Arg::NULL, function, argument)
    }

    /// Creates a thread that sleeps for so many microseconds, and exits.
    pub fn lasting<W: World>(world: &W, stack_size: i64, microseconds: i64) -> Result<Self, Unsupported> {
        with_attributes(world, |attributes| {
            set(world, Function::ThreadattrSetstacksize, &[attributes.into(), Arg::Int(stack_size)])?;
            match microseconds == 0 {
                true => Self::starting_in(world, attributes.into(), Function::ThreadSelf, Arg::NULL),
                false => {
                    Self::starting_in(world, attributes.into(), Function::Usleep, Arg::Int(microseconds))
                }
            }
        })
    }

    /// Creates a thread for `World::create`.
    pub fn playing<W: World>(
        world: &W,
        role: Role,
        attributes: Arg,
        body: impl FnOnce(&W) -> Ending + Copy + Send + 'static,
    ) -> Result<Self, Unsupported> {
        Self::create(world, |id| world.create(role, id, attributes, body))
    }

    pub fn current<W: World>(world: &W) -> Self {
        Self(world.call_for_value(Function::ThreadSelf, &[]))
    }

    fn starting_in<W: World>(
        world: &W,
        attributes: Arg,
        start: Function,
        argument: Arg,
    ) -> Result<Self, Unsupported> {
        let start = Arg::Function(start);
        Self::create(world, |id| {
            world.call(Function::ThreadCreate, &[id.into(), attributes, start, argument])
        })
    }

    fn create<W: World>(world: &W, call: impl FnOnce(Object) -> Errno) -> Result<Self, Unsupported> {
        let function = Function::ThreadCreate;
        with_variable(world, None, |id| {
            match call(id) {
                // The host's limits are no fault of the library.
                error @ (Errno::AGAIN | Errno::NO_MEMORY | Errno::NOT_PERMITTED) => {
                    return Err(Unsupported { function, error });
                }
                result => expect(world, function, Errno::OK, result),
            }
            Ok(Self(value_of(world, id)))
        })
    }

    pub fn id(self) -> Arg {
        Arg::Int(self.0)
    }

    /// Both libraries' IDs are addresses, which `pthread_equal` compares.
    pub fn number(self) -> u64 {
        self.0 as u64
    }

    pub fn signal<W: World>(self, world: &W) -> Errno {
        world.call(Function::ThreadKill, &[self.id(), HARMLESS_SIGNAL])
    }

    pub fn join<W: World>(self, world: &W) {
        must(world, Function::ThreadJoin, &[self.id(), Arg::NULL]);
    }

    /// Joins a thread that ends with `result`.
    pub fn join_for<W: World>(self, world: &W, result: u64) {
        expect(world, Function::ThreadJoin, Errno::OK, self.try_join(world, Function::ThreadJoin, result));
    }

    /// Calls one of the functions that join, with a near deadline if it takes one.
    pub fn try_join<W: World>(self, world: &W, function: Function, result: u64) -> Errno {
        with_variable(world, Some(0), |given| {
            let args = [self.id(), given.into(), Arg::Deadline(Deadline::Imminent)];
            let outcome =
                world.call(function, &args[..if function == Function::ThreadTimedjoin { 3 } else { 2 }]);
            if outcome == Errno::OK && value_of(world, given) as u64 != result {
                world.report(Violation::wrong(function, "gave a result that its thread had not ended with"));
            }
            outcome
        })
    }
}

/// Runs `body` with fresh attributes for a thread.
pub fn with_attributes<W: World, R>(world: &W, body: impl FnOnce(Object) -> R) -> R {
    world.with_object(ObjectSpec::local(Primitive::ThreadAttributes), |attributes| {
        must(world, Function::ThreadattrInit, &[attributes.into()]);
        let result = body(attributes);
        must(world, Function::ThreadattrDestroy, &[attributes.into()]);
        result
    })
}
