//! The thread that reads a run's output, keeps its time and samples its threads, while the tracer sleeps in `waitpid`.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError};
use std::time::Duration;

use super::output::Output;
use super::sample::{History, Sample};
use super::stuck;
use crate::diagnose::{Activity, live};
use crate::plan::Program;
use crate::process::descendants;
use crate::support::clock::{self, Stopwatch};

/// Interrupts the tracer's `waitpid`. Its default action is to do nothing.
const WAKE_SIGNAL: i32 = libc::SIGURG;
const TICK: Duration = Duration::from_millis(20);
/// How long a run that has already failed may take to clean up after itself.
const GRACE: Duration = Duration::from_secs(2);
/// A survivor that is younger is not searched for a deadlock.
const WORTH_A_LOOK: Duration = Duration::from_millis(500);
/// A run counts as idle after this long without progress, or after half its life.
const IDLE: Duration = Duration::from_millis(500);
/// An interrupted run that has printed nothing for this long may be stuck, even if it is busy.
const SILENT: Duration = Duration::from_secs(1);
/// The time between samples grows with the threads, which keeps their cost near 1% of a CPU.
const SAMPLING: RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(2);
const SAMPLING_PER_THREAD: Duration = Duration::from_millis(4);
/// How long a run that has just begun to look stuck may outlast the cell's time, for the proof.
const OVERTIME: Duration = Duration::from_millis(400);
/// How long after an attempt to prove a hang the next may come.
const RETRY: Duration = Duration::from_secs(2);

/// Why a run must end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Timeout(Duration),
    Stall(Duration),
    /// Nothing can ever wake it.
    Stuck,
    /// The cell's time is up.
    Survived,
    /// It has failed, and its grace is over.
    Failed,
    /// By the user.
    Interrupted,
    /// The cell needs no more runs.
    Abandoned,
}

pub struct Alarm {
    pub reason: Reason,
    /// How long the run had lasted.
    pub age: Duration,
    /// For how much of that it has now made no progress, if that is long enough to count.
    pub idle: Option<Duration>,
    /// The run's processes and what their threads were doing, if it may be a hang.
    pub processes: Vec<u32>,
    pub activities: HashMap<u32, Activity>,
}

/// What ends one run.
pub struct RunLimits<'a> {
    /// What is left of the cell's time.
    pub allowance: Option<Duration>,
    /// Called now and then. It returns whether the run is still wanted.
    pub tick: &'a (dyn Fn() -> bool + Sync),
}

/// What the tracer and the watcher share.
pub struct Watch<'a> {
    output: Mutex<Output<'a>>,
    program: &'a Program,
    tracer: libc::pthread_t,
    pub stopwatch: Stopwatch,
    pub alarm: OnceLock<Alarm>,
    /// A sample in which the run looks stuck, for the tracer to finish the proof.
    suspicion: Mutex<Option<Sample>>,
    /// The age before which no proof is to be tried.
    next_proof: Mutex<Duration>,
    pub has_failed: AtomicBool,
    pub is_over: AtomicBool,
}

impl<'a> Watch<'a> {
    /// To be made on the tracer's thread, which must outlive `run`.
    pub fn new(program: &'a Program, output: Output<'a>) -> Self {
        static HANDLER: Once = Once::new();
        extern "C" fn wake(_: i32) {}
        // SAFETY: the handler does nothing. It is installed without SA_RESTART, so that it ends a wait.
        HANDLER.call_once(|| unsafe {
            let action = libc::sigaction { sa_sigaction: wake as *const () as usize, ..std::mem::zeroed() };
            libc::sigaction(WAKE_SIGNAL, &action, std::ptr::null_mut());
        });
        Self {
            output: Mutex::new(output),
            program,
            // SAFETY: it has no preconditions.
            tracer: unsafe { libc::pthread_self() },
            stopwatch: Stopwatch::start(),
            alarm: OnceLock::new(),
            suspicion: Mutex::default(),
            next_proof: Mutex::default(),
            has_failed: AtomicBool::new(false),
            is_over: AtomicBool::new(false),
        }
    }

    pub fn output(&self) -> MutexGuard<'_, Output<'a>> {
        locked(&self.output)
    }

    pub fn take_suspicion(&self) -> Option<Sample> {
        locked(&self.suspicion).take()
    }

    /// A proof disturbs the run, so none is tried while it would fail for the same reason.
    pub fn postpone_proof(&self, time: Duration) {
        *locked(&self.next_proof) = self.stopwatch.elapsed().saturating_add(time).saturating_add(RETRY);
    }

    /// Returns how long to wait before the next.
    fn sample(&self, supervisor: u32, history: &mut History, now: Duration) -> Duration {
        let has_slept = history.add(Sample::take(supervisor), now);
        let sample = &history.latest;
        if has_slept && stuck::all_wait_untimed(sample) && now >= *locked(&self.next_proof) {
            self.postpone_proof(Duration::ZERO);
            *locked(&self.suspicion) = stuck::nothing_visible_can_wake(sample).then(|| sample.clone());
        }
        (SAMPLING_PER_THREAD * sample.threads().count() as u32).clamp(*SAMPLING.start(), *SAMPLING.end())
    }

    /// Runs until the supervisor, which holds the output open, has gone.
    pub fn run(&self, supervisor: u32, limits: &RunLimits) {
        let mut pipe = libc::pollfd { fd: self.output().descriptor(), events: libc::POLLIN, revents: 0 };
        let (mut length, mut last_heard, mut last_tick, mut failed_at) =
            (0, Duration::ZERO, Duration::ZERO, None);
        let (mut history, mut next_sample) = (History::default(), *SAMPLING.start());
        let mut first_suspected = None;
        while !self.is_over.load(Ordering::Relaxed) {
            // SAFETY: `pipe` is one pollfd.
            unsafe { libc::poll(&mut pipe, 1, TICK.as_millis() as i32) };
            let (mut output, now) = (self.output(), self.stopwatch.elapsed());
            output.drain();
            if output.is_closed {
                return;
            }
            if std::mem::replace(&mut length, output.length) != output.length {
                last_heard = now;
            }
            if output.matching_line.is_some() || self.has_failed.load(Ordering::Relaxed) {
                failed_at.get_or_insert(now);
            }
            drop(output);
            if now.saturating_sub(last_tick) < TICK {
                continue;
            }
            last_tick = now;

            let passed =
                |limit: Option<Duration>, since| limit.filter(|&limit| now.saturating_sub(since) >= limit);
            let is_in_doubt = first_suspected.is_some_and(|since| passed(Some(OVERTIME), since).is_none());
            let reason = (clock::interrupted().then_some(Reason::Interrupted))
                .or_else(|| (!(limits.tick)()).then_some(Reason::Abandoned))
                .or(failed_at.and_then(|since| passed(Some(GRACE), since)).map(|_| Reason::Failed))
                .or(passed(self.program.timeout, Duration::ZERO).map(Reason::Timeout))
                .or(passed(self.program.stall, last_heard).map(Reason::Stall))
                .or(passed(limits.allowance.filter(|_| !is_in_doubt), Duration::ZERO)
                    .map(|_| Reason::Survived));
            if let Some(reason) = reason {
                let idle = history.idle_since().map(|since| now.saturating_sub(since.max(last_heard)));
                let idle = idle.filter(|&idle| idle >= IDLE.min(now / 2));
                let is_silent = now.saturating_sub(last_heard) >= SILENT;
                self.alarm.get_or_init(|| alarm(reason, now, idle, is_silent, supervisor));
            } else if now >= next_sample && failed_at.is_none() && self.alarm.get().is_none() {
                next_sample = now + self.sample(supervisor, &mut history, now);
                first_suspected = first_suspected.or(stuck::all_wait_untimed(&history.latest).then_some(now));
            }
            // A signal that comes just before the tracer sleeps is lost, so there is one at every tick.
            if self.alarm.get().is_some() || locked(&self.suspicion).is_some() {
                // SAFETY: the tracer's thread is alive.
                unsafe { libc::pthread_kill(self.tracer, WAKE_SIGNAL) };
            }
        }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn alarm(reason: Reason, age: Duration, idle: Option<Duration>, is_silent: bool, supervisor: u32) -> Alarm {
    let may_hang = match reason {
        Reason::Timeout(_) | Reason::Stall(_) | Reason::Stuck => true,
        Reason::Interrupted => idle.is_some() || is_silent,
        Reason::Survived => age >= WORTH_A_LOOK,
        Reason::Failed | Reason::Abandoned => false,
    };
    let processes = if may_hang { descendants(supervisor) } else { Vec::new() };
    let activities = if may_hang { live::watch(&processes) } else { HashMap::new() };
    Alarm { reason, age, idle, processes, activities }
}
