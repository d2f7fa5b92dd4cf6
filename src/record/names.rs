//! The named values of records, and how they are written in JSON.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::libc::{Arch, Flavour};
use crate::support::suggest;
use crate::world::Kind;

numbered! {
    /// What a cell concluded.
    pub enum Verdict {
        /// No finding, and the cell provably reached its race.
        Pass = "pass",
        /// At least one finding.
        Fail = "fail",
        /// It ran, but did not reach the floor, or the control was not caught.
        Inconclusive = "inconclusive",
        /// It cannot apply here.
        Skip = "skip",
        /// The harness could not run it.
        Error = "error",
    }
}

numbered! {
    /// Whether a host's cores run several hardware threads.
    #[derive(Default)]
    pub enum Smt {
        On = "on",
        /// The CPU has it, but it is switched off.
        Off = "off",
        #[default]
        Unsupported = "unsupported",
    }
}

numbered! {
    /// What runs a cell.
    pub enum Engine {
        Explore = "explore",
        Stress = "stress",
        Program = "program",
    }
}

impl Engine {
    /// What its `rounds` count.
    pub fn unit(self) -> &'static str {
        match self {
            Self::Explore => "schedule",
            Self::Stress => "round",
            Self::Program => "run",
        }
    }
}

numbered! {
    /// Which CPUs a cell's threads run on.
    pub enum Placement {
        Any = "any",
        SameCpu = "same-cpu",
        SmtSiblings = "smt-siblings",
        SeparateCores = "separate-cores",
        SeparateSockets = "separate-sockets",
        /// One hardware thread of each core.
        SmtOff = "smt-off",
    }
}

numbered! {
    /// Whether the library is told to elide locks.
    pub enum Elision {
        Off = "off",
        On = "on",
    }
}

numbered! {
    /// Explore's memory model.
    pub enum Memory {
        /// That of the library's architecture.
        Native = "native",
        /// Sequential consistency.
        Sc = "sc",
    }
}

numbered! {
    /// The mode of the preload that watches a user's program.
    pub enum Guard {
        None = "none",
        /// Reports the program's own misuse of locks.
        Check = "check",
        /// Reports lock orders that could deadlock.
        Order = "order",
        /// Adds seeded delays round lock operations.
        Shake = "shake",
        /// Lets no unlock finish before the previous unlock of that mutex has.
        Settle = "settle",
        /// The bookkeeping of `Settle` without its guarantee.
        Placebo = "placebo",
    }
}

macro_rules! written_by_name {
    ($($type:ident as $what:literal),+) => {$(
        impl std::str::FromStr for $type {
            type Err = suggest::Unknown;

            fn from_str(name: &str) -> Result<Self, Self::Err> {
                suggest::position($what, name, Self::NAMES).map(|index| Self::ALL[index])
            }
        }

        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.name())
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }
    )+};
}

written_by_name!(
    Arch as "architecture",
    Elision as "elision setting",
    Engine as "engine",
    Flavour as "kind of libc",
    Guard as "guard",
    Kind as "kind of finding",
    Memory as "memory model",
    Placement as "placement",
    Smt as "SMT state",
    Verdict as "verdict"
);
