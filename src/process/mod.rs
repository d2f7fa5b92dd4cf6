//! Starting other processes and looking into them through `/proc`.

mod maps;
mod memory_file;
mod status;
mod task;
mod wakers;

pub use maps::{Mapping, Maps};
pub use memory_file::{NO_CODE_FOLDER, code_folders, descriptor_path, memory_file};
pub use status::{Status, descendants, signal_set};
pub use task::{Call, FUTEX_WAITS, Futex, State, Task, ending_of, is_forked, parent_of, task_ids};
pub use wakers::{has_waker, is_within_reach};

use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// Has the kernel kill the child when the *thread* that spawns it ends, however it ends.
pub fn die_with_parent(command: &mut Command) {
    let parent = std::process::id();
    // SAFETY: between fork and exec the closure makes only system calls.
    unsafe {
        command.pre_exec(move || {
            // The parent may have died before the request took effect.
            match libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) == 0 && libc::getppid() as u32 == parent
            {
                true => Ok(()),
                false => Err(io::Error::last_os_error()),
            }
        });
    }
}

/// Lets this one child inherit descriptors that are otherwise closed on exec.
pub fn inherit(command: &mut Command, descriptors: Vec<RawFd>) {
    // SAFETY: between fork and exec the closure makes only system calls.
    unsafe {
        command.pre_exec(move || {
            match descriptors.iter().all(|fd| libc::fcntl(*fd, libc::F_SETFD, 0) == 0) {
                true => Ok(()),
                false => Err(io::Error::last_os_error()),
            }
        });
    }
}

/// Keeps a statically linked harness from loading the host's name-service modules, which were built for
/// another glibc and can crash it.
pub fn use_built_in_name_services() {
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const libc::c_char, services: *const libc::c_char) -> i32;
        }
        // SAFETY: getauxval takes any key, and the other arguments are C strings.
        unsafe {
            let has_loader = libc::getauxval(libc::AT_BASE) != 0;
            if !has_loader {
                __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr());
                __nss_configure_lookup(c"passwd".as_ptr(), c"files".as_ptr());
            }
        }
    }
}

/// Such as `SIGSEGV`.
pub fn signal_name(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal).map_or_else(|| format!("signal {signal}"), Into::into)
}
