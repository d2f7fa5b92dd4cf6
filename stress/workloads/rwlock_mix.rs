//! Every role takes an rwlock a few times, for reading or writing at random. All of them must finish.

use super::Round;
use super::calls::{Acquire, LockMode, destroy, join_others, spawn_others};
use super::setup::RwlockType;
use crate::world::{Function, Object, Storage, Word, World};

pub const RACE: &str = "a thread asked for the lock while another held it or was asking";

/// How many roles hold the lock or are asking for it.
const INTERESTED: Word = Word(0);

#[derive(Clone, Copy)]
pub struct Mix {
    pub rwlock_type: RwlockType,
    /// The function that is tried first, where it suits, before the role blocks.
    pub attempt: Option<Function>,
    /// How many turns each role takes in a world that searches.
    pub searched_turns: u32,
}

impl Mix {
    pub fn run<W: World>(self, world: &W) -> Round {
        world.with_object(self.rwlock_type.spec(Storage::Stack), |rwlock| {
            self.rwlock_type.init(world, rwlock)?;
            spawn_others(world, move |world, _| self.take_turns(world, rwlock));
            self.take_turns(world, rwlock);
            join_others(world);
            destroy(world, Function::RwlockDestroy, rwlock);
            Ok(())
        })
    }

    fn take_turns<W: World>(self, world: &W, rwlock: Object) {
        for _ in 0..if W::SEARCHES { self.searched_turns } else { 64 } {
            let hold = [LockMode::WRITE, LockMode::READ][world.choose(2) as usize];
            if world.add(INTERESTED, 1) != 0 {
                world.reached();
            }
            if !(self.attempt == Some(hold.attempt) && hold.try_take(world, rwlock)) {
                hold.take(world, rwlock, Acquire::Block);
            }
            world.linger();
            world.add(INTERESTED, -1);
            hold.release(world, rwlock);
        }
    }
}
