//! The client-library pattern: each request waits on a mutex and condition variable on its own stack
//! until one of a few dispatchers completes it.
//!
//! The signal is sent under the mutex and has one waiter at most, and the queues are made of words.
//! So this is legal, and it does not depend on how a condition variable chooses among waiters.

use super::calls::{Acquire, LockMode, join_others, must, spawn_others};
use super::setup::with_local;
use super::{Group, Parameter, Round, Teams, Threads, Values, Workload};
use crate::world::{Function, Kind, Object, Primitive, Violation, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "cond-completion",
    groups: &[Group::Core, Group::Cond],
    summary: "completes requests that each wait on a mutex and condition variable on their own stack",
    race: "a request was woken, or was torn down while its dispatcher was still unlocking",
    parameters: &[
        Parameter::choice("submit", "when a request is queued", &["locked", "unlocked"]),
        Parameter {
            name: "requests",
            help: "how many requests each client makes in a round",
            values: Values::Number { usual: &[4], least: 1, most: 10_000 },
        },
    ],
    tests: &[Function::CondWait, Function::CondSignal, Function::MutexLock, Function::MutexUnlock],
    races_destroy: true,
    threads: Threads { least: 2, stressed: 6, searched: 2, teams: Teams::One },
    words: |roles| roles * WORDS_PER_ROLE,
    role_name: |role, roles| if role < dispatchers(roles) { "dispatcher" } else { "client" },
    ..Workload::DEFAULTS
};

const WORDS_PER_ROLE: u32 = 4;

/// A client's request.
struct Request {
    mutex: Word,
    cond: Word,
    /// How many of this client's requests have been completed.
    completed: Word,
}

impl Request {
    fn of(client: u32) -> Self {
        let first = client * WORDS_PER_ROLE;
        Self { mutex: Word(first), cond: Word(first + 1), completed: Word(first + 2) }
    }
}

/// A dispatcher's ring of waiting clients. It cannot overflow: each client lends it one slot and has
/// one request out at most.
struct Queue {
    dispatcher: u32,
    dispatchers: u32,
    clients: u32,
}

impl Queue {
    fn serving(role: u32, roles: u32) -> Self {
        let dispatchers = dispatchers(roles);
        let dispatcher = role % dispatchers;
        Self { dispatcher, dispatchers, clients: (roles - 1 - dispatcher) / dispatchers }
    }

    fn slot(&self, ticket: u64) -> Word {
        let lender = self.dispatcher + (1 + ticket as u32 % self.clients) * self.dispatchers;
        Word(lender * WORDS_PER_ROLE + 3)
    }

    fn push<W: World>(&self, world: &W, client: u32) {
        let ticket = world.add(Word(self.dispatcher * WORDS_PER_ROLE), 1);
        world.store(self.slot(ticket), client.into());
    }

    fn pop<W: World>(&self, world: &W, ticket: u64) -> u32 {
        let client = world.wait_until(self.slot(ticket), |client| client != 0);
        world.store(self.slot(ticket), 0);
        client as u32
    }
}

fn dispatchers(roles: u32) -> u32 {
    (roles / 3).clamp(1, 4)
}

pub fn round<W: World>(world: &W) -> Round {
    spawn_others(world, play);
    play(world, 0);
    join_others(world);
    Ok(())
}

fn play<W: World>(world: &W, role: u32) {
    let requests = if W::SEARCHES { 1 } else { world.parameter(1) };
    let queue = Queue::serving(role, world.roles());
    if role == queue.dispatcher {
        (0..requests * u64::from(queue.clients)).for_each(|ticket| complete(world, queue.pop(world, ticket)));
    } else {
        (0..requests).for_each(|earlier| request(world, &queue, role, earlier));
    }
}

fn complete<W: World>(world: &W, client: u32) {
    let request = Request::of(client);
    let (mutex, cond) = (Object(world.load(request.mutex)), Object(world.load(request.cond)));
    LockMode::MUTEX.take(world, mutex, Acquire::Block);
    let completed = world.load_protected(request.completed);
    world.store_protected(request.completed, completed | BEING_COMPLETED);
    must(world, Function::CondSignal, &[cond.into()]);
    world.store_protected(request.completed, completed + 1);
    LockMode::MUTEX.hand_over(world, mutex);
}

/// Set in `completed` only while the dispatcher holds the mutex.
const BEING_COMPLETED: u64 = 1 << 32;

fn request<W: World>(world: &W, queue: &Queue, client: u32, earlier: u64) {
    let request = Request::of(client);
    let submit_locked = world.parameter(0) == 0;
    with_local(world, Primitive::Cond, |cond| {
        with_local(world, Primitive::Mutex, |mutex| {
            world.store(request.mutex, mutex.0);
            world.store(request.cond, cond.0);
            if !submit_locked {
                queue.push(world, client);
                world.approach(mutex);
            }
            LockMode::MUTEX.take(world, mutex, Acquire::Block);
            if submit_locked {
                queue.push(world, client);
            }
            let mut entered_by = Function::MutexLock;
            while world.load_protected(request.completed) == earlier {
                entered_by = Function::CondWait;
                must(world, entered_by, &[cond.into(), mutex.into()]);
                world.reached();
            }
            let completed = world.load_protected(request.completed);
            if completed != earlier + 1 {
                world.report(Violation {
                    kind: Kind::Exclusion,
                    function: entered_by,
                    complaint: "returned while other threads held the mutex",
                    expected: 0,
                    observed: 1,
                });
            }
            LockMode::MUTEX.release(world, mutex);
        });
    });
}
