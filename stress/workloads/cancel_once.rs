//! Cancels a thread inside a `pthread_once` routine, while others call it with routines of their own.
//!
//! POSIX's page says that `pthread_once` is no cancellation point, and that if the routine is one and is cancelled, the
//! effect on the control is as if `pthread_once` had never been called. So one of the others must then run its routine,
//! and none may return before that. The victim's routine is a function of the library that takes no argument.

use super::calls::{chosen, expect, must};
use super::cancellation::{self, RETURN, Victim, nothing_to_undo, with_handler};
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Arg, Errno, Function, Object, ObjectSpec, Primitive, Role, Violation, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "cancel-once",
    groups: &[Group::Once, Group::Thread, Group::Regressions],
    summary: "cancels a thread inside a once routine, which the next caller must then run (LR-21)",
    race: "a thread was cancelled inside the routine",
    parameters: &[Parameter::choice("routine", "the victim's routine", &["pause", "testcancel"])],
    tests: &[Function::ThreadCancel, Function::CleanupPush, Function::Once, Function::Pause],
    unwinds: true,
    threads: Threads { searched: 4, stressed: 4, ..Threads::cast_of(3) },
    words: |_| cancellation::WORDS + 2,
    role_name: |role, _| cancellation::role_name(role, "caller"),
    ..Workload::DEFAULTS
};

/// How often a routine other than the victim's has run.
const RUNS: Word = Word(cancellation::WORDS);
/// How many calls have returned before that.
const EARLY: Word = Word(cancellation::WORDS + 1);

pub fn round<W: World>(world: &W) -> Round {
    world.with_object(ObjectSpec::local(Primitive::Once), |control| {
        [0, 2].into_iter().for_each(|offset| world.poke(control, offset, 0));
        let routine = chosen(world, 0, &[Function::Pause, Function::Testcancel]);
        let victim = Victim::start(world, move |world| {
            let call = || must(world, Function::Once, &[control.into(), Arg::Function(routine)]);
            with_handler(world, nothing_to_undo, 0, call);
            RETURN
        })?;
        // This routine does not wait for the request.
        let is_early = routine == Function::Testcancel;
        if is_early {
            victim.cancel(world);
        }
        victim.await_any_moment(world);
        let callers = 2..world.roles();
        callers.clone().for_each(|role| world.spawn(Role(role), move |world| call(world, control)));
        if !is_early {
            callers.clone().take(world.choose(3) as usize).for_each(|role| _ = world.wait_asleep(Role(role)));
            victim.cancel(world);
        }
        let is_cancelled = victim.join(world);
        callers.for_each(|role| world.join(Role(role)));

        let accuse = |complaint| world.report(Violation::wrong(Function::Once, complaint));
        if world.load(RUNS) > 1 {
            accuse("ran a routine again after one had returned");
        } else if is_cancelled && world.load(EARLY) > 0 {
            accuse("returned although the only routine to run had been cancelled");
        } else if is_cancelled {
            world.reached();
        }
        Ok(())
    })
}

fn call<W: World>(world: &W, control: Object) {
    expect(world, Function::Once, Errno::OK, world.once(control, &|| _ = world.add(RUNS, 1)));
    if world.load(RUNS) == 0 {
        world.add(EARLY, 1);
    }
}
