//! What the workloads that cancel a thread share: the victim, its clean-up handler, and the checks on both.
//!
//! From POSIX's section 2.9.5. A request is acted on only while cancellation is enabled, and if it is deferred, only at
//! a cancellation point. The thread then disables cancellation, runs each handler that it has pushed and not popped,
//! and ends with `PTHREAD_CANCELED`. A thread's ID lives until it is joined, so a request may come however late.

use super::calls::expect;
use super::pthread::Pthread;
use super::variable::{value_of, with_variable};
use crate::world::{Arg, Ending, Errno, Function, Handler, Role, Unsupported, Violation, Word, World};

pub const VICTIM: Role = Role(1);

/// The victim's `Stage`.
const STAGE: Word = Word(0);
/// How many calls of `pthread_cancel` have returned.
pub const REQUESTS: Word = Word(1);
/// How many words this file uses.
pub const WORDS: u32 = 2;

#[derive(Clone, Copy)]
enum Stage {
    /// Its handler is pushed.
    HandlerPushed = 1,
    CleaningUp,
    CleanedUp,
    /// It has popped the handler without running it.
    Finished,
}

/// `PTHREAD_CANCELED`.
const CANCELED: i64 = -1;
const OWN_RESULT: i64 = 7;

/// What a thread that is not cancelled ends with.
pub const RETURN: Ending = Ending::Return(OWN_RESULT as u64);

pub fn role_name(role: u32, others: &'static str) -> &'static str {
    match Role(role) {
        Role(0) => "canceller",
        VICTIM => "victim",
        _ => others,
    }
}

/// Runs the victim's `body` with `handler` pushed. The handler must do its work through `clean_up`.
pub fn with_handler<W: World>(world: &W, handler: Handler<W>, argument: u64, body: impl FnOnce()) {
    world.set_handler(handler);
    world.with_cleanup_buffer(|buffer| {
        world.call_for_value(Function::CleanupPush, &[buffer, Arg::Handler, Arg::Int(argument as i64)]);
        world.store(STAGE, Stage::HandlerPushed as u64);
        body();
        world.call_for_value(Function::CleanupPop, &[buffer, Arg::Int(0)]);
    });
    world.store(STAGE, Stage::Finished as u64);
}

pub fn clean_up<W: World>(world: &W, work: impl FnOnce()) {
    match world.load(STAGE) {
        stage if stage == Stage::HandlerPushed as u64 => world.store(STAGE, Stage::CleaningUp as u64),
        stage if stage == Stage::Finished as u64 => {
            accuse(world, "ran a clean-up handler that had been popped")
        }
        _ => world.report(Violation {
            expected: 1,
            observed: 2,
            ..Violation::wrong(Function::ThreadCancel, "ran a clean-up handler more than once")
        }),
    }
    work();
    // Cancellation is disabled by now.
    world.call_for_value(Function::Testcancel, &[]);
    world.store(STAGE, Stage::CleanedUp as u64);
}

/// The handler of a victim that holds nothing.
pub fn nothing_to_undo<W: World>(world: &W, _: u64) {
    clean_up(world, || {});
}

pub fn accuse<W: World>(world: &W, complaint: &'static str) -> ! {
    world.report(Violation::wrong(Function::ThreadCancel, complaint))
}

/// The thread that plays `VICTIM`.
#[derive(Clone, Copy)]
pub struct Victim(Pthread);

impl Victim {
    pub fn start<W: World>(
        world: &W,
        body: impl FnOnce(&W) -> Ending + Copy + Send + 'static,
    ) -> Result<Self, Unsupported> {
        Pthread::playing(world, VICTIM, Arg::NULL, body).map(Self)
    }

    /// Waits until it has pushed its handler.
    pub fn await_handler<W: World>(self, world: &W) {
        world.wait_until(STAGE, |stage| stage != 0);
    }

    /// Waits until it is blocked in a call, and says whether it is.
    pub fn await_sleep<W: World>(self, world: &W) -> bool {
        self.await_handler(world);
        world.wait_asleep(VICTIM)
    }

    /// Picks when the request comes: with the victim asleep, on its way there, or perhaps not yet started.
    pub fn await_any_moment<W: World>(self, world: &W) {
        match world.choose(4) {
            0 | 1 => _ = self.await_sleep(world),
            2 => self.await_handler(world),
            _ => {}
        }
    }

    pub fn cancel<W: World>(self, world: &W) {
        match world.call(Function::ThreadCancel, &[self.0.id()]) {
            // POSIX.1-2001 allowed this once the thread had exited.
            Errno::NO_SUCH_THREAD => {}
            result => expect(world, Function::ThreadCancel, Errno::OK, result),
        }
        world.add(REQUESTS, 1);
    }

    /// Makes the request just before `event` or just after.
    pub fn cancel_around<W: World>(self, world: &W, event: impl FnOnce()) {
        if world.choose(2) == 0 {
            event();
            self.cancel(world);
        } else {
            self.cancel(world);
            event();
        }
    }

    /// Repeats `action` for as long as the library may be undoing the victim's call, and says how often.
    pub fn while_unwinding<W: World>(self, world: &W, action: impl Fn()) -> u64 {
        let is_unwinding = |_: &u32| world.load(STAGE) <= Stage::HandlerPushed as u64;
        // One that gives way lasts longer, and one that does not takes up more of the victim's preemptions.
        let gives_way = world.choose(3) == 0;
        let turns = (0..if gives_way { 32 } else { 96 }).take_while(is_unwinding).inspect(|_| {
            action();
            if gives_way {
                world.back_off();
            }
        });
        turns.count() as u64
    }

    /// Joins it, and says whether it was cancelled.
    pub fn join<W: World>(self, world: &W) -> bool {
        self.join_with(world, false)
    }

    /// As `join`. A victim that `ends_asynchronously` may be cancelled after it has popped its handler.
    pub fn join_with<W: World>(self, world: &W, ends_asynchronously: bool) -> bool {
        let result = with_variable(world, None, |result| {
            let joined = world.call(Function::ThreadJoin, &[self.0.id(), result.into()]);
            expect(world, Function::ThreadJoin, Errno::OK, joined);
            value_of(world, result)
        });
        world.forget(VICTIM);
        let stage = world.load(STAGE);
        let (has_finished, has_cleaned_up) =
            (stage == Stage::Finished as u64, stage == Stage::CleanedUp as u64);
        match result {
            OWN_RESULT if has_finished => false,
            CANCELED if has_cleaned_up || (has_finished && ends_asynchronously) => true,
            CANCELED if has_finished || stage == 0 => {
                accuse(world, "took effect outside any cancellation point")
            }
            CANCELED => accuse(world, "ended a thread without running its clean-up handler to the end"),
            _ => world.report(Violation::wrong(
                Function::ThreadJoin,
                "gave a result that the thread did not end with",
            )),
        }
    }
}
