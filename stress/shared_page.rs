//! The memory that the harness and its worker share. It outlives a worker that crashes or is killed.
//!
//! Both sides are built together for one architecture, so the layout needs no version. All zeroes is
//! a valid shared page. The tested library could scribble on it, so the harness checks every number it reads.

// Each side uses its own half of this.
#![allow(dead_code)]

use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, Ordering::*};

use crate::world::{Conventions, Function, Kind, Shape};

pub const MAX_THREADS: usize = 4096;
pub const MAX_PARAMETERS: usize = 8;
pub const MAX_VALUES: usize = 16;
pub const MAX_OBSERVATIONS: usize = 16;
pub const MAX_REPORTS: usize = 32;
pub const MAX_MAPS: usize = 1 << 18;
pub const LONGEST_SYMBOL: usize = 511;
/// The most damaged bytes that a report shows.
pub const EVIDENCE: usize = 64;

/// Where the shared page's file has the pages of objects that a worker's processes share.
pub const OBJECTS_OFFSET: usize = size_of::<SharedPage>().next_multiple_of(OBJECTS_LENGTH);
pub const OBJECTS_LENGTH: usize = 1 << 21;

/// SIGUSR2. It does nothing but interrupt a sleep, so that the thread looks at its futex word again.
pub const NUDGE_SIGNAL: i32 = 12;

#[repr(C)]
pub struct SharedPage {
    pub orders: Orders,
    pub stop: AtomicBool,
    /// The harness is killing the worker. What its other processes see from then on is no evidence.
    pub is_closed: AtomicBool,
    /// A `Phase`. The harness sleeps on it as a futex.
    pub phase: AtomicU32,
    pub elision_active: AtomicBool,
    /// The worker's child in which the current round runs, or zero.
    pub round_process: AtomicU32,
    /// Whether that child has a report to end the work with.
    pub round_has_reported: AtomicBool,
    /// Where each function was found, or zero.
    pub functions: [AtomicU64; Function::ALL.len()],
    /// By parameter and by position in its rotation.
    pub tallies: [[ValueCounts; MAX_VALUES]; MAX_PARAMETERS],
    pub observations: [AtomicU64; MAX_OBSERVATIONS],
    /// The turns a second of one thread and of all, under `Orders::times_lock`.
    pub turns_alone: AtomicU64,
    pub turns_contended: AtomicU64,
    /// The first report of each fault, in order.
    pub reports: [Posted; MAX_REPORTS],
    /// The first trapped late access, posted at once in case its call never returns.
    pub suspect: Posted,
    pub threads: [ThreadStatus; MAX_THREADS],
    pub maps_length: AtomicU32,
    /// The worker's `/proc/self/maps`.
    pub maps: UnsafeCell<[u8; MAX_MAPS]>,
}

// SAFETY: `maps` is written before `phase` leaves `Starting` and read after; `Posted` guards its own cell.
unsafe impl Sync for SharedPage {}

impl SharedPage {
    /// Keeps a report, unless there is one of the same access or call already. The last place is kept for
    /// the report that ends the worker.
    pub fn post(&self, report: &Report, is_last: bool) {
        if self.is_closed.load(SeqCst) {
            return;
        }
        let fault = |report: &Report| (report.kind, report.function, report.offset);
        for place in &self.reports[..MAX_REPORTS - usize::from(!is_last)] {
            place.post(report);
            if place.get().is_some_and(|posted| fault(&posted) == fault(report)) {
                return;
            }
        }
    }
}

/// What the worker is to do. Nobody changes it once the worker runs.
#[repr(C)]
pub struct Orders {
    pub seed: u64,
    /// For all teams together.
    pub rounds: u64,
    pub workload: u32,
    pub threads: u32,
    pub teams: u32,
    pub mutex_size: u32,
    pub custom_lock: Shape,
    pub conventions: Conventions,
    /// By `Function`, the C string to look up. It is empty where a custom lock has nothing to do.
    pub symbols: [[u8; LONGEST_SYMBOL + 1]; Function::ALL.len()],
    /// Measure a contention workload's lock, instead of testing it.
    pub times_lock: bool,
    pub keep_going: bool,
    /// Whether each thread can have a CPU to itself, so that waiting by spinning pays.
    pub parallel: bool,
    pub probe_elision: bool,
    /// Put every object on a guard page and heed only traps, to find the instruction behind damage.
    pub traps_only: bool,
    pub may_straddle: bool,
    /// Whether the workload's `left_out` values do not rotate together.
    pub leaves_out: bool,
    pub parameter_count: u32,
    pub value_counts: [u32; MAX_PARAMETERS],
    pub values: [[u64; MAX_VALUES]; MAX_PARAMETERS],
    /// Thread `i` is bound to `cpus[i % cpu_count]`; with none, it is not bound.
    pub cpu_count: u32,
    pub cpus: [u16; MAX_THREADS],
}

impl Orders {
    /// The threads of a team, its role 0 first.
    pub fn team(&self, team: u32) -> core::ops::Range<u32> {
        // The last team takes what is left over, so the others keep the placement's pairs intact.
        let size = self.threads / self.teams;
        team * size..if team + 1 == self.teams { self.threads } else { (team + 1) * size }
    }
}

numbered! {
    pub enum Phase {
        Starting = "starting",
        Running = "running",
        /// The rounds were done, or the harness asked for a stop.
        Finished = "finished",
        /// A report ended the work.
        Reported = "reported",
    }
}

#[repr(C)]
pub struct ValueCounts {
    pub rounds: AtomicU64,
    pub reached: AtomicU64,
    /// The `Function` that declined this value, plus one.
    pub declined_by: AtomicU32,
}

/// What one thread is doing. Only that thread writes here, except to `straddled`.
#[repr(C, align(128))]
pub struct ThreadStatus {
    /// Zero while nobody plays the role. A parent also writes the IDs and `may_end` for its child.
    pub tid: AtomicU32,
    /// The same, unless a created thread plays the role. That one may be cancelled, and vanish without a word.
    pub own_tid: AtomicU32,
    pub pid: AtomicU32,
    /// Whether the workload is ending the process.
    pub may_end: AtomicBool,
    activity: AtomicU32,
    /// Calls that succeeded. Spinning on a busy lock is no progress.
    pub progress: AtomicU64,
    pub failed_attempts: AtomicU64,
    // The rest counts for a whole team, in its role 0.
    pub rounds: AtomicU64,
    pub reached: AtomicU64,
    pub hits: AtomicU64,
    /// The part of `rounds` and `reached` that is already in the tallies.
    pub tallied_rounds: AtomicU64,
    pub tallied_reached: AtomicU64,
    /// Each parameter's position in its rotation, in the current round.
    pub positions: [AtomicU8; MAX_PARAMETERS],
    /// The value that was drawn for the current round, or zero.
    pub drawn: AtomicU64,
    /// Whether any role has shut a live object's page in the current round. A library that blocks
    /// SIGSEGV, or needs the kernel to reach its futex word, fails of that through no fault of its own.
    pub straddled: AtomicBool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// In the worker's own code.
    Working,
    /// Waiting for a word or a role.
    Waiting,
    /// Between attempts to take a busy lock with this function.
    Retrying(Function),
    Calling(Function),
    /// Held inside this call by `World::suspend`.
    Suspended(Function),
}

impl ThreadStatus {
    pub fn activity(&self) -> Activity {
        let code = self.activity.load(Relaxed);
        match (code % 8, Function::from_number((code / 8).into())) {
            (1, _) => Activity::Waiting,
            (2, Some(function)) => Activity::Retrying(function),
            (3, Some(function)) => Activity::Calling(function),
            (4, Some(function)) => Activity::Suspended(function),
            _ => Activity::Working,
        }
    }

    pub fn set_activity(&self, activity: Activity) {
        let code = match activity {
            Activity::Working => 0,
            Activity::Waiting => 1,
            Activity::Retrying(function) => 2 + 8 * function as u32,
            Activity::Calling(function) => 3 + 8 * function as u32,
            Activity::Suspended(function) => 4 + 8 * function as u32,
        };
        self.activity.store(code, Relaxed);
    }

    pub fn current_positions(&self) -> [u8; MAX_PARAMETERS] {
        self.positions.each_ref().map(|position| position.load(Relaxed))
    }
}

numbered! {
    /// What made the worker report.
    pub enum Detector {
        /// An access to a guard page.
        Trap = "trap",
        /// A changed canary or sentinel.
        Pattern = "pattern",
        /// The workload's own check.
        Oracle = "oracle",
        /// A fatal signal.
        Signal = "signal",
        /// The end of a round's process, with the status in `observed`.
        Exit = "exit",
    }
}

/// The evidence for one finding. Enums are numbers here, and what a detector does not know is zero.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Report {
    pub kind: u32,
    pub detector: u32,
    /// The `Function` plus one.
    pub function: u32,
    pub primitive: u32,
    pub positions: [u8; MAX_PARAMETERS],
    pub drawn: u64,
    pub straddled: u32,
    /// Where `before` and `after` start, from the start of the object.
    pub offset: i64,
    /// From the first changed byte to the last.
    pub changed: u32,
    /// How much of `before` and `after` is filled in.
    pub shown: u32,
    pub before: [u8; EVIDENCE],
    pub after: [u8; EVIDENCE],
    pub signal: i32,
    pub instruction_address: u64,
    pub fault_address: u64,
    pub expected: i64,
    pub observed: i64,
    /// Padded with zeroes.
    pub complaint: [u8; 128],
}

impl Report {
    pub fn new(kind: Kind, detector: Detector, function: Option<Function>) -> Self {
        // SAFETY: every field is a number or an array of numbers.
        let blank: Self = unsafe { core::mem::zeroed() };
        let function = function.map_or(0, |function| function as u32 + 1);
        Self { kind: kind as u32, detector: detector as u32, function, ..blank }
    }

    /// A fatal signal outside any tested call is no evidence against the library.
    pub fn is_unattributed_crash(&self) -> bool {
        self.detector == Detector::Signal as u32 && self.function().is_none()
    }

    pub fn is_late_access(&self) -> bool {
        [Kind::WriteAfterDestroy as u32, Kind::ReadAfterDestroy as u32].contains(&self.kind)
    }

    pub fn function(&self) -> Option<Function> {
        Function::from_number(u64::from(self.function).checked_sub(1)?)
    }
}

/// A place for one report. The first to be posted stays.
#[repr(C)]
pub struct Posted {
    state: AtomicU32,
    report: UnsafeCell<Report>,
}

impl Posted {
    const WRITING: u32 = 1;
    const READY: u32 = 2;

    /// Returns once some report is in place, so the caller may end the process.
    pub fn post(&self, report: &Report) {
        if self.state.compare_exchange(0, Self::WRITING, Acquire, Relaxed).is_ok() {
            // SAFETY: only the winner of the exchange writes, and nobody reads before READY.
            unsafe { self.report.get().write(*report) };
            self.state.store(Self::READY, Release);
        }
        while self.state.load(Acquire) == Self::WRITING {
            core::hint::spin_loop();
        }
    }

    pub fn get(&self) -> Option<Report> {
        // SAFETY: nobody writes after READY, and any bytes are a valid report.
        (self.state.load(Acquire) == Self::READY).then(|| unsafe { self.report.get().read() })
    }
}
