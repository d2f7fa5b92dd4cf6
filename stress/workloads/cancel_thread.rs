//! Cancels a thread, from one or several others, as it changes its cancelability, joins another thread, or ends.
//!
//! By POSIX's section 2.9.5, a request stays pending while cancellation is disabled, and one that has been made is acted
//! on before `pthread_testcancel` returns. While its type is asynchronous, the victim calls only
//! `pthread_setcancelstate` and `pthread_setcanceltype`, which are async-cancel-safe. The page on `pthread_join` says
//! that a cancelled join leaves its target joinable. Every canceller is done before the victim is joined.
//!
//! A return from the start routine is an implicit `pthread_exit`, which POSIX does not make async-cancel-safe. Many
//! programs rely on it all the same, so `return-async=1` tests it, but only on request.
//!
//! In glibc bug 32782, the signal for a request arrives while the victim is already unwinding, and starts that again.

use super::calls::{Acquire, LockMode, chosen, dawdle, expect, must};
use super::cancellation::{self, REQUESTS, RETURN, Victim, accuse, clean_up, with_handler};
use super::pthread::Pthread;
use super::setup::with_semaphore;
use super::variable::with_variable;
use super::{Group, Parameter, Round, Threads, Values, Workload};
use crate::world::{Arg, Ending, Errno, Function, Object, Role, Violation, Word, World};

numbered! {
    /// What the victim is doing.
    pub enum Doing {
        /// Calling `pthread_testcancel`.
        Testing = "testing",
        /// The same, with cancellation disabled around each call.
        Disabling = "disabling",
        /// Switching to the asynchronous type and back.
        Switching = "switching",
        Joining = "joining",
        /// Returning, with no cancellation point on its way.
        Returning = "returning",
        /// Switching once more after its handler is popped, as its last act.
        Leaving = "leaving",
        /// Switching, and disabling cancellation while it is asynchronous. This is for `cancel-late`.
        Shielding = "shielding",
    }
}

pub const WORKLOAD: Workload = Workload {
    name: "cancel-thread",
    groups: &[Group::Thread, Group::Regressions],
    summary: "cancels a thread as it changes its cancelability, joins another, or ends (glibc bug 32782)",
    race: "a request was made before the victim had been joined",
    parameters: &[
        Parameter::choice(
            "victim",
            "what the victim is doing",
            Doing::NAMES.split_at(Doing::Shielding as usize).0,
        ),
        Parameter {
            name: "return-async",
            help: "1 has a leaving victim return while it is asynchronous, which POSIX leaves undefined",
            values: Values::Number { usual: &[0], least: 0, most: 1 },
        },
    ],
    tests: &[
        Function::ThreadCancel,
        Function::CleanupPush,
        Function::Testcancel,
        Function::Setcancelstate,
        Function::Setcanceltype,
        Function::ThreadJoin,
    ],
    unwinds: true,
    shares: 3,
    threads: Threads::cast_of(3),
    words: |_| cancellation::WORDS + 2,
    role_name: |role, _| cancellation::role_name(role, "canceller"),
    ..Workload::DEFAULTS
};

/// A `Shield`, which only the victim uses.
const SHIELD: Word = Word(cancellation::WORDS);
/// 1 once the requests are about to be made, and 2 once all have been.
const ASKING: Word = Word(cancellation::WORDS + 1);

/// Why no request may be acted on at present.
#[derive(Clone, Copy)]
enum Shield {
    None,
    Disabled,
    NoCancellationPoint,
}

#[derive(Clone, Copy)]
struct Scene {
    doing: Doing,
    /// For the setting that a call replaces.
    old: Object,
    /// Nothing but a target of `Doing::Joining` gets a token from it.
    gate: Object,
    target: Option<Pthread>,
}

pub fn round<W: World>(world: &W) -> Round {
    cancel_while(world, chosen(world, 0, Doing::ALL))
}

pub fn cancel_while<W: World>(world: &W, doing: Doing) -> Round {
    with_semaphore(world, |gate| {
        let target =
            (doing == Doing::Joining).then(|| Pthread::calling(world, Function::SemWait, gate.into()));
        let target = target.transpose()?;
        let open_gate = || target.iter().for_each(|_| LockMode::TOKEN.release(world, gate));
        let is_cancelled = with_variable(world, None, |old| {
            let scene = Scene { doing, old, gate, target };
            let victim = Victim::start(world, move |world| scene.play(world)).inspect_err(|_| open_gate())?;
            match doing {
                Doing::Joining => victim.await_any_moment(world),
                _ => victim.await_handler(world),
            }
            world.store(ASKING, 1);
            let others = 2..if world.choose(2) == 0 { world.roles() } else { 2 };
            others.clone().for_each(|role| world.spawn(Role(role), move |world| victim.cancel(world)));
            dawdle(world, 32);
            victim.cancel_around(world, open_gate);
            others.for_each(|role| world.join(Role(role)));
            world.store(ASKING, 2);
            world.reached();
            Ok(victim.join_with(world, doing == Doing::Leaving))
        });
        if let Some(target) = target.filter(|_| is_cancelled != Ok(false)) {
            target.join(world);
        }
        is_cancelled.map(drop)
    })
}

impl Scene {
    fn play<W: World>(self, world: &W) -> Ending {
        let doing = self.doing;
        let is_asynchronous = matches!(doing, Doing::Switching | Doing::Shielding);
        with_handler(world, check_shield, is_asynchronous.into(), || {
            if let Some(target) = self.target {
                return target.join(world);
            }
            world.wait_until(ASKING, |asking| asking > 0);
            if matches!(doing, Doing::Returning | Doing::Leaving) {
                return shield(world, Shield::NoCancellationPoint);
            }
            self.repeat(world);
            if is_asynchronous {
                // Such a request takes its time to arrive.
                LockMode::TOKEN.take(world, self.gate, Acquire::Block);
            }
            world.wait_until(REQUESTS, |requests| requests > 0);
            test(world);
        });
        if doing == Doing::Leaving {
            self.set(world, Function::Setcanceltype, true);
            if world.parameter(1) == 0 {
                self.set(world, Function::Setcanceltype, false);
            }
        }
        RETURN
    }

    fn repeat<W: World>(self, world: &W) {
        let doing = self.doing;
        let disabled = |action: &dyn Fn()| {
            self.set(world, Function::Setcancelstate, true);
            shield(world, Shield::Disabled);
            action();
            shield(world, Shield::None);
            self.set(world, Function::Setcancelstate, false);
        };
        for _ in
            (0..if W::SEARCHES { 2 } else { 2000 }).take_while(|turn| *turn < 2 || world.load(REQUESTS) == 0)
        {
            match doing {
                Doing::Testing => test(world),
                Doing::Disabling => disabled(&|| _ = world.call_for_value(Function::Testcancel, &[])),
                _ => {
                    self.set(world, Function::Setcanceltype, true);
                    if doing == Doing::Shielding {
                        disabled(&|| must(world, Function::Setcanceltype, &[Arg::Int(1), self.old.into()]));
                    }
                    self.set(world, Function::Setcanceltype, false);
                }
            }
        }
    }

    /// Disables cancellation or makes it asynchronous, or else undoes that. Both libraries number those 1 and 0.
    fn set<W: World>(self, world: &W, function: Function, is_on: bool) {
        expect(world, function, Errno::OK, world.call(function, &[Arg::Int(is_on.into()), self.old.into()]));
        if world.peek(self.old, 0) != u16::from(!is_on) {
            world.report(Violation::wrong(function, "replaced a setting that the thread had not made"));
        }
    }
}

/// A plain store, which is safe to cancel.
fn shield<W: World>(world: &W, shield: Shield) {
    world.store_protected(SHIELD, shield as u64);
}

fn test<W: World>(world: &W) {
    let is_pending = world.load(REQUESTS) > 0;
    world.call_for_value(Function::Testcancel, &[]);
    if is_pending {
        world.report(Violation::wrong(Function::Testcancel, "returned although a request was pending"));
    }
}

/// A handler that `lingers` is still running when the last canceller's signal comes.
fn check_shield<W: World>(world: &W, lingers: u64) {
    clean_up(world, || match world.load_protected(SHIELD) {
        shield if shield == Shield::None as u64 => {
            _ = world.wait_until(ASKING, move |asking| lingers == 0 || asking == 2)
        }
        shield if shield == Shield::Disabled as u64 => {
            accuse(world, "took effect while cancellation was disabled")
        }
        _ => accuse(world, "took effect outside any cancellation point"),
    });
}
