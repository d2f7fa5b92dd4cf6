//! What a workload declares about itself.

use crate::world::{Errno, Function, Storage};

numbered! {
    /// A named set of workloads, besides `all`.
    pub enum Group {
        Core = "core",
        /// The workload for each known upstream bug.
        Regressions = "regressions",
        /// These each have every workload that tests one part of the library.
        Mutex = "mutex",
        Rwlock = "rwlock",
        Cond = "cond",
        Sem = "sem",
        Barrier = "barrier",
        Spin = "spin",
        Once = "once",
        Thread = "thread",
        Process = "process",
    }
}

numbered! {
    /// Something that only a world with a kernel of its own can offer.
    pub enum Need {
        ReusedThreadIds = "a kernel that gives a new thread the ID of one that has just exited",
    }
}

/// A workload's name, parameters and needs.
#[derive(Debug)]
pub struct Workload {
    pub name: &'static str,
    pub groups: &'static [Group],
    /// Further groups, which each run only these values of its first parameter.
    pub partly_in: &'static [(Group, &'static [u64])],
    pub summary: &'static str,
    /// What happened in a round that reached the race, completing "In N rounds …".
    pub race: &'static str,
    pub parameters: &'static [Parameter],
    /// What `World::observe` counts.
    pub observations: &'static [&'static str],
    /// The functions under test. A library that lacks one is skipped.
    pub tests: &'static [Function],
    /// Whether it makes releasing calls, and so has a window to aim at.
    pub races_destroy: bool,
    /// Whether it calls `World::time_lock`, so that its lock's throughput can be sampled.
    pub times_lock: bool,
    pub needs: &'static [Need],
    /// Whether a thread is cancelled or calls `pthread_exit`, for which glibc needs a libgcc_s.
    pub unwinds: bool,
    /// Whether a round ends its process or leaves it changed for good. It then has `Teams::One`.
    pub needs_own_process: bool,
    /// How many shares of a budget a search of it gets: more where schedules are long or scenarios many.
    pub shares: u32,
    /// How many times the usual time a search of it gets if the user sets no bound, for a bug that is far rarer.
    pub depth: u32,
    pub left_out: Option<LeftOut>,
    /// Under weak memory, explore checks no promise about memory after this result of this call. The note says why.
    pub unchecked: Option<(Function, Errno, &'static str)>,
    pub threads: Threads,
    /// Whether threads beyond the least number have nothing to do.
    pub has_fixed_roles: bool,
    pub processes: Processes,
    /// How many words a round with this many roles uses.
    pub words: fn(roles: u32) -> u32,
    pub role_name: fn(role: u32, roles: u32) -> &'static str,
}

impl Workload {
    /// For the fields that a workload has no use for.
    pub const DEFAULTS: Self = Self {
        name: "",
        groups: &[],
        partly_in: &[],
        summary: "",
        race: "",
        parameters: &[],
        observations: &[],
        has_fixed_roles: false,
        tests: &[],
        races_destroy: false,
        times_lock: false,
        needs: &[],
        unwinds: false,
        needs_own_process: false,
        shares: 1,
        depth: 1,
        left_out: None,
        unchecked: None,
        threads: Threads::PAIRS,
        processes: Processes::ONE,
        words: |_| 0,
        role_name: |_, _| "thread",
    };

    /// The position of the parameter that says where the object lives, if there is one.
    pub fn storage(&self) -> Option<usize> {
        self.parameters.iter().position(|parameter| parameter.name == Parameter::STORAGE.name)
    }

    /// The position of the parameter that is drawn, if there is one.
    pub fn drawn(&self) -> Option<usize> {
        self.parameters.iter().position(|parameter| matches!(parameter.values, Values::Drawn))
    }

    pub fn is_in(&self, group: Group) -> bool {
        self.groups.contains(&group)
    }
}

/// Values that do not rotate together, because a known bug would then fail the cell only now and then.
/// Fixing any of their parameters brings them back.
#[derive(Clone, Copy, Debug)]
pub struct LeftOut {
    /// Each parameter's position, and its values in the combination.
    pub values: &'static [(usize, &'static [u64])],
    /// What it is and why it is left out, as a sentence.
    pub note: &'static str,
}

impl LeftOut {
    /// `value_of` gives the value of the parameter at a position.
    pub fn covers(&self, value_of: impl Fn(usize) -> u64) -> bool {
        self.values.iter().all(|(parameter, values)| values.contains(&value_of(*parameter)))
    }
}

/// How a workload uses threads.
#[derive(Clone, Copy, Debug)]
pub struct Threads {
    pub least: u32,
    /// The default under stress.
    pub stressed: u32,
    /// The default in a world that searches.
    pub searched: u32,
    pub teams: Teams,
}

/// What stress does with more threads than a round needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Teams {
    /// All of them join one round.
    One,
    /// They form small teams, each running rounds of its own.
    Many,
}

impl Threads {
    /// A race between two threads.
    pub const PAIRS: Self = Self { least: 2, stressed: 2, searched: 2, teams: Teams::Many };
    /// The same, where a thread that leaves before another may take a path of its own.
    pub const PAIRS_OR_TRIO: Self = Self { searched: 3, ..Self::PAIRS };
    /// Everybody on one lock.
    pub const CROWD: Self = Self { least: 2, stressed: 4, searched: 3, teams: Teams::One };

    /// A scenario with so many parts.
    pub const fn cast_of(roles: u32) -> Self {
        Self { least: roles, stressed: roles, searched: roles, teams: Teams::One }
    }
}

/// How a workload uses processes. With more than one, all its roles are in one team.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Processes {
    /// Whether each role is the only thread of a process. These are forked before any thread is started, so
    /// they, and their children, may call what they like.
    pub for_each_role: bool,
    /// Whether the last role is played by the children of `World::fork_child`, and is never spawned.
    pub has_child: bool,
}

impl Processes {
    pub const ONE: Self = Self { for_each_role: false, has_child: false };
    pub const FOR_EACH_ROLE: Self = Self { for_each_role: true, has_child: false };
}

/// Something that `--set` can fix, and that otherwise rotates inside a cell.
#[derive(Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub help: &'static str,
    pub values: Values,
}

/// The values that a parameter takes. The first is the plainest.
#[derive(Debug)]
pub enum Values {
    /// Names, which a round sees as their positions.
    Choice(&'static [&'static str]),
    /// Any number from `least` to `most`; `usual` rotates.
    Number { usual: &'static [u64], least: u64, most: u64 },
    /// Any number up to `MOST_DRAWN` but 0, which stands for none: the engine then draws one for each round.
    Drawn,
}

impl Values {
    /// The bits above the lowest 32 are a version, so that an earlier release's numbers keep their meaning.
    pub const MOST_DRAWN: u64 = Self::draw(u32::MAX);

    /// A number of the newest version.
    pub const fn draw(bits: u32) -> u64 {
        1 << 32 | bits as u64
    }
}

impl Parameter {
    pub const STORAGE: Self = Self::choice("storage", "where the object lives", Storage::NAMES);

    /// 0 unless it is set to 1.
    pub const fn switch(name: &'static str, help: &'static str) -> Self {
        Self { name, help, values: Values::Number { usual: &[0], least: 0, most: 1 } }
    }

    pub const fn choice(name: &'static str, help: &'static str, names: &'static [&'static str]) -> Self {
        Self { name, help, values: Values::Choice(names) }
    }
}
