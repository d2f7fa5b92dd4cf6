//! The proof that a run will never move again.
//!
//! Every thread has slept, from one sample to the next, on a futex or for a child and with no timeout. So no
//! thread of the run is left to wake another, and it remains to rule out whatever else could.

use std::io;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use super::loader::Tracee;
use super::sample::{Member, Sample};
use crate::diagnose::ptrace::{self, Stop};
use crate::libc::Arch;
use crate::process::{
    Call, FUTEX_WAITS, Maps, Status, Task, has_waker, is_within_reach, parent_of, signal_set,
};

/// A shell catches these while it waits for its command. They come from a keyboard, which a run does not have.
const KEYBOARD: [i32; 2] = [libc::SIGINT, libc::SIGQUIT];
/// Beyond every architecture's red zone.
const BELOW_THE_STACK: u64 = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Untimed {
    Futex {
        address: u64,
        is_private: bool,
    },
    Child,
    /// As a shell's `wait` does, for `SIGCHLD`.
    Signal,
}

fn untimed_wait(task: &Task) -> Option<Untimed> {
    let Call { number, arguments: [address, operation, _, timeout] } = task.call?;
    let command = operation as i32 & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
    match number {
        libc::SYS_futex if timeout == 0 && FUTEX_WAITS.contains(&command) => {
            Some(Untimed::Futex { address, is_private: operation as i32 & libc::FUTEX_PRIVATE_FLAG != 0 })
        }
        libc::SYS_wait4 | libc::SYS_waitid => Some(Untimed::Child),
        libc::SYS_rt_sigsuspend => Some(Untimed::Signal),
        _ => None,
    }
}

/// The first step, which costs nothing.
pub fn all_wait_untimed(sample: &Sample) -> bool {
    !sample.is_in_flux
        && !sample.processes.is_empty()
        && sample.threads().all(|(_, task)| untimed_wait(task).is_some())
}

/// The second: all that `/proc` can tell.
pub fn nothing_visible_can_wake(sample: &Sample) -> bool {
    let family = sample.pids();
    sample.processes.iter().all(|member| is_sealed(member, &family))
}

fn is_sealed(member: &Member, family: &[u32]) -> bool {
    let ids: Vec<u32> = member.threads.iter().map(|(id, _)| *id).collect();
    let waits = || member.threads.iter().filter_map(|(_, task)| untimed_wait(task));
    let is_wrapper = !waits().any(|wait| matches!(wait, Untimed::Futex { .. }));
    if has_waker(&ids, if is_wrapper { &KEYBOARD } else { &[] }) {
        return false;
    }
    let has_child = || family.iter().any(|&pid| parent_of(pid) == Some(member.pid));
    let hears_of_children =
        || Status::read(ids[0]).signals("SigCgt").is_some_and(|set| set & signal_set(&[libc::SIGCHLD]) != 0);
    let (maps, mut shared) = (Maps::of(ids[0]), Vec::new());
    for wait in waits() {
        match wait {
            Untimed::Futex { is_private: true, .. } => {}
            Untimed::Futex { address, .. } => match maps.holding(address) {
                Some(mapping) if !mapping.shared || shared.contains(&mapping) => {}
                Some(mapping) => shared.push(mapping),
                None => return false,
            },
            Untimed::Child if has_child() => {}
            Untimed::Signal if has_child() && hears_of_children() => {}
            Untimed::Child | Untimed::Signal => return false,
        }
    }
    !shared.into_iter().any(|mapping| is_within_reach(mapping, family))
}

/// The last: how long until `alarm` or `setitimer` ends one of the processes, whose threads the tracer has
/// all stopped. Only a process itself can ask the kernel that.
pub fn next_alarm(sample: &Sample) -> io::Result<Option<Duration>> {
    let mut alarms = Vec::new();
    for member in &sample.processes {
        let statuses = || member.threads.iter().map(|(id, _)| Status::read(*id));
        let set = |status: &Status, name| status.signals(name).unwrap_or(0);
        let deaf = |status: &Status| set(status, "SigBlk") | set(status, "SigIgn");
        if statuses().any(|status| signal_set(&[libc::SIGALRM]) & !deaf(&status) != 0) {
            alarms.extend(real_timer(member.threads[0].0)?);
        }
        // One that has just expired is no longer a timer.
        if statuses().any(|status| (set(&status, "SigPnd") | set(&status, "ShdPnd")) & !deaf(&status) != 0) {
            alarms.push(Duration::ZERO);
        }
    }
    Ok(alarms.into_iter().min())
}

/// Has a thread that was interrupted in a system call make another, and leaves it as it was.
fn real_timer(thread: u32) -> io::Result<Option<Duration>> {
    // A filter of the program's own might kill it for the call.
    let filters = |id| ["Seccomp", "Seccomp_filters"].map(|name| Status::read(id).number(name));
    if filters(thread) != filters(std::process::id()) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let mut tracee = Tracee::stopped(thread)?;
    let (layout, original) = (&Arch::HOST.facts().registers, tracee.registers.clone());
    let (pc, sp) = (original[layout.pc], original[layout.position(layout.sp)]);
    let instruction = layout.system_calls.instructions[0];
    let is_a_call = |at: &u64| {
        let mut code = vec![0; instruction.len()];
        tracee.memory.read_exact_at(&mut code, *at).is_ok() && code == instruction
    };
    let call = [pc.wrapping_sub(instruction.len() as u64), pc].into_iter().find(is_a_call);
    tracee.registers[layout.pc] = call.ok_or(io::ErrorKind::Unsupported)?;

    let answer = sp.wrapping_sub(BELOW_THE_STACK);
    let result = tracee.call(libc::SYS_getitimer, [libc::ITIMER_REAL as u64, answer, 0, 0, 0, 0]);
    // The kernel restarts the interrupted call only on its way out of such a stop as the first.
    ptrace::set_registers(thread, &original)?;
    ptrace::interrupt(thread)?;
    ptrace::resume(thread, Stop::SystemCall);
    while ptrace::wait(Some(thread), 0).is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {}
    tracee.withheld.iter().for_each(|&signal| ptrace::send(thread, signal));
    result?;

    // The interval comes first, and then the time left.
    let mut left = [[0; 8]; 2];
    tracee.memory.read_exact_at(left.as_flattened_mut(), answer + 16)?;
    let [seconds, microseconds] = left.map(u64::from_ne_bytes);
    let left = Duration::from_secs(seconds).saturating_add(Duration::from_micros(microseconds));
    Ok(Some(left).filter(|left| !left.is_zero()))
}
