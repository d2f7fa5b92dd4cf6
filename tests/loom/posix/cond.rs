//! Condition variables.

use lockrattle::world::Errno;

use super::lock::Hold;
use super::{Call, Fault, Library};

impl Call<'_> {
    pub(super) fn wait(&self, mutex: &Call, expires: bool) -> Errno {
        self.live(|state| state.waiting |= self.me);
        self.require(mutex.release() == Errno::OK, "releasing a lock that the thread does not hold");
        let is_spurious = self.library == Library::Liberal && !self.has_woken_spuriously.replace(true);
        // This is the kernel's queue, which outlives the object.
        let result = self.object.wait(|state| {
            let result = if state.waiting & self.me == 0 || is_spurious {
                Errno::OK
            } else if state.count > 0 {
                state.count -= 1;
                Errno::OK
            } else {
                expires.then_some(Errno::TIMED_OUT)?
            };
            state.waiting &= !self.me;
            Some(result)
        });
        self.write_late_if_broken();
        mutex.take(Hold::Exclusive, None);
        result
    }

    pub(super) fn signal(&self) {
        self.live(|state| match state.waiting {
            0 => {}
            _ if self.has(Fault::LostWakeup) => {}
            _ if self.has(Fault::StolenSignal) => state.count += 1,
            waiting if self.library == Library::Liberal => state.waiting &= !(1 << waiting.ilog2()),
            waiting => state.waiting &= waiting - 1,
        });
    }
}
