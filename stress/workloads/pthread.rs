//! Threads that a round creates, for the bugs in a thread's own life.
//!
//! Such a thread is no role. It starts in a library function of one argument, and exits when that returns.

use super::calls::{expect, must};
use super::variable::{value_of, with_variable};
use crate::world::{Arg, Errno, Function, ObjectSpec, Primitive, Unsupported, World};

/// SIGURG, which does nothing to a thread that has no handler for it.
const HARMLESS_SIGNAL: Arg = Arg::Int(23);

/// A `pthread_t`.
#[derive(Clone, Copy)]
pub struct Pthread(i64);

impl Pthread {
    /// Creates a thread that calls `function(argument)`.
    pub fn calling<W: World>(world: &W, function: Function, argument: Arg) -> Result<Self, Unsupported> {
        Self::create(world, Arg::NULL, function, argument)
    }

    /// Creates a thread that exits at once.
    pub fn brief<W: World>(world: &W, stack_size: i64) -> Result<Self, Unsupported> {
        world.with_object(ObjectSpec::local(Primitive::ThreadAttributes), |attributes| {
            must(world, Function::ThreadattrInit, &[attributes.into()]);
            let function = Function::ThreadattrSetstacksize;
            let thread = match world.call(function, &[attributes.into(), Arg::Int(stack_size)]) {
                Errno::OK => Self::create(world, attributes.into(), Function::ThreadSelf, Arg::NULL),
                error => Err(Unsupported { function, error }),
            };
            must(world, Function::ThreadattrDestroy, &[attributes.into()]);
            thread
        })
    }

    fn create<W: World>(
        world: &W,
        attributes: Arg,
        start: Function,
        argument: Arg,
    ) -> Result<Self, Unsupported> {
        let function = Function::ThreadCreate;
        with_variable(world, None, |id| {
            match world.call(function, &[id.into(), attributes, Arg::Function(start), argument]) {
                // The host's limits are no fault of the library.
                error @ (Errno::AGAIN | Errno::NO_MEMORY) => return Err(Unsupported { function, error }),
                result => expect(world, function, Errno::OK, result),
            }
            Ok(Self(value_of(world, id)))
        })
    }

    pub fn id(self) -> Arg {
        Arg::Int(self.0)
    }

    pub fn signal<W: World>(self, world: &W) -> Errno {
        world.call(Function::ThreadKill, &[self.id(), HARMLESS_SIGNAL])
    }

    pub fn join<W: World>(self, world: &W) {
        must(world, Function::ThreadJoin, &[self.id(), Arg::NULL]);
    }
}
