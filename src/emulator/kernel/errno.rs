//! How a system call fails.

use super::Fatal;
use crate::emulator::memory::Fault;

pub const EPERM: u32 = 1;
pub const ENOENT: u32 = 2;
pub const ESRCH: u32 = 3;
pub const EINTR: u32 = 4;
pub const EBADF: u32 = 9;
pub const EAGAIN: u32 = 11;
pub const ENOMEM: u32 = 12;
pub const EFAULT: u32 = 14;
pub const EEXIST: u32 = 17;
pub const ENOTDIR: u32 = 20;
pub const EISDIR: u32 = 21;
pub const EINVAL: u32 = 22;
pub const EMFILE: u32 = 24;
pub const ENOTTY: u32 = 25;
pub const ESPIPE: u32 = 29;
pub const EROFS: u32 = 30;
pub const EPIPE: u32 = 32;
pub const ERANGE: u32 = 34;
pub const EDEADLK: u32 = 35;
pub const ENOSYS: u32 = 38;
pub const ENOTEMPTY: u32 = 39;
pub const EAFNOSUPPORT: u32 = 97;
pub const ETIMEDOUT: u32 = 110;

/// Why a system call has no result.
pub enum Failure {
    Errno(u32),
    /// An error that a real machine might not have given.
    Refusal(u32),
    /// Whatever ends the thread's wait, or has ended the thread, deals with the result.
    Blocked,
    Fatal(Fatal),
}

pub type Answer<T = u64> = Result<T, Failure>;

impl From<Fault> for Failure {
    fn from(_: Fault) -> Self {
        Self::Errno(EFAULT)
    }
}

pub fn fail<T>(errno: u32) -> Answer<T> {
    Err(Failure::Errno(errno))
}

pub fn refuse<T>(errno: u32) -> Answer<T> {
    Err(Failure::Refusal(errno))
}

pub fn unsupported<T>(what: impl Into<String>) -> Answer<T> {
    Err(Failure::Fatal(Fatal::Unsupported(what.into())))
}
