//! Follows every thread of a run, and looks at a process when it dies or hangs.

use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use super::injection::{Executables, Injection};
use super::judge::Judge;
use super::sample::Sample;
use super::stuck;
use super::supervisor::Supervisor;
use super::watch::{Alarm, Reason, Watch};
use crate::diagnose::ptrace::{self, Stop};
use crate::diagnose::{self, Activity, HangBasis, Modules, Signal, Snapshot, Thread, live};
use crate::libc::{Arch, Part};
use crate::process::{Maps, Status, Task};
use crate::record::Stack;
use crate::world::Kind;

pub const OPTIONS: i32 = libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACEEXIT
    | libc::PTRACE_O_EXITKILL;

/// How long killed processes may take to go. One that is stuck in the kernel never does.
const PATIENCE: Duration = Duration::from_secs(10);
/// A larger tree's hang is described by its first processes.
const MOST_PROCESSES: usize = 64;

/// What one thread has learned about files in its earlier runs.
#[derive(Default)]
pub struct Caches {
    modules: Modules,
    executables: Executables,
}

pub struct Tracer<'a> {
    pub injection: Injection<'a>,
    pub judge: Judge<'a>,
    watch: &'a Watch<'a>,
    caches: &'a mut Caches,
    threads: HashSet<u32>,
    /// Each thread's latest signal of a kind that may be fatal. A JVM takes many and lives on, so
    /// nothing more is done until the thread ends.
    signals: HashMap<u32, Signal>,
    /// Since when the run has been ending.
    ending_since: Option<Instant>,
    /// Whether the alarm was acted on before the run ended by itself.
    pub was_stopped: bool,
    /// Of a run that was idle or silent when it was ended, and had not failed.
    pub stacks: Vec<Stack>,
}

impl<'a> Tracer<'a> {
    pub fn new(
        injection: Injection<'a>,
        judge: Judge<'a>,
        watch: &'a Watch<'a>,
        caches: &'a mut Caches,
    ) -> Self {
        let (threads, signals, stacks) = Default::default();
        Self {
            injection,
            judge,
            watch,
            caches,
            threads,
            signals,
            stacks,
            ending_since: None,
            was_stopped: false,
        }
    }

    /// Returns when the supervisor and every tracee have gone. Without ptrace there is only the supervisor.
    pub fn follow(&mut self, supervisor: &Supervisor, is_traced: bool) {
        self.threads.extend(is_traced.then_some(supervisor.first));
        while self.ending_since.is_none_or(|since| since.elapsed() < PATIENCE) {
            match ptrace::wait(None, 0) {
                Ok(Some((thread, stop))) => self.serve(supervisor, thread, stop),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                _ => return,
            }
            if self.ending_since.is_some() {
                continue;
            }
            let suspicion = self.watch.take_suspicion().filter(|_| is_traced);
            let mut stops = suspicion.map(|sample| self.prove(supervisor, &sample)).unwrap_or_default();
            let alarm = self.watch.alarm.get();
            if alarm.is_some() || self.injection.error.is_some() {
                self.was_stopped = true;
                alarm.into_iter().for_each(|alarm| self.examine(alarm, &mut stops, is_traced));
                self.injection.verify_all();
                if !stops.iter().any(|(thread, _)| *thread == supervisor.pid) {
                    supervisor.stop();
                }
                self.ending_since = Some(Instant::now());
            }
            stops.into_iter().for_each(|(thread, stop)| self.serve(supervisor, thread, stop));
        }
    }

    fn serve(&mut self, supervisor: &Supervisor, thread: u32, stop: Stop) {
        match stop {
            Stop::Ended(_) if thread == supervisor.pid => {
                self.ending_since.get_or_insert_with(Instant::now);
                self.threads.iter().for_each(|&left| ptrace::send(left, libc::SIGKILL));
            }
            Stop::Ended(_) => {
                self.threads.remove(&thread);
                self.signals.remove(&thread);
                if thread == supervisor.first && self.ending_since.is_none() {
                    self.ending_since = Some(Instant::now());
                    self.judge.left_behind = !self.threads.is_empty();
                }
            }
            Stop::Event(libc::PTRACE_EVENT_EXIT) => self.exiting(thread),
            _ if self.ending_since.is_some() => ptrace::send(thread, libc::SIGKILL),
            Stop::Event(libc::PTRACE_EVENT_EXEC) => {
                // A thread that calls exec takes over the ID of its process.
                ptrace::event_message(thread).into_iter().for_each(|former| _ = self.threads.remove(&former));
                self.signals.remove(&thread);
                self.injection.executed(thread, &mut self.caches.executables);
            }
            Stop::Event(libc::PTRACE_EVENT_CLONE) => self.injection.started_thread(thread),
            Stop::Signal(number) if diagnose::is_fault_signal(number) => {
                self.signals.extend(ptrace::signal(thread).map(|signal| (thread, signal)));
            }
            _ => {}
        }
        if !matches!(stop, Stop::Ended(_)) {
            self.threads.insert(thread);
        }
        ptrace::resume(thread, stop);
    }

    /// The thread's memory and registers are still there.
    fn exiting(&mut self, thread: u32) {
        let Ok(status) = ptrace::event_message(thread).map(|status| status as i32) else { return };
        self.injection.verify(thread, libc::WIFSIGNALED(status));
        if status == 0 || !self.judge.is_open() {
            return;
        }
        let (signal, modules) = (self.signals.remove(&thread), &self.caches.modules);
        let finding = if libc::WIFSIGNALED(status) {
            let fatal = signal.filter(|signal| signal.number == libc::WTERMSIG(status));
            fatal.map(|signal| diagnose::death(&lone(thread, signal), modules, &self.watch.output().recent()))
        } else {
            let status = libc::WEXITSTATUS(status);
            self.judge.some_process_exited(status, || is_in_loader(thread));
            signal.and_then(|signal| diagnose::exit_from_handler(&lone(thread, signal), modules, status))
        };
        if let Some(finding) = finding
            && self.judge.consider(finding)
        {
            self.injection.failed(thread);
        }
    }

    /// Raises the alarm if the run is stuck for good. Returns the reports of the threads that it stopped.
    fn prove(&self, supervisor: &Supervisor, sample: &Sample) -> Vec<(u32, Stop)> {
        // Whoever could have woken it may have done so, and gone, before the watcher looked for them.
        if !self.judge.is_open() || Sample::take(supervisor.pid) != *sample {
            return Vec::new();
        }
        let threads = || sample.threads().map(|(id, _)| *id);
        // An orphan in another PID namespace leaves the supervisor's family, but is still traced.
        let sampled: HashSet<u32> = threads().collect();
        if self.threads.difference(&sampled).any(|&id| Task::read(id, id).is_some()) {
            return Vec::new();
        }
        let stops = live::stop(threads());
        let is_undisturbed = stops.len() == sampled.len()
            && stops.iter().all(|(_, stop)| *stop == Stop::Event(libc::PTRACE_EVENT_STOP));
        match is_undisturbed.then(|| stuck::next_alarm(sample)) {
            Some(Ok(None)) => {
                let (age, processes) = (self.watch.stopwatch.elapsed(), sample.pids());
                let activities = threads().map(|id| (id, Activity::Asleep)).collect();
                _ = self.watch.alarm.set(Alarm {
                    reason: Reason::Stuck,
                    age,
                    idle: None,
                    processes,
                    activities,
                });
            }
            Some(Ok(Some(time))) => self.watch.postpone_proof(time),
            Some(Err(_)) => self.watch.postpone_proof(PATIENCE),
            None => {}
        }
        stops
    }

    /// Looks for a hang. Adds the reports of the threads that it stops for that.
    fn examine(&mut self, alarm: &Alarm, stops: &mut Vec<(u32, Stop)>, is_traced: bool) {
        if alarm.processes.is_empty() || !self.judge.is_open() {
            return;
        }
        if stops.is_empty() {
            *stops = live::stop(self.threads.iter().copied());
        }
        let shown = humantime::format_duration;
        let sentence = match alarm.reason {
            Reason::Timeout(limit) => format!("It was still running at its timeout of {}.", shown(limit)),
            Reason::Stall(limit) => format!("It stalled: it printed nothing for {}.", shown(limit)),
            Reason::Interrupted => "It was still alive when it was interrupted.".into(),
            _ => "It was still alive when the cell's time was up.".into(),
        };
        let symptom =
            if alarm.reason == Reason::Stuck { HangBasis::Proved } else { HangBasis::Seen(&sentence) };
        let diagnose = |activities: &HashMap<u32, Activity>| {
            let processes = alarm.processes.iter().take(MOST_PROCESSES);
            let snapshots: Vec<Snapshot> = processes.map(|&pid| live::whole(pid, activities)).collect();
            diagnose::hang(&snapshots, &self.caches.modules, symptom)
        };
        let mut finding = diagnose(&alarm.activities);
        // A thread that was not stopped may have woken while its lock was being read.
        if finding.kind == Kind::Deadlock && !is_traced {
            finding = diagnose(&live::watch(&alarm.processes));
        }
        if finding.kind == Kind::Deadlock || !matches!(alarm.reason, Reason::Survived | Reason::Interrupted) {
            self.judge.consider(finding);
        } else if alarm.idle.is_some() || alarm.reason == Reason::Interrupted {
            self.stacks = finding.stacks;
        }
    }
}

/// A snapshot with just the thread that took a signal.
fn lone(thread: u32, signal: Signal) -> Snapshot {
    let registers = ptrace::registers(thread).unwrap_or_default();
    let pid = Status::read(thread).number("Tgid").unwrap_or(thread);
    let threads = vec![Thread::from_kernel_set(Arch::HOST, thread, &registers)];
    Snapshot { signal: Some(signal), ..live::snapshot(pid, threads) }
}

/// Whether a stopped thread is in glibc's loader.
fn is_in_loader(thread: u32) -> bool {
    let pc =
        Thread::from_kernel_set(Arch::HOST, thread, &ptrace::registers(thread).unwrap_or_default()).registers;
    let maps = Maps::of(thread);
    pc.and_then(|registers| Part::named(&maps.holding(registers.pc)?.path)) == Some(Part::GlibcLoader)
}
