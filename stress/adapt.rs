//! The adapt count of an elided mutex, on a CPU where every transaction fails.

use core::sync::atomic::Ordering::Relaxed;

use crate::interpose::Mutex;

/// How many acquisitions skip elision after a failed transaction.
const SKIPS: i16 = 3;

wrap!(fn pthread_mutex_lock(mutex: Mutex, real) {
    if mutex.is_plain() && mutex.adapt_count.load(Relaxed) <= 0 {
        mutex.adapt_count.store(SKIPS, Relaxed);
    }
    real()
});

/// Counts one acquisition that skipped elision.
pub fn count_down(mutex: &Mutex) {
    let count = mutex.adapt_count.load(Relaxed);
    if count > 0 {
        mutex.adapt_count.store(count - 1, Relaxed);
    }
}
