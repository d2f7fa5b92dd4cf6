//! The processes that a worker forks for its roles: which they are, whether one has died, and their end.

use std::collections::BTreeSet;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::SeqCst;

use super::shared::Mapping;
use crate::process::{ending_of, parent_of};

/// Makes the harness the parent of whatever a worker leaves, since a container's first process may collect nothing.
pub fn adopt_orphans() {
    // SAFETY: it takes only numbers.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
}

fn ids(page: &Mapping) -> BTreeSet<u32> {
    page.teams().flatten().map(|thread| thread.pid.load(SeqCst)).filter(|pid| *pid != 0).collect()
}

/// How a process ended that its workload did not end, if any has.
pub fn unexpected_end(page: &Mapping) -> Option<ExitStatus> {
    page.teams().flatten().find_map(|thread| {
        let pid = thread.pid.load(SeqCst);
        let ending = ending_of(pid)?;
        // A child's ID is cleared before its permission is.
        (!thread.may_end.load(SeqCst) && thread.pid.load(SeqCst) == pid).then_some(ending)
    })
}

/// Kills and collects the processes of a worker that has itself been collected.
pub fn end_orphans(page: &Mapping) {
    let is_orphan = |pid: &u32| parent_of(*pid) == Some(std::process::id());
    for pid in ids(page).into_iter().filter(is_orphan) {
        // SAFETY: both take only numbers, and the process is ours until it has been waited for.
        unsafe {
            libc::kill(pid as i32, libc::SIGKILL);
            libc::waitpid(pid as i32, std::ptr::null_mut(), 0);
        }
    }
}
