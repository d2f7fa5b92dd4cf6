//! A number that threads can wait on, built on the kernel's futex and not on the library under test.

use core::cell::Cell;
use core::hint::spin_loop;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::*};

use crate::{library, shared_page, sys};

#[repr(C)]
pub struct Watch {
    pub value: AtomicU64,
    /// The futex word. It changes after `value` does, whenever there are sleepers.
    epoch: AtomicU32,
    sleepers: AtomicU32,
}

impl Watch {
    pub const fn new() -> Self {
        Self { value: AtomicU64::new(0), epoch: AtomicU32::new(0), sleepers: AtomicU32::new(0) }
    }

    pub fn load(&self) -> u64 {
        self.value.load(SeqCst)
    }

    pub fn store(&self, value: u64) {
        self.value.store(value, SeqCst);
        self.wake_sleepers();
    }

    pub fn add(&self, amount: u64) -> u64 {
        let before = self.value.fetch_add(amount, SeqCst);
        self.wake_sleepers();
        before
    }

    pub fn wake_sleepers(&self) {
        if self.sleepers.load(SeqCst) != 0 {
            self.epoch.fetch_add(1, SeqCst);
            sys::wake(&self.epoch);
        }
    }

    /// Returns the first value seen that is `ready`.
    pub fn wait(&self, spinner: &Spinner, ready: impl Fn(u64) -> bool) -> u64 {
        let check = || Some(self.load()).filter(|value| ready(*value));
        if let Some(value) = spinner.spin(u32::MAX, check) {
            return value;
        }
        loop {
            if let Some(value) = self.sleep(None, check) {
                return value;
            }
        }
    }

    /// Says whether the value became `ready` within `nanos`.
    pub fn wait_for(&self, spinner: &Spinner, nanos: u64, ready: impl Fn(u64) -> bool) -> bool {
        let check = || ready(self.load()).then_some(());
        let deadline = library::now() + nanos;
        if spinner.spin((nanos / Spinner::NANOS_PER_TURN) as u32, check).is_some() {
            return true;
        }
        // Sleeping at least once lets another thread on this CPU run.
        loop {
            if self.sleep(Some(deadline.saturating_sub(library::now()).max(nanos / 4)), check).is_some() {
                return true;
            }
            if library::now() >= deadline {
                return false;
            }
        }
    }

    fn sleep<T>(&self, timeout: Option<u64>, check: impl Fn() -> Option<T>) -> Option<T> {
        self.sleepers.fetch_add(1, SeqCst);
        let epoch = self.epoch.load(SeqCst);
        if check().is_none() {
            sys::sleep_on(&self.epoch, epoch, timeout);
        }
        self.sleepers.fetch_sub(1, SeqCst);
        check()
    }
}

/// Learns how long one thread should spin before it sleeps. Spinning is what makes rounds fast while
/// the other thread has a CPU, and it only keeps that thread waiting while it has none.
pub struct Spinner {
    budget: Cell<u32>,
    failures: Cell<u32>,
    /// When it may next yield, on the monotonic clock.
    yields_from: Cell<u64>,
    /// The CPU on which spinning last failed.
    cpu: AtomicU32,
}

impl Spinner {
    /// Half a millisecond: longer than it takes a partner to be stepped through an unlock.
    const MOST: u32 = 16384;
    const LEAST: u32 = 16;
    /// New threads often start on one CPU.
    const FIRST: u32 = 256;
    /// Roughly.
    const NANOS_PER_TURN: u64 = 30;
    /// A pause is longer than a cache miss, so the first looks go without.
    const EAGER_LOOKS: u32 = 2048;
    const MOST_YIELDS: u32 = 16;
    /// Yields that last longer have given the CPU to a stranger, who keeps it for a whole time slice.
    const SLOW_YIELDS: u64 = 500 * sys::MICROSECOND;

    pub const fn new() -> Self {
        Self {
            budget: Cell::new(Self::FIRST),
            failures: Cell::new(0),
            yields_from: Cell::new(0),
            cpu: AtomicU32::new(u32::MAX),
        }
    }

    /// On a busy host the scheduler stacks threads that wake each other on one CPU, where they never
    /// overlap. If spinning has been failing for that reason, this moves the calling thread away.
    pub fn move_away_from(&self, partner: &Self) {
        if self.budget.get() < Self::MOST && sys::current_cpu() == partner.cpu.load(Relaxed) {
            sys::leave_cpu(partner.cpu.swap(u32::MAX, Relaxed));
            self.budget.set(Self::MOST);
        }
    }

    /// With more threads than CPUs, a yield hands over far sooner than a sleep and a wake do.
    fn give_way<T>(&self, check: impl Fn() -> Option<T>) -> Option<T> {
        let start = library::now();
        for _ in (0..Self::MOST_YIELDS).take_while(|_| start >= self.yields_from.get()) {
            sys::yield_cpu();
            let spent = library::now() - start;
            if spent > Self::SLOW_YIELDS {
                self.yields_from.set(start + 64 * spent);
            }
            if let found @ Some(_) = check() {
                return found;
            }
        }
        None
    }

    #[inline(always)]
    fn spin<T>(&self, most: u32, check: impl Fn() -> Option<T>) -> Option<T> {
        let found = check();
        if found.is_some() {
            return found;
        } else if !shared_page().orders.parallel {
            return self.give_way(check);
        }
        for turn in 0..Self::EAGER_LOOKS + self.budget.get().min(most) {
            if turn >= Self::EAGER_LOOKS {
                spin_loop();
            }
            if let found @ Some(_) = check() {
                self.budget.set(Self::MOST);
                return found;
            }
        }
        if most < self.budget.get() {
            return None;
        }
        self.cpu.store(sys::current_cpu(), Relaxed);
        self.failures.set(self.failures.get().wrapping_add(1));
        // Two threads that both sleep early would never find out that spinning works again.
        let try_again = self.failures.get().is_multiple_of(64);
        self.budget.set(if try_again { Self::MOST } else { (self.budget.get() / 8).max(Self::LEAST) });
        None
    }
}
