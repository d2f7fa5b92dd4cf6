//! Rounds in which each of the first roles is a creator, whose threads play one of the later roles.

use super::Round;
use crate::world::{Errno, Function, Role, Unsupported, Word, World};

/// What the library has declined in a role other than 0. A workload's own words come after it.
const DECLINED: Word = Word(0);

/// One creator, and the role that its threads play.
#[derive(Clone, Copy)]
pub struct Creator {
    pub number: u32,
    /// How many creators there are.
    pub count: u32,
}

impl Creator {
    pub fn child(self) -> Role {
        Role(self.count + self.number)
    }

    pub fn others(self) -> impl Iterator<Item = Self> {
        (0..self.count)
            .filter(move |number| *number != self.number)
            .map(move |number| Self { number, ..self })
    }
}

/// For a workload with no other roles. An odd one out has nothing to do.
pub fn role_name(role: u32, roles: u32) -> &'static str {
    if role < roles / 2 { "creator" } else { "new thread" }
}

/// Runs `body` in the first `count` roles, and waits for them.
pub fn in_each<W: World>(
    world: &W,
    count: u32,
    body: impl Fn(&W, Creator) -> Round + Copy + Send + 'static,
) -> Round {
    for number in 1..count {
        world.spawn(Role(number), move |world| pass_on(world, body(world, Creator { number, count })));
    }
    let own = body(world, Creator { number: 0, count });
    (1..count).for_each(|number| world.join(Role(number)));
    own.and(passed_on(world))
}

/// Leaves a refusal for role 0.
pub fn pass_on<W: World>(world: &W, round: Round) {
    if let Err(Unsupported { function, error }) = round {
        world.store(DECLINED, (function as u64 + 1) << 32 | u64::from(error.0 as u32));
    }
}

pub fn passed_on<W: World>(world: &W) -> Round {
    let declined = world.load(DECLINED);
    let function = (declined >> 32).checked_sub(1).and_then(Function::from_number);
    function.map_or(Ok(()), |function| Err(Unsupported { function, error: Errno(declined as i32) }))
}
