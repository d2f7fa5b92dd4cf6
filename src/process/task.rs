//! What one thread of another process is doing, without stopping it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, SystemTime};

/// The futex operations that sleep. The last is `FUTEX_LOCK_PI2`.
pub const FUTEX_WAITS: [i32; 5] =
    [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET, libc::FUTEX_WAIT_REQUEUE_PI, libc::FUTEX_LOCK_PI, 13];

/// A thread at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    pub state: State,
    /// The system call that it sleeps in.
    pub call: Option<Call>,
    pub cpu_time: Duration,
    /// How often it has left a CPU. While this stands still, a sleeping thread has not run.
    pub switches: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// On a CPU or waiting for one.
    Runnable,
    Futex(Futex),
    /// Asleep in another system call.
    Sleeping,
    /// Kept waiting by the kernel, such as for a page to come back from swap.
    Delayed,
    /// Asleep, and the kernel will not say where.
    Hidden,
    /// By a signal or a debugger.
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub number: libc::c_long,
    pub arguments: [u64; 4],
}

/// A futex wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Futex {
    pub address: u64,
    /// Whether it has no timeout, or one that is more than a day away.
    pub for_good: bool,
}

/// The threads of a process.
pub fn task_ids(pid: u32) -> Vec<u32> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}

/// A field of `/proc/PID/stat`, counted from the one after the command's name.
fn stat_number(pid: u32, position: usize) -> Option<u32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(position)?.parse().ok()
}

/// `None` once the process is gone.
pub fn parent_of(pid: u32) -> Option<u32> {
    stat_number(pid, 1)
}

/// A process's status, from the moment that it begins to exit. That is before it gives up its robust mutexes.
pub fn ending_of(pid: u32) -> Option<ExitStatus> {
    let is_exiting = stat_number(pid, 6)? & libc::PF_EXITING as u32 != 0;
    is_exiting.then(|| ExitStatus::from_raw(stat_number(pid, 49).unwrap_or(0) as i32))
}

/// Whether a process is the child of a `fork`, and has not called `exec` since.
pub fn is_forked(pid: u32) -> bool {
    stat_number(pid, 6).is_some_and(|flags| flags & libc::PF_FORKNOEXEC as u32 != 0)
}

impl Task {
    /// `None` once the thread is gone.
    pub fn read(pid: u32, tid: u32) -> Option<Self> {
        let read = |name: &str| {
            fs::read(format!("/proc/{pid}/task/{tid}/{name}"))
                .ok()
                .map(|text| String::from_utf8_lossy(&text).into_owned())
        };
        let stat = read("stat")?;
        // The command name comes before these and may hold anything.
        let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let ticks: u64 = fields.get(11..13)?.iter().filter_map(|field| field.parse::<u64>().ok()).sum();
        let line = (*fields.first()? == "S").then(|| read("syscall")).flatten();
        let state = match *fields.first()? {
            "R" => State::Runnable,
            "T" | "t" => State::Stopped,
            "S" => line.as_ref().map_or(State::Hidden, |line| sleep_in(pid, line)),
            "Z" | "X" => return None,
            _ => State::Delayed,
        };
        let status = read("status")?;
        let counts =
            status.lines().filter_map(|line| line.split_once("ctxt_switches:")?.1.trim().parse::<u64>().ok());
        // Linux shows processes 100 ticks a second on every supported architecture.
        let cpu_time = Duration::from_millis(ticks * 10);
        Some(Self { state, call: line.as_deref().and_then(Call::parse), cpu_time, switches: counts.sum() })
    }
}

impl Call {
    /// Reads a line of `/proc/PID/syscall`: the call's number, then its arguments.
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace();
        let number = words.next()?.parse().ok()?;
        let mut next = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        Some(Self { number, arguments: [next()?, next()?, next()?, next()?] })
    }
}

fn sleep_in(pid: u32, line: &str) -> State {
    match Call::parse(line) {
        Some(Call { number: libc::SYS_futex, arguments: [address, operation, _, timeout] }) => {
            State::Futex(Futex {
                address,
                for_good: timeout == 0 || is_distant(pid, operation as i32, timeout),
            })
        }
        _ if line.starts_with("running") => State::Runnable,
        _ => State::Sleeping,
    }
}

fn is_distant(pid: u32, operation: i32, timeout: u64) -> bool {
    const DAY: u64 = 86_400;
    let mut seconds = [0; 8];
    if File::open(format!("/proc/{pid}/mem"))
        .and_then(|memory| memory.read_exact_at(&mut seconds, timeout))
        .is_err()
    {
        return false;
    }
    let command = operation & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
    let origin = if command == libc::FUTEX_WAIT {
        0
    } else if command == libc::FUTEX_LOCK_PI || operation & libc::FUTEX_CLOCK_REALTIME != 0 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
    } else {
        let uptime = fs::read_to_string("/proc/uptime").unwrap_or_default();
        uptime.split('.').next().and_then(|seconds| seconds.parse().ok()).unwrap_or(u64::MAX)
    };
    u64::from_ne_bytes(seconds).saturating_sub(origin) > DAY
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_system_call_line_is_some_sleep() {
        let sample = format!("{} 0x7f00 0x80 0x2 0x10 0x0 0x0 0x7ffd 0x7f10", libc::SYS_futex);
        crate::fuzz::check(1000, crate::fuzz::text(&[sample]), |line| {
            matches!(sleep_in(std::process::id(), &line), State::Futex(_))
        });
    }
}
