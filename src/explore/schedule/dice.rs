//! Random choices. Only integers go into them, so that every host draws the same schedule.

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::emulator::kernel::{ThreadId, ThreadSet, members};

pub struct Dice(Xoshiro256PlusPlus);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    pub fn any(&mut self) -> u32 {
        self.0.next_u32()
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> Option<T> {
        options.get(self.below(options.len() as u32) as usize).copied()
    }

    pub fn below(&mut self, limit: u32) -> u32 {
        ((u64::from(self.0.next_u32()) * u64::from(limit)) >> 32) as u32
    }

    pub fn one_in(&mut self, times: u32) -> bool {
        times != 0 && self.below(times) == 0
    }

    pub fn any_of(&mut self, set: ThreadSet) -> Option<ThreadId> {
        members(set).nth(self.below(set.count_ones()) as usize)
    }

    /// Each order of magnitude is as likely as any other.
    pub fn below_power(&mut self, bits: u32) -> u32 {
        let limit = 2 << self.below(bits);
        self.below(limit)
    }
}
