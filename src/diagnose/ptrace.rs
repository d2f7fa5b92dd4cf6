//! The ptrace requests that are used, as safe functions. A tracee answers only to the thread that seized it.

use std::io;

use libc::{c_int, c_long};

use super::Signal;

/// What `wait` reports of a child or a tracee.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It is gone, with this wait status.
    Ended(c_int),
    /// It is about to receive this signal.
    Signal(c_int),
    /// It is entering or leaving a system call.
    SystemCall,
    /// Its process has been stopped by job control.
    Group,
    /// One of `PTRACE_EVENT_*`.
    Event(c_int),
}

/// # Safety
/// `address` and `data` must be what the request expects.
unsafe fn request(request: c_long, thread: u32, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: the caller vouches for the arguments.
    match unsafe { libc::syscall(libc::SYS_ptrace, request, c_long::from(thread), address, data) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// A request whose data is a number.
fn plain(kind: impl Into<c_long>, thread: u32, data: c_int) -> io::Result<()> {
    // SAFETY: no memory is passed.
    unsafe { request(kind.into(), thread, 0, data as usize) }
}

/// A request whose data points to `value`.
fn with<T>(kind: impl Into<c_long>, thread: u32, address: usize, mut value: T) -> io::Result<T> {
    // SAFETY: each caller in this file passes plain data of the size that its request uses.
    unsafe { request(kind.into(), thread, address, &raw mut value as usize) }.map(|()| value)
}

pub fn seize(thread: u32, options: c_int) -> io::Result<()> {
    plain(libc::PTRACE_SEIZE, thread, options)
}

pub fn interrupt(thread: u32) -> io::Result<()> {
    plain(libc::PTRACE_INTERRUPT, thread, 0)
}

pub fn detach(thread: u32, signal: c_int) -> io::Result<()> {
    plain(libc::PTRACE_DETACH, thread, signal)
}

pub fn run_to_system_call(thread: u32) -> io::Result<()> {
    plain(libc::PTRACE_SYSCALL, thread, 0)
}

/// Lets a tracee go on as it would have untraced. It may have been killed meanwhile, which `wait` will tell.
pub fn resume(thread: u32, stop: Stop) {
    let _ = match stop {
        Stop::Ended(_) => Ok(()),
        Stop::Signal(signal) => plain(libc::PTRACE_CONT, thread, signal),
        Stop::Group => plain(libc::PTRACE_LISTEN, thread, 0),
        Stop::Event(_) | Stop::SystemCall => plain(libc::PTRACE_CONT, thread, 0),
    };
}

/// Sends a signal to a tracee that has not been reaped.
pub fn send(thread: u32, signal: c_int) {
    // SAFETY: it takes only numbers.
    unsafe { libc::syscall(libc::SYS_tkill, thread, signal) };
}

/// The new thread, the former thread ID or the wait status, according to the event.
pub fn event_message(thread: u32) -> io::Result<u32> {
    with(libc::PTRACE_GETEVENTMSG, thread, 0, 0u64).map(|message| message as u32)
}

pub fn signal(thread: u32) -> io::Result<Signal> {
    with(libc::PTRACE_GETSIGINFO, thread, 0, [0u64; 16]).map(|[a, b, c, ..]| Signal::from_info([a, b, c]))
}

/// Sets which signals the thread blocks, and returns the former set.
pub fn swap_signal_mask(thread: u32, mask: u64) -> io::Result<u64> {
    const GET: c_int = 0x420a;
    const SET: c_int = 0x420b;
    let former = with(GET, thread, 8, 0u64)?;
    with(SET, thread, 8, mask).map(|_| former)
}

/// The general registers, in the kernel's order.
pub fn registers(thread: u32) -> io::Result<Vec<u64>> {
    let mut words = vec![0u64; 64];
    let set = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: words.len() * 8 };
    words.truncate(with(libc::PTRACE_GETREGSET, thread, libc::NT_PRSTATUS as usize, set)?.iov_len / 8);
    Ok(words)
}

pub fn set_registers(thread: u32, words: &[u64]) -> io::Result<()> {
    let set = libc::iovec { iov_base: words.as_ptr().cast_mut().cast(), iov_len: words.len() * 8 };
    with(libc::PTRACE_SETREGSET, thread, libc::NT_PRSTATUS as usize, set).map(drop)
}

/// The next report from `thread`, or from any child or tracee of the calling thread.
/// `None` only with `WNOHANG` among the `flags`.
pub fn wait(thread: Option<u32>, flags: c_int) -> io::Result<Option<(u32, Stop)>> {
    let (mut status, flags) = (0, flags | libc::__WALL | libc::__WNOTHREAD);
    // SAFETY: waitpid only writes `status`.
    let found = match unsafe { libc::waitpid(thread.map_or(-1, |id| id as i32), &mut status, flags) } {
        -1 => return Err(io::Error::last_os_error()),
        0 => return Ok(None),
        found => found as u32,
    };
    let stop = match (status >> 16, libc::WSTOPSIG(status)) {
        _ if !libc::WIFSTOPPED(status) => Stop::Ended(status),
        (0, signal) if signal == libc::SIGTRAP | 0x80 => Stop::SystemCall,
        (0, signal) => Stop::Signal(signal),
        (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => Stop::Group,
        (event, _) => Stop::Event(event),
    };
    Ok(Some((found, stop)))
}
