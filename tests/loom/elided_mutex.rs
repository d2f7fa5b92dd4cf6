//! A model of glibc's elided mutex, and of the condition variable that `acquire=condwait` needs.

use std::sync::Mutex as PlainMutex;
use std::sync::atomic::{AtomicBool as PlainFlag, Ordering::SeqCst};

use loom::sync::atomic::{AtomicI16, AtomicU32};
use loom::thread::{self, Thread};

/// Where unlock lowers the adapt count.
#[derive(Clone, Copy, PartialEq)]
pub enum CountUpdate {
    BeforeRelease,
    AfterRelease,
}

/// The fate of every transaction. One that commits is modelled as a hold that never touches the count.
#[derive(Clone, Copy, PartialEq)]
pub enum Transactions {
    Commit,
    Abort,
}

/// A futex queue. Loom switches threads only before its own operations, so going to sleep is one step
/// with the access that decided on it.
#[derive(Default)]
pub struct Sleepers(PlainMutex<Vec<Thread>>);

impl Sleepers {
    pub fn sleep(&self) {
        self.0.lock().unwrap().push(thread::current());
        thread::park();
    }

    pub fn wake(&self) {
        let sleepers = std::mem::take(&mut *self.0.lock().unwrap());
        sleepers.iter().for_each(Thread::unpark);
    }
}

/// What a call did to an object that had been retired.
#[derive(Default)]
pub struct Late {
    pub read: PlainFlag,
    pub write: PlainFlag,
}

/// The memory of one mutex or condition variable.
#[derive(Default)]
pub struct Memory {
    /// 1 while the mutex is held; for a condition variable, the number of signals so far.
    word: AtomicU32,
    adapt_count: AtomicI16,
    sleepers: Sleepers,
    /// Not loom's, so that watching adds no ordering. Loom runs one thread at a time.
    retired: PlainFlag,
    pub late: Late,
}

impl Memory {
    /// Writes every field, so that loom orders this against each access.
    pub fn retire(&self) {
        self.word.swap(0x1111_1111, SeqCst);
        self.adapt_count.swap(0x1111, SeqCst);
        self.retired.store(true, SeqCst);
    }

    fn watched<T>(&self, late: &PlainFlag, access: T) -> T {
        late.fetch_or(self.retired.load(SeqCst), SeqCst);
        access
    }

    pub fn try_lock(&self, transactions: Transactions) -> bool {
        if transactions == Transactions::Abort && self.adapt_count.load(SeqCst) <= 0 {
            self.adapt_count.store(3, SeqCst);
        }
        let taken = self.word.compare_exchange(0, 1, SeqCst, SeqCst).is_ok();
        assert!(!self.retired.load(SeqCst), "the workload locked a destroyed mutex");
        taken
    }

    pub fn lock(&self, transactions: Transactions) {
        while !self.try_lock(transactions) {
            self.sleepers.sleep();
        }
    }

    pub fn unlock(&self, update: CountUpdate, transactions: Transactions) {
        let count_down_if = |now: CountUpdate| {
            if transactions == Transactions::Abort && update == now {
                let count = self.watched(&self.late.read, self.adapt_count.load(SeqCst));
                if count > 0 {
                    self.watched(&self.late.write, self.adapt_count.swap(count - 1, SeqCst));
                }
            }
        };
        count_down_if(CountUpdate::BeforeRelease);
        assert_eq!(self.word.swap(0, SeqCst), 1, "the workload unlocked a mutex that was not locked");
        self.sleepers.wake();
        count_down_if(CountUpdate::AfterRelease);
    }

    pub fn destroy_mutex(&self) {
        assert_eq!(self.word.fetch_add(0, SeqCst), 0, "the workload destroyed a locked mutex");
    }

    pub fn wait(&self, unlock: impl FnOnce()) {
        let signals = self.word.fetch_add(0, SeqCst);
        unlock();
        if self.word.fetch_add(0, SeqCst) == signals {
            self.sleepers.sleep();
        }
    }

    pub fn signal(&self) {
        self.watched(&self.late.write, self.word.fetch_add(1, SeqCst));
        self.sleepers.wake();
    }
}
