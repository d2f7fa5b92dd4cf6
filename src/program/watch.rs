//! The thread that reads a run's output and keeps its time, while the tracer sleeps in `waitpid`.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError};
use std::time::Duration;

use super::output::Output;
use crate::diagnose::{Activity, live};
use crate::plan::Program;
use crate::support::clock::{self, Stopwatch};

/// Interrupts the tracer's `waitpid`. Its default action is to do nothing.
const WAKE_SIGNAL: i32 = libc::SIGURG;
const TICK: Duration = Duration::from_millis(20);
/// How long a run that has already failed may take to clean up after itself.
const GRACE: Duration = Duration::from_secs(2);
/// A survivor that is younger is not searched for a deadlock.
const WORTH_A_LOOK: Duration = Duration::from_millis(500);

/// Why a run must end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Timeout(Duration),
    Stall(Duration),
    /// The cell's time is up.
    Survived,
    /// It has failed, and its grace is over.
    Failed,
    /// The user interrupted, or the cell needs no more runs.
    Abandoned,
}

pub struct Alarm {
    pub reason: Reason,
    /// How long the run had lasted.
    pub age: Duration,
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
            has_failed: AtomicBool::new(false),
            is_over: AtomicBool::new(false),
        }
    }

    pub fn output(&self) -> MutexGuard<'_, Output<'a>> {
        self.output.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs until the supervisor, which holds the output open, has gone.
    pub fn run(&self, supervisor: u32, limits: &RunLimits) {
        let mut pipe = libc::pollfd { fd: self.output().descriptor(), events: libc::POLLIN, revents: 0 };
        let (mut length, mut last_heard, mut last_tick, mut failed_at) =
            (0, Duration::ZERO, Duration::ZERO, None);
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
            let reason = (clock::interrupted() || !(limits.tick)())
                .then_some(Reason::Abandoned)
                .or(failed_at.and_then(|since| passed(Some(GRACE), since)).map(|_| Reason::Failed))
                .or(passed(self.program.timeout, Duration::ZERO).map(Reason::Timeout))
                .or(passed(self.program.stall, last_heard).map(Reason::Stall))
                .or(passed(limits.allowance, Duration::ZERO).map(|_| Reason::Survived));
            if let Some(reason) = reason {
                self.alarm.get_or_init(|| alarm(reason, now, supervisor));
            }
            // A signal that comes just before the tracer sleeps is lost, so there is one at every tick.
            if self.alarm.get().is_some() {
                // SAFETY: the tracer's thread is alive.
                unsafe { libc::pthread_kill(self.tracer, WAKE_SIGNAL) };
            }
        }
    }
}

fn alarm(reason: Reason, age: Duration, supervisor: u32) -> Alarm {
    let may_hang = match reason {
        Reason::Timeout(_) | Reason::Stall(_) => true,
        Reason::Survived => age >= WORTH_A_LOOK,
        Reason::Failed | Reason::Abandoned => false,
    };
    let processes = if may_hang { descendants(supervisor) } else { Vec::new() };
    let activities = if may_hang { live::watch(&processes) } else { HashMap::new() };
    Alarm { reason, age, processes, activities }
}

/// Parents before their children.
fn descendants(ancestor: u32) -> Vec<u32> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten();
    let pids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let parents: Vec<(u32, Option<u32>)> = pids.map(|pid| (pid, live::status_number(pid, "PPid"))).collect();
    let (mut family, mut next) = (vec![ancestor], 0);
    while let Some(&member) = family.get(next) {
        family.extend(parents.iter().filter(|(_, parent)| *parent == Some(member)).map(|(pid, _)| pid));
        next += 1;
    }
    family.split_off(1)
}
