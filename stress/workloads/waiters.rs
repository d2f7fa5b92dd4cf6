//! Threads that wait on one condition variable again and again, until role 0 dismisses them.

use super::calls::{Acquire, LockMode, expect, join_others, must};
use super::setup::with_local;
use super::timing::Timing;
use super::{Parameter, Round};
use crate::world::{Arg, Deadline, Errno, Function, Object, Primitive, Unsupported, Word, World};

pub const WAIT: Parameter =
    Parameter::choice("wait", "how the waiters wait", &["wait", "timedwait", "clockwait"]);

/// A condition variable with its mutex.
#[derive(Clone, Copy)]
pub struct Waiters {
    pub mutex: Object,
    pub cond: Object,
    /// A value of `WAIT`.
    wait: u64,
}

/// These change only under the mutex. A workload that calls `attend` has the words from `WORDS` on.
pub const ARRIVED: Word = Word(0);
const IS_OVER: Word = Word(1);
pub const WORDS: u32 = 2;

impl Waiters {
    /// Declines `pthread_cond_clockwait` where the library lacks it.
    pub fn with<W: World>(world: &W, wait: u64, body: impl FnOnce(Self) -> Round) -> Round {
        with_local(world, Primitive::Mutex, |mutex| {
            with_local(world, Primitive::Cond, |cond| {
                let waiters = Self { mutex, cond, wait };
                if wait == 2 {
                    let (function, error) =
                        waiters.locked(world, || waiters.wait_by(world, Deadline::Imminent));
                    if error == Errno::NO_SUCH_FUNCTION {
                        return Err(Unsupported { function, error });
                    }
                }
                body(waiters)
            })
        })
    }

    pub fn locked<W: World, R>(self, world: &W, work: impl FnOnce() -> R) -> R {
        LockMode::MUTEX.take(world, self.mutex, Acquire::Block);
        let result = work();
        LockMode::MUTEX.release(world, self.mutex);
        result
    }

    fn wait_by<W: World>(self, world: &W, deadline: Deadline) -> (Function, Errno) {
        let (function, [first, second]) = match self.wait {
            0 => (Function::CondWait, [Arg::NULL; 2]),
            1 => (Function::CondTimedwait, Timing::Timed.arguments(deadline)),
            _ => (Function::CondClockwait, Timing::Monotonic.arguments(deadline)),
        };
        (function, world.call(function, &[self.cond.into(), self.mutex.into(), first, second]))
    }

    pub fn wait<W: World>(self, world: &W) {
        let (function, result) = self.wait_by(world, Deadline::Distant);
        expect(world, function, Errno::OK, result);
    }

    pub fn signal<W: World>(self, world: &W) {
        must(world, Function::CondSignal, &[self.cond.into()]);
    }

    /// Adds each return from a wait to `returns`, if there is such a word.
    pub fn attend<W: World>(self, world: &W, returns: Option<Word>) {
        self.locked(world, || {
            world.add(ARRIVED, 1);
            while world.load(IS_OVER) == 0 {
                self.wait(world);
                returns.inspect(|returns| _ = world.add(*returns, 1));
            }
        });
    }

    /// Returns once so many threads have released the mutex in a wait, and so count as blocked.
    pub fn await_blocked<W: World>(self, world: &W, count: u64) {
        world.wait_until(ARRIVED, move |arrived| arrived >= count);
        self.locked(world, || {});
    }

    pub fn dismiss<W: World>(self, world: &W) {
        self.locked(world, || {
            world.store(IS_OVER, 1);
            must(world, Function::CondBroadcast, &[self.cond.into()]);
        });
        join_others(world);
    }
}

/// Waits on a condition variable until `is_over`. The wait is a releasing call if it `may_be_destroyed`.
pub fn wait_on<W: World>(
    world: &W,
    [cond, mutex]: [Object; 2],
    mut deadline: Option<Deadline>,
    may_be_destroyed: bool,
    is_over: impl Fn() -> bool,
) {
    let call = if may_be_destroyed { W::releasing_call } else { W::call };
    while !is_over() {
        let function = if deadline.is_some() { Function::CondTimedwait } else { Function::CondWait };
        match call(world, function, &[cond.into(), mutex.into(), deadline.map_or(Arg::NULL, Arg::Deadline)]) {
            // Timing out for ever would make a search endless.
            Errno::TIMED_OUT if deadline == Some(Deadline::Imminent) => deadline = Some(Deadline::Distant),
            result => expect(world, function, Errno::OK, result),
        }
    }
}
