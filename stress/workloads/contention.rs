//! Every role takes one lock again and again, checking who else is inside and that no update is lost.
//!
//! A lost wake-up leaves a role stuck, which the engine sees. Rounds are short so that later
//! releases have little chance to hide one.

use super::calls::{Acquire, LockMode, chosen, destroy, expect, join_others, must, spawn_others};
use super::priority::{as_peer, own_id};
use super::pthread::HARMLESS_SIGNAL;
use super::setup::{MutexType, Reentry, RwlockType, Sharing};
use super::timing::Timing;
use super::{Group, Parameter, Round, Values};
use crate::world::{
    Arg, Deadline, Errno, Function, Kind, Object, ObjectSpec, Primitive, Role, Violation, Word, World,
};

/// The low half counts shared holders, the high half exclusive ones.
const INSIDE: Word = Word(0);
const EXCLUSIVE: i64 = 1 << 32;
/// Raised by each exclusive holder with a plain load and store.
const COUNTER: Word = Word(1);
const INCREMENTS: Word = Word(2);
/// The `pthread_t` of the role to interrupt. It is one more than `words` gives.
const INTERRUPTED: Word = Word(3);

const TOO_MANY: &str = "let in more threads than the lock allows";

pub const RACE: &str = "a thread asked for the lock while another held it";

numbered! {
    /// How the roles take the lock.
    pub enum Style {
        Block = "lock",
        Try = "trylock",
        Timed = "timedlock",
        /// A timed attempt that may well expire, then a plain one.
        Expiring = "expiring",
        Mixed = "mixed",
    }
}

/// A contention workload has these three parameters, in this order.
pub const ACQUIRE: Parameter = Parameter::choice("acquire", "how the lock is taken", Style::NAMES);
pub const START: Parameter =
    Parameter::choice("start", "whether a waiter is asleep before the first release", &["asleep", "running"]);
pub const TURNS: Parameter = Parameter {
    name: "turns",
    help: "how often each thread takes the lock in a round",
    values: Values::Number { usual: &[1, 32], least: 1, most: 10_000 },
};

/// For a workload with so many other values that a search could not complete a second turn. See `searched_once`.
pub const STRESSED_TURNS: Parameter = Parameter {
    name: "turns",
    help: "how often each real thread takes the lock in a round; explore takes it once",
    values: Values::Number { usual: &[32], least: 1, most: 10_000 },
};

/// The first parameter of a workload that uses `on_chosen_lock`, and the groups that its values belong to.
pub const LOCK: Parameter =
    Parameter::choice("lock", "what the threads contend for", &["mutex", "rwlock", "sem"]);
pub const LOCK_GROUPS: &[(Group, &[u64])] =
    &[(Group::Mutex, &[0]), (Group::Rwlock, &[1]), (Group::Sem, &[2])];

/// Runs `body` with a plain lock of the kind that `LOCK` names.
pub fn on_chosen_lock<W: World>(world: &W, body: impl FnOnce(Contention)) -> Round {
    let (primitive, holds, destroyer) = chosen(
        world,
        0,
        &[
            (Primitive::Mutex, LockModes::Exclusive(LockMode::MUTEX), Function::MutexDestroy),
            (Primitive::Rwlock, LockModes::ReadOrWrite, Function::RwlockDestroy),
            (Primitive::Sem, LockModes::Tokens(1), Function::SemDestroy),
        ],
    );
    world.with_object(ObjectSpec::local(primitive), |lock| {
        match primitive {
            Primitive::Mutex => MutexType::Default.init(world, lock)?,
            Primitive::Rwlock => RwlockType::Default.init(world, lock)?,
            _ => Sharing::Private.init_semaphore(world, lock, 1)?,
        }
        body(Contention::plain(lock, holds));
        destroy(world, destroyer, lock);
        Ok(())
    })
}

pub fn words(_roles: u32) -> u32 {
    3
}

pub fn role_name(_role: u32, _roles: u32) -> &'static str {
    "contender"
}

/// A word that counts who is inside a mutex.
#[derive(Clone, Copy)]
pub struct Occupancy(pub Word);

impl Occupancy {
    /// Runs `work` for a thread that `function` has let in, which must be alone.
    pub fn hold<W: World>(self, world: &W, function: Function, work: impl FnOnce()) {
        Self::require_none(world, function, world.add(self.0, 1) as i64);
        work();
        world.add(self.0, -1);
    }

    /// For a thread that `function` has let in and out, while any other that is inside has been so all along.
    pub fn require_empty<W: World>(self, world: &W, function: Function) {
        Self::require_none(world, function, world.load(self.0) as i64);
    }

    fn require_none<W: World>(world: &W, function: Function, others: i64) {
        if others != 0 {
            world.report(Violation {
                kind: Kind::Exclusion,
                function,
                complaint: TOO_MANY,
                expected: 1,
                observed: others + 1,
            });
        }
    }
}

/// The ways in which a lock can be held.
#[derive(Clone, Copy)]
pub enum LockModes {
    Exclusive(LockMode),
    /// By one writer, or by any number of readers.
    ReadOrWrite,
    /// By as many as the semaphore has tokens.
    Tokens(u32),
}

/// An initialised lock to contend for.
#[derive(Clone, Copy)]
pub struct Contention {
    pub lock: Object,
    pub holds: LockModes,
    /// Roles from this one on only poll. Many threads spinning on few CPUs would take minutes.
    pub first_polling_role: u32,
    pub reentry: Option<Reentry>,
    pub timing: Timing,
    /// Whether the roles run at real-time priority, as role 0 already does.
    pub is_real_time: bool,
    pub style: Style,
    /// Whether role 1 is asleep before the first release.
    pub starts_asleep: bool,
    /// Whether it is then sent a signal.
    pub interrupts: bool,
    pub turns: u16,
}

impl Contention {
    /// As the workload's first three parameters say.
    pub fn new<W: World>(world: &W, lock: Object, holds: LockModes) -> Self {
        Self::plain(lock, holds).by_parameters(world, 0, Style::Block)
    }

    fn plain(lock: Object, holds: LockModes) -> Self {
        Self {
            lock,
            holds,
            first_polling_role: u32::MAX,
            reentry: None,
            timing: Timing::Timed,
            is_real_time: false,
            style: Style::Block,
            starts_asleep: true,
            interrupts: false,
            turns: 1,
        }
    }

    /// Takes the three parameters from position `first` on. The first value of `acquire` stands for `plainest`.
    pub fn by_parameters<W: World>(self, world: &W, first: usize, plainest: Style) -> Self {
        Self {
            style: chosen(world, first, &Style::ALL[plainest as usize..]),
            starts_asleep: world.parameter(first + 1) == 0,
            turns: world.parameter(first + 2).min(if W::SEARCHES { 2 } else { u16::MAX.into() }) as u16,
            ..self
        }
    }

    pub fn searched_once<W: World>(self) -> Self {
        Self { turns: if W::SEARCHES { 1 } else { self.turns }, ..self }
    }

    pub fn run<W: World>(self, world: &W) {
        let weight = self.pick_weight(world, true);
        let hold = self.hold(weight);
        if world.time_lock(self.lock, hold.block, hold.release) {
            return;
        }
        world.self_contained(|| {
            let counter = self.enter(world, weight, Style::Block);
            spawn_others(world, move |world, role| match self.is_real_time {
                true => as_peer(world, || self.contend(world, role)),
                false => self.contend(world, role),
            });
            let target = self.interrupts.then(|| world.wait_until(INTERRUPTED, |id| id != 0));
            if self.starts_asleep {
                world.wait_asleep(Role(1));
            }
            if let Some(id) = target {
                must(world, Function::ThreadKill, &[Arg::Int(id as i64), HARMLESS_SIGNAL]);
            }
            self.leave(world, weight, counter);
        });
        self.contend(world, 0);
        join_others(world);
        let (expected, observed) = (world.load(INCREMENTS) as i64, world.load(COUNTER) as i64);
        if observed != expected {
            let complaint = "let an update to a protected counter get lost";
            world.report(Violation {
                kind: Kind::Exclusion,
                function: hold.block,
                complaint,
                expected,
                observed,
            });
        }
    }

    fn contend<W: World>(self, world: &W, role: u32) {
        if self.interrupts && role == 1 {
            world.store(INTERRUPTED, own_id(world) as u64);
        }
        for _ in 0..self.turns {
            world.self_contained(|| {
                let (weight, counter) = world.self_contained(|| {
                    let (style, weight) = (self.pick_style(world, role), self.pick_weight(world, false));
                    (weight, self.enter(world, weight, style))
                });
                world.linger();
                self.leave(world, weight, counter);
            });
        }
    }

    fn pick_style<W: World>(self, world: &W, role: u32) -> Style {
        match self.style {
            _ if role >= self.first_polling_role => Style::Try,
            Style::Mixed => Style::ALL[world.choose(Style::Mixed as u32) as usize],
            style => style,
        }
    }

    /// What the next holder adds to `INSIDE`.
    fn pick_weight<W: World>(self, world: &W, prefer_exclusive: bool) -> i64 {
        match self.holds {
            LockModes::Exclusive(_) | LockModes::Tokens(1) => EXCLUSIVE,
            LockModes::ReadOrWrite if prefer_exclusive || world.choose(2) == 0 => EXCLUSIVE,
            LockModes::ReadOrWrite | LockModes::Tokens(_) => 1,
        }
    }

    fn hold(self, weight: i64) -> LockMode {
        match self.holds {
            LockModes::Exclusive(hold) => hold,
            LockModes::ReadOrWrite if weight == EXCLUSIVE => LockMode::WRITE,
            LockModes::ReadOrWrite => LockMode::READ,
            LockModes::Tokens(_) => LockMode::TOKEN,
        }
    }

    /// Begins a critical section, and returns the counter. The plain accesses come first and last, next to
    /// the lock's own fences.
    fn enter<W: World>(self, world: &W, weight: i64, style: Style) -> u64 {
        let hold = self.hold(weight).with(self.timing);
        world.reached_if_set(INSIDE);
        let how = match style {
            Style::Try => Acquire::Try,
            Style::Timed => Acquire::Timed,
            _ => Acquire::Block,
        };
        if self.reentry.is_some() {
            expect(world, hold.release, Errno::NOT_PERMITTED, world.call(hold.release, &[self.lock.into()]));
        }
        world.self_contained(|| {
            if !(style == Style::Expiring && hold.take_by(world, self.lock, Deadline::Imminent)) {
                hold.take(world, self.lock, how);
            }
        });
        let counter = world.load_protected(COUNTER);
        let others = world.count(INSIDE, weight);
        let (exclusive, shared) = ((others >> 32) as u32, others as u32);
        let room = match self.holds {
            LockModes::Tokens(tokens) => tokens,
            LockModes::ReadOrWrite if weight != EXCLUSIVE && exclusive == 0 => u32::MAX,
            _ => 1,
        };
        if exclusive + shared >= room {
            world.report(Violation {
                kind: Kind::Exclusion,
                function: hold.function(how),
                complaint: TOO_MANY,
                expected: room.into(),
                observed: (exclusive + shared + 1).into(),
            });
        }
        if let Some(reentry) = self.reentry {
            reentry.check(world, hold, self.lock, how);
        }
        counter
    }

    fn leave<W: World>(self, world: &W, weight: i64, counter: u64) {
        if weight == EXCLUSIVE {
            world.count(INCREMENTS, 1);
        }
        world.count(INSIDE, -weight);
        if weight == EXCLUSIVE {
            world.store_protected(COUNTER, counter + 1);
        }
        self.hold(weight).release(world, self.lock);
    }
}
