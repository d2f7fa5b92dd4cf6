//! A user's program as the subject of a simulation.
//!
//! `boot` runs it up to its first thread. `calls` watches its allocator and its locks at breakpoints. `learn` runs the
//! first schedules, in which `races` finds the sites, and `space` has the rest switch there. `describe` and `timeline`
//! put a failure in the program's own terms.

mod boot;
mod calls;
mod describe;
mod environment;
mod failure;
mod heap;
mod hooks;
mod judge;
mod learn;
mod misuse;
mod present;
mod races;
mod recipe;
mod run;
mod snapshot;
mod space;
mod subject;
mod timeline;

pub use recipe::change;
pub use run::{instructions_run, replay, run};

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::finding::minimise;
use super::simulation::{self, Simulation};
use crate::diagnose::registers::Registers;
use crate::emulator::kernel::{Machine, Syscall, ThreadId};
use boot::Image;
use calls::Calls;
use hooks::SyncFunction;
use races::{Races, Sites};

type ProgramSimulation = Simulation<UserProgram>;
type Ending = simulation::End<UserProgram>;
type Flow<T = ()> = simulation::Flow<UserProgram, T>;
type Event = simulation::Event<u64, ProgramEvent>;
/// Its scenario says whether the schedule has weak memory.
type Case = minimise::Case<bool>;

/// For how long a schedule may keep threads from running, in all.
const MAX_DELAY: std::time::Duration = std::time::Duration::from_millis(100);
const MAX_INSTRUCTIONS: u64 = 500_000_000;

pub struct UserProgram {
    image: Arc<Image>,
    sites: Arc<Sites>,
    /// The refusals that a schedule has survived, once that is known. A failure after any other is an error.
    harmless: Option<Vec<Refusal>>,
    /// Whether `--ignore` matches each failure, by a hash of what it could match.
    ignored: RefCell<FxHashMap<u64, bool>>,

    calls: Calls,
    /// How many threads the schedule has had.
    threads: u32,
    /// Accesses are compared while this is `Some`.
    races: Option<Races>,
    recording: Recording,
    /// The thread whose access is being judged, and that instruction. Its own counter has moved on.
    accessing: Option<(ThreadId, u64)>,
}

/// Something that the program did not get, and might have got on a real machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    Call(Syscall),
    Variable(String),
}

/// What goes with a trace.
#[derive(Default)]
struct Recording {
    /// The words whose accesses are in it, as in `Races::contended`.
    words: FxHashSet<u64>,
    /// The positions of the events at which a stack is wanted, and those stacks once they are taken.
    stacks: BTreeMap<usize, Option<StackCopy>>,
}

/// Where a thread was.
struct StackCopy {
    tid: u32,
    registers: Registers,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProgramEvent {
    Accessed { pc: u64, address: u64, size: u8, before: u64, after: Option<u64> },
    Called { function: &'static SyncFunction, object: u64, is_own: bool },
    Freed(u64),
}

impl UserProgram {
    fn simulate(image: Arc<Image>, machine: Machine) -> ProgramSimulation {
        let subject = Self {
            calls: image.calls.clone(),
            image,
            sites: Arc::default(),
            harmless: None,
            ignored: RefCell::default(),
            threads: 0,
            races: None,
            recording: Recording::default(),
            accessing: None,
        };
        Simulation::new(machine, subject)
    }
}

impl ProgramSimulation {
    /// All that the program has printed, from its start.
    fn output(&self) -> Vec<u8> {
        [&self.subject.image.output, self.machine.output()].concat()
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Call(syscall) => write!(f, "a use of the system call {syscall}"),
            Self::Variable(name) => write!(f, "the variable {name}, which only --env passes on"),
        }
    }
}
