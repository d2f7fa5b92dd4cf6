//! Contention for a semaphore's tokens, which must all be there again at the end.

use super::calls::{LockMode, chosen, destroy};
use super::contention::{self, Contention, LockModes};
use super::setup::Sharing;
use super::{Group, Parameter, Round, Threads, Values, Workload};
use crate::world::{Function, Kind, Primitive, Storage, Violation, World};

pub const WORKLOAD: Workload = Workload {
    name: "sem-contend",
    groups: &[Group::Core, Group::Sem],
    summary: "checks that a contended semaphore neither loses nor invents tokens, and wakes its waiters",
    race: "a thread asked for a token while another held one",
    parameters: &[
        Parameter::choice(
            "acquire",
            "how a token is taken",
            &["wait", "trywait", "timedwait", "expiring", "mixed"],
        ),
        contention::START,
        contention::TURNS,
        Sharing::PARAMETER,
        Parameter {
            name: "tokens",
            help: "the semaphore's first value",
            values: Values::Number { usual: &[1, 2], least: 1, most: 1024 },
        },
    ],
    tests: &[Function::SemWait, Function::SemTrywait, Function::SemTimedwait, Function::SemPost],
    threads: Threads::CROWD,
    words: contention::words,
    role_name: contention::role_name,
    times_lock: true,
    ..Workload::DEFAULTS
};

pub fn round<W: World>(world: &W) -> Round {
    let sharing = chosen(world, 3, Sharing::ALL);
    let tokens = world.parameter(4) as u32;
    world.with_object(sharing.spec(Primitive::Sem, Storage::Stack), |semaphore| {
        sharing.init_semaphore(world, semaphore, tokens)?;
        Contention::new(world, semaphore, LockModes::Tokens(tokens)).run(world);
        let left = (0..=tokens).take_while(|_| LockMode::TOKEN.try_take(world, semaphore)).count();
        if left != tokens as usize {
            world.report(Violation {
                kind: Kind::WrongResult,
                function: Function::SemTrywait,
                complaint: "found the wrong number of tokens after every wait had been matched by a post",
                expected: tokens.into(),
                observed: left as i64,
            });
        }
        destroy(world, Function::SemDestroy, semaphore);
        Ok(())
    })
}
