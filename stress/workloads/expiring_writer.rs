//! The scenario of LR-1: the last reader of an rwlock that prefers writers unlocks it, while one waiting
//! writer times out and hands its claim to another.
//!
//! glibc's unlock starts the write phase in one word, and announces it in another. The second writer looks
//! only at the first, so it can come and go before the reader's second store.

use super::Round;
use super::calls::{Acquire, LockMode, join_others};
use super::setup::RwlockType;
use crate::world::{Deadline, Errno, Function, Object, Role, Storage, Word, World};

pub const UNCHECKED: Option<(Function, Errno, &str)> = Some((
    Function::RwlockWrlock,
    Errno::OK,
    "Left out: what the second writer sees of memory, which glibc gets wrong (LR-20). `rwlock-expiring` checks it.",
));

pub const TESTS: &[Function] = &[
    Function::RwlockattrSetkind,
    Function::RwlockRdlock,
    Function::RwlockWrlock,
    Function::RwlockTimedwrlock,
    Function::RwlockUnlock,
];

pub const TIMED_WRITER: Role = Role(1);
const SECOND_WRITER: Role = Role(2);

/// An `Attempt`, once the timed writer's call has returned and it has let go of whatever it got.
pub const ATTEMPT: Word = Word(0);
/// 1 once the reader's unlock has returned.
pub const UNLOCKED: Word = Word(1);

pub enum Attempt {
    TimedOut = 1,
    Succeeded = 2,
}

pub fn role_name(role: u32, _roles: u32) -> &'static str {
    ["reader", "timed writer", "second writer", "unused thread"][role.min(3) as usize]
}

/// `after_attempt` is for the timed writer, `as_holder` for the second one, which must release the lock,
/// and `at_end` for the reader.
pub fn run<W: World>(
    world: &W,
    after_attempt: fn(&W, Object),
    as_holder: fn(&W, Object),
    at_end: fn(&W, Object),
) -> Round {
    world.with_object(RwlockType::PreferWriter.spec(Storage::Stack), |rwlock| {
        RwlockType::PreferWriter.init(world, rwlock)?;
        LockMode::READ.take(world, rwlock, Acquire::Block);
        world.spawn(TIMED_WRITER, move |world| {
            let has_lock = LockMode::WRITE.take_by(world, rwlock, Deadline::Imminent);
            if has_lock {
                LockMode::WRITE.release(world, rwlock);
            }
            world.store(ATTEMPT, if has_lock { Attempt::Succeeded } else { Attempt::TimedOut } as u64);
            after_attempt(world, rwlock);
        });
        world.wait_asleep(TIMED_WRITER);
        world.spawn(SECOND_WRITER, move |world| {
            LockMode::WRITE.take(world, rwlock, Acquire::Block);
            as_holder(world, rwlock);
        });
        world.wait_asleep(SECOND_WRITER);
        LockMode::READ.hand_over(world, rwlock);
        world.store(UNLOCKED, 1);
        join_others(world);
        at_end(world, rwlock);
        Ok(())
    })
}
