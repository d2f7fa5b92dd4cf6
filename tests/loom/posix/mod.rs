//! Models of the POSIX primitives, which refuse what POSIX leaves undefined.

mod barrier;
mod cond;
mod lock;

use std::cell::Cell;

use lockrattle::world::{Arg, Deadline, Errno, Function, Primitive};

use self::lock::Hold;
use crate::scheduler::{Finding, Scheduler, Shared};

/// Which implementation a search runs on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Library {
    Plain,
    /// Correct too. It wakes spuriously, signals the last waiter, prefers writers, makes the first thread at a
    /// barrier the serial one, and refuses to destroy a barrier that threads are still leaving.
    Liberal,
    /// With glibc's elided mutex.
    Elided(CountUpdate, Transactions),
    Broken(Primitive, Fault),
}

/// Where unlock lowers the adapt count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CountUpdate {
    BeforeRelease,
    AfterRelease,
}

/// What becomes of every transaction. One that commits is modelled as a hold that never touches the count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transactions {
    Commit,
    Abort,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// A release or a wait writes to the object once more before it returns.
    LateWrite,
    /// Nobody is kept out, or made to wait.
    NoExclusion,
    /// A writer does not wait for readers.
    IgnoresReaders,
    /// A release or a signal wakes nobody.
    LostWakeup,
    /// Any waiter may take a signal, even one that began to wait after it was sent.
    StolenSignal,
    /// A post counts twice.
    ExtraToken,
    NoSerialThread,
    /// An error-checking mutex lets anybody unlock it.
    IgnoresOwner,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Life {
    #[default]
    Uninitialised,
    Live,
    Destroyed,
    /// Its memory is the program's again.
    Retired,
}

/// A bit for each role.
type RoleSet = u8;

/// One object of any type.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct State {
    pub life: Life,
    pub adapt_count: i16,
    /// The argument of `pthread_mutexattr_settype`.
    mutex_type: i64,
    /// A semaphore's tokens, a barrier's size, a mutex's further holds, or signals that anybody may take.
    count: i64,
    writers: RoleSet,
    readers: RoleSet,
    /// Blocked at a condition variable or a barrier, or as a writer that is preferred.
    waiting: RoleSet,
    /// Let through a barrier, and not yet gone.
    leaving: RoleSet,
    serial: RoleSet,
}

/// One call by one role.
pub struct Call<'a> {
    pub library: Library,
    pub scheduler: &'a Scheduler,
    pub me: RoleSet,
    /// Each role wakes spuriously once at most, so that a search ends.
    pub has_woken_spuriously: &'a Cell<bool>,
    pub primitive: Primitive,
    pub object: &'a Shared<State>,
}

impl Call<'_> {
    /// `other` is the object in the second argument, if there is one.
    pub fn make(&self, function: Function, args: &[Arg], other: Option<&Shared<State>>) -> Errno {
        use Function::*;
        let number = match args.last() {
            Some(Arg::Int(number)) => *number,
            _ => 0,
        };
        let expires = args.contains(&Arg::Deadline(Deadline::Imminent));
        let failure = |error| expires.then_some(error);
        match function {
            MutexInit => self.init(0, other.map_or(0, |attributes| attributes.current().mutex_type)),
            SemInit | BarrierInit => self.init(number, 0),
            RwlockInit | SpinInit | CondInit | MutexattrInit | RwlockattrInit => self.init(0, 0),
            MutexattrSettype => self.live(|state| state.mutex_type = number),
            MutexattrSetrobust | MutexattrSetprotocol | MutexattrSetpshared => self.live(|_| ()),
            RwlockattrSetkind | RwlockattrSetpshared => self.live(|_| ()),
            MutexDestroy | RwlockDestroy | SpinDestroy | SemDestroy | CondDestroy | BarrierDestroy
            | MutexattrDestroy | RwlockattrDestroy => return self.destroy(),
            MutexLock | MutexTimedlock | RwlockWrlock | RwlockTimedwrlock | SpinLock => {
                return self.take(Hold::Exclusive, failure(Errno::TIMED_OUT));
            }
            RwlockRdlock | RwlockTimedrdlock => return self.take(Hold::Read, failure(Errno::TIMED_OUT)),
            SemWait | SemTimedwait => return self.take(Hold::Token, failure(Errno::TIMED_OUT)),
            MutexTrylock | RwlockTrywrlock | SpinTrylock => {
                return self.take(Hold::Exclusive, Some(Errno::BUSY));
            }
            RwlockTryrdlock => return self.take(Hold::Read, Some(Errno::BUSY)),
            SemTrywait => return self.take(Hold::Token, Some(Errno::AGAIN)),
            MutexUnlock | RwlockUnlock | RwlockReadUnlock | SpinUnlock | SemPost => return self.release(),
            CondWait | CondTimedwait => {
                let mutex = Call { primitive: Primitive::Mutex, object: other.unwrap(), ..*self };
                return self.wait(&mutex, expires);
            }
            CondSignal => self.signal(),
            CondBroadcast => self.live(|state| state.waiting = 0),
            BarrierWait => return self.pass_barrier(),
            _ => panic!("there is no model of {}", function.name()),
        }
        Errno::OK
    }

    fn has(&self, fault: Fault) -> bool {
        self.library == Library::Broken(self.primitive, fault)
    }

    fn require(&self, is_defined: bool, misuse: &'static str) {
        if !is_defined {
            self.scheduler.fail(Finding::Misuse(misuse));
        }
    }

    fn require_live(&self, state: &State) {
        self.require(state.life == Life::Live, "a call on an object that is not initialised");
    }

    /// A step that the caller must keep the object alive for.
    fn live<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        self.object.step(|state| {
            self.require_live(state);
            change(state)
        })
    }

    /// A step after another role may have destroyed the object, which a correct library never takes.
    fn late<R>(&self, finding: Finding, change: impl FnOnce(&mut State) -> R) -> R {
        self.object.step(|state| {
            if state.life == Life::Retired {
                self.scheduler.note(finding);
            }
            change(state)
        })
    }

    fn write_late_if_broken(&self) {
        if self.has(Fault::LateWrite) {
            self.late(Finding::LateWrite, |_| ());
        }
    }

    fn init(&self, count: i64, mutex_type: i64) {
        self.object.step(|state| {
            self.require(state.life == Life::Uninitialised, "a second initialisation");
            *state = State { life: Life::Live, count, mutex_type, ..State::default() };
        });
    }

    /// One who is blocked on a lock or a semaphore is not listed, but finds it destroyed on trying again.
    fn destroy(&self) -> Errno {
        self.live(|state| {
            self.require(state.writers | state.readers == 0, "destroying a lock that is held");
            self.require(state.waiting == 0, "destroying an object that a thread is blocked on");
            if self.library == Library::Liberal && state.leaving != 0 {
                return Errno::BUSY;
            }
            state.life = Life::Destroyed;
            Errno::OK
        })
    }
}
