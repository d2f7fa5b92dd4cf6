//! The ways to give a call a deadline.

use crate::world::{Arg, Deadline, Function};

pub const CLOCK_REALTIME: i64 = 0;
pub const CLOCK_MONOTONIC: i64 = 1;

numbered! {
    pub enum Timing {
        /// A call that names a clock, as C++'s `wait_for` and `try_lock_for` make.
        Monotonic = "monotonic",
        Realtime = "realtime",
        /// The older call, which goes by its object's clock.
        Timed = "timed",
    }
}

impl Timing {
    /// The function that stands for `timed`.
    #[inline(always)]
    pub fn function(self, timed: Function) -> Function {
        let pair = Function::CLOCKED.into_iter().find(|pair| self != Self::Timed && pair.0 == timed);
        pair.map_or(timed, |(_, clocked)| clocked)
    }

    /// Its last arguments, where the object's clock is the real-time one. A function ignores one too many.
    #[inline(always)]
    pub fn arguments(self, deadline: Deadline) -> [Arg; 2] {
        match self {
            Self::Monotonic => [Arg::Int(CLOCK_MONOTONIC), Arg::MonotonicDeadline(deadline)],
            Self::Realtime => [Arg::Int(CLOCK_REALTIME), Arg::Deadline(deadline)],
            Self::Timed => [Arg::Deadline(deadline), Arg::NULL],
        }
    }
}
