//! Mutexes, rwlocks, spinlocks and semaphores.

use lockrattle::world::{Errno, Primitive};

use super::{Call, CountUpdate, Fault, Library, State, Transactions};
use crate::scheduler::Finding;

const RECURSIVE: i64 = 1;
const ERROR_CHECKING: i64 = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    Exclusive,
    Read,
    Token,
}

impl Call<'_> {
    /// With a `failure`, it returns that and does not wait. A time-out after some waiting is the same as a later call.
    pub(super) fn take(&self, hold: Hold, failure: Option<Errno>) -> Errno {
        self.object.wait(|state| {
            self.require_live(state);
            if self.aborts_transactions() && state.adapt_count <= 0 {
                state.adapt_count = 3;
            }
            if (state.writers | state.readers) & self.me != 0 {
                return Some(self.take_again(state, failure));
            }
            let is_free = match hold {
                Hold::Exclusive => {
                    state.writers == 0 && (state.readers == 0 || self.has(Fault::IgnoresReaders))
                }
                Hold::Read => state.writers | state.waiting == 0,
                Hold::Token => state.count > 0,
            };
            if !is_free && !self.has(Fault::NoExclusion) {
                let prefers_writers = self.library == Library::Liberal && self.primitive == Primitive::Rwlock;
                if prefers_writers && hold == Hold::Exclusive && failure.is_none() {
                    state.waiting |= self.me;
                }
                return failure;
            }
            state.waiting &= !self.me;
            match hold {
                Hold::Exclusive => state.writers |= self.me,
                Hold::Read => state.readers |= self.me,
                Hold::Token => state.count -= 1,
            }
            Some(Errno::OK)
        })
    }

    fn take_again(&self, state: &mut State, failure: Option<Errno>) -> Errno {
        if state.mutex_type == RECURSIVE {
            state.count += 1;
            return Errno::OK;
        } else if failure == Some(Errno::BUSY) {
            return Errno::BUSY;
        }
        self.require(state.mutex_type == ERROR_CHECKING, "taking a lock that the thread holds");
        Errno::DEADLOCK
    }

    pub(super) fn release(&self) -> Errno {
        self.count_down_if(CountUpdate::BeforeRelease);
        let release = |state: &mut State| {
            self.require_live(state);
            if self.primitive == Primitive::Sem {
                state.count += 1 + i64::from(self.has(Fault::ExtraToken));
            } else if (state.writers | state.readers) & self.me == 0 && !self.has(Fault::IgnoresOwner) {
                let knows_its_holder = [RECURSIVE, ERROR_CHECKING].contains(&state.mutex_type);
                self.require(knows_its_holder, "releasing a lock that the thread does not hold");
                return Errno::NOT_PERMITTED;
            } else if state.count > 0 {
                state.count -= 1;
            } else {
                (state.writers, state.readers) = (state.writers & !self.me, state.readers & !self.me);
            }
            Errno::OK
        };
        let result = match self.has(Fault::LostWakeup) {
            true => self.object.step_without_waking(release),
            false => self.object.step(release),
        };
        self.count_down_if(CountUpdate::AfterRelease);
        self.write_late_if_broken();
        result
    }

    fn aborts_transactions(&self) -> bool {
        self.primitive == Primitive::Mutex && matches!(self.library, Library::Elided(_, Transactions::Abort))
    }

    fn count_down_if(&self, now: CountUpdate) {
        if self.primitive == Primitive::Mutex && self.library == Library::Elided(now, Transactions::Abort) {
            let count = self.late(Finding::LateRead, |state| state.adapt_count);
            if count > 0 {
                self.late(Finding::LateWrite, |state| state.adapt_count = count - 1);
            }
        }
    }
}
