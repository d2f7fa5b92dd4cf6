//! The numbers of the system calls that the embedded programs make.

// Each program makes only some of them.
#![allow(dead_code)]

/// Picks among values for x86-64, aarch64 and ppc64le, in that order.
pub const fn by_arch([x86_64, aarch64, ppc64le]: [usize; 3]) -> usize {
    if cfg!(target_arch = "x86_64") {
        x86_64
    } else if cfg!(target_arch = "aarch64") {
        aarch64
    } else if cfg!(target_arch = "powerpc64") {
        ppc64le
    } else {
        panic!("give every `by_arch` a value for this architecture")
    }
}

pub const READ: usize = by_arch([0, 63, 3]);
pub const WRITE: usize = by_arch([1, 64, 4]);
pub const CLOSE: usize = by_arch([3, 57, 6]);
pub const MMAP: usize = by_arch([9, 222, 90]);
pub const MPROTECT: usize = by_arch([10, 226, 125]);
pub const RT_SIGACTION: usize = by_arch([13, 134, 173]);
pub const RT_SIGPROCMASK: usize = by_arch([14, 135, 174]);
pub const SCHED_YIELD: usize = by_arch([24, 124, 158]);
pub const NANOSLEEP: usize = by_arch([35, 101, 162]);
pub const GETPID: usize = by_arch([39, 172, 20]);
pub const GETPPID: usize = by_arch([110, 173, 64]);
pub const FCNTL: usize = by_arch([72, 25, 55]);
pub const WAIT4: usize = by_arch([61, 260, 114]);
pub const SIGALTSTACK: usize = by_arch([131, 132, 185]);
pub const PRCTL: usize = by_arch([157, 167, 171]);
pub const GETTID: usize = by_arch([186, 178, 207]);
pub const FUTEX: usize = by_arch([202, 98, 221]);
pub const SCHED_SETAFFINITY: usize = by_arch([203, 122, 222]);
pub const TIMER_CREATE: usize = by_arch([222, 107, 240]);
pub const TIMER_SETTIME: usize = by_arch([223, 110, 241]);
pub const CLOCK_GETTIME: usize = by_arch([228, 113, 246]);
pub const TGKILL: usize = by_arch([234, 131, 250]);
pub const SCHED_GETAFFINITY: usize = by_arch([204, 123, 223]);
pub const GETCPU: usize = by_arch([309, 168, 302]);
pub const OPENAT: usize = by_arch([257, 56, 286]);
