//! Several roles create and delete keys, while their threads set values for them and exit.
//!
//! POSIX promises that keys which exist together differ, that a new key or a new thread starts with no value, and
//! that an exiting thread clears each value and gives it to its key's destructor, again if that sets another. A key
//! may be deleted while it has values, and nobody names it afterwards. A deletion that races with the exit may or
//! may not come in time to stop the destructor, but the value is never another key's.

use super::calls::{chosen, dawdle, expect, must};
use super::creators::{self, Creator};
use super::pthread::Pthread;
use super::variable::{value_of, with_variable};
use super::{Group, Parameter, Round, Teams, Threads, Values, Workload};
use crate::world::{Arg, Ending, Errno, Function, Unsupported, Violation, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "thread-keys",
    groups: &[Group::Thread],
    summary: "creates and deletes keys while threads with values for them exit",
    race: "a key was created while another creator was at work",
    parameters: &[
        Parameter::choice("delete", "when a key is deleted, as to its thread's exit", Delete::NAMES),
        Parameter {
            name: "keys",
            help: "how many other keys exist; glibc allocates room for the values of all but the first 32",
            values: Values::Number { usual: &[0, MOST_SPARES as u64], least: 0, most: MOST_SPARES as u64 },
        },
        Parameter::switch(
            "heir",
            "1 gives a destructor only to the key that takes a deleted one's place (LR-4)",
        ),
    ],
    tests: &[
        Function::KeyCreate,
        Function::KeyDelete,
        Function::Getspecific,
        Function::Setspecific,
        Function::ThreadCreate,
        Function::ThreadJoin,
    ],
    threads: Threads { least: 4, stressed: 4, searched: 4, teams: Teams::One },
    words: |roles| FIRST_OWN + OWN_WORDS * (roles / 2),
    role_name: creators::role_name,
    ..Workload::DEFAULTS
};

numbered! {
    pub enum Delete {
        After = "after",
        /// In these two, a new key then takes its place.
        Before = "before",
        During = "during",
    }
}

const MOST_SPARES: usize = 32;
const RESULT: u64 = 0x1234_5678_9abc;

/// How many creators have begun and not ended.
const AT_WORK: Word = Word(1);
/// A key that outlives every thread.
const COMMON_KEY: Word = Word(2);
const FIRST_OWN: u32 = 3;
const OWN_WORDS: u32 = 4;

/// A creator's words. Each value that its thread sets is the number of the word that counts its destructor.
#[derive(Clone, Copy)]
struct Own {
    /// Its key, plus one, while that exists.
    key: Word,
    stage: Word,
    own_runs: Word,
    common_runs: Word,
}

const VALUES_SET: u64 = 1;
const KEY_REPLACED: u64 = 2;

impl Own {
    fn of(creator: u32) -> Self {
        let [key, stage, own_runs, common_runs] =
            [0, 1, 2, 3].map(|word| Word(FIRST_OWN + OWN_WORDS * creator + word));
        Self { key, stage, own_runs, common_runs }
    }
}

#[derive(Clone, Copy)]
struct Key(u64);

impl Key {
    fn create<W: World>(world: &W, destructor: Arg) -> Result<Self, Unsupported> {
        let function = Function::KeyCreate;
        with_variable(world, Some(0), |key| {
            match world.call(function, &[key.into(), destructor]) {
                error @ (Errno::AGAIN | Errno::NO_MEMORY) => return Err(Unsupported { function, error }),
                result => expect(world, function, Errno::OK, result),
            }
            Ok(Self(value_of(world, key) as u64))
        })
    }

    fn delete<W: World>(self, world: &W) {
        must(world, Function::KeyDelete, &[Arg::Int(self.0 as i64)]);
    }

    fn set<W: World>(self, world: &W, value: Word) {
        must(world, Function::Setspecific, &[Arg::Int(self.0 as i64), Arg::Int(value.0.into())]);
    }

    fn check<W: World>(self, world: &W, expected: i64, complaint: &'static str) {
        let observed = world.call_for_value(Function::Getspecific, &[Arg::Int(self.0 as i64)]);
        if observed != expected {
            world.report(Violation {
                expected,
                observed,
                ..Violation::wrong(Function::Getspecific, complaint)
            });
        }
    }
}

pub fn round<W: World>(world: &W) -> Round {
    ending_by(world, Ending::Return)
}

pub fn ending_by<W: World>(world: &W, end: fn(u64) -> Ending) -> Round {
    let mut spares = [None; MOST_SPARES];
    spares[..world.parameter(1) as usize].fill_with(|| Key::create(world, Arg::NULL).ok());
    let outcome = Key::create(world, Arg::Handler).and_then(|common| {
        world.store(COMMON_KEY, common.0);
        let outcome = creators::in_each(world, world.roles() / 2, move |world, creator| {
            if world.add(AT_WORK, 1) != 0 {
                world.reached();
            }
            // The second thread may get the first one's stack, and its key the first one's number.
            let outcome = live(world, creator, end).and_then(|()| live(world, creator, end));
            world.add(AT_WORK, -1);
            outcome
        });
        common.delete(world);
        outcome
    });
    spares.into_iter().flatten().for_each(|key| key.delete(world));
    outcome
}

fn live<W: World>(world: &W, creator: Creator, end: fn(u64) -> Ending) -> Round {
    let (own, delete) = (Own::of(creator.number), chosen(world, 0, Delete::ALL));
    let key = claim(world, creator, if has_destructor(world) { Arg::Handler } else { Arg::NULL })?;
    let thread = Pthread::playing(world, creator.child(), Arg::NULL, move |world| {
        routine(world, own, key, delete);
        end(RESULT)
    });
    let mut replacement = Ok(key);
    if thread.is_ok() && delete != Delete::After {
        world.wait_until(own.stage, |stage| stage == VALUES_SET);
        dawdle(world, 64);
        give_up(world, own, key);
        replacement = claim(world, creator, Arg::Handler);
        world.store(own.stage, KEY_REPLACED);
    }
    let joined = thread.map(|thread| {
        thread.join_for(world, RESULT);
        world.join(creator.child());
        judge(world, own, delete);
    });
    give_up(world, own, replacement?);
    joined
}

/// Whether the key that a thread sets a value for has one.
fn has_destructor<W: World>(world: &W) -> bool {
    world.parameter(2) == 0
}

/// Creates the creator's key, which must differ from everybody else's.
fn claim<W: World>(world: &W, creator: Creator, destructor: Arg) -> Result<Key, Unsupported> {
    let key = Key::create(world, destructor)?;
    world.store(Own::of(creator.number).key, key.0 + 1);
    let is_taken = |other: Creator| world.load(Own::of(other.number).key) == key.0 + 1;
    if key.0 == world.load(COMMON_KEY) || creator.others().any(is_taken) {
        world.report(Violation::wrong(Function::KeyCreate, "gave out a key that was in use"));
    }
    Ok(key)
}

fn give_up<W: World>(world: &W, own: Own, key: Key) {
    world.store(own.key, 0);
    key.delete(world);
}

fn routine<W: World>(world: &W, own: Own, key: Key, delete: Delete) {
    world.set_handler(destructor);
    for (key, value) in [(key, own.own_runs), (Key(world.load(COMMON_KEY)), own.common_runs)] {
        key.check(world, 0, "gave a new thread a value");
        key.set(world, value);
        key.check(world, value.0.into(), "did not give the value that the thread had set");
    }
    world.store(own.stage, VALUES_SET);
    if delete == Delete::Before {
        world.wait_until(own.stage, |stage| stage == KEY_REPLACED);
        if let Some(replacement) = world.load(own.key).checked_sub(1) {
            Key(replacement).check(world, 0, "gave a value for a new key");
        }
    }
    dawdle(world, 64);
}

/// The common key's sets its value once more.
fn destructor<W: World>(world: &W, value: u64) {
    let own = Own::of(((value as u32).saturating_sub(FIRST_OWN) / OWN_WORDS).min(world.roles() / 2 - 1));
    if value == u64::from(own.common_runs.0) {
        let common = Key(world.load(COMMON_KEY));
        common.check(world, 0, "still gave a value that was being destroyed");
        if world.add(own.common_runs, 1) == 0 {
            common.set(world, own.common_runs);
        }
    } else if value == u64::from(own.own_runs.0) {
        world.add(own.own_runs, 1);
    } else {
        world.report(Violation::wrong(
            Function::ThreadExit,
            "gave a destructor a value that no thread had set",
        ));
    }
}

/// Also readies the words for the next thread.
fn judge<W: World>(world: &W, own: Own, delete: Delete) {
    const MISCOUNTED: &str = "did not run a key's destructor once for each value";
    let (allowed, complaint) = match delete {
        Delete::After if has_destructor(world) => (1..=1, MISCOUNTED),
        Delete::During if has_destructor(world) => (0..=1, MISCOUNTED),
        _ => (0..=0, "gave a destructor the value of another key, or of a deleted one"),
    };
    for (word, allowed, complaint) in
        [(own.own_runs, allowed, complaint), (own.common_runs, 2..=2, MISCOUNTED)]
    {
        let observed = world.load(word) as i64;
        if !allowed.contains(&observed) {
            let violation = Violation::wrong(Function::ThreadExit, complaint);
            world.report(Violation { expected: *allowed.end(), observed, ..violation });
        }
        world.store(word, 0);
    }
    world.store(own.stage, 0);
}
