//! Small legal programs, composed from a number and checked against a model of POSIX.
//!
//! A `Genome` names a program. `sketch` draws its pieces at random, `second_version` varies them, `compose` makes a `Program` of any
//! selection of them, and a `runner` for each thread carries that out, asking the `model` about each result.

mod compose;
mod lead;
mod list;
mod model;
mod program;
mod runner;
mod second_version;
mod sketch;

pub use compose::PLAIN_BITS;
pub use program::*;
pub use sketch::Mix;

use self::list::List;
use self::sketch::{Piece, Sketch};
use super::{Group, Parameter, Round, Teams, Threads, Values, Workload};
use crate::world::{Function, World};

pub const WORKLOAD: Workload = Workload {
    name: "generated",
    partly_in: &[
        (Group::Mutex, &[Mix::Mutex as u64]),
        (Group::Rwlock, &[Mix::Rwlock as u64]),
        (Group::Cond, &[Mix::Cond as u64]),
        (Group::Sem, &[Mix::Sem as u64]),
        (Group::Barrier, &[Mix::Barrier as u64]),
        (Group::Spin, &[Mix::Spin as u64]),
        (Group::Once, &[Mix::Once as u64]),
    ],
    summary: "checks random legal programs against a model of POSIX, and shrinks one that fails",
    race: "two threads were using one object at once",
    parameters: &[
        Parameter::choice("mix", "what the programs use", Mix::NAMES),
        Parameter { name: "program", help: "which program runs", values: Values::Drawn },
        Parameter { name: "omit", help: "a bit for each piece of it to leave out", values: MASK },
        Parameter { name: "plain", help: "a bit for each detail of it to make plain", values: MASK },
    ],
    observations: &[
        "the library declined an object's type, so the default type stood in",
        "the library has no call for a clock, so the timed call stood in",
    ],
    tests: &[
        Function::MutexLock,
        Function::CondWait,
        Function::RwlockRdlock,
        Function::SemWait,
        Function::BarrierWait,
        Function::Once,
    ],
    races_destroy: true,
    shares: 6,
    threads: Threads {
        least: THREADS as u32,
        stressed: THREADS as u32,
        searched: THREADS as u32,
        teams: Teams::Many,
    },
    words: |_| 2 * OBJECTS as u32,
    role_name: |role, _| THREAD_NAMES.get(role as usize).unwrap_or(&"unused thread"),
    ..Workload::DEFAULTS
};

const THREAD_NAMES: [&str; THREADS] = ["thread A", "thread B", "thread C", "thread D"];

const MASK: Values = Values::Number { usual: &[0], least: 0, most: u64::MAX };

/// The workload's parameters, which name one program. Every value of them names a legal one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Genome {
    pub mix: Mix,
    pub number: u64,
    pub omit: u64,
    pub plain: u64,
}

impl Genome {
    /// From the value of each parameter, by its position.
    pub fn read(parameter: impl Fn(usize) -> u64) -> Self {
        let mix = Mix::from_number(parameter(0)).unwrap_or(Mix::Mixed);
        Self { mix, number: parameter(1), omit: parameter(2), plain: parameter(3) }
    }

    pub fn values(self) -> [u64; 4] {
        [self.mix as u64, self.number, self.omit, self.plain]
    }

    /// What the bits of `omit` stand for.
    pub fn pieces(self) -> List<Piece, PIECES> {
        self.sketch().pieces
    }

    pub fn program(self) -> Program {
        compose::compose(&self.sketch(), self.omit, self.plain)
    }

    fn sketch(self) -> Sketch {
        let sketch = sketch::sketch(self.mix, self.number);
        if self.number >> 32 == 0 { sketch } else { second_version::vary(&sketch, self.mix, self.number) }
    }
}

pub fn round<W: World>(world: &W) -> Round {
    lead::lead(world)
}
