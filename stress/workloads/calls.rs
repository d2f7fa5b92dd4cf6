//! Library calls with their results checked.

use super::Round;
use super::timing::Timing;
use crate::world::{Arg, Deadline, Errno, Function, Kind, Object, Role, Unsupported, Violation, World};

numbered! {
    /// How a role takes a lock or a token.
    pub enum Acquire {
        Block = "lock",
        Try = "trylock",
        Timed = "timedlock",
    }
}

/// The functions that take and release one kind of hold on an object.
#[derive(Clone, Copy)]
pub struct LockMode {
    pub block: Function,
    pub attempt: Function,
    pub timed: Option<Function>,
    pub release: Function,
    /// How `timed` takes its deadline.
    pub timing: Timing,
}

impl LockMode {
    pub const MUTEX: Self = Self {
        block: Function::MutexLock,
        attempt: Function::MutexTrylock,
        timed: Some(Function::MutexTimedlock),
        release: Function::MutexUnlock,
        timing: Timing::Timed,
    };
    pub const READ: Self = Self {
        block: Function::RwlockRdlock,
        attempt: Function::RwlockTryrdlock,
        timed: Some(Function::RwlockTimedrdlock),
        release: Function::RwlockReadUnlock,
        timing: Timing::Timed,
    };
    pub const WRITE: Self = Self {
        block: Function::RwlockWrlock,
        attempt: Function::RwlockTrywrlock,
        timed: Some(Function::RwlockTimedwrlock),
        release: Function::RwlockUnlock,
        timing: Timing::Timed,
    };
    pub const SPIN: Self = Self {
        block: Function::SpinLock,
        attempt: Function::SpinTrylock,
        timed: None,
        release: Function::SpinUnlock,
        timing: Timing::Timed,
    };
    pub const TOKEN: Self = Self {
        block: Function::SemWait,
        attempt: Function::SemTrywait,
        timed: Some(Function::SemTimedwait),
        release: Function::SemPost,
        timing: Timing::Timed,
    };

    /// The same hold, with its deadlines given in this way.
    #[inline(always)]
    pub fn with(self, timing: Timing) -> Self {
        Self { timed: self.timed.map(|timed| timing.function(timed)), timing, ..self }
    }

    /// The function that takes the hold in this way.
    pub fn function(self, how: Acquire) -> Function {
        match how {
            Acquire::Block => self.block,
            Acquire::Try => self.attempt,
            Acquire::Timed => self.timed.unwrap_or(self.attempt),
        }
    }

    /// Takes the hold, retrying for as long as POSIX lets the call fail.
    #[inline(always)]
    pub fn take<W: World>(self, world: &W, object: Object, how: Acquire) {
        loop {
            let taken = match how {
                Acquire::Block => {
                    self.outcome(world, self.block, None, world.call(self.block, &[object.into()]))
                }
                Acquire::Try => self.try_take(world, object),
                Acquire::Timed => self.take_by(world, object, Deadline::Distant),
            };
            if taken {
                return;
            }
            world.back_off();
        }
    }

    /// Makes one attempt without waiting.
    pub fn try_take<W: World>(self, world: &W, object: Object) -> bool {
        self.outcome(world, self.attempt, None, world.call(self.attempt, &[object.into()]))
    }

    /// Makes one attempt that waits until the deadline at most.
    pub fn take_by<W: World>(self, world: &W, object: Object, deadline: Deadline) -> bool {
        match self.timed {
            Some(timed) => {
                let [first, second] = self.timing.arguments(deadline);
                let result = world.call(timed, &[object.into(), first, second]);
                self.outcome(world, timed, Some(deadline), result)
            }
            None => self.try_take(world, object),
        }
    }

    /// Takes a hold that nobody else has or wants through `timed`, unless the library lacks that call.
    pub fn take_free<W: World>(self, world: &W, object: Object) -> Round {
        let (function, [first, second]) =
            (self.function(Acquire::Timed), self.timing.arguments(Deadline::Distant));
        match world.call(function, &[object.into(), first, second]) {
            error @ Errno::NO_SUCH_FUNCTION => return Err(Unsupported { function, error }),
            result => expect(world, function, Errno::OK, result),
        }
        Ok(())
    }

    /// Declines a lock's `timed` if the library lacks it. Nobody else may have or want the lock.
    pub fn require_timed<W: World>(self, world: &W, lock: Object) -> Round {
        self.take_free(world, lock).map(|()| self.release(world, lock))
    }

    /// Releases a hold on an object that outlives the call.
    #[inline(always)]
    pub fn release<W: World>(self, world: &W, object: Object) {
        must(world, self.release, &[object.into()]);
    }

    /// Releases a hold on an object that the next holder may destroy.
    #[inline(always)]
    pub fn hand_over<W: World>(self, world: &W, object: Object) {
        let result = world.releasing_call(self.release, &[object.into()]);
        // A futex wake on memory that is gone fails harmlessly, and some `sem_post`s pass that on.
        if !(self.release.sets_errno() && result == Errno::FAULT) {
            expect(world, self.release, Errno::OK, result);
        }
    }

    /// Says whether a call has taken the hold, and reports a failure that it had no right to.
    #[inline(always)]
    pub fn outcome<W: World>(
        self,
        world: &W,
        function: Function,
        deadline: Option<Deadline>,
        result: Errno,
    ) -> bool {
        if result != Errno::OK {
            self.check_failure(world, function, deadline, result);
        }
        result == Errno::OK
    }

    #[inline(never)]
    fn check_failure<W: World>(
        self,
        world: &W,
        function: Function,
        deadline: Option<Deadline>,
        result: Errno,
    ) {
        let may_fail = match result {
            Errno::BUSY => function == self.attempt && !function.sets_errno(),
            Errno::AGAIN => function == self.attempt && function.sets_errno(),
            Errno::TIMED_OUT => deadline == Some(Deadline::Imminent),
            Errno::GAVE_UP => deadline.is_some(),
            Errno::INTERRUPTED => function.sets_errno(),
            _ => false,
        };
        if !may_fail {
            expect(world, function, Errno::OK, result);
        }
    }
}

/// Makes a call that has no reason to fail.
#[inline(always)]
pub fn must<W: World>(world: &W, function: Function, args: &[Arg]) {
    expect(world, function, Errno::OK, world.call(function, args));
}

/// Reports a result other than the one that POSIX requires.
#[inline(always)]
pub fn expect<W: World>(world: &W, function: Function, expected: Errno, observed: Errno) {
    if observed != expected {
        report_result(world, function, expected, observed);
    }
}

#[cold]
#[inline(never)]
fn report_result<W: World>(world: &W, function: Function, expected: Errno, observed: Errno) {
    let (complaint, expected, observed) = match observed {
        Errno::NOT_MINUS_ONE => ("returned neither 0 nor -1", 0, 0),
        _ => ("returned the wrong result", expected.0.into(), observed.0.into()),
    };
    world.report(Violation { kind: Kind::WrongResult, function, complaint, expected, observed });
}

/// Destroys an object and hands its memory back to the program.
#[inline(always)]
pub fn destroy<W: World>(world: &W, function: Function, object: Object) {
    must(world, function, &[object.into()]);
    world.retire(object);
}

/// As `destroy`, for a barrier that threads may still be leaving. A library may refuse rather than wait.
pub fn destroy_barrier<W: World>(world: &W, barrier: Object) {
    loop {
        match world.call(Function::BarrierDestroy, &[barrier.into()]) {
            Errno::BUSY => world.back_off(),
            result => break expect(world, Function::BarrierDestroy, Errno::OK, result),
        }
    }
    world.retire(barrier);
}

/// Runs `body` in every role but 0, passing it the role's number.
pub fn spawn_others<W: World>(world: &W, body: impl FnOnce(&W, u32) + Copy + Send + 'static) {
    for role in 1..world.roles() {
        world.spawn(Role(role), move |world| body(world, role));
    }
}

/// Waits for every role but 0.
pub fn join_others<W: World>(world: &W) {
    for role in 1..world.roles() {
        world.join(Role(role));
    }
}

/// Lingers up to `most` times, so that real threads meet at a different point in each round.
pub fn dawdle<W: World>(world: &W, most: u32) {
    if !W::SEARCHES {
        (0..world.choose(most)).for_each(|_| world.linger());
    }
}

/// The value of a choice parameter, as the item of `values` at the same position.
pub fn chosen<W: World, T: Copy>(world: &W, parameter: usize, values: &[T]) -> T {
    values[world.parameter(parameter) as usize]
}

/// Sets an attribute, unless the library declines to.
pub fn set<W: World>(world: &W, function: Function, args: &[Arg]) -> Round {
    match world.call(function, args) {
        Errno::OK => Ok(()),
        error => Err(Unsupported { function, error }),
    }
}
