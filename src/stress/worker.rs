//! The worker process: starting it under a library's own loader, and making sure that it ends.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::AsRawFd;
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result};

use super::foreign;
use super::modules::Modules;
use crate::arch::tls_library;
use crate::libc::environment::{TUNABLES, elision_switch};
use crate::plan::Cell;
use crate::process::{self, descriptor_path, memory_file};
use crate::record::Elision;
use crate::shared_page::NUDGE_SIGNAL;
use crate::world::TlsLibrary;

static IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/worker"));

/// Dropping it kills the process.
pub struct Worker {
    child: Child,
    output: PipeReader,
}

impl Worker {
    pub fn start(cell: &Cell, modules: &Modules, page: &File) -> Result<Self> {
        let foreign_image = foreign::worker(&cell.libc).map(std::fs::read).transpose()?;
        let image = foreign_image.as_deref().unwrap_or(IMAGE);
        let program = memory_file("lockrattle-worker", image).context("cannot hold the worker in memory")?;
        let libraries = TlsLibrary::ALL.iter().filter(|_| cell.workload().needs_own_process);
        let libraries = libraries
            .map(|library| memory_file("lockrattle-tls", &tls_library(cell.libc.arch, *library)))
            .collect::<io::Result<Vec<_>>>()
            .context("cannot hold a library in memory")?;
        let (output, writer) = io::pipe()?;
        // A library that floods its output then loses the excess, instead of blocking or filling memory.
        rustix::io::ioctl_fionbio(&output, true)?;
        rustix::io::ioctl_fionbio(&writer, true)?;

        let (mut command, preloads) = match foreign_image {
            Some(_) => (foreign::loader(&cell.libc, modules.ld_preload()), OsString::new()),
            None => (Command::new(&cell.libc.loader), modules.ld_preload()),
        };
        command.arg("--library-path").arg(library_path(cell));
        command.arg(descriptor_path(&program)).arg(page.as_raw_fd().to_string());
        command.args(libraries.iter().map(descriptor_path));
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        command.envs(&cell.env).env("LD_PRELOAD", preloads);
        // Old glibc writes its last words to the terminal unless told otherwise.
        command.env("LIBC_FATAL_STDERR_", "1");
        if cell.libc.has_elision {
            switch_elision(&mut command, cell);
        }
        let files = [&program, page].into_iter().chain(modules.preload_files()).chain(&libraries);
        process::inherit(&mut command, files.map(AsRawFd::as_raw_fd).collect());
        process::die_with_parent(&mut command);

        let child = command.spawn().with_context(|| {
            let loader = cell.libc.loader.display();
            format!("cannot run the loader {loader} (it must be executable, and not on a noexec mount)")
        })?;
        Ok(Self { child, output })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Interrupts the sleep of a thread of the worker or of its children. A healthy lock just goes back to sleep.
    pub fn nudge(&self, pid: u32, tid: u32) {
        // The library could have written any number to the shared page.
        if pid == self.pid() || process::parent_of(pid) == Some(self.pid()) {
            // SAFETY: it takes only numbers.
            unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, NUDGE_SIGNAL) };
        }
    }

    pub fn kill(&mut self) {
        // Both fail only if the process has already been reaped.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// The last lines that the process has written.
    pub fn last_words(&mut self) -> String {
        let mut bytes = Vec::new();
        // This ends in WouldBlock if a descendant still has the pipe; what was read is kept.
        let _ = (&mut self.output).take(1 << 20).read_to_end(&mut bytes);
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let shown = lines[lines.len().saturating_sub(4)..]
            .iter()
            .map(|line| line.chars().take(400).collect::<String>());
        shown.collect::<Vec<_>>().join("\n")
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The cell's value of a variable, or else the inherited one.
fn variable(cell: &Cell, name: &str) -> Option<OsString> {
    cell.env.get(name).map(Into::into).or_else(|| std::env::var_os(name)).filter(|value| !value.is_empty())
}

/// The build's own folders first. The user's follow, for whatever a preload or a custom lock needs.
fn library_path(cell: &Cell) -> OsString {
    let own = cell.libc.search_path.iter().map(|folder| folder.as_os_str().to_owned());
    let beside_lock =
        cell.lock.as_ref().and_then(|lock| lock.library(cell.libc.arch)?.parent().map(Into::into));
    own.chain(variable(cell, "LD_LIBRARY_PATH")).chain(beside_lock).collect::<Vec<_>>().join(":".as_ref())
}

fn switch_elision(command: &mut Command, cell: &Cell) {
    let setting = OsString::from(elision_switch(cell.elision == Elision::On));
    for name in TUNABLES {
        let settings: Vec<OsString> = variable(cell, name).into_iter().chain([setting.clone()]).collect();
        command.env(name, settings.join(":".as_ref()));
    }
}
