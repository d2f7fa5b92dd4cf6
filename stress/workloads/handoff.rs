//! The destroy race on a lock: finishers take and release it; the owner takes it last and destroys it.
//!
//! This is legal. Once the owner has had the lock, it is free and nobody wants it again.

use super::calls::{Acquire, LockMode, destroy, join_others, spawn_others};
use crate::world::{Function, Kind, Object, Violation, Word, World};

/// How many finishers are about to release the lock, and how many have taken it. The owner polls the second,
/// so a finisher that had to write it again would be kept from its unlock.
const LEAVING: Word = Word(0);
const TAKEN: Word = Word(1);

pub const RACE: &str = "the lock was destroyed while another thread was still inside its unlock";

pub fn words(_roles: u32) -> u32 {
    2
}

pub fn role_name(role: u32, _roles: u32) -> &'static str {
    if role == 0 { "owner" } else { "finisher" }
}

/// How each side uses the lock. The owner's hold must exclude the finishers'.
#[derive(Clone, Copy)]
pub struct Handoff {
    pub finishers: LockMode,
    pub owner: LockMode,
    pub how: Acquire,
    pub destroy: Function,
}

impl Handoff {
    /// Runs the race on an initialised lock.
    pub fn race<W: World>(self, world: &W, lock: Object) {
        self.race_with(world, lock, |_| {}, || {});
    }

    /// As `race`, with something for each side to do while it holds the lock.
    pub fn race_with<W: World>(
        self,
        world: &W,
        lock: Object,
        as_finisher: impl FnOnce(&W) + Copy + Send + 'static,
        as_owner: impl FnOnce(),
    ) {
        spawn_others(world, move |world, _| {
            self.finishers.take(world, lock, self.how);
            world.add(TAKEN, 1);
            as_finisher(world);
            world.add(LEAVING, 1);
            self.finishers.hand_over(world, lock);
        });
        let finishers = world.roles() - 1;
        world.wait_until(TAKEN, move |taken| taken as u32 == finishers);
        world.approach(lock);
        self.owner.take(world, lock, self.how);
        let still_inside = finishers - world.load(LEAVING) as u32;
        if still_inside != 0 {
            world.report(Violation {
                kind: Kind::Exclusion,
                function: self.owner.function(self.how),
                complaint: "succeeded while other threads held the lock",
                expected: 0,
                observed: still_inside.into(),
            });
        }
        as_owner();
        self.owner.release(world, lock);
        destroy(world, self.destroy, lock);
        join_others(world);
    }
}
