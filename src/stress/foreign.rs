//! Running a worker of another architecture under qemu-user.
//!
//! This is how the worker's code for other architectures is tested without their machines. It says
//! little about a libc, since qemu has neither their memory ordering nor their transactions.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use crate::arch::elf;
use crate::libc::{Arch, Libc};

/// The cross-compiled worker that `LOCKRATTLE_FOREIGN_WORKER` names, if it is for the architecture of `libc`.
pub fn worker(libc: &Libc) -> Option<PathBuf> {
    let path =
        PathBuf::from(std::env::var_os("LOCKRATTLE_FOREIGN_WORKER").filter(|_| libc.arch != Arch::HOST)?);
    (elf::arch_of(&path).ok()? == libc.arch).then_some(path)
}

/// Starts the loader of `libc` with `preloads`, which qemu's own loader must not see.
pub fn loader(libc: &Libc, preloads: OsString) -> Command {
    let mut command = Command::new(format!("qemu-{}", libc.arch));
    let setting = [OsString::from("LD_PRELOAD"), preloads].join("=".as_ref());
    command.arg("-E").arg(setting).arg(&libc.loader);
    command
}
