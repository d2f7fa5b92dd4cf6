//! A fork while other roles are inside the library.

use crate::world::{Word, World};

/// How many roles have begun their calls, and how many have ended them.
const BEGUN: Word = Word(0);
const ENDED: Word = Word(1);
const FORKED: Word = Word(2);
pub const WORDS: u32 = 3;

/// Forks once so many other roles are in `keep_on`.
pub fn fork_among<W: World>(world: &W, others: u64, fork: impl FnOnce() -> bool) -> bool {
    world.wait_until(BEGUN, move |begun| begun == others);
    let overlaps = world.load(ENDED) == 0;
    let forked = fork();
    if overlaps {
        world.reached();
    }
    world.store(FORKED, 1);
    forked
}

/// Real threads repeat their call until the fork is over. A search finds its own moment for one call.
pub fn keep_on<W: World>(world: &W, call: impl Fn()) {
    world.add(BEGUN, 1);
    call();
    while !W::SEARCHES && world.load(FORKED) == 0 {
        world.linger();
        call();
    }
    world.add(ENDED, 1);
}
