//! Barriers.

use lockrattle::world::Errno;

use super::{Call, Fault, Library};

impl Call<'_> {
    pub(super) fn pass_barrier(&self) -> Errno {
        self.live(|state| {
            if state.waiting == 0 || self.library != Library::Liberal {
                state.serial = self.me;
            }
            state.waiting |= self.me;
            if i64::from(state.waiting.count_ones()) == state.count || self.has(Fault::NoExclusion) {
                state.leaving |= std::mem::take(&mut state.waiting);
            }
        });
        // This is the kernel's queue, which outlives the object.
        let is_serial = self.object.wait(|state| {
            (state.leaving & self.me != 0).then(|| {
                state.leaving &= !self.me;
                state.serial == self.me
            })
        });
        self.write_late_if_broken();
        if is_serial && !self.has(Fault::NoSerialThread) { Errno::SERIAL } else { Errno::OK }
    }
}
