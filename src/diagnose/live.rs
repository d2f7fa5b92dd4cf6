//! Snapshots of processes that are alive.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::ptrace::{self, Stop};
use super::registers::{Registers, SystemCall};
use super::snapshot::{Activity, Memory, Snapshot, Thread};
use crate::libc::Arch;
use crate::process::{Mapping, Maps, State, Status, Task, has_waker, is_forked, task_ids};

/// Long enough for a spinning thread to use several clock ticks.
const WATCH: Duration = Duration::from_millis(100);
/// A thread in an uninterruptible sleep never stops.
const STOP_PATIENCE: Duration = Duration::from_millis(500);

struct LiveMemory {
    /// Any thread that is alive. The first may have exited, and then shows no memory.
    thread: u32,
    file: Option<File>,
}

impl Memory for LiveMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.file.as_ref().and_then(|file| file.read_at(buffer, address).ok()).unwrap_or(0)
    }

    fn file_of(&self, mapping: &Mapping) -> Option<PathBuf> {
        let (thread, range) = (self.thread, &mapping.range);
        let inside = PathBuf::from(format!("/proc/{thread}/root")).join(mapping.path.strip_prefix("/").ok()?);
        // A library that an upgrade has replaced is left only here.
        let mapped = PathBuf::from(format!("/proc/{thread}/map_files/{:x}-{:x}", range.start, range.end));
        [inside, mapped].into_iter().find(|path| path.is_file())
    }
}

/// The words of a file in `/proc/PID` that separates them by zero bytes.
pub fn proc_words(pid: u32, name: &str) -> Vec<String> {
    let bytes = fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(Into::into).collect()
}

fn name_of(id: u32) -> Option<String> {
    Some(proc_words(id, "comm").first()?.trim_end().into())
}

/// A snapshot of a process with these of its threads.
pub fn snapshot(pid: u32, threads: Vec<Thread>) -> Snapshot {
    let thread = threads.first().map_or(pid, |thread| thread.id);
    let ids: Vec<u32> = threads.iter().map(|thread| thread.id).collect();
    Snapshot {
        arch: Arch::HOST,
        pid,
        name: name_of(pid).unwrap_or_default(),
        command: proc_words(thread, "cmdline"),
        environment: proc_words(thread, "environ"),
        maps: Maps::of(thread),
        memory: Box::new(LiveMemory { thread, file: File::open(format!("/proc/{thread}/mem")).ok() }),
        threads,
        signal: None,
        is_local: true,
        has_waker: has_waker(&ids, &[]),
        is_forked: is_forked(pid),
        gaps: Vec::new(),
    }
}

/// Watches every thread of these processes for a moment.
pub fn watch(pids: &[u32]) -> HashMap<u32, Activity> {
    let threads = pids.iter().flat_map(|&pid| task_ids(pid).into_iter().map(move |id| (pid, id)));
    let before: Vec<_> = threads.filter_map(|(pid, id)| Some((pid, id, Task::read(pid, id)?))).collect();
    std::thread::sleep(WATCH);
    let activity = |before: Task, after: Task| match (before.state, after.state) {
        (State::Runnable, State::Runnable) => Activity::Spinning,
        _ if after.cpu_time.saturating_sub(before.cpu_time) > WATCH / 3 => Activity::Spinning,
        _ if after.switches != before.switches => Activity::Polling,
        (State::Stopped, State::Stopped) => Activity::Stopped,
        _ => Activity::Asleep,
    };
    let after = |(pid, id, before)| Some((id, activity(before, Task::read(pid, id)?)));
    before.into_iter().filter_map(after).collect()
}

/// Stops tracees of the calling thread. Returns every report that came meanwhile, of whichever thread.
pub fn stop(threads: impl IntoIterator<Item = u32>) -> Vec<(u32, Stop)> {
    let mut running: HashSet<u32> = threads.into_iter().filter(|&id| ptrace::interrupt(id).is_ok()).collect();
    let (start, mut stops) = (Instant::now(), Vec::new());
    while !running.is_empty() {
        match ptrace::wait(None, libc::WNOHANG) {
            Ok(Some((id, stop))) => {
                running.remove(&id);
                stops.push((id, stop));
            }
            Ok(None) if start.elapsed() < STOP_PATIENCE => std::thread::sleep(Duration::from_micros(200)),
            _ => break,
        }
    }
    stops
}

/// All threads of a process. Those that the calling thread has not stopped show only what `/proc` does.
pub fn whole(pid: u32, activities: &HashMap<u32, Activity>) -> Snapshot {
    let read = |id: u32| Thread {
        own_id: Status::read(id).number("NSpid").unwrap_or(id),
        name: name_of(id),
        activity: activities.get(&id).copied().unwrap_or(Activity::Unknown),
        ..ptrace::registers(id)
            .map_or_else(|_| from_outside(id), |words| Thread::from_kernel_set(Arch::HOST, id, &words))
    };
    snapshot(pid, task_ids(pid).into_iter().filter(|&id| Task::read(pid, id).is_some()).map(read).collect())
}

/// A sleeping thread's `syscall` file gives its call, and ends with its stack pointer and `pc`.
fn from_outside(id: u32) -> Thread {
    let line = fs::read_to_string(format!("/proc/{id}/syscall")).unwrap_or_default();
    let numbers = line.split_whitespace().map(|word| match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).unwrap_or(0),
        None => word.parse().unwrap_or(u64::MAX),
    });
    let mut thread = Thread::from_kernel_set(Arch::HOST, id, &[]);
    let numbers: Vec<u64> = numbers.collect();
    if let [.., sp, pc] = numbers[..] {
        thread.registers = Some(Registers::new(Arch::HOST, pc, sp));
    }
    if let [number, a, b, c, d, ..] = numbers[..] {
        thread.call = Some(SystemCall { number, arguments: [a, b, c, d] });
    }
    thread
}

/// Takes a snapshot of somebody else's process and leaves it running. Its threads stop only while their
/// registers are read; the stacks of those that hang stay as they are.
pub fn observe(id: u32) -> Result<Snapshot> {
    let pid = Status::read(id).number("Tgid").unwrap_or(id);
    ensure!(!task_ids(pid).is_empty(), "there is no process {pid}");
    let activities = watch(&[pid]);
    ensure!(!activities.is_empty(), "process {pid} has already ended");
    // When this thread ends, the kernel also lets go of any tracee that never stopped.
    let trace = || {
        let mut refusal = None;
        let seized = |&id: &u32| match ptrace::seize(id, 0) {
            Err(error) if error.raw_os_error() != Some(libc::ESRCH) => {
                refusal = Some(error);
                false
            }
            result => result.is_ok(),
        };
        let stops = stop(activities.keys().copied().filter(seized));
        let threads = whole(pid, &activities).threads;
        for (id, stop) in stops {
            let _ = ptrace::detach(id, if let Stop::Signal(signal) = stop { signal } else { 0 });
        }
        (threads, refusal)
    };
    let (threads, refusal) =
        std::thread::scope(|scope| scope.spawn(trace).join()).expect("reading a process does not panic");
    let mut snapshot = snapshot(pid, threads);
    if let Some(error) = refusal {
        snapshot.gaps.push(format!(
            "ptrace was refused ({error}), so stacks are missing or cut short. It needs the same user, \
             no other debugger, and under Yama or in a container CAP_SYS_PTRACE."
        ));
    }
    Ok(snapshot)
}
