//! Steps and sleeps for the roles of one schedule.
//!
//! Loom runs one thread at a time, and switches only before one of its own operations. So plain state behind one
//! such operation changes atomically, and going to sleep is one step with the access that decided on it.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, MutexGuard};

use lockrattle::world::Kind;
use loom::sync::atomic::{AtomicU8, Ordering::SeqCst};
use loom::thread::{self, Thread};

/// How a schedule went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Finding {
    /// The workload did what POSIX leaves undefined.
    Misuse(&'static str),
    /// The workload's own check fired, with the name of a `Kind`.
    Reported(&'static str),
    LateRead,
    LateWrite,
    /// Every role that is left sleeps.
    Stuck,
}

impl Finding {
    pub fn reported(kind: Kind) -> Self {
        Self::Reported(kind.name())
    }
}

/// What unwinds a role once its schedule has been given up.
struct Abandoned;

#[derive(Default)]
struct Roles {
    awake: u32,
    /// Each with the address of what it waits on.
    asleep: Vec<(usize, Thread)>,
    findings: BTreeSet<Finding>,
    is_abandoned: bool,
}

impl Roles {
    fn wake(&mut self, is_woken: impl Fn(usize) -> bool) {
        for (_, thread) in self.asleep.extract_if(.., |(address, _)| is_woken(*address)) {
            self.awake += 1;
            thread.unpark();
        }
    }

    fn abandon(&mut self, finding: Finding) {
        self.findings.insert(finding);
        self.is_abandoned = true;
        self.wake(|_| true);
    }
}

/// It ends a failed schedule itself, because loom would end the whole search with a panic.
#[derive(Clone, Default)]
pub struct Scheduler(Arc<Mutex<Roles>>);

impl Scheduler {
    fn roles(&self) -> MutexGuard<'_, Roles> {
        self.0.lock().unwrap()
    }

    /// Counts a role as awake from now on, and returns what its thread is to run.
    pub fn role<F: FnOnce()>(&self, body: F) -> impl FnOnce() + use<F> {
        self.roles().awake += 1;
        let scheduler = self.clone();
        move || {
            match catch_unwind(AssertUnwindSafe(body)) {
                Err(panic) if !panic.is::<Abandoned>() => resume_unwind(panic),
                _ => {}
            }
            let mut roles = scheduler.roles();
            roles.awake -= 1;
            if roles.awake == 0 && !roles.asleep.is_empty() {
                roles.abandon(Finding::Stuck);
            }
        }
    }

    /// Notes a finding, and lets the schedule go on.
    pub fn note(&self, finding: Finding) {
        self.roles().findings.insert(finding);
    }

    pub fn fail(&self, finding: Finding) -> ! {
        self.roles().abandon(finding);
        resume_unwind(Box::new(Abandoned))
    }

    pub fn findings(&self) -> BTreeSet<Finding> {
        self.roles().findings.clone()
    }

    fn leave_if_abandoned(&self) {
        let is_abandoned = self.roles().is_abandoned;
        if is_abandoned {
            resume_unwind(Box::new(Abandoned));
        }
    }

    fn sleep(&self, address: usize) {
        let is_last = self.roles().awake == 1;
        if is_last {
            self.fail(Finding::Stuck);
        }
        let mut roles = self.roles();
        roles.awake -= 1;
        roles.asleep.push((address, thread::current()));
        drop(roles);
        thread::park();
    }
}

/// State that roles share. Loom tries the steps on it in every order.
pub struct Shared<T> {
    scheduler: Scheduler,
    /// Only ever read-modify-written: loom lets even a sequentially consistent load be stale.
    order: AtomicU8,
    state: Mutex<T>,
}

impl<T: Copy + PartialEq> Shared<T> {
    pub fn new(scheduler: &Scheduler, state: T) -> Self {
        Self { scheduler: scheduler.clone(), order: AtomicU8::new(0), state: Mutex::new(state) }
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// The state as this role's last step left it, if it has taken none since.
    pub fn current(&self) -> T {
        *self.state.lock().unwrap()
    }

    /// A change whose place among the other roles' steps cannot matter, so loom need not try each.
    pub fn change_unordered<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        self.scheduler.leave_if_abandoned();
        let before = self.current();
        let result = self.apply(change);
        if before != self.current() {
            self.scheduler.roles().wake(|address| address == self.address());
        }
        result
    }

    fn apply<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut state = self.current();
        let result = change(&mut state);
        *self.state.lock().unwrap() = state;
        result
    }

    /// One atomic step, which wakes nobody.
    pub fn step_without_waking<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        self.order.fetch_add(0, SeqCst);
        self.scheduler.leave_if_abandoned();
        self.apply(change)
    }

    /// One atomic step. If it changes anything, those who sleep on this state try again.
    pub fn step<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        self.order.fetch_add(0, SeqCst);
        self.change_unordered(change)
    }

    pub fn sleep_until_changed(&self) {
        self.scheduler.sleep(self.address());
    }

    /// Repeats a step until it has a result.
    pub fn wait<R>(&self, mut attempt: impl FnMut(&mut T) -> Option<R>) -> R {
        loop {
            match self.step(&mut attempt) {
                Some(result) => return result,
                None => self.sleep_until_changed(),
            }
        }
    }
}
