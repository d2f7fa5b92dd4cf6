//! glibc bugs 14333 and 27749: `exit` goes through its handlers while other threads register more. One then runs
//! twice and another never, or an assertion fails.
//!
//! Only one thread calls `exit`, and `atexit` is thread-safe. C leaves open whether a registration succeeds that
//! does not happen before the call of `exit`, so such a handler need not run, though none may run twice. Those
//! from before must all run, last first, and so must one that a handler registers successfully.

use super::calls::{dawdle, expect, spawn_others};
use super::{Group, Parameter, Round, Teams, Threads, Values, Workload};
use crate::world::{Arg, Errno, Function, Unsupported, Violation, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "exit-handlers",
    groups: &[Group::Regressions, Group::Process],
    summary: "exits while other threads register exit handlers (glibc bugs 14333 and 27749)",
    race: "a handler was being registered while exit ran others",
    parameters: &[Parameter {
        name: "handlers",
        help: "how many are registered beforehand; both libraries keep them in blocks of 32",
        values: Values::Number { usual: &[2, 31], least: 2, most: 62 },
    }],
    tests: &[Function::Exit, Function::Atexit],
    needs_own_process: true,
    threads: Threads { least: 2, stressed: 2, searched: 3, teams: Teams::One },
    words: |roles| FIRST_RUNS + roles * WORDS_EACH,
    role_name: |role, _| if role == 0 { "exiter" } else { "registrar" },
    ..Workload::DEFAULTS
};

/// It is also the argument of a handler from `on_exit`, and is no other handler's.
const STATUS: u8 = 200;

/// Whether the first of the early handlers has run.
const EXITING: Word = Word(0);
/// How many registrars have seen that.
const AWAKE: Word = Word(1);
/// The handlers that must have run in the end, as in role 0's first word of runs.
const DUE: Word = Word(2);
/// A handler's argument is the number of its bit in the words from here on. Each role has its own.
const FIRST_RUNS: u32 = 3;
const WORDS_EACH: u32 = 4;
const HANDLERS_EACH: u64 = 64 * WORDS_EACH as u64;

/// The one that a handler registers.
const NESTED: u64 = 63;

pub fn round<W: World>(world: &W) -> Round {
    let early = world.parameter(0);
    world.set_handler(handler);
    if !(0..early).all(|number| register(world, number)) {
        return Err(Unsupported { function: Function::Atexit, error: Errno::NO_MEMORY });
    }
    world.store(DUE, (1 << early) - 1);
    spawn_others(world, registrar);
    dawdle(world, 64);
    world.exit(STATUS, |world, status| {
        expect(world, Function::Exit, Errno(STATUS.into()), Errno(status.into()));
        if world.load(Word(FIRST_RUNS)) != world.load(DUE) {
            world.report(Violation::wrong(Function::Exit, "ended the process without running a handler"));
        }
    })
}

/// Says whether that succeeded.
fn register<W: World>(world: &W, number: u64) -> bool {
    world.call(Function::Atexit, &[Arg::Handler, Arg::Int(number as i64), Arg::NULL]) == Errno::OK
}

/// The first registration races with the start of `exit`, and the others with the rest of it.
fn registrar<W: World>(world: &W, role: u32) {
    let first = u64::from(role) * HANDLERS_EACH;
    register(world, first);
    world.wait_until(EXITING, |exiting| exiting != 0);
    world.add(AWAKE, 1);
    // At a slow pace `exit` overtakes the registrar, and at a quick one they meet more often.
    let pace = if W::SEARCHES { 1 } else { 1 << world.choose(5) };
    for number in first + 1..first + if W::SEARCHES { 3 } else { HANDLERS_EACH } {
        world.reached();
        register(world, number);
        // glibc has a path of its own for these. They are not counted.
        if number % 2 == 1 {
            world.call(Function::OnExit, &[Arg::Handler, Arg::NULL]);
        }
        dawdle(world, pace);
    }
}

fn handler<W: World>(world: &W, number: u64) {
    let wrong = |complaint| world.report(Violation::wrong(Function::Exit, complaint));
    if number == u64::from(STATUS) {
        return;
    } else if number >= u64::from(world.roles()) * HANDLERS_EACH {
        wrong("gave a handler an argument that nobody had registered");
    }
    let (early, bit) = (world.parameter(0), 1_u64 << (number % 64));
    let ran = world.add(Word(FIRST_RUNS + (number / 64) as u32), bit as i64);
    if ran & bit != 0 {
        wrong("ran a handler twice");
    } else if number < early && (ran & !(1 << NESTED)) != (1 << early) - 2 * bit {
        wrong("passed over a handler, or ran one out of order");
    }
    if number + 1 == early {
        if register(world, NESTED) {
            world.add(DUE, (1_u64 << NESTED) as i64);
        }
        world.store(EXITING, 1);
        world.wait_until(AWAKE, |awake| awake != 0);
    }
}
