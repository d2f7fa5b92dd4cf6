//! Times a lock. The loop holds nothing but the two calls: no checks, no shared counters and no delays.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::library::{self, Entry};
use crate::shared_page;
use crate::sys::{self, MILLISECOND};
use crate::thread::Thread;
use crate::watch::Watch;
use crate::world::{Role, World};

const WARM_UP: u64 = MILLISECOND;
const ALONE: u64 = 3 * MILLISECOND;
const CONTENDED: u64 = 12 * MILLISECOND;
/// The turns between two looks at the clock, which then costs less than 1% of the fastest lock.
const BATCH: u64 = 512;
const THREAD_CPU_CLOCK: i32 = 3;

static ARRIVED: Watch = Watch::new();
/// When the contended turns are to end, once every thread is there.
static END: Watch = Watch::new();
static TURNS: AtomicU64 = AtomicU64::new(0);

/// An initialised lock, and the functions that take and release it.
#[derive(Clone, Copy)]
pub struct Timed {
    pub lock: usize,
    pub take: Entry,
    pub release: Entry,
}

impl Timed {
    /// Posts the turns a second of one thread, and of the whole team. A worker does this once.
    pub fn measure(self, thread: &Thread) {
        let rate = |turns: u64, nanos: u64| turns * 1_000_000_000 / nanos.max(1);
        self.turns_until(library::now() + WARM_UP);
        // A thread that never waits can be timed by its own CPU time, which other work does not stretch.
        let cpu_time = || sys::read_clock(THREAD_CPU_CLOCK).nanos();
        let start = cpu_time();
        let turns = self.turns_until(library::now() + ALONE);
        shared_page().turns_alone.store(rate(turns, cpu_time() - start), Relaxed);

        let others = 1..thread.roles();
        for role in others.clone() {
            thread.spawn(Role(role), move |thread| {
                ARRIVED.add(1);
                TURNS.fetch_add(self.turns_until(thread.wait(&END, |end| end != 0)), Relaxed);
            });
        }
        thread.wait(&ARRIVED, |arrived| arrived == others.len() as u64);
        let start = library::now();
        END.store(start + CONTENDED);
        TURNS.fetch_add(self.turns_until(start + CONTENDED), Relaxed);
        others.for_each(|role| thread.join(Role(role)));
        shared_page().turns_contended.store(rate(TURNS.load(Relaxed), library::now() - start), Relaxed);
    }

    fn turns_until(self, end: u64) -> u64 {
        let mut turns = 0;
        while turns == 0 || library::now() < end {
            for _ in 0..BATCH {
                // SAFETY: both functions take only the lock, which is initialised.
                unsafe {
                    (self.take)(self.lock, 0, 0, 0);
                    (self.release)(self.lock, 0, 0, 0);
                }
            }
            turns += BATCH;
        }
        turns
    }
}
