//! What could wake a process whose threads all sleep. Whatever cannot be read is taken to be there.

use std::fs;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::Path;

use libc::{SIGABRT, SIGBUS, SIGCHLD, SIGFPE, SIGILL, SIGPIPE, SIGSEGV, SIGSYS, SIGTRAP, SIGXFSZ};

use super::status::{Status, process_ids, signal_set};
use super::{Mapping, Maps};

/// Only what a thread or its child does raises these. 32 and 33 are glibc's and musl's own.
const FROM_WITHIN: [i32; 12] =
    [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS, SIGABRT, SIGPIPE, SIGXFSZ, SIGCHLD, 32, 33];
const IO_URING: &str = "anon_inode:[io_uring]";

/// Whether a signal handler, a POSIX timer or an io_uring could act in the process with these live threads.
/// The `unsent` signals are taken never to come. An `alarm` without a handler does not show from outside.
pub fn has_waker(threads: &[u32], unsent: &[i32]) -> bool {
    let Some(&id) = threads.first() else { return false };
    let handles = |&thread: &u32| {
        let status = Status::read(thread);
        let deliverable = status.signals("SigCgt").zip(status.signals("SigBlk"));
        deliverable.is_none_or(|(caught, blocked)| {
            caught & !blocked & !signal_set(&FROM_WITHIN) & !signal_set(unsent) != 0
        })
    };
    // A ring can wake a futex when a timeout or a transfer completes.
    let is_ring = |path: &Path| path == Path::new(IO_URING);
    threads.iter().any(handles)
        || fs::read(format!("/proc/{id}/timers")).map_or(true, |timers| !timers.is_empty())
        || any_descriptor(id, |link| fs::read_link(link).is_ok_and(|target| is_ring(&target)))
        || Maps::of(id).0.iter().any(|mapping| is_ring(&mapping.path))
}

fn any_descriptor(id: u32, is_wanted: impl Fn(&Path) -> bool) -> bool {
    match fs::read_dir(format!("/proc/{id}/fd")) {
        Ok(entries) => entries.flatten().any(|entry| is_wanted(&entry.path())),
        Err(error) => !is_gone(&error),
    }
}

fn is_gone(error: &std::io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH))
}

/// Whether a process that is not in `family` has a member's shared mapping too, or could still open it.
pub fn is_within_reach(mapping: &Mapping, family: &[u32]) -> bool {
    let path = mapping.path.to_string_lossy();
    let is_anonymous = path == "/dev/zero (deleted)" || path.starts_with("[anon_shmem:");
    // A System V segment always shows as deleted, and anyone may attach it by its number.
    if !is_anonymous && !path.ends_with(" (deleted)") || path.starts_with("/SYSV") {
        return true;
    }
    // `sem_open` maps a temporary file, and then gives it its real name.
    let mut siblings = mapping.path.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
    if !is_anonymous && !path.starts_with("/memfd:") && siblings.any(|entry| entry.ino() == mapping.inode) {
        return true;
    }
    let is_same = |other: &Mapping| (other.device, other.inode) == (mapping.device, mapping.inode);
    // Only a deleted file is looked at, since `stat` can block on a remote one.
    let is_open = |link: &Path| {
        fs::read_link(link).is_ok_and(|target| target.to_string_lossy().ends_with(" (deleted)"))
            && fs::metadata(link).is_ok_and(|file| file.ino() == mapping.inode)
    };
    process_ids().filter(|pid| !family.contains(pid)).any(|pid| match fs::read(format!("/proc/{pid}/maps")) {
        Ok(text) => Maps::parse(&text).0.iter().any(is_same) || !is_anonymous && any_descriptor(pid, is_open),
        // Without privileges, anonymous memory passes only from parent to child.
        Err(error) => !is_anonymous && !is_gone(&error),
    })
}
